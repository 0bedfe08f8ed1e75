"""Which parts of a prototype make a state similar to it (Figure 8)."""

import numpy as np
from PIL import Image

from protox_ray.prototypes.explain.maps import occlusion_map
from protox_ray.prototypes.losses import BETA
from protox_ray.prototypes.model import PrototypeModel

KEPT_PERCENTILE = 95
_MARK = np.array([255, 40, 160])


def importance_map(model: PrototypeModel, prototype: int, state: np.ndarray) -> np.ndarray:
    """(84, 84): how much covering each pixel of the prototype changes its similarity to `state`.

    Pixels under the 95th percentile are set to zero.
    """
    isometry = model.layers.isometry.detach().numpy()

    def changes(versions: np.ndarray) -> np.ndarray:
        points = model.encoder.embed(np.concatenate([[state], versions])) @ isometry.T
        similar = np.exp(-BETA * np.linalg.norm(points[1:] - points[0], axis=1))
        return abs(similar - similar[0])

    importance = occlusion_map(changes, model.frames[prototype], model.background)
    return importance * (importance >= np.percentile(importance, KEPT_PERCENTILE))


def highlighted(picture: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """A grey or colour picture of any size, tinted where the map isn't zero."""
    image = Image.fromarray(picture).convert("RGB")
    marked = np.asarray(Image.fromarray(importance > 0).resize(image.size))
    pixels = np.asarray(image)
    return np.where(marked[..., None], (pixels + _MARK) / 2, pixels)
