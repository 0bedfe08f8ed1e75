"""An oblique decision tree, as flat arrays."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba import njit

from protox_ray.agents.policy import Policy
from protox_ray.envs.actions import Quantities
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.trees.model.leaves import ConstantLeaves, Leaves

LEAF = -1
MAX_DEPTH = 16
# Each state gets a copy of its leaf, so very many states are taken in parts.
NUMBERS_AT_ONCE = 1_000_000


class Split(NamedTuple):
    """The test `weights·state > threshold`."""

    weights: np.ndarray
    threshold: float

    def holds(self, states: np.ndarray) -> np.ndarray:
        return states @ self.weights > self.threshold


@dataclass(frozen=True, eq=False)
class Tree(Policy):
    """Node 0 is the root. A state goes to `children[node, 1]` when `weights·state > threshold`.

    The sum is that of the terms with a weight, from left to right in float64. So a feature
    without one may be NaN or infinite, and a sum that is NaN goes below. Every export does alike.

    Attributes:
        weights: (nodes, features), in the features' raw units.
        thresholds: (nodes,).
        children: (nodes, 2), `LEAF` at a leaf. A child comes after its parent.
        values: (nodes, width), what each leaf holds.
        kind: What those numbers mean.
    """

    weights: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray
    kind: Leaves

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        if len(states) > (most := max(1, NUMBERS_AT_ONCE // self.values.shape[1])):
            spans = (slice(start, start + most) for start in range(0, len(states), most))
            return np.concatenate(
                [self.act(states[s], None if masks is None else masks[s]) for s in spans]
            )
        return self.kind.act(self.values[self.leaves_of(states)], states, masks)

    def leaves_of(self, states: np.ndarray, start: int = 0) -> np.ndarray:
        """The leaf that each state reaches from the node `start`."""
        if states.ndim != 2 or states.shape[1] != self.weights.shape[1]:
            raise ValueError(f"expected (batch, {self.weights.shape[1]}), not {states.shape}")
        states = np.ascontiguousarray(states, np.float64)
        return _descend_all(self.weights, self.thresholds, self.children, states, start)

    def margins(self, node: int, states: np.ndarray) -> np.ndarray:
        """`weights·state − threshold`, summed in the order that decides the branch."""
        sums = np.zeros(len(states))
        for column in np.flatnonzero(self.weights[node]):
            sums += self.weights[node, column] * states[:, column].astype(np.float64)
        return sums - self.thresholds[node]

    def visits(self, states: np.ndarray) -> np.ndarray:
        """How many of the states pass through each node."""
        counts = np.bincount(self.leaves_of(states), minlength=len(self))
        for node in self.splits[::-1]:
            counts[node] = counts[self.children[node]].sum()
        return counts

    def feature_use(self, states: np.ndarray) -> np.ndarray:
        """How much the tree leans on each feature in these states, (features,), summing to 1.

        A node is shared among its terms by how much each varies, and counts by its visits.
        """
        terms = self._terms() * made_finite(states).std(axis=0)
        nodes = np.flatnonzero(terms.any(axis=1) | (self.children[:, 0] != LEAF))
        terms = terms[nodes]
        use = self.visits(states)[nodes] @ (terms / (terms.sum(axis=1, keepdims=True) + 1e-12))
        return use / (use.sum() or 1)

    @property
    def reads(self) -> np.ndarray:
        """Whether some split or leaf reads each feature."""
        return np.asarray(self._terms().any(axis=0))

    def _terms(self) -> np.ndarray:
        gains = abs(self.kind.controllers(self.values)[..., :-1]).sum(axis=1)
        return np.where(self.children[:, :1] == LEAF, gains if gains.size else 0, abs(self.weights))

    def on_columns(self, columns: Sequence[int], width: int) -> "Tree":
        """The same tree, for states of `width` features that have its own in `columns`."""
        weights = np.zeros((len(self), width))
        weights[:, columns] = self.weights
        kind, values = self.kind.on_columns(self.values, columns, width)
        return replace(self, weights=weights, values=values, kind=kind)

    def split_at(self, node: int) -> Split:
        return Split(self.weights[node], self.thresholds[node])

    def __len__(self) -> int:
        return len(self.children)

    def is_leaf(self, node: int) -> bool:
        return bool(self.children[node, 0] == LEAF)

    @property
    def splits(self) -> np.ndarray:
        return np.flatnonzero(self.children[:, 0] != LEAF)

    @property
    def leaves(self) -> np.ndarray:
        return np.flatnonzero(self.children[:, 0] == LEAF)

    @property
    def depth(self) -> int:
        depths = np.zeros(len(self), int)
        for node in self.splits:
            depths[self.children[node]] = depths[node] + 1
        return int(depths.max())

    @property
    def parameters(self) -> int:
        """Table II's count (weights, thresholds and leaves), less the weights that are zero."""
        weights = np.count_nonzero(self.weights[self.splits])
        return int(weights + len(self.splits) + self.kind.parameters(self.values[self.leaves]))

    def copy(self) -> "Tree":
        return deepcopy(self, {id(self.kind): self.kind})

    def compact(self, root: int = 0) -> "Tree":
        """The tree under `root`, without the nodes that it doesn't lead to."""
        reached = np.zeros(len(self), bool)
        reached[root] = True
        for node in self.splits:
            reached[self.children[node]] |= reached[node]
        position = np.cumsum(reached) - 1
        children = self.children[reached]
        return replace(
            self,
            weights=self.weights[reached],
            thresholds=self.thresholds[reached],
            children=np.where(children == LEAF, LEAF, position[children]),
            values=self.values[reached],
        )


