"""`protox predict` and `protox explain`: a finished model on demonstrations, without Ray."""

import io
from typing import Any

import numpy as np

from protox_ray.data.matching import recorded_action
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions
from protox_ray.errors import ProtoxError
from protox_ray.loading.models import load_model
from protox_ray.loading.public import load_trajectories
from protox_ray.progress import log
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location


def predict(model: Place, data: Any, *, out: Place | None = None) -> np.ndarray:
    """The model's action for each row of the demonstrations, by episode and step.

    Args:
        out: A `.npy` file to save them in as well.
    """
    file = Location.of(out) if out else None
    if file and not file.name.endswith(".npy"):
        raise ProtoxError(f"Can't save actions in {out}: give --out a name that ends in .npy.")
    loaded, steps = load_model(Location.of(model)), load_trajectories(data)
    actions = loaded.act(loaded.states_in(steps), steps.mask)
    if file:
        content = io.BytesIO()
        np.save(content, actions)
        file.write(content.getvalue())
    return actions


def explain(model: Place, data: Any, step: int) -> dict[str, Any]:
    """Why the model acts as it does at row `step` of `predict`'s order."""
    loaded, steps = load_model(Location.of(model)), load_trajectories(data)
    where = locate(steps, step, loaded.actions)
    (state,) = loaded.states_in(steps)[np.array([step])]
    explanation = loaded.explain(state, None if steps.mask is None else steps.mask[step])
    if not explanation.get("familiar", True):
        log.warning("This state is far from every prototype, so don't trust its explanation.")
    return explanation | where


def locate(data: Trajectories, row: int, actions: Actions) -> dict[str, Any]:
    """Where a row is in its episode, and which of a model's `actions` the agent took there."""
    if not 0 <= row < len(data):
        raise ProtoxError(f"{data.source} has no step {row}: its rows are 0 to {len(data) - 1}.")
    action = recorded_action(actions, data, row)
    return {
        "episode": int(data.episode[row]),
        "episode_step": int(data.step[row]),
        "agent_action": action,
        "agent_action_name": actions.describe(action),
    }
