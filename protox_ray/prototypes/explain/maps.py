"""Which pixels of a state an action rests on, found by covering them a patch at a time."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.frames import SIDE

PATCH, STRIDE = 12, 6
MARKED_SHARE = 0.05
# A map is constant within each square of STRIDE pixels: a cell.
CELLS = SIDE // STRIDE


def _patches() -> np.ndarray:
    corners = list(product(range(0, SIDE - PATCH + 1, STRIDE), repeat=2))
    masks = np.zeros((len(corners), SIDE, SIDE), bool)
    for mask, (top, left) in zip(masks, corners, strict=True):
        mask[top : top + PATCH, left : left + PATCH] = True
    return masks


PATCHES = _patches()
_SHARES = (PATCHES / PATCHES.sum(axis=0))[:, ::STRIDE, ::STRIDE]


def spread_over_pixels(effects: np.ndarray) -> np.ndarray:
    """(84, 84): for each pixel, the mean effect of the `PATCHES` that cover it."""
    return np.tensordot(effects, _SHARES, 1).repeat(STRIDE, axis=0).repeat(STRIDE, axis=1)


def occlusion_map(
    effects_of: Callable[[np.ndarray], np.ndarray], state: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """Cover each patch of a state's four frames with the `background`, and see what that does.

    Args:
        effects_of: Takes the whole state followed by the covered ones, and gives a number for each.
    """
    changing = np.flatnonzero(PATCHES[:, (state != background).any(axis=0)].any(axis=1))
    covered = np.where(PATCHES[changing, None], background, state)
    effects = np.zeros(len(PATCHES))
    effects[changing] = effects_of(np.concatenate([[state], covered]))[1:]
    return spread_over_pixels(effects)


def state_map(
    policy: Policy, actions: Actions, state: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """(84, 84): how much covering each pixel weakens the action that `policy` takes in `state`."""
    return occlusion_map(
        lambda states: _weakening(policy.decide(states), actions), state, background
    )


def _weakening(decision: Decision, actions: Actions) -> np.ndarray:
    """The fall in the first action's lead; without scores, how far the action itself moves."""
    if decision.scores is None:
        return actions.gaps(decision.actions, decision.actions[:1])
    ruled_out = np.isinf(decision.scores)
    scores = np.where(ruled_out, decision.scores[~ruled_out].min(), decision.scores)
    chosen = decision.scores[0].argmax()
    lead = scores[:, chosen] - np.delete(scores, chosen, axis=1).max(axis=1)
    return lead[0] - lead


def strongest(importance: np.ndarray) -> np.ndarray:
    """Marks exactly the `MARKED_SHARE` of pixels that a map rates highest."""
    order = np.argsort(-importance, axis=None, kind="stable")
    marked = np.zeros(importance.shape, bool)
    marked.flat[order[: round(MARKED_SHARE * importance.size)]] = True
    return marked


def marked_cells(importance: np.ndarray) -> list[list[float]]:
    """What a page tints: the column, row and strength, up to 1, of each strongest cell."""
    cells = importance[::STRIDE, ::STRIDE]
    rows, columns = np.nonzero(strongest(cells) & (cells > 0))
    strengths = (cells[rows, columns] / cells.max()).round(2)
    return [
        list(cell) for cell in zip(columns.tolist(), rows.tolist(), strengths.tolist(), strict=True)
    ]


def as_explained(importance: np.ndarray, prefix: str = "") -> dict[str, Any]:
    """A map as JSON, with the middle of its strongest cell, in pixels from the top left.

    Pixels whose covering would only strengthen the action are given as 0.
    """
    row, column = divmod(int(importance.argmax()), SIDE)
    middle = {"x": column + STRIDE // 2, "y": row + STRIDE // 2}
    return {
        f"{prefix}importance": importance.clip(min=0).round(6).tolist(),
        f"{prefix}looks_at": middle if importance.max() > 0 else None,
    }
