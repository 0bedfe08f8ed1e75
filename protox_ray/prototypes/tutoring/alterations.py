"""States changed in ways that play never shows, to ask the agent what it goes by.

In real play, the ball, the score and the scenery move together, so a model can take the agent's
actions for other reasons than the agent's. These changes part them.
"""

import numpy as np

from protox_ray.envs.observations.frames import SIDE
from protox_ray.prototypes.explain.maps import CELLS, STRIDE

JOINED_SHARE = 0.2
MOST_BOXES = 3
SMALLEST_BOX, LARGEST_BOX = 8, 16
# A cell that shows only background counts as if it differed from it by this many grey levels.
EMPTY_CELL = 1.0


def altered(states: np.ndarray, background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Copies of states (batch, 4, 84, 84), each with boxes blanked or joined to another of them."""
    changed = states.copy()
    for state, busyness in zip(changed, _busyness(states, background), strict=True):
        if rng.random() < JOINED_SHARE:
            _join(state, states[rng.integers(len(states))], rng)
        else:
            _blank(state, busyness, background, rng)
    return changed


def _busyness(states: np.ndarray, background: np.ndarray) -> np.ndarray:
    """(batch, cells): each cell's largest difference from the background, in the newest frame."""
    newest = states[:, -1]
    apart = np.maximum(newest, background) - np.minimum(newest, background)
    rows = apart.reshape(-1, CELLS, STRIDE, SIDE).max(axis=2)
    return rows.reshape(len(states), CELLS * CELLS, STRIDE).max(axis=2) + EMPTY_CELL


def _blank(
    state: np.ndarray, busyness: np.ndarray, background: np.ndarray, rng: np.random.Generator
) -> None:
    """Boxes fall mostly where there is something to hide."""
    weight = np.cumsum(busyness)
    for cell in np.searchsorted(weight, weight[-1] * rng.random(rng.integers(MOST_BOXES) + 1)):
        centre = STRIDE * np.array(divmod(cell, CELLS)) + rng.integers(-3, STRIDE + 4, 2)
        reach = rng.integers(SMALLEST_BOX, LARGEST_BOX + 1) // 2
        (top, left), (bottom, right) = np.maximum(centre - reach, 0), centre + reach
        state[:, top:bottom, left:right] = background[top:bottom, left:right]


def _join(state: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> None:
    """All on one side of a horizontal or vertical line comes from the other state."""
    cut = rng.integers(STRIDE, SIDE - STRIDE)
    side = slice(cut) if rng.random() < 0.5 else slice(cut, None)
    part = np.s_[:, side] if rng.random() < 0.5 else np.s_[:, :, side]
    state[part] = other[part]
