"""Removing a sum's weights one by one: the optimal brain surgeon (Hassibi and Stork, 1993).

The weight that goes is the one that the others best stand in for, and they take over its part.
So of two twins one goes for free.
"""

import numpy as np
from numba import njit


def remove_weights(
    weights: np.ndarray, curvature: np.ndarray, count: int, has_bias: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The weights after 0 to `count` removals (count + 1, weights), and each one's `w² / 2H⁻¹`.

    Args:
        curvature: The Hessian `H` of the loss.
        has_bias: Whether the last weight is a bias, which never goes.
    """
    stages, costs = np.tile(weights.astype(float), (count + 1, 1)), np.full(count, np.inf)
    _remove(stages, np.linalg.inv(curvature).astype(float), costs, len(weights) - has_bias)
    return stages, costs


@njit(cache=True)
def _remove(stages: np.ndarray, inverse: np.ndarray, costs: np.ndarray, removable: int) -> None:
    for turn in range(len(costs)):
        weights, term = stages[turn], -1
        for other in range(removable):
            if inverse[other, other] > 0:  # one that has gone has 0 here
                cost = weights[other] ** 2 / inverse[other, other] / 2
                if cost < costs[turn]:
                    term, costs[turn] = other, cost
        for other in range(len(weights)):
            if other != term:
                share = inverse[other, term] / inverse[term, term]
                stages[turn + 1, other] = weights[other] - share * weights[term]
                for column in range(len(weights)):
                    inverse[other, column] -= share * inverse[term, column]
        stages[turn + 1, term] = 0
        for column in range(len(weights)):
            inverse[term, column] = 0
