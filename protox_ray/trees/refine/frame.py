"""Changes to a linear tree as one vector, which is what both kinds of refinement move."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.tree import Tree


class Form(NamedTuple):
    """One sum of a tree: a split's margin, or a `part` of a leaf's action.

    Attributes:
        entries: Its place in the vector.
    """

    node: int
    part: int
    entries: slice


@dataclass(frozen=True)
class Frame:
    """A vector has an entry for each of the tree's parameters, so the tree never grows.

    A change of 1 moves its sum by about one spread. A weight turns about the middle of the states
    that reach its node, so that it doesn't also shift the sum.

    Attributes:
        tree: That of the zero vector.
        spreads: (nodes, quantities), of each sum. A split's margin is its node's first.
        units: (nodes, quantities, features + 1), the raw change for each entry, and else 0.
        pivots: (nodes, features).
    """

    tree: Tree
    spreads: np.ndarray
    units: np.ndarray
    pivots: np.ndarray

    @classmethod
    def of(cls, tree: Tree, states: np.ndarray, action_spreads: np.ndarray) -> "Frame":
        assert isinstance(tree.kind, LinearLeaves)
        present, splits = tree.kind.controllers(tree.values) != 0, tree.splits
        present[splits] = False
        present[splits, 0, :-1] = tree.weights[splits] != 0
        present[splits, 0, -1] = True  # a threshold counts as a parameter even where it is zero
        spreads = np.tile(action_spreads, (len(tree), 1))
        spreads[splits, 0] = (states @ tree.weights[splits].T).std(axis=0)
        widths = np.append(np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), np.inf), 1)
        sums = np.zeros((len(tree), states.shape[1]))
        np.add.at(sums, tree.leaves_of(states), states)
        for node in splits[::-1]:
            sums[node] = sums[tree.children[node]].sum(axis=0)
        pivots = (sums + states.mean(axis=0)) / (tree.visits(states) + 1)[:, None]
        return cls(tree, spreads, present * spreads[..., None] / widths, pivots)

    @property
    def origin(self) -> np.ndarray:
        return np.zeros(np.count_nonzero(self.units))

    def moved(self, vector: np.ndarray) -> Tree:
        tree, changes, splits = self.tree.copy(), self.units.copy(), self.tree.splits
        changes[self.units != 0] *= vector
        shifts = (changes[..., :-1] * self.pivots[:, None]).sum(axis=2)
        changes[..., -1] -= shifts * (self.units[..., -1] != 0)
        tree.weights[splits] += changes[splits, 0, :-1]
        tree.thresholds[splits] -= changes[splits, 0, -1]
        tree.values[tree.leaves] += changes[tree.leaves].reshape(len(tree.leaves), -1)
        return tree

    def forms(self) -> Iterator[Form]:
        """Those that have entries, in the vector's order."""
        start = 0
        for (node, part), count in np.ndenumerate(np.count_nonzero(self.units, axis=2)):
            if count:
                yield Form(node, part, slice(start, start := start + count))

    def slopes(self, form: Form, states: np.ndarray) -> np.ndarray:
        """By how many spreads each entry moves the form's sum in each state, (states, entries)."""
        units = self.units[form.node, form.part] / self.spreads[form.node, form.part]
        read, has_bias = np.flatnonzero(units[:-1]), bool(units[-1])
        terms = (states[:, read] - has_bias * self.pivots[form.node, read]) * units[read]
        return np.column_stack([terms, np.ones(len(states))]) if has_bias else terms
