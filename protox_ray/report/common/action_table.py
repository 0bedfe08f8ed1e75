"""Two policies' actions at each step of a replay, with a row for each part of the action."""

from typing import Any

import numpy as np

from protox_ray.envs.actions import FAR_APART, Actions, Choice
from protox_ray.report.common.wording import NAME_LENGTH, amount, rough, shortened


def part_names(actions: Actions) -> list[str]:
    names = ["Action"] if isinstance(actions, Choice) else actions.names
    return [shortened(name, NAME_LENGTH) for name in names]


def spelt(actions: Actions, taken: np.ndarray) -> list[list[str]]:
    """Each step's action, as a text for each part."""
    if isinstance(actions, Choice):
        return [[shortened(actions.describe(action), 300)] for action in taken]
    return [[amount(part) for part in action] for action in taken.tolist()]


def action_table(actions: Actions, agent: np.ndarray, model: np.ndarray) -> dict[str, Any]:
    """What `parts.action_table` and `player.js` show. `apart` lists each step's differing parts.

    Quantities also have their `gaps`, and the largest that is `allowed` for each.
    """
    ours, theirs = (taken.reshape(len(taken), -1).T[..., None] for taken in (model, agent))
    apart = np.transpose(list(map(actions.differ, ours, theirs)))
    table = {
        "names": part_names(actions),
        "agent": spelt(actions, agent),
        "model": spelt(actions, model),
        "apart": [np.flatnonzero(step).tolist() for step in apart],
    }
    if actions.discrete:
        return table
    gaps = np.where(np.isclose(model, agent, rtol=1e-6, atol=0), 0, abs(model - agent))  # float32
    return table | {
        "gaps": [list(map(rough, step)) for step in gaps.tolist()],
        "allowed": [rough(FAR_APART * spread) for spread in np.ptp(agent, axis=0)],
    }
