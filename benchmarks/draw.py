"""Draws the tables and the plot of docs/benchmarks.md from the stored results."""

from benchmarks import prototype_tables, scaling_tables, tree_tables, verdict_study
from benchmarks.markdown import filled
from benchmarks.subjects import DOCS

PAGE = DOCS / "benchmarks.md"
TABLES = (
    *tree_tables.TABLES,
    verdict_study.verdicts,
    *prototype_tables.TABLES,
    *scaling_tables.TABLES,
)

if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(), TABLES))
    tree_tables.return_by_depth().savefig(DOCS / "images" / "return-by-depth.png", dpi=110)
