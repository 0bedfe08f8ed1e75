"""Observations as named features."""

from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import Space, spaces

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
    if not len(names) == len(set(names)) == len(features):
        raise ProtoxError(f"Give {len(features)} different feature names, not {list(names)}.")
    return tuple(feature.replace(name=name) for feature, name in zip(features, names, strict=True))
