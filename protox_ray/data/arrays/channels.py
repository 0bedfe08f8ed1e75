"""What the short axes of stored pictures hold: colours, alpha, or earlier frames."""

import numpy as np

from protox_ray.data.spec import DataSpec
from protox_ray.envs.observations.spaces import MIN_PICTURE_SIDE, is_picture
from protox_ray.errors import ProtoxError

_CHANNELS = {"grey": 1, "rgb": 3, "rgba": 4}
_SAMPLE = 200


def as_stacks(pictures: np.ndarray, spec: DataSpec) -> np.ndarray:
    """A view (steps, frames, height, width, 1 or 3) of pictures, with the oldest frame first."""
    shape = pictures.shape[1:]
    if len(shape) == 2:
        return pictures[:, None, :, :, None]
    last = shape[-1] < (shape[0] if len(shape) == 3 else MIN_PICTURE_SIDE)
    planes = np.moveaxis(pictures, -1, -3) if last else pictures
    count = planes.shape[-3]
    if len(shape) > 4 or not is_picture(planes.shape[-2:]) or (len(shape) == 4 and count > 4):
        raise ProtoxError(
            f"{spec.source}: observations of shape {shape} aren't pictures or stacks."
        )
    rows = np.unique(np.linspace(0, len(planes) - 1, _SAMPLE, dtype=int))
    size = _CHANNELS[spec.channels] if spec.channels else _picture_size(planes, rows, last)
    if size is None or count % size or (len(shape) == 4 and size != count):
        raise ProtoxError(
            f"{spec.source} has pictures of shape {shape}. Say what their axis of {count} holds: "
            "--data-arg channels=grey for a stack of grey frames, channels=rgb for colour, or "
            "channels=rgba for colour with alpha."
        )
    stacks = planes.reshape(len(planes), -1, size, *planes.shape[-2:])
    if _slides(stacks[:, ::-1], rows) and not _slides(stacks, rows):
        stacks = stacks[:, ::-1]
    return np.moveaxis(stacks[:, :, :3], 2, -1)


def _picture_size(planes: np.ndarray, rows: np.ndarray, channels_last: bool) -> int | None:
    """How many of the planes (steps, …, planes, height, width) make one picture, if that shows."""
    count, one_axis = planes.shape[-3], planes.ndim == 4
    if count == 1 or (one_axis and (_slides(planes, rows) or _slides(planes[:, ::-1], rows))):
        return 1
    sample = planes[rows]
    if count % 4 == 0 and _is_flat(sample[..., 3::4, :, :]) and not _is_flat(sample):
        return 4
    if count % 3 == 0:
        return 3
    # Alpha comes last, as a picture library gives it. Where all planes are alike, either is right.
    may_be_alpha = count == 4 and channels_last and (sample != sample[..., :1, :, :]).any()
    return 1 if one_axis and not may_be_alpha else None


def _is_flat(values: np.ndarray) -> bool:
    return bool(values.min() == values.max())


def _slides(stacks: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a step's stack is the one before it with a newer frame at its end.

    A third of the steps that change suffice, since an episode's first doesn't follow.
    """
    pairs = ((stacks[row - 1], stacks[row]) for row in rows if row and stacks.shape[1] > 1)
    slid = [(old[1:] == new[:-1]).all() for old, new in pairs if (old != new).any()]
    return sum(slid) > len(slid) / 3
