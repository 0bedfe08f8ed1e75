"""Removing the terms that cost least, wherever in the tree they are.

Within a form this is the optimal brain surgeon (Hassibi and Stork, 1993): the terms that stay take
over the part of the one that goes. Splits and leaves then compete by what each removal costs.
"""

import numpy as np
from numba import njit

RIDGE = 1e-4


def pruned(
    forms: np.ndarray, curvatures: np.ndarray, least: np.ndarray, most: np.ndarray, terms: int
) -> np.ndarray:
    """Forms (count, features + 1) with at most `terms` weights in all. Each keeps its bias.

    Args:
        curvatures: The Hessian of the loss in each form.
        least, most: How many weights each form may keep.
    """
    width = forms.shape[1]
    scale = np.trace(curvatures, axis1=1, axis2=2) / width
    curvatures = curvatures + np.eye(width) * (RIDGE * scale + 1e-6)[:, None, None]
    have = np.count_nonzero(forms[:, :-1], axis=1)
    costs = np.array([thin(*each)[1] for each in zip(forms, curvatures, least, strict=True)])
    costs = np.maximum.accumulate(costs, axis=1)  # a term can only go after those before it
    costs[np.arange(width - 1) < (have - most)[:, None]] = -np.inf
    count = min(max(have.sum() - terms, np.isneginf(costs).sum()), (costs < np.inf).sum())
    cheapest = np.argsort(costs, axis=None, kind="stable")[:count] // max(width - 1, 1)
    kept = have - np.bincount(cheapest, minlength=len(forms))
    return np.array([thin(*each)[0] for each in zip(forms, curvatures, kept, strict=True)])


def thin(form: np.ndarray, curvature: np.ndarray, keep: int) -> tuple[np.ndarray, np.ndarray]:
    """The form with `keep` weights, and what each removal cost in turn; infinity for the rest."""
    present = np.append(np.flatnonzero(form[:-1]), len(form) - 1)
    inverse, weights = np.linalg.inv(curvature[present][:, present]), form[present]
    thinner, costs = np.zeros(len(form)), np.full(len(form) - 1, np.inf)
    _remove_cheapest(weights, inverse, costs[: max(0, len(present) - 1 - keep)])
    thinner[present] = weights
    return thinner, costs


@njit(cache=True)
def _remove_cheapest(weights: np.ndarray, inverse: np.ndarray, costs: np.ndarray) -> None:
    """Zero one weight for each of the `costs`, `w² / 2H⁻¹`, and update the `inverse` Hessian."""
    for turn in range(len(costs)):
        term = -1
        for other in range(len(weights) - 1):
            if inverse[other, other] > 0:  # one that has gone has 0 here
                cost = weights[other] ** 2 / inverse[other, other] / 2
                if cost < costs[turn]:
                    term, costs[turn] = other, cost
        for other in range(len(weights)):
            if other != term:
                share = inverse[other, term] / inverse[term, term]
                weights[other] -= share * weights[term]
                for column in range(len(weights)):
                    inverse[other, column] -= share * inverse[term, column]
        weights[term] = 0
        for column in range(len(weights)):
            inverse[term, column] = 0
