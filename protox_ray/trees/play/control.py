"""A linear leaf's action, in compiled code.

Terms add up left to right in float64, and the offset comes last, exactly as in `policy.py`.
"""

import numpy as np
from numba import njit


@njit(cache=True, inline="always")
def control(values: np.ndarray, leaf: int, quantity: int, state: np.ndarray, width: int) -> float:
    """One quantity before it is clipped. A feature without a gain isn't read, and may be NaN."""
    total, start = 0.0, quantity * (width + 1)
    for feature in range(width):
        gain = values[leaf, start + feature]
        total += gain * state[feature] if gain else 0.0
    return total + values[leaf, start + width]


@njit(cache=True)
def control_all(values: np.ndarray, states: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Each row's leaf in that row's state, clipped to the `bounds` (2, quantities)."""
    actions = np.empty((len(states), bounds.shape[1]))
    for row in range(len(states)):
        for part in range(bounds.shape[1]):
            wanted = control(values, row, part, states[row], states.shape[1])
            actions[row, part] = min(max(wanted, bounds[0, part]), bounds[1, part])
    return actions
