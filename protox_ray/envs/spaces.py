"""Observations as named features, and actions as named choices or dimensions."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from gymnasium import Space, spaces
from pydantic import model_validator

from protox_ray.errors import ProtoxError
from protox_ray.settings import Settings

MAX_FEATURES = 4096
MIN_PICTURE_SIDE = 16


def values_of(space: spaces.Discrete) -> range:
    return range(int(space.start), int(space.start) + int(space.n))


class Feature(Settings):
    """One number that a tree can use.

    Attributes:
        path: The keys and indices that lead to it in the environment's own observation.
        equals: For a Discrete part, the value whose presence this feature marks with 1.
    """

    name: str
    path: tuple[int | str, ...]
    equals: int | None = None


class Actions(Settings):
    """Discrete choices, which have `values`, or the dimensions of a continuous action.

    A continuous dimension's bound is None where it has none.
    """

    names: tuple[str, ...]
    values: tuple[int, ...] | None = None
    low: tuple[float | None, ...] | None = None
    high: tuple[float | None, ...] | None = None

    @model_validator(mode="after")
    def _one_entry_per_name(self) -> Self:
        parts = [self.values] if self.discrete else [self.low, self.high]
        if not self.names or any(part is None or len(part) != len(self.names) for part in parts):
            raise ValueError(f"there are {len(parts[0] or ())} actions, so give as many names")
        if self.values is not None and list(self.values) != sorted(set(self.values)):
            raise ValueError("action values must increase")
        return self

    @classmethod
    def choices(cls, values: Sequence[int]) -> Self:
        return cls(names=tuple(f"action {v}" for v in values), values=tuple(map(int, values)))

    @classmethod
    def unbounded(cls, size: int) -> Self:
        names = tuple(f"action[{index}]" for index in range(size))
        return cls(names=names, low=(None,) * size, high=(None,) * size)

    @classmethod
    def of(cls, space: Space) -> Self:
        if isinstance(space, spaces.Discrete):
            return cls.choices(values_of(space))
        if not (isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)):
            raise ProtoxError(
                f"{type(space).__name__} actions aren't supported, and this environment takes "
                f"{space}. Wrap it so that it takes Discrete actions or a Box of floats."
            )
        low, high = (
            [float(bound) if np.isfinite(bound) else None for bound in side.flat]
            for side in (space.low, space.high)
        )
        return cls.unbounded(len(low)).replace(low=low, high=high)

    @property
    def discrete(self) -> bool:
        return self.values is not None

    def __len__(self) -> int:
        return len(self.names)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """A continuous action's lowest and highest values, infinite where unbounded."""
        low = [-np.inf if bound is None else bound for bound in self.low or ()]
        high = [np.inf if bound is None else bound for bound in self.high or ()]
        return np.array(low), np.array(high)

    def index(self, actions: np.ndarray) -> np.ndarray:
        """Discrete actions as positions in `values`."""
        return np.searchsorted(np.array(self.values), actions)

    def name_of(self, action: int) -> str:
        return self.names[int(self.index(np.array(action)))]

    def describe(self, action: int | list[float]) -> str:
        """Any action in words, even one that isn't among these."""
        if isinstance(action, list):
            return ", ".join(f"{value:.4g}" for value in action)
        return self.name_of(action) if action in (self.values or ()) else f"action {action}"

    def __str__(self) -> str:
        return f"{len(self)} {'discrete' if self.discrete else 'continuous'} action(s)"


def is_picture(shape: Sequence[int]) -> bool:
    """Whether an observation of this shape is a picture, or a stack of them."""
    return sum(side >= MIN_PICTURE_SIDE for side in shape) >= 2


def plain_features(names: Sequence[str]) -> tuple[Feature, ...]:
    """The features of an observation that is a flat list of numbers."""
    return tuple(Feature(name=name, path=(index,)) for index, name in enumerate(names))


def features_of(space: Space) -> tuple[Feature, ...]:
    """A space's features, in the order of `gymnasium.spaces.flatten`."""
    parts = list(_parts(space))
    size = sum(spaces.flatdim(part) for _, part in parts)
    if size > MAX_FEATURES:
        raise ProtoxError(
            f"An observation of {size:,} numbers is past the limit of {MAX_FEATURES:,}."
        )
    features: list[Feature] = []
    for path, part in parts:
        stem = "x" if not path else path[0] if isinstance(path[0], str) else f"x[{path[0]}]"
        if isinstance(part, spaces.Discrete):
            features += [Feature(name=f"{stem}={v}", path=path, equals=v) for v in values_of(part)]
        else:
            for index in np.ndindex(part.shape or ()):
                suffix = "".join(f"[{i}]" for i in index) if spaces.flatdim(part) > 1 else ""
                features.append(Feature(name=stem + suffix, path=path + index))
    return tuple(features)


def _parts(space: Space) -> Iterator[tuple[tuple[int | str, ...], Space]]:
    parts: list[tuple[tuple[int | str, ...], Space]] = [((), space)]
    if isinstance(space, spaces.Dict):
        parts = [((key,), part) for key, part in space.spaces.items()]
    elif isinstance(space, spaces.Tuple):
        parts = [((index,), part) for index, part in enumerate(space.spaces)]
    for path, part in parts:
        if not isinstance(part, spaces.Box | spaces.Discrete) or is_picture(part.shape or ()):
            kind = "Picture" if isinstance(part, spaces.Box) else type(part).__name__
            where = f" inside a {type(space).__name__}" if path else ""
            raise ProtoxError(
                f"{kind} observations{where} aren't supported. Wrap the environment so that it "
                "shows a picture, a Box, a Discrete, or a flat Dict or Tuple of the last two."
            )
        yield path, part


def renamed(features: Sequence[Feature], names: Sequence[str] | None) -> tuple[Feature, ...]:
    """`features` under a user's `names`, if any were given."""
    if names is None:
        return tuple(features)
    _check_names(names, len(features), "feature")
    return tuple(feature.replace(name=name) for feature, name in zip(features, names, strict=True))


def renamed_actions(actions: Actions, names: Sequence[str] | None) -> Actions:
    """`actions` under a user's `names`, if any were given."""
    if names is None:
        return actions
    _check_names(names, len(actions), "action")
    return actions.replace(names=names)


def _check_names(names: Sequence[str], count: int, kind: str) -> None:
    if len(names) != count or len(set(names)) != count:
        raise ProtoxError(f"Give {count} different {kind} names, not {list(names)}.")
