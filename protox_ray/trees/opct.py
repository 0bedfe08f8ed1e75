"""Oblique predictive clustering trees (Stepišnik and Kocev, 2021), with gradient-based splits.

Long sums go to BLAS, and nothing here uses `fastmath`: with it, freshly compiled code and the same
code from numba's cache add up in different orders, and so grow different trees. Only plain loops
are compiled, since numba takes seconds over each numpy function, and a first run waits for it.
"""

import numpy as np
from numba import njit

from protox_ray.trees.tree import LEAF, Tree, of_means

STEPS = 100
LEARNING_RATE = 0.1
NODE_SAMPLE = 1500
SPARSITY = 1e-3
# A split is kept only if one side's targets deviate less than this share of the parent's.
DEVIATION_RATIO = 0.95


def fit_opct(states: np.ndarray, targets: np.ndarray, depth: int, rng: np.random.Generator) -> Tree:
    """Grow a tree on states (rows, features); each node holds the mean of its targets (rows, k)."""
    # numba would compile again for each other type, layout or read-only array.
    states, targets = (np.require(array, np.float64, ["C", "W"]) for array in (states, targets))
    capacity = min(2 ** (depth + 1), 2 * len(states))
    weights, thresholds = np.zeros((capacity, states.shape[1])), np.zeros(capacity)
    children, means = np.full((capacity, 2), LEAF), np.zeros((capacity, targets.shape[1]))
    nodes = [(np.arange(len(states)), 0)]
    for node, (rows, level) in enumerate(nodes):  # grows as it goes: breadth first
        pure = _average(targets, rows, means[node])
        if pure or level == depth:
            continue
        split = _find_split(states, targets, _subsample(rows, rng), rng)
        if split and 0 < (under := _partition(states, rows, *split)) < len(rows):
            weights[node], thresholds[node] = split
            children[node] = len(nodes), len(nodes) + 1
            nodes += [(rows[:under], level + 1), (rows[under:], level + 1)]
    return of_means(*(array[: len(nodes)] for array in (weights, thresholds, children, means)))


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


