"""Growing a tree from the root down, whatever finds its splits."""

from collections.abc import Callable

import numpy as np
from numba import njit

from protox_ray.trees.model.tree import LEAF, Split, Tree, of_means


def as_table(array: np.ndarray) -> np.ndarray:
    """numba would compile again for each other type, layout or read-only array."""
    return np.require(array, np.float64, ["C", "W"])


def grow(
    states: np.ndarray,
    targets: np.ndarray,
    depth: int,
    find_split: Callable[[np.ndarray], Split | None],
) -> Tree:
    """A tree whose nodes hold mean targets. `find_split` is given the rows that reach a node."""
    capacity = min(2 ** (depth + 1), 2 * len(states))
    weights, thresholds = np.zeros((capacity, states.shape[1])), np.zeros(capacity)
    children, means = np.full((capacity, 2), LEAF), np.zeros((capacity, targets.shape[1]))
    nodes = [(np.arange(len(states)), 0)]
    for node, (rows, level) in enumerate(nodes):  # grows as it goes: breadth first
        pure = _average(targets, rows, means[node])
        if pure or level == depth:
            continue
        split = find_split(rows)
        if split and 0 < (under := _partition(states, rows, *split)) < len(rows):
            weights[node], thresholds[node] = split
            children[node] = len(nodes), len(nodes) + 1
            nodes += [(rows[:under], level + 1), (rows[under:], level + 1)]
    return of_means(*(array[: len(nodes)] for array in (weights, thresholds, children, means)))


def subsample(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    if len(rows) <= most:
        return rows
    return rows[(rng.random(most) * len(rows)).astype(np.int64)]


@njit(cache=True)
def _average(targets: np.ndarray, rows: np.ndarray, mean: np.ndarray) -> bool:
    """Fill `mean`, and tell whether all the targets are the same."""
    pure = True
    for column in range(len(mean)):
        first, total = targets[rows[0], column], 0.0
        for row in rows:
            total += targets[row, column]
            pure &= targets[row, column] == first
        mean[column] = total / len(rows)
    return pure


@njit(cache=True)
def _partition(states: np.ndarray, rows: np.ndarray, weights: np.ndarray, threshold: float) -> int:
    """Move the rows at or under the threshold to the front, and count them."""
    under = 0
    for position in range(len(rows)):
        row, total = rows[position], 0.0
        for feature in range(len(weights)):
            total += weights[feature] * states[row, feature]
        rows[position], rows[under] = rows[under], row
        under += total <= threshold
    return under
