"""Which parts of a prototype make a state similar to it (Figure 8)."""

import numpy as np

from protox_ray.envs.observations.parts import States
from protox_ray.prototypes.explain.maps import occlusion_maps
from protox_ray.prototypes.losses import BETA
from protox_ray.prototypes.model import PrototypeModel


def importance_maps(model: PrototypeModel, prototype: int, state: States) -> list[np.ndarray]:
    """For each camera, how much covering each of a prototype's pixels changes its similarity."""
    isometry = model.layers.isometry.detach().numpy()
    point = model.encoder.embed(state) @ isometry.T

    def changes(versions: States) -> np.ndarray:
        apart = np.linalg.norm(model.encoder.embed(versions) @ isometry.T - point, axis=1)
        similar = np.exp(-BETA * apart)
        return abs(similar - similar[0])

    return occlusion_maps(changes, model.states[prototype], model.background)
