"""Choosing a leaf's split for the two linear leaves that will be under it."""

import numpy as np

RIDGE = 1e-3
# A direction is cut at each quartile.
PARTS = 4
# A new split's margins have this standard deviation, which leaves it soft enough to move.
SHARPNESS = 4.0
# Of very many features, only this many are tried alone: those along which the error bends most.
MOST_SINGLE_FEATURES = 32


def best_split(
    x: np.ndarray, errors: np.ndarray, controller: np.ndarray
) -> tuple[float, np.ndarray] | None:
    """The squared error that a linear fit on each side would save, and the split as a form.

    Args:
        x: The leaf's states (rows, features + 1), with ones last.
        errors: What its `controller` (quantities, features + 1) gets wrong in them.
    """
    centre = x[:, :-1].mean(axis=0)
    centred = x[:, :-1] - centre
    gram, pulls, ridge = x.T @ x, x.T @ errors, RIDGE * len(x) * np.eye(x.shape[1])

    def saved(gram: np.ndarray, pulls: np.ndarray) -> float:
        return float((np.linalg.solve(gram + ridge, pulls) * pulls).sum())

    best: tuple[float, np.ndarray] | None = None
    for direction in _directions(centred, errors, controller):
        along = centred @ direction
        order, below, below_pulls = np.argsort(along), np.zeros_like(gram), np.zeros_like(pulls)
        ranked, start = along[order], 0
        for quartile in range(1, PARTS):
            # States that are level, as those of a flag are, stay on one side.
            level = ranked[quartile * len(x) // PARTS]
            end = np.searchsorted(ranked, level, "right" if level < ranked[-1] else "left")
            if end <= start or ranked[-1] - ranked[0] < 1e-6:
                continue
            rows, start = order[start:end], end
            below += x[rows].T @ x[rows]
            below_pulls += x[rows].T @ errors[rows]
            gain = saved(below, below_pulls) + saved(gram - below, pulls - below_pulls)
            if best is None or gain > best[0]:
                cut = (ranked[end - 1] + ranked[end]) / 2 + centre @ direction
                best = gain, np.append(direction, -cut) * SHARPNESS / along.std()
    return best


def _directions(centred: np.ndarray, errors: np.ndarray, controller: np.ndarray) -> np.ndarray:
    """Single features, the controller's own sums, the states' widest axes, and the error's bends.

    The last are principal Hessian directions (Li, 1992): a crease shows in `Σ error·x·xᵀ`.
    """
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    whitening = axes / np.sqrt(variances + 0.02)
    white = centred @ whitening
    hessians = [(white * error[:, None]).T @ white for error in errors.T]
    bends = sum(hessian @ hessian for hessian in hessians)
    creases = whitening @ np.linalg.eigh(bends)[1][:, -3:]
    by_feature = np.diag(axes @ bends @ axes.T)
    singles = np.eye(len(axes))[np.sort(np.argsort(-by_feature)[:MOST_SINGLE_FEATURES])]
    return np.vstack([singles, creases.T, axes[:, -2:].T, controller[:, :-1]])
