"""`protox predict`: a finished model on demonstrations, without Ray."""

import io
from typing import Any

import numpy as np

from protox_ray.errors import ProtoxError
from protox_ray.loading.models import load_model
from protox_ray.loading.public import load_trajectories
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
