"""Where not to trust a tree because of what it reads, or of what it can't."""

from collections.abc import Iterator

from protox_ray.envs.atari.objects import BUILT_IN_VIEWS
from protox_ray.report.common.wording import NAME_LENGTH, alike, count, share, shortened
from protox_ray.trees.measure.records import (
    DistilledResult,
    TreeResult,
)

# Under this fidelity, or short of the agent's return, a tree lacks something.
FAITHFUL = 0.9


def view_cautions(result: TreeResult) -> Iterator[str]:
    tree, reads = result.tree, result.tree.reads
    view, history = reads.view, reads.history
    lacking = tree.verdict == "falls short" or tree.fidelity < FAITHFUL
    if built_in := BUILT_IN_VIEWS.get(view):
        yield (
            built_in.caution.format(share(tree.fidelity))
            + " Its return has to come from --refine." * (lacking and not result.refined)
        )
    elif view:
        yield (
            f"It reads the view “{shortened(view, NAME_LENGTH)}” in place of what the agent sees, "
            "so its rules say when the agent acts, and may not say why."
            + " The view may leave out something that the agent uses."
            * lacking
        )
    if lacking and isinstance(result, DistilledResult) and result.agent.remembers:
        yield _of_memory(history)
    if groups := reads.same_actions:
        yield (
            f"Fidelity counts some actions as one ({alike(groups)}). Where their effects differ, "
            "the tree doesn't do what the agent does."
        )


def _of_memory(history: int) -> str:
    if not history:
        return (
            "The agent remembers earlier steps and the tree doesn't, so memory may be what it "
            "lacks. Let it read the last steps too, with --history 1 or more."
        )
    return (
        f"The agent may remember more than the {count(history, 'earlier step')} that the tree "
        "reads. If memory is what it lacks, a longer --history will help."
    )
