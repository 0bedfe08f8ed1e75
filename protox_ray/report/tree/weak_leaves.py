"""The leaves at which a tree and its agent differ."""

from protox_ray.report.common.scores import Figures
from protox_ray.report.tree.cautions import WeakLeaf
from protox_ray.report.tree.diagram import leaf_numbers, leaf_summary, path_to
from protox_ray.trees.model.named import NamedTree


def weak_leaves(named: NamedTree, disagreement: Figures) -> list[WeakLeaf]:
    """The leaves that hold any of the disagreement, those that hold most first."""
    held = {int(leaf): found["share"] * found["gap"] for leaf, found in disagreement.items()}
    numbers, total = leaf_numbers(named), sum(held.values())
    return [
        WeakLeaf(
            number=numbers[leaf],
            outcome=leaf_summary(named, leaf),
            path=path_to(named, leaf),
            disagreement=held[leaf] / total,
            **disagreement[str(leaf)],
        )
        for leaf in sorted(held, key=lambda leaf: -held[leaf])
        if held[leaf]
    ]
