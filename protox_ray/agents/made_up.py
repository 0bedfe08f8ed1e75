"""States that no episode led to, for finding out how an agent behaves before it plays."""

from copy import deepcopy

import numpy as np
from gymnasium import Space, spaces

from protox_ray.envs.observations.spaces import parts_of, pictures_in, shows_pictures

MAX_PICTURES = 8
# A bound past this is how an environment says that there is none.
_FAR = 1e6


def made_up_states(space: Space, count: int) -> np.ndarray:
    """A batch of `count` flat states, or of a few pictures. It is the same every time."""
    rng = np.random.default_rng(0)
    count = min(count, MAX_PICTURES) if pictures_in(space) else count
    if isinstance(space, spaces.Box) and shows_pictures(space):
        return _numbers(space, count, rng)
    blocks = [_flat(part, count, rng) for _, part in parts_of(space)]
    return np.hstack(blocks).astype(spaces.flatten_space(space).dtype)


def _flat(part: Space, count: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(part, spaces.Box):
        return _numbers(part, count, rng).reshape(count, -1)
    part = deepcopy(part)
    part.seed(int(rng.integers(2**31)))
    return np.array([spaces.flatten(part, part.sample()) for _ in range(count)])


def _numbers(box: spaces.Box, count: int, rng: np.random.Generator) -> np.ndarray:
    """Mostly spread out. Some lie on a bound or on zero, where a Box keeps its flags and cues."""
    shape = (count, *box.shape)
    reach = 10 ** rng.uniform(-1, 2, shape)
    least, most = box.low.astype(float), box.high.astype(float)  # `_FAR` overflows a float16
    low = np.where(least > -_FAR, least, np.minimum(most, 0) - reach)
    high = np.where(most < _FAR, most, np.maximum(least, 0) + reach)
    spread = low + (high - low) * rng.random(shape)
    kind = rng.integers(10, size=shape)
    numbers = np.select([kind == 0, kind == 1, kind == 2], [low, high, 0], spread).clip(low, high)
    return (numbers if np.issubdtype(box.dtype, np.floating) else numbers.round()).astype(box.dtype)
