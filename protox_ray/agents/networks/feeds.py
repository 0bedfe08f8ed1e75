"""How our states become one input of a network."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium import Space, spaces

from protox_ray.agents.native import native_batch
from protox_ray.agents.networks.network import Port
from protox_ray.envs.observations.spaces import Keys, parts_of, shows_pictures

Shape = tuple[int, ...]


class Part(NamedTuple):
    """An array or a category in the observation, and its columns in a flat state."""

    keys: Keys
    space: Space
    columns: slice


def parts_in(space: Space) -> list[Part]:
    if shows_pictures(space):
        return [Part((), space, slice(None))]
    parts, start = [], 0
    for keys, part in parts_of(space):
        parts.append(Part(keys, part, slice(start, start := start + spaces.flatdim(part))))
    return parts


@dataclass(frozen=True)
class Feed:
    """One way to fill an input.

    Attributes:
        parts: What it holds, end to end. With none, it holds the mask.
        one_hot: Whether a category is a flag for each value, as in our states, or the value itself.
        axes: For a picture whose channels move, the order of its axes.
        shape: That of one row.
        batch: The rows that it takes at once: None for any number, 0 for no batch axis.
    """

    name: str
    parts: tuple[Part, ...]
    one_hot: bool
    axes: Shape | None
    shape: Shape
    batch: int | None
    dtype: type
    divisor: float = 1

    def read(self, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """The input for a batch, (batch, *shape). It is a copy, which a network may write to."""
        blocks = [self._block(part, states[:, part.columns]) for part in self.parts]
        if len(blocks) > 1:
            blocks = [np.hstack([block.reshape(len(states), -1) for block in blocks])]
        values = blocks[0] if blocks else masks
        assert values is not None
        if self.axes:
            values = values.transpose(0, *(axis + 1 for axis in self.axes))
        rows: np.ndarray = values.astype(self.dtype, order="C").reshape(len(states), *self.shape)
        if self.divisor != 1:
            rows /= self.dtype(self.divisor)
        return rows

    def _block(self, part: Part, columns: np.ndarray) -> np.ndarray:
        return columns if self.one_hot else native_batch(part.space, columns)


def observation_feeds(port: Port, parts: Sequence[Part], recurrent: bool = False) -> list[Feed]:
    """The ways in which `parts` fit `port`, the likeliest first."""
    native = np.result_type(*(part.space.dtype for part in parts)).type
    dtypes: list[type] = [port.dtype] if port.dtype else [np.float32, native]
    feeds = [
        Feed(port.name, tuple(parts), one_hot, axes, row, batch, dtype)
        for one_hot, axes, shape in _forms(parts, declared=port.shape is not None)
        for row, batch in _layouts(port, shape, recurrent)
        for dtype in dict.fromkeys(dtypes)
    ]
    whole_pictures = {feed.shape for feed in feeds if len(feed.shape) == 3}
    # Where free axes let the channels be first or last, the wrong order could run unnoticed.
    return [] if port.shape is not None and len(whole_pictures) > 1 else feeds


def mask_feeds(port: Port, size: int, recurrent: bool = False) -> list[Feed]:
    return [
        Feed(port.name, (), True, None, row, batch, dtype)
        for row, batch in _layouts(port, (size,), recurrent)
        for dtype in ([port.dtype] if port.dtype else [np.bool_, np.float32])
    ]


def _forms(parts: Sequence[Part], declared: bool) -> list[tuple[bool, Shape | None, Shape]]:
    """What an exporter may have made of these parts: `one_hot`, `axes` and the shape of a row."""
    shapes = [part.space.shape or () for part in parts]
    shape = shapes[0] if len(parts) == 1 else (sum(map(math.prod, shapes)),)
    forms: list[tuple[bool, Shape | None, Shape]] = [(False, None, shape)]
    if len(shape) == 3:
        forms += [(False, axes, tuple(shape[a] for a in axes)) for axes in ((2, 0, 1), (1, 2, 0))]
    width = sum(spaces.flatdim(part.space) for part in parts)
    flat = (True, None, (width,))
    if width == math.prod(shape):
        return forms if shape == (width,) else [*forms, flat]
    # A declared [4] is four flags sooner than a batch of four values. Undeclared, a rule that
    # reads a value would run on flags too, while a layer that takes flags fails on a value.
    return [flat, *forms] if declared else [*forms, flat]


def _layouts(port: Port, shape: Shape, recurrent: bool) -> Iterator[tuple[Shape, int | None]]:
    """The shape of a row, and `Feed.batch`, for each way that `shape` lies in the port's."""
    if port.shape is None:
        yield from ((shape, None), (shape, 0)) if shape else (((), None), ((1,), None), ((), 0))
    elif _matches(port.shape, shape):
        yield shape, 0
    elif port.shape and _matches(port.shape[1:], shape):
        yield shape, port.shape[0]
    elif port.shape:
        # An axis of one may come or go. A free axis is one only where it is a memory's time axis.
        row = [size or int(recurrent) for size in port.shape[1:]]
        if [size for size in row if size != 1] == [size for size in shape if size != 1]:
            yield tuple(row), port.shape[0]


def _matches(declared: Sequence[int | None], shape: Shape) -> bool:
    return len(declared) == len(shape) and all(
        size in (None, ours) for size, ours in zip(declared, shape, strict=True)
    )
