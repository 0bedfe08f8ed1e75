"""Draws the tables and plots of the benchmark pages from the stored results."""

from benchmarks import (
    command_speed,
    diagnoses,
    hard_agents,
    prototype_isometry,
    prototype_tables,
    rare_failures,
    scaling_tables,
    stress,
    tree_tables,
    verdict_study,
    video_memory,
    walker_tables,
)
from benchmarks.markdown import filled
from benchmarks.subjects import DOCS

PAGES = {
    DOCS / "benchmarks.md": (*scaling_tables.TABLES, command_speed.commands),
    DOCS / "tree-benchmarks.md": (
        *tree_tables.TABLES,
        hard_agents.hard_agents,
        verdict_study.verdicts,
    ),
    DOCS / "prototype-benchmarks.md": prototype_tables.TABLES,
    DOCS / "walkers.md": walker_tables.TABLES,
    DOCS / "diagnose.md": (diagnoses.named_rightly,),
    DOCS / "stress.md": (stress.go1_limits, stress.go1_needs),
    DOCS / "demonstrations.md": (video_memory.videos,),
    DOCS / "audits.md": (rare_failures.first_failures,),
}

if __name__ == "__main__":
    for page, tables in PAGES.items():
        page.write_text(filled(page.read_text(), tables))
    tree_tables.return_by_depth().savefig(DOCS / "images" / "return-by-depth.png", dpi=110)
    if prototype_isometry.LEDGER.rows():
        plot = prototype_tables.fidelity_against_isometry()
        plot.savefig(DOCS / "images" / prototype_tables.ISOMETRY_PLOT, dpi=110)
