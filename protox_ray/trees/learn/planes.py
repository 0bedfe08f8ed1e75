"""Planes over standardised features x (features, rows): the weights, then the bias."""

import numpy as np

from protox_ray.trees.learn.brain_surgeon import remove_weights

NEWTON_STEPS = 10
RIDGE = 1e-4
# A row that a plane gets wrong by more than these odds is taken for an exception, and let go.
EXCEPTION_ODDS = 0.03
# Of a plane's terms, no more than this many are weighed against one another.
MOST_TERMS = 64


def separating_plane(
    x: np.ndarray, pull: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """A plane with the rows of positive `pull` above it, each counting by the size of that.

    This is logistic regression by Newton's method. Where the rows can be parted, it closes in on
    the boundary far faster than gradient steps do, however correlated the features are.
    """
    signed = np.vstack([x, np.ones(len(pull))]) * np.sign(pull)
    stakes = abs(pull) / abs(pull).mean()
    plane = np.zeros(len(signed)) if start is None else start.astype(float)
    ridge = RIDGE * np.eye(len(signed))
    for _ in range(NEWTON_STEPS):
        right = 0.5 + 0.5 * np.tanh(0.5 * (plane @ signed))
        slopes = stakes * right / (right + EXCEPTION_ODDS) * (1 - right)
        curvature = (signed * (slopes * np.maximum(right, 0.25))) @ signed.T + ridge
        step = np.linalg.solve(curvature, signed @ slopes - RIDGE * plane)
        plane += step
        if step @ step < 1e-3 * (plane @ plane):
            break
    return plane


def thinned(x: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """The weights with one term fewer each time, from all of them down to two.

    A term is judged by how well the others stand in for it near the plane.
    """
    kept = np.argsort(-abs(plane[:-1]))[:MOST_TERMS]
    margins = abs(plane[:-1] @ x + plane[-1])
    nearness = 1 / np.square(1 + np.square(margins / (0.5 * margins.mean() + 1e-9)))
    nearness /= nearness.sum()
    # In float32, rounding can outweigh the ridge where two features are twins.
    near = x[kept].astype(float) - (x[kept] @ nearness)[:, None]
    curvature = (near * nearness) @ near.T + 1e-6 * np.eye(len(kept))
    stages = np.zeros((len(kept), len(x)))
    stages[:, kept], _ = remove_weights(plane[kept], curvature, len(kept) - 1)
    return stages[:-1]
