"""From an environment's own observations to flat states, a batch at a time.

The order is that of `gymnasium.spaces.flatten`. Unlike it, this casts no number to the type that
its space declares, and refuses a category that the space doesn't have.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from protox_ray.envs.observations.spaces import Keys, is_picture, parts_of, shows_pictures


def stacked(space: Space, observations: Sequence[Any]) -> Any:
    """Copies of observations as a vector environment gives them: an array for each part."""
    if type(space) is not spaces.Box:  # asking an abstract class costs as much as stacking does
        if isinstance(space, spaces.Dict):
            return {k: stacked(part, [o[k] for o in observations]) for k, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(stacked(p, [o[i] for o in observations]) for i, p in enumerate(space))
    return np.array(observations)


def as_arrays(batch: Any) -> Any:
    """Stacked values as NumPy arrays, where they may be tensors on any device."""
    if isinstance(batch, np.ndarray):
        return batch
    if isinstance(batch, Mapping):
        return {key: as_arrays(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(as_arrays, batch))
    return batch.detach().cpu().numpy() if hasattr(batch, "detach") else np.asarray(batch)


def rows_of(batch: Any, rows: Any) -> Any:
    """Some rows of stacked observations, or for a single number, one observation."""
    if isinstance(batch, dict):
        return {key: rows_of(part, rows) for key, part in batch.items()}
    return tuple(rows_of(part, rows) for part in batch) if isinstance(batch, tuple) else batch[rows]


def flattened(space: Space, batch: Any) -> np.ndarray:
    """Stacked observations as (batch, features), or as pictures. Others raise ValueError."""
    shape = space.shape or ()
    if isinstance(space, spaces.Box) and (len(shape) == 1 or is_picture(shape)):
        if batch.shape[1:] != shape:
            raise ValueError(f"the shape {batch.shape[1:]}, not its space's {shape},")
        return _numbers(batch)
    return np.hstack(_columns(space, batch))


def part_at(observation: Any, keys: Keys) -> Any:
    return reduce(getitem, keys, observation)


def flat_numbers(space: Space, batch: Any) -> np.ndarray:
    """`flattened`, without the parts that are pictures."""
    parts = [(keys, part) for keys, part in parts_of(space) if not shows_pictures(part)]
    return np.hstack([block for k, part in parts for block in _columns(part, part_at(batch, k))])


def _columns(space: Space, batch: Any) -> list[np.ndarray]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [block for key, part in parts for block in _columns(part, batch[key])]
    values = _numbers(batch).reshape(len(batch), -1)
    if values.shape[1] != np.prod(space.shape or ()):
        raise ValueError(f"the shape {batch.shape[1:]}, not its space's {space.shape},")
    if isinstance(space, spaces.Box):
        return [values]
    if isinstance(space, spaces.MultiBinary):
        return [values.astype(space.dtype)]
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
    indices = (values - np.ravel(space.start)).astype(int)
    if np.count_nonzero((indices < 0) | (indices >= counts) | (values % 1 != 0)):
        raise ValueError(f"{batch[0]}, which is outside its space, {space},")
    one_hot = np.zeros((len(batch), counts.sum()), space.dtype)
    one_hot[np.arange(len(batch))[:, None], indices + counts.cumsum() - counts] = 1
    return [one_hot]


def _numbers(batch: np.ndarray) -> np.ndarray:
    if batch.dtype.kind not in "biuf":
        raise ValueError(f"{batch[0]!r:.80}, which isn't numbers,")
    return batch


def check_readings(space: Space, states: np.ndarray) -> None:
    """Raise ValueError at NaN, or at an infinity that is out of its Box."""
    if states.dtype.kind == "f" and np.count_nonzero(np.isfinite(states)) < states.size:
        box, readings = spaces.flatten_space(space), states.reshape(len(states), -1)
        assert isinstance(box, spaces.Box)
        if not (np.isfinite(readings) | (readings == box.low) | (readings == box.high)).all():
            raise ValueError("NaN or infinity")


def made_finite(states: np.ndarray) -> np.ndarray:
    """With each infinite reading, as of a sensor that sees nothing, put just past all the others.

    That keeps a feature's order, and gives it a mean and a spread.
    """
    if (finite := np.isfinite(states)).all():
        return states
    beyond = 2 * abs(np.where(finite, states, 0)).max(axis=0)
    return np.where(finite, states, np.sign(states) * np.where(beyond > 0, beyond, 1))
