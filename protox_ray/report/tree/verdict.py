"""A tree in plain sentences: how well it plays, how often it agrees, and where not to trust it."""

from collections.abc import Iterator, Sequence

from protox_ray.data.roles import is_suspect
from protox_ray.report.common.verdict import Headline, how_it_plays, standing
from protox_ray.report.common.wording import count, ratio, share
from protox_ray.report.tree.cautions import (
    WeakLeaf,
    of_a_premium,
    of_failures,
    tree_cautions,
)
from protox_ray.report.tree.view_cautions import view_cautions
from protox_ray.trees.measure.records import (
    DistilledResult,
    PlayedTree,
    TreeFigures,
    TreeResult,
)


def tree_verdict(
    result: TreeResult, discrete: bool, leaves: Sequence[WeakLeaf], features: Sequence[str]
) -> Headline:
    """`features` are the names of those that the tree's rules use."""
    leaks = [
        f"Its rules use the column “{name}”. If the agent didn't see that, remove it and fit again."
        for name in features
        if not isinstance(result, DistilledResult) and is_suspect(name)
    ]
    return Headline(
        tree_sentence(result, discrete),
        [
            *leaks,
            *view_cautions(result),
            *tree_cautions(result, discrete, leaves),
            *_of_the_refined(result),
        ],
    )


def tree_sentence(result: TreeResult, discrete: bool) -> str:
    tree = result.tree
    size = count(tree.leaves, "leaf", "leaves")
    return f"A tree of {size} {_plays(tree, result)}, and {_agrees(tree, discrete)}."


def refined_sentence(result: TreeResult, discrete: bool) -> str | None:
    tree = result.refined
    return None if tree is None else f"It {_plays(tree, result)}, and {_agrees(tree, discrete)}."


def _plays(tree: TreeFigures, result: TreeResult) -> str:
    if not (isinstance(tree, PlayedTree) and isinstance(result, DistilledResult)):
        return "was not tested in play"
    return how_it_plays(tree, result.agent, result.search.random_return)


def _agrees(tree: TreeFigures, discrete: bool) -> str:
    figure = tree.fidelity, tree.fidelity_ci95
    if discrete:
        return (
            f"takes the agent's action {share(*figure)} of the time "
            f"(a constant action scores {share(tree.constant_fidelity)})"
        )
    if tree.fidelity <= 0:
        return f"doesn't follow the agent's actions (R² is {ratio(*figure)}; a constant scores 0)"
    return f"follows the agent's actions with an R² of {ratio(*figure)} (a constant scores 0)"


def _of_the_refined(result: TreeResult) -> Iterator[str]:
    tuned = "was tuned for return: it replaces the agent, and doesn't explain it."
    if isinstance(refined := result.refined, PlayedTree) and isinstance(result, DistilledResult):
        plays = standing(refined, result.agent, result.search.random_return)
        yield f"The refined tree {plays}. It {tuned}"
        if refined.saves_a_premium:
            yield of_a_premium("The refined tree")
        yield from of_failures(refined, "The refined tree")
    elif refined:
        yield f"The refined tree {tuned}"
