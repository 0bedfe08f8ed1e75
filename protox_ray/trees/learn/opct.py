"""Oblique predictive clustering trees (Stepišnik and Kocev, 2021), with gradient-based splits.

Long sums go to BLAS, and nothing here uses `fastmath`: with it, freshly compiled code and the same
code from numba's cache add up in different orders, and so grow different trees. Only plain loops
are compiled, since numba takes seconds over each numpy function, and a first run waits for it.
"""

import numpy as np
from numba import njit

from protox_ray.trees.learn.growth import as_table, grow, subsample
from protox_ray.trees.model.tree import Split, Tree

STEPS = 100
LEARNING_RATE = 0.1
NODE_SAMPLE = 1500
SPARSITY = 1e-3
# A split is kept only if one side's targets deviate less than this share of the parent's.
DEVIATION_RATIO = 0.95


def fit_opct(states: np.ndarray, targets: np.ndarray, depth: int, rng: np.random.Generator) -> Tree:
    """Grow a tree on states (rows, features); each node holds the mean of its targets (rows, k)."""
    states, targets = as_table(states), as_table(targets)

    def find_split(rows: np.ndarray) -> Split | None:
        return _find_split(states, targets, subsample(rows, NODE_SAMPLE, rng), rng)

    return grow(states, targets, depth, find_split)


def standardise(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns (columns, rows) at zero mean and unit variance, their means, and 1 / deviation.

    A constant column becomes zeros, with a scale of zero.
    """
    columns = np.array(table.T, np.float64, order="C")
    means = columns.sum(axis=1) / len(table)
    columns -= means[:, None]
    deviations = np.sqrt(np.vecdot(columns, columns) / len(table))
    scales = 1 / np.where(deviations > 1e-9 * abs(means), deviations, np.inf)
    return (columns * scales[:, None]).astype(np.float32), means, scales


def _find_split(
    states: np.ndarray, targets: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Split | None:
    """A worthwhile split in raw units, if one is found."""
    x, means, scales = standardise(states.take(rows, axis=0))
    y, _, target_scales = standardise(targets.take(rows, axis=0))
    y = y[target_scales > 0]
    start = rng.standard_normal(len(x)) * (scales > 0) / np.sqrt(len(x))
    if not len(y):
        return None
    plane = clustering_plane(x, y, start)
    if not _is_worthwhile(y, plane[:-1] @ x + plane[-1] > 0):
        return None
    weights = plane[:-1] * scales
    return Split(weights, float(weights @ means - plane[-1]))


def clustering_plane(x: np.ndarray, y: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The weights, then the bias, of a plane near `start` that parts the targets well.

    The features x (features, rows) and the targets y (k, rows) are as `standardise` gives them.
    """
    plane = np.zeros(len(x) + 1, np.float32)
    plane[:-1] = start
    plane[-1] = -np.median(plane[:-1] @ x)
    _ascend(x, y, plane, np.zeros((3, len(plane))), np.ones((3, x.shape[1]), np.float32))
    return plane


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
