"""`protox explain`: why a finished model acts as it does in one state, without Ray."""

from typing import Any

import numpy as np

from protox_ray.data.matching import locate
from protox_ray.loading.models import load_model
from protox_ray.loading.public import load_trajectories
from protox_ray.progress import log
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location


def explain(model: Place, data: Any, step: int) -> dict[str, Any]:
    """Why the model acts as it does at row `step` of `predict`'s order."""
    loaded, steps = load_model(Location.of(model)), load_trajectories(data)
    where = locate(steps, step, loaded.actions)
    (state,) = loaded.states_in(steps)[np.array([step])]
    explanation = loaded.explain(state, None if steps.mask is None else steps.mask[step])
    if not explanation.get("familiar", True):
        log.warning("This state is far from every prototype, so don't trust its explanation.")
    return explanation | where
