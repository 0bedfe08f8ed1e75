"""Changes to a tree as one vector, which is what the gradient and random search move."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from protox_ray.trees.model.simplify import without_spare_digits
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint


@dataclass(frozen=True)
class Coordinates:
    """A vector has an entry for each threshold and term, and for each number of a linear leaf.

    A change of 1 moves its sum by about one spread. A weight turns about the middle of the states
    that reach its node, so that it doesn't also shift the sum.

    Attributes:
        tree: That of the zero vector.
        spreads: (nodes, quantities), of each sum. A split's margin is its node's first.
        units: (nodes, quantities, features + 1), the raw change for each entry, and else 0.
        pivots: (nodes, features).
        states: Those on which a tree is rounded.
        vectors: That of each tree that `rounded_at` has given, and of `tree`.
    """

    tree: Tree
    spreads: np.ndarray
    units: np.ndarray
    pivots: np.ndarray
    states: np.ndarray
    vectors: dict[Tree, np.ndarray]

    @classmethod
    def of(
        cls,
        tree: Tree,
        states: np.ndarray,
        action_spreads: np.ndarray,
        free: np.ndarray | None = None,
    ) -> "Coordinates":
        """The weights that are `free` (splits, features) are by default those that aren't zero.

        A split that has none stays as it is.
        """
        splits, leaves = tree.splits, tree.leaves
        free = tree.weights[splits] != 0 if free is None else free
        present = np.zeros((len(tree), len(action_spreads), states.shape[1] + 1), bool)
        if tree.kind.reads_state:
            present[leaves] = tree.kind.controllers(tree.values[leaves]) != 0
        present[splits, 0] = np.column_stack([free, free.any(axis=1)])
        spreads = np.tile(action_spreads, (len(tree), 1))
        spreads[splits, 0] = (states @ tree.weights[splits].T).std(axis=0) * free.any(axis=1)
        widths = np.append(np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), np.inf), 1)
        sums = np.zeros((len(tree), states.shape[1]))
        np.add.at(sums, tree.leaves_of(states), states)
        for node in splits[::-1]:
            sums[node] = sums[tree.children[node]].sum(axis=0)
        pivots = (sums + states.mean(axis=0)) / (tree.visits(states) + 1)[:, None]
        units = present * spreads[..., None] / widths
        return cls(tree, spreads, units, pivots, states, {tree: np.zeros(np.count_nonzero(units))})

    @property
    def origin(self) -> np.ndarray:
        return np.zeros(np.count_nonzero(self.units))

    def tree_at(self, vector: np.ndarray) -> Tree:
        tree, changes, splits = self.tree.copy(), self.units.copy(), self.tree.splits
        changes[self.units != 0] *= vector
        shifts = (changes[..., :-1] * self.pivots[:, None]).sum(axis=2)
        changes[..., -1] -= shifts * (self.units[..., -1] != 0)
        tree.weights[splits] += changes[splits, 0, :-1]
        tree.thresholds[splits] -= changes[splits, 0, -1]
        if tree.kind.reads_state:
            tree.values[tree.leaves] += changes[tree.leaves].reshape(len(tree.leaves), -1)
        return tree

    def rounded_at(self, vector: np.ndarray, constraint: FidelityConstraint) -> Tree:
        """The tree as it would be printed, for about the nearest vector that allows that."""

        def rounded(at: np.ndarray) -> Tree:
            self.vectors[tree := without_spare_digits(self.tree_at(at), self.states)] = at
            return tree

        return rounded(constraint.projected(vector, rounded, self.origin))

    def sums(self) -> Iterator[tuple[int, int, slice]]:
        """Each split's margin and each part of a leaf's action: its node, part and entries."""
        start = 0
        for (node, part), count in np.ndenumerate(np.count_nonzero(self.units, axis=2)):
            if count:
                yield node, part, slice(start, start := start + count)

    def slopes(self, node: int, part: int, states: np.ndarray) -> np.ndarray:
        """By how many spreads each of a sum's entries moves it in each state, (states, entries)."""
        units = self.units[node, part] / self.spreads[node, part]
        read, has_bias = np.flatnonzero(units[:-1]), bool(units[-1])
        terms = (states[:, read] - has_bias * self.pivots[node, read]) * units[read]
        return np.column_stack([terms, np.ones(len(states))]) if has_bias else terms