def _subsample(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(rows) <= NODE_SAMPLE:
        return rows
    return rows[(rng.random(NODE_SAMPLE) * len(rows)).astype(np.int64)]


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


def _standardise(table: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns (columns, rows) at zero mean and unit variance, their means, and 1 / deviation.

    A constant column becomes zeros, with a scale of zero.
    """
    columns = np.ascontiguousarray(table.take(rows, axis=0).T)
    means = columns.sum(axis=1) / len(rows)
    columns -= means[:, None]
    deviations = np.sqrt(np.vecdot(columns, columns) / len(rows))
    scales = 1 / np.where(deviations > 1e-9 * abs(means), deviations, np.inf)
    return (columns * scales[:, None]).astype(np.float32), means, scales


def _find_split(
    states: np.ndarray, targets: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float] | None:
    """A worthwhile split's weights and threshold in raw units, if one is found."""
    x, means, scales = _standardise(states, rows)
    y, _, target_scales = _standardise(targets, rows)
    y = y[target_scales > 0]
    plane = np.zeros(len(x) + 1, np.float32)  # the weights, then the bias
    plane[:-1] = rng.standard_normal(len(x)) * (scales > 0) / np.sqrt(len(x))
    if not len(y):
        return None
    plane[-1] = -np.median(plane[:-1] @ x)
    _ascend(x, y, plane, np.zeros((3, len(plane))), np.ones((3, len(rows)), np.float32))
    if not _is_worthwhile(y, plane[:-1] @ x + plane[-1] > 0):
        return None
    weights = plane[:-1] * scales
    return weights, float(weights @ means - plane[-1])


def _is_worthwhile(y: np.ndarray, above: np.ndarray) -> bool:
    if above.all() or not above.any():
        return False
    sides = np.array([above, ~above], np.float64).T
    sides /= sides.sum(axis=0)
    deviations = np.sqrt(np.maximum(np.square(y) @ sides - np.square(y @ sides), 0))
    return bool(deviations.sum(axis=0).min() < DEVIATION_RATIO * len(y))


@njit(cache=True, error_model="numpy")
def _ascend(
    x: np.ndarray, y: np.ndarray, plane: np.ndarray, moments: np.ndarray, scratch: np.ndarray
) -> None:
    """Full-batch Adam on the gain, less an L½ penalty `SPARSITY · Σ √|w|` on the weights.

    `moments` are zeros (3, len(plane)), and `scratch` is as `gain_gradient` needs it.
    """
    gradient, first, second = moments[0], moments[1], moments[2]
    decay1 = decay2 = 1.0
    for _ in range(STEPS):
        gain_gradient(x, y, plane, gradient, scratch)
        decay1, decay2 = 0.9 * decay1, 0.999 * decay2
        for index in range(len(plane)):
            slope, weight = gradient[index], plane[index]
            if index < len(x):
                slope -= SPARSITY * np.sign(weight) / (2 * np.sqrt(abs(weight) + 1e-3))
            first[index] += 0.1 * (slope - first[index])
            second[index] += 0.001 * (slope**2 - second[index])
            step = first[index] / (1 - decay1) / (np.sqrt(second[index] / (1 - decay2)) + 1e-8)
            plane[index] += LEARNING_RATE * step


@njit(cache=True, error_model="numpy")
def gain_gradient(
    x: np.ndarray, y: np.ndarray, plane: np.ndarray, gradient: np.ndarray, scratch: np.ndarray
) -> None:
    """Fill `gradient` with that of `(n_L‖μ_L‖² + n_R‖μ_R‖²) / (rows · k)` by the plane.

    Row i belongs to L by `s_i = sigmoid(w·x_i + b)`. The targets y (k, rows) are centred, so with
    `S = Σ s_i y_i` the gain is `‖S‖² (1/n_L + 1/n_R)`. `scratch` is (3, rows), the last all ones.
    """
    share, pull, ones = scratch[0], scratch[1], scratch[2]
    _project(x, plane, share)
    _sigmoid(share)
    left = share @ ones + 1e-3
    right = len(share) - left + 2e-3
    _fill(pull, np.float32(0))
    squared = 0.0
    for target in range(len(y)):
        total = float(share @ y[target])
        squared += total**2
        _add_scaled(pull, y[target], np.float32(2 * total * (1 / left + 1 / right)))
    shift = np.float32(squared * (1 / right**2 - 1 / left**2))
    for row in range(len(pull)):
        pull[row] = (pull[row] + shift) * share[row] * (np.float32(1) - share[row])
    for feature in range(len(x)):
        gradient[feature] = pull @ x[feature] / y.size
    gradient[-1] = pull @ ones / y.size


@njit(cache=True, error_model="numpy", inline="always")
def _sigmoid(values: np.ndarray) -> None:
    """The logistic function, in place.

    `exp(z)` is taken as `(1 + t + t²/2)^64` at `t = z/64`: unlike a call to `exp`, that
    vectorises, and the result is within 1e-4 of the true sigmoid.
    """
    one = np.float32(1)
    for row in range(len(values)):
        t = min(max(values[row], np.float32(-16)), np.float32(16)) * np.float32(-1 / 64)
        power = one + t + np.float32(0.5) * t * t
        for _ in range(6):
            power *= power
        values[row] = one / (one + power)


@njit(cache=True, inline="always")
def _project(x: np.ndarray, plane: np.ndarray, out: np.ndarray) -> None:
    _fill(out, plane[-1])
    for feature in range(len(x)):
        _add_scaled(out, x[feature], plane[feature])


@njit(cache=True, inline="always")
def _fill(out: np.ndarray, value: np.float32) -> None:
    for row in range(len(out)):
        out[row] = value


@njit(cache=True, inline="always")
def _add_scaled(out: np.ndarray, values: np.ndarray, scale: np.float32) -> None:
    for row in range(len(out)):
        out[row] += scale * values[row]
