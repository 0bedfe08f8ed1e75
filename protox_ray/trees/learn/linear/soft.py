"""A tree with soft splits, whose expected error has a gradient in all its numbers at once.

Each split and each quantity of a leaf is a *form*: weights on the standardised features, and then
a bias. `forms` is (nodes, quantities, features + 1), and a split is its node's first form. A state
goes above with probability `sigmoid(form·x)`, so the splits harden as their weights grow.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

# A branch that a state reaches with less than this probability isn't visited.
UNLIKELY = 0.003
# Where a leaf's action is clipped, its error hardly curves.
CLIPPED_CURVATURE = 0.1
# ∫σ′ over ∫|m|·σ′: turns a split's slope into its curvature, where the leaves part linearly.
SPLIT_CURVATURE = 0.72
WARM_UP_STEPS = 20
# A state's error counts by its square up to this share of the actions' variance, and beyond that
# by its size (the pseudo-Huber loss). So a switch that comes a step late doesn't bend a whole leaf.
KNEE = 0.1


class Table(NamedTuple):
    """Standardised samples, in float32.

    Attributes:
        x: (rows, features + 1), with ones in the last column.
        y: (rows, quantities).
        low, high: The bounds of `y`.
    """

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


@njit(cache=True, fastmath=True, inline="always")
def _dot(forms: np.ndarray, node: int, part: int, x: np.ndarray, row: int) -> np.float32:
    total = np.float32(0)
    for column in range(x.shape[1]):
        total += forms[node, part, column] * x[row, column]
    return total


@njit(cache=True, fastmath=True, error_model="numpy")
def accumulate(
    forms: np.ndarray,
    children: np.ndarray,
    table: Table,
    rows: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """Add these rows' gradient to `slopes`, and each form's Gauss-Newton Hessian to `curvatures`.

    The Hessians are left out if `curvatures` is empty. An error still pulls where the action is
    clipped, so that a leaf can come back from a wrong bound.
    """
    x, y, low, high = table
    nodes, parts, width = forms.shape
    met = np.empty(nodes, np.int64)
    reach, above, loss = np.empty((3, nodes), np.float32)
    slope, bend = np.empty((2, nodes, parts), np.float32)
    for row in rows:
        met[0], reach[0], count, done = 0, 1, 1, 0
        while done < count:  # down the tree, to all the leaves that are likely enough
            node, done = met[done], done + 1
            if children[node, 0] < 0:
                loss[node] = 0
                for part in range(parts):
                    wanted = _dot(forms, node, part, x, row)
                    acted = min(max(wanted, low[part]), high[part])
                    loss[node] += (acted - y[row, part]) ** 2
                    slope[node, part] = 2 * reach[node] * (acted - y[row, part])
                    bend[node, part] = (
                        2 * reach[node] * (1 if acted == wanted else CLIPPED_CURVATURE)
                    )
                root = np.sqrt(1 + loss[node] / np.float32(KNEE * parts))
                loss[node] = 2 * loss[node] / (root + 1)
                for part in range(parts):
                    slope[node, part] /= root
                    bend[node, part] /= root
                continue
            margin = min(max(_dot(forms, node, 0, x, row), np.float32(-20)), np.float32(20))
            chance = 1 / (1 + np.exp(-margin))
            above[node] = margin > 0 if min(chance, 1 - chance) * reach[node] < UNLIKELY else chance
            for side in range(2):
                child, share = children[node, side], above[node] if side else 1 - above[node]
                reach[child], loss[child] = reach[node] * share, 0
                if share:
                    met[count], count = child, count + 1
        for position in range(count - 1, -1, -1):  # and up again, with each branch's loss
            node, used = met[position], parts
            if children[node, 0] >= 0:
                under, chance = loss[children[node, 0]], above[node]
                rise = loss[children[node, 1]] - under
                loss[node], used = under + chance * rise, int(0 < chance < 1)
                slope[node, 0] = reach[node] * rise * chance * (1 - chance)
                bend[node, 0] = SPLIT_CURVATURE * abs(slope[node, 0])
            for part in range(used):
                pull = slope[node, part]
                for column in range(width):
                    slopes[node, part, column] += pull * x[row, column]
                for other in range(width if len(curvatures) else 0):
                    factor = bend[node, part] * x[row, other]
                    for column in range(width):
                        curvatures[node, part, other, column] += factor * x[row, column]


@njit(cache=True, fastmath=True, error_model="numpy")
def descend_by_adam(
    forms: np.ndarray, rates: np.ndarray, children: np.ndarray, table: Table, batches: np.ndarray
) -> None:
    """A step of Adam (Kingma and Ba, 2015) for each batch of rows. The `rates` fall to nothing."""
    slopes, no_curvatures = np.zeros_like(forms), np.zeros((0, 0, 0, 0), np.float32)
    numbers, slope, rate = forms.ravel(), slopes.ravel(), rates.ravel()
    mean, square = np.zeros_like(numbers), np.zeros_like(numbers)
    for step, rows in enumerate(batches):
        accumulate(forms, children, table, rows, slopes, no_curvatures)
        schedule = min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(batches))
        scale = np.float32(schedule * np.sqrt(1 - 0.99 ** (step + 1)))
        for i in range(len(numbers)):
            mean[i] += np.float32(0.1) * (slope[i] - mean[i])
            square[i] += np.float32(0.01) * (slope[i] * slope[i] - square[i])
            numbers[i] -= scale * rate[i] * mean[i] / (np.sqrt(square[i]) + np.float32(1e-6))
            slope[i] = 0
