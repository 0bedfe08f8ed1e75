"""Demonstrations as a finished model needs them."""

from typing import Any

import numpy as np

from protox_ray.agents.model import Model
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.nearest import inputs_read
from protox_ray.trees.model.named import NamedTree


def load_for(model: Model, data: Any, *, with_actions: bool = True) -> Trajectories:
    """They needn't have actions, and of a table only the columns that the model reads count."""
    names, used = [], []
    if isinstance(model, NamedTree):
        names = [feature.name for feature in model.present_features]
        read = np.flatnonzero(inputs_read(model.features, model.tree.reads)).tolist()
        used = [names[column] for column in sorted({place % len(names) for place in read})]
        used += [names[column] for column in model.mask_columns]
    needs = Needs(model.actions, tuple(names), tuple(used), with_actions)
    return load_data(DataSpec.parse(data), needs=needs)
