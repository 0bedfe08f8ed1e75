"""The smallest change to a state that makes a tree act otherwise.

A leaf is a polytope, so its nearest point is a small linear programme, with integers for flags,
categories and counts. Distance is the sum of the changes, each in its feature's spread: that
moves few features. Another value of a category counts as one spread.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.spaces import Feature
from protox_ray.trees.model.digits import roundings
from protox_ray.trees.model.tree import Tree

# How far past a threshold a state is put, in spreads: enough to outlast a rounding to float32.
CLEARANCE = 1e-4
# Rounding a new value may make its change this much larger.
ROUNDING_SLACK = 0.005


@dataclass(frozen=True)
class FeasibleSet:
    """Where a state may move. Each array has a value for each feature.

    Attributes:
        spread: A change of this much counts as 1.
        choices: Groups of columns of which exactly one is 1.
    """

    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray
    spread: np.ndarray
    choices: list[list[int]]

    @classmethod
    def around(
        cls, state: np.ndarray, features: Sequence[Feature], met: np.ndarray, fixed: Sequence[int]
    ) -> Self:
        """The observation space, with the spreads of the states `met`."""
        low = np.array([-np.inf if f.low is None else f.low for f in features])
        high = np.array([np.inf if f.high is None else f.high for f in features])
        whole = np.array([bool(f.whole) for f in features])
        spread = np.where(np.isfinite(high - low) & (high > low), (high - low) / 4, 1.0)
        spread = np.where(np.ptp(met, axis=0) > 0, met.std(axis=0, dtype=float), spread)
        categories = categories_of(features).values()
        groups = {tuple(c for c in category.labels if c is not None) for category in categories}
        for group in map(list, groups):
            low[group], high[group], whole[group], spread[group] = 0, 1, True, min(len(group), 2)
        low, high = np.minimum(low, state), np.maximum(high, state)
        low[list(fixed)] = high[list(fixed)] = state[list(fixed)]
        return cls(low, high, whole, spread, sorted(list(g) for g in groups if len(g) > 1))

    def distance(self, one: np.ndarray, other: np.ndarray) -> float:
        return float((abs(one - other) / self.spread).sum())


def smallest_change(
    tree: Tree, state: np.ndarray, mask: np.ndarray | None, feasible: FeasibleSet
) -> np.ndarray | None:
    """The nearest state in `feasible` in which the tree acts otherwise, if there is one."""
    masks = None if mask is None else mask[None]
    action, best, least = tree.act(state[None], masks), None, np.inf
    others = [
        region
        for region in _regions(tree)
        if (tree.kind.act(tree.values[[region.leaf]], state[None], masks) != action).any()
    ]
    for region in sorted(others, key=lambda other: other.least_distance(state, feasible)):
        if region.least_distance(state, feasible) >= least:
            break
        found = region.nearest(state, feasible)
        if found is None or tree.leaves_of(found[None]) != region.leaf:
            continue  # the leaf is out of the space, or thinner than the solver's tolerance
        if (distance := feasible.distance(found, state)) < least:
            best, least = _readable(tree, state, found, feasible), distance
    return best


@dataclass(frozen=True)
class _Region:
    """The states that reach a leaf: `weights·state ≥ thresholds`, with > in the `strict` rows."""

    leaf: int
    weights: np.ndarray
    thresholds: np.ndarray
    strict: np.ndarray

    def least_distance(self, state: np.ndarray, feasible: FeasibleSet) -> float:
        """A bound from below: the way to the farthest of its borders alone."""
        return float((self._shortfalls(state) / self._reach(feasible)).max())

    def nearest(self, state: np.ndarray, feasible: FeasibleSet) -> np.ndarray | None:
        """The unknowns are each feature's rise and fall, in spreads or, if whole, in ones."""
        unit = np.where(feasible.whole, 1.0, feasible.spread)
        reach, shortfalls = self._reach(feasible), self._shortfalls(state)
        # Whole numbers may stand right on a border that belongs to the leaf, and so may the state.
        exact = ~self.strict & ~self.weights[:, ~feasible.whole].any(axis=1)
        clearance = np.where(exact, 0.0, CLEARANCE)
        holds = np.where(self.strict, shortfalls < 0, shortfalls <= 0)
        wanted = shortfalls / reach + clearance
        wanted = np.where(holds, np.minimum(wanted, 0), wanted)
        rows = [(self.weights * unit / reach[:, None], wanted, np.inf)]
        rows += [
            (np.isin(range(len(state)), group)[None] * 1.0, 0, 0) for group in feasible.choices
        ]
        solved = milp(
            np.tile(unit / feasible.spread, 2),
            constraints=[LinearConstraint(np.hstack([a, -a]), *limits) for a, *limits in rows],
            integrality=np.tile(feasible.whole, 2),
            bounds=Bounds(
                0, np.concatenate([feasible.high - state, state - feasible.low]) / np.tile(unit, 2)
            ),
        )
        if solved.x is None:
            return None
        change = np.subtract(*np.split(solved.x, 2))
        change = np.where(feasible.whole, change.round(), change * (abs(change) > CLEARANCE / 1000))
        return np.clip(state + change * unit, feasible.low, feasible.high)

    def _shortfalls(self, state: np.ndarray) -> np.ndarray:
        return self.thresholds - self.weights @ state

    def _reach(self, feasible: FeasibleSet) -> np.ndarray:
        """The most that a distance of 1 can add to each row."""
        reach = abs(self.weights * feasible.spread).max(axis=1)
        return np.where(reach > 0, reach, 1.0)


def _regions(tree: Tree) -> Iterator[_Region]:
    paths: dict[int, list[tuple[int, int]]] = {0: []}
    for node in tree.splits.tolist():
        for child, side in zip(tree.children[node].tolist(), (-1, 1), strict=True):
            paths[child] = [*paths[node], (node, side)]
            if tree.is_leaf(child):
                nodes, sides = np.array(paths[child]).T
                weights = tree.weights[nodes] * sides[:, None]
                yield _Region(child, weights, tree.thresholds[nodes] * sides, sides > 0)


def _readable(
    tree: Tree, state: np.ndarray, found: np.ndarray, feasible: FeasibleSet
) -> np.ndarray:
    """With as few digits in each new value as keep it at its leaf, and hardly farther away."""
    leaf, found = tree.leaves_of(found[None]), found.copy()
    for column in np.flatnonzero(found != state):
        exact = found[column]
        slack = ROUNDING_SLACK * abs(exact - state[column])
        for found[column] in (*roundings(exact), exact):
            near = abs(found[column] - exact) <= slack
            inside = feasible.low[column] <= found[column] <= feasible.high[column]
            if near and inside and tree.leaves_of(found[None]) == leaf:
                break
    return found
