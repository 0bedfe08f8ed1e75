"""Removing the terms that cost least, wherever in the tree they are.

Splits and leaves compete by what the brain surgeon finds that each removal costs.
"""

import numpy as np

from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.brain_surgeon import remove_weights
from protox_ray.trees.learn.opct import standardise
from protox_ray.trees.learn.samples import Samples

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
    thinner, costs = np.zeros(len(form)), np.full(len(form) - 1, np.inf)
    count, among = max(0, len(present) - 1 - keep), curvature[present][:, present]
    stages, costs[:count] = remove_weights(form[present], among, count, has_bias=True)
    thinner[present] = stages[-1]
    return thinner, costs


def most_telling(allowed: AllowedFeatures, samples: Samples, count: int) -> AllowedFeatures:
    """`count` of the columns, each the one that adds most to a linear map of those before it."""
    if count >= len(allowed.columns):
        return allowed
    x, _, _ = standardise(allowed.read(samples).states)
    gram, pulls = (x @ x.T).astype(float), x @ samples.actions.astype(float)
    gram += RIDGE * len(samples) * np.eye(len(gram))
    left = np.ones(len(gram), bool)
    for _ in range(count):
        gains = np.square(pulls[left]).sum(axis=1) / gram.diagonal()[left]
        left[best := np.flatnonzero(left)[gains.argmax()]] = False
        shares = gram[:, [best]] / gram[best, best]
        gram, pulls = gram - shares * gram[best], pulls - shares * pulls[best]
    return allowed.without(set(np.compress(left, allowed.columns)))
