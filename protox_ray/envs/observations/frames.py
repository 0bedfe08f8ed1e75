"""Pictures of any layout and range as planes on the scale 0..255, and back."""

from collections.abc import Sequence
from math import prod

import gymnasium
import numpy as np
from PIL import Image

from protox_ray.envs.observations.parts import Camera
from protox_ray.envs.observations.spaces import MIN_PICTURE_SIDE
from protox_ray.errors import ProtoxError

# A float this near a byte's value was made from that byte.
_ROUNDING = 1e-4

Levels = tuple[float, float]


def _channels_last(shape: Sequence[int]) -> bool:
    return shape[-1] < (shape[0] if len(shape) == 3 else MIN_PICTURE_SIDE)


def as_planes(picture: np.ndarray) -> np.ndarray:
    """One picture or stack, with its short axes first or last, as (planes, height, width)."""
    planes = np.moveaxis(picture, -1, -3) if _channels_last(picture.shape) else picture
    return planes.reshape(-1, *planes.shape[-2:])


def from_planes(batch: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Undoes `as_planes` for a batch, with as many of the last planes as `shape` holds."""
    planes = batch[:, -(prod(shape) // prod(batch.shape[2:])) :]
    if not _channels_last(shape):
        return planes.reshape(len(batch), *shape)
    return np.moveaxis(planes.reshape(len(batch), *shape[:-3], shape[-1], *shape[-3:-1]), -3, -1)


def colours_in(planes: np.ndarray, shape: Sequence[int], stacked: int | None) -> int:
    """How many of the planes of an observation of this `shape` make one frame.

    Unless it is known to join `stacked` frames, 4 planes that end in an opaque one are a picture
    with alpha, a multiple of 3 are colour pictures, and any others are grey ones.
    """
    if len(shape) > 3:
        return shape[-1] if _channels_last(shape) else shape[-3]
    if stacked and len(planes) % stacked == 0:
        return len(planes) // stacked
    if len(planes) == 4 and planes[-1, 0, 0] == 255 and planes[-1].min() == 255 > planes.min():
        return 4
    return 3 if len(planes) % 3 == 0 else 1


def levels_between(low: float, high: float, dtype: np.dtype) -> Levels | None:
    """Black and white for pixels with these bounds, or None where they are bytes as they stand."""
    if dtype.kind in "iu" and low >= 0 and high <= 255:
        return None
    if (low >= 0 and high <= 1) or not 0 < high - low < np.finfo(np.float32).max:
        return 0, 1
    return low, high


def levels_of(box: gymnasium.spaces.Box) -> Levels | None:
    return levels_between(float(box.low.min()), float(box.high.max()), box.low.dtype)


def on_our_scale(pixels: np.ndarray, levels: Levels | None, *, whole: bool = False) -> np.ndarray:
    """Bytes, or where there are `levels`, float32 that keeps finer steps unless `whole`."""
    if levels is None:
        return (np.rint(pixels) if pixels.dtype.kind == "f" else pixels).astype(
            np.uint8, copy=False
        )
    if not np.isfinite(pixels).all():
        raise ProtoxError("A picture holds NaN or infinity. Clip it to a range, as with a wrapper.")
    black, white = levels
    scaled = (pixels.astype(float) - black) * (255 / (white - black))
    nearest = np.rint(scaled)
    if whole:
        return nearest.clip(0, 255).astype(np.uint8)
    return np.where(abs(scaled - nearest) < _ROUNDING, nearest, scaled).astype(np.float32)


def on_their_scale(pixels: np.ndarray, levels: Levels | None) -> np.ndarray:
    if levels is None:
        return pixels
    black, white = levels
    return pixels.astype(float) * (white - black) / 255 + black


def converted(frame: np.ndarray, camera: Camera) -> np.ndarray:
    """A frame (colours, height, width) with the camera's colours and size."""
    if frame.shape != (camera.colours, camera.height, camera.width):
        frame = frame if frame.dtype == np.uint8 else np.rint(frame).clip(0, 255).astype(np.uint8)
        picture = Image.fromarray(np.moveaxis(frame[:3], 0, -1) if len(frame) > 2 else frame[0])
        if picture.mode != (mode := {1: "L", 2: "LA", 3: "RGB"}.get(camera.colours, "RGBA")):
            picture = picture.convert(mode)
        picture = picture.resize((camera.width, camera.height), Image.Resampling.BOX)
        frame = np.moveaxis(np.atleast_3d(np.asarray(picture)), -1, 0)
    return frame.astype(np.float32 if camera.levels else np.uint8, order="C")


def render(env: gymnasium.Env) -> np.ndarray:
    """What the environment shows a person, as uint8 (height, width, 3)."""
    return np.asarray(env.render(), np.uint8)[..., :3]
