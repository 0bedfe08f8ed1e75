"""Observations as named features."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import Space, spaces

from protox_ray.errors import ProtoxError
from protox_ray.settings import Settings

MAX_FEATURES = 4096
MIN_PICTURE_SIDE = 16

Keys = tuple[int | str, ...]

_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_HOW_TO_FILTER = (
    " To keep the parts A and B alone, pass --wrapper "
    "\"{name: 'gymnasium.wrappers:FilterObservation', args: {filter_keys: [A, B]}}\""
)


def values_of(space: spaces.Discrete) -> range:
    return range(int(space.start), int(space.start) + int(space.n))


class Feature(Settings):
    """One number that a tree can use.

    Attributes:
        path: The keys and indices that lead to it in the environment's own observation.
        equals: For a category, the value whose presence this feature marks with 1. Those with one
            `path` are the values of one choice. A MultiBinary flag is alone on its path.
            The value is text for a table's column of words.
        low, high: A number's bounds, where its space has them.
        whole: True for a flag, and for a number of a Box of integers.
    """

    name: str
    path: Keys
    equals: int | str | None = None
    low: float | None = None
    high: float | None = None
    whole: bool | None = None


class Coded(spaces.MultiDiscrete):
    """A Box of whole numbers that are codes, with their names for each place on its last axis."""

    def __init__(self, box: spaces.Box, names: Sequence[Sequence[str]]) -> None:
        counts = np.broadcast_to([len(values) for values in names], box.shape)
        super().__init__(counts)
        self.box, self.names = box, names


def is_picture(shape: Sequence[int]) -> bool:
    """Whether an observation of this shape is a picture, or a stack of them."""
    return sum(side >= MIN_PICTURE_SIDE for side in shape) >= 2


def shows_pictures(space: Space) -> bool:
    """A large grid of flags or of categories is no picture: only a Box can be one."""
    return isinstance(space, spaces.Box) and is_picture(space.shape)


def plain_features(names: Sequence[str]) -> tuple[Feature, ...]:
    """The features of an observation that is a flat list of numbers."""
    return tuple(Feature(name=name, path=(index,)) for index, name in enumerate(names))


def features_of(space: Space) -> tuple[Feature, ...]:
    """A space's features, in the order of `gymnasium.spaces.flatten`. It must have no picture."""
    for keys, _ in pictures_in(space):
        raise _unreadable(keys, "picture", "one picture, or else only")
    return numbers_of(space)


def numbers_of(space: Space) -> tuple[Feature, ...]:
    """The features of the parts that aren't pictures."""
    parts = [(keys, part) for keys, part in parts_of(space) if not shows_pictures(part)]
    size = sum(spaces.flatdim(part) for _, part in parts)
    if size > MAX_FEATURES:
        raise ProtoxError(
            f"An observation of {size:,} numbers is past the limit of {MAX_FEATURES:,}."
        )
    return tuple(feature for keys, part in parts for feature in _features_in(part, keys))


def pictures_in(space: Space) -> list[tuple[Keys, spaces.Box]]:
    boxes = ((keys, part) for keys, part in parts_of(space) if isinstance(part, spaces.Box))
    return [(keys, box) for keys, box in boxes if is_picture(box.shape)]


def parts_of(space: Space, keys: Keys = ()) -> Iterator[tuple[Keys, Space]]:
    """The numbers, arrays and pictures in an observation, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from parts_of(part, (*keys, key))
    elif isinstance(space, _NUMERIC):
        yield keys, space
    else:
        raise _unreadable(keys, type(space).__name__, "only")


def _unreadable(keys: Keys, kind: str, allowed: str) -> ProtoxError:
    what = f"The observation's part {name_of(keys)!r}" if keys else "The observation"
    return ProtoxError(
        f"{what} is a {kind}, which can't be read as features. Wrap the environment so that it "
        f"shows {allowed} Box, Discrete, MultiDiscrete and MultiBinary parts."
        + _HOW_TO_FILTER
        * (len(keys) == 1)
    )


def name_of(keys: Keys) -> str:
    """`speed`, `car.speed` or `x[0]`: what a part is called until the user names it."""
    name = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in keys)
    return name[1:] if name.startswith(".") else f"x{name}"


def _features_in(part: Space, keys: Keys) -> Iterator[Feature]:
    shape = part.shape or ()
    for index in np.ndindex(shape):
        path = keys + index
        name = name_of(path if math.prod(shape) > 1 else keys)
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            choice = part if isinstance(part, spaces.Discrete) else part[index]
            for value in values_of(choice):
                label = part.names[index[-1]][value] if isinstance(part, Coded) else value
                yield Feature(name=f"{name}={label}", path=path, equals=value)
        elif isinstance(part, spaces.Box):
            low, high = _bound(part.low[index]), _bound(part.high[index])
            whole = part.low.dtype.kind != "f" or None
            yield Feature(name=name, path=path, low=low, high=high, whole=whole)
        else:
            yield Feature(name=name, path=path, equals=1, low=0, high=1, whole=True)


def _bound(value: np.ndarray) -> float | None:
    """Many spaces say that there is no bound with infinity, or the largest value of a wide type."""
    return float(value) if abs(float(value)) < np.iinfo(np.int64).max else None


def renamed(features: Sequence[Feature], names: Sequence[str] | None) -> tuple[Feature, ...]:
    """`features` under a user's `names`, if any were given."""
    if names is None:
        return tuple(features)
    if not len(names) == len(set(names)) == len(features):
        raise ProtoxError(f"Give {len(features)} different feature names, not {list(names)}.")
    return tuple(feature.replace(name=name) for feature, name in zip(features, names, strict=True))