def joined(split: Split, below: Tree, above: Tree) -> Tree:
    """The tree that asks `split`, and goes on as one of two others."""
    starts = (1, 1 + len(below))
    moved = (
        np.where(branch.children == LEAF, LEAF, branch.children + start)
        for branch, start in zip((below, above), starts, strict=True)
    )
    return Tree(
        np.vstack([split.weights, below.weights, above.weights]),
        np.hstack([split.threshold, below.thresholds, above.thresholds]),
        np.vstack([starts, *moved]),
        np.vstack([below.values[0], below.values, above.values]),
        below.kind,
    )


def of_means(
    weights: np.ndarray, thresholds: np.ndarray, children: np.ndarray, means: np.ndarray
) -> Tree:
    """A tree as a learner grows it: each node holds the mean of its targets."""
    kind = ConstantLeaves(Quantities.unbounded(means.shape[1]))
    return Tree(weights, thresholds, children, means, kind)


@njit(cache=True, inline="always")
def descend(
    weights: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    state: np.ndarray,
    start: int,
    width: int,
    finite: bool = True,
) -> np.uint64:
    """The leaf for one state. Where `width`, its number of features, is constant, sums unroll.

    Knowing that the state is `finite` saves a fused loop a sixth of its time.
    """
    node = np.uint64(start)  # a signed index is checked for counting from the end
    while children[node, 0] != LEAF:
        total = 0.0
        for feature in range(width):
            total += weights[node, feature] * state[feature]
        if not finite and np.isnan(total):  # it may only be 0·∞, from a feature that isn't read
            total = 0.0
            for feature in range(width):
                total += weights[node, feature] * state[feature] if weights[node, feature] else 0.0
        node = np.uint64(children[node, np.uint64(total > thresholds[node])])
    return node


@njit(cache=True)
def _descend_all(
    weights: np.ndarray, thresholds: np.ndarray, children: np.ndarray, states: np.ndarray, node: int
) -> np.ndarray:
    leaves = np.empty(len(states), np.int64)
    for row in range(len(states)):
        state = states[row]
        leaves[row] = descend(weights, thresholds, children, state, node, len(state), False)
    return leaves
