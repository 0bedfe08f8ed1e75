"""Where not to trust a result: the page's sentences, for `result.json` and the terminal."""

from collections.abc import Callable

from protox_ray.report.common.scores import Figures
from protox_ray.report.results import REPORT_FORMAT, TREE_DATA


def cautions_of(result: Figures, read: Callable[[str], bytes]) -> list[str]:
    """`read` gives the other files of the tree, if the result has one."""
    # These load the drawing library, which `evaluate` and `record` can do without.
    from protox_ray.report.common.verdict import agent_verdict, stored_verdict
    from protox_ray.report.comparison.section import comparison_cautions
    from protox_ray.report.prototypes.verdict import prototype_verdict
    from protox_ray.trees.model.named import NamedTree

    found = []
    if "tree" in result:
        named = NamedTree.loads(read("tree.json"), "tree.json")
        drawn = REPORT_FORMAT.loads(read(TREE_DATA), TREE_DATA)
        found += stored_verdict(result, named, drawn).cautions
    if "prototypes" in result:
        found += prototype_verdict(result["prototypes"], result.get("agent")).cautions
    elif "agent" in result and "tree" not in result:
        found += agent_verdict(result["agent"]).cautions
    if "comparison" in result:
        found += comparison_cautions(result["comparison"]["models"])
    return found
