"""What a state looks like at a glance: each camera's newest frame, at about 42 pixels a side."""

import math

import numpy as np

from protox_ray.envs.observations.parts import Camera, Parts, States

THUMBNAIL_SIDE = 42


def block_side(camera: Camera) -> int:
    """The side of the square of pixels that one of a thumbnail's is the mean of."""
    side = round(math.sqrt(camera.height * camera.width) / THUMBNAIL_SIDE)
    return max(1, min(side, camera.height, camera.width))


def thumbnail_size(camera: Camera) -> int:
    side = block_side(camera)
    return camera.colours * (camera.height // side) * (camera.width // side)


def thumbnails(states: States, parts: Parts) -> np.ndarray:
    """Every camera's thumbnail, flattened and side by side: float32 (batch, size)."""
    shrunk = []
    for camera, planes in zip(parts.cameras, states.pictures, strict=True):
        side, newest = block_side(camera), planes[:, -camera.colours :]
        height, width = camera.height // side * side, camera.width // side * side
        # Whole slices add up several times faster than a short axis does.
        rows = sum(newest[:, :, row:height:side].astype(np.float32) for row in range(side))
        blocks = sum(np.asarray(rows)[..., column:width:side] for column in range(side))
        shrunk.append(np.reshape(blocks, (len(states), thumbnail_size(camera))) / side**2)
    return np.hstack(shrunk)
