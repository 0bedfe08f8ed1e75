"""What a log offers, whatever files hold it."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from protox_ray.data.roles import words_of
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.spaces import Feature
from protox_ray.storage import Location

# One value of each step: a feature or a part of the action by its position, or a column by name.
Key = tuple[Literal["states", "actions", "columns"], int | str]
# Gives what a function reads from each file, file after file.
ReadBlocks = Callable[[Location], Iterable[pa.Table]]
Stream = Callable[[ReadBlocks, Sequence[Location]], Iterable[pa.Table]]

# Stands for an empty cell, since a NaN is a value that a rule has to answer for.
EMPTY = np.finfo(np.float64).min
# The names that the rule language has for some columns, and how files spell them.
_USUAL = {
    "reward": r"(next |step )?(rewards?|rews?)",
    "terminated": r"(is |next )?(terminals?|terminateds?|terminations?)",
    "truncated": r"(is |next |time limit )?(truncateds?|truncations?|time ?outs?)",
    "return": r"((episode|ep|total|final) )?return|(episode|total) reward",
}


@dataclass(frozen=True)
class Batch:
    """Whole episodes, one after another, each in the order of its steps.

    Attributes:
        ids: What the log calls each episode.
        lengths: (episodes,).
        values: (rows,) each. A word is its position in `words`, and an empty cell is `EMPTY`.
        numbered: (rows,), the log's own count of steps, if it has one.
    """

    ids: Sequence[int | str]
    lengths: np.ndarray
    values: Mapping[Key, np.ndarray]
    words: Mapping[Key, Sequence[str]]
    numbered: np.ndarray | None = None

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def position(self) -> np.ndarray:
        """Each row's in its episode, from 0."""
        return np.arange(self.lengths.sum()) - np.repeat(self.starts, self.lengths)

    @property
    def step(self) -> np.ndarray:
        return self.position if self.numbered is None else self.numbered

    def first(self, flags: np.ndarray) -> np.ndarray:
        """Each episode's first position with a flag, or else its length."""
        return np.minimum(
            np.minimum.reduceat(np.where(flags, self.position, len(flags)), self.starts),
            self.lengths,
        )


@dataclass(frozen=True)
class Batches:
    """A log's episodes, in the order in which they first appear. They can be gone through again."""

    read: Callable[[], Iterator[Batch]]
    cautions: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Batch]:
        return self.read()


@dataclass(kw_only=True)
class Log(ABC):
    """A log of which only the names are known so far.

    Attributes:
        columns: By name, whether each holds words. One column may have several names.
        features, actions: Those of trajectories, whose names come from their spaces.
        inputs: What may explain a failure, by name: all that a step shows but its outcomes.
        coded: The inputs whose numbers are codes, and no amounts.
        narrow: The values that are stored as float32, and so are compared as such.
        cautions: Sentences on what limits any figure from the log.
        left_out: Sentences on what is missing from `inputs`.
    """

    source: str
    files: Sequence[Location]
    columns: dict[str, bool] = field(default_factory=dict)
    features: Sequence[Feature] = ()
    actions: Actions | None = None
    inputs: dict[str, Key] = field(default_factory=dict)
    coded: set[Key] = field(default_factory=set)
    narrow: set[Key] = field(default_factory=set)
    cautions: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    @abstractmethod
    def digest(self) -> str:
        """A hash of its contents."""

    @abstractmethod
    def opened(self, keys: Collection[Key], stream: Stream) -> AbstractContextManager[Batches]:
        """Its episodes, with those values."""


def usual_name(header: str) -> str | None:
    words = " ".join(words_of(re.sub(r"\(.*?\)", "", header)))
    return next((name for name, spelt in _USUAL.items() if re.fullmatch(spelt, words)), None)


def keys_of(features: Sequence[Feature], actions: Actions | None) -> dict[str, Key]:
    parts = () if actions is None else actions.names if actions.shape else ("action",)
    states: dict[str, Key] = {f.name: ("states", index) for index, f in enumerate(features)}
    return states | {name: ("actions", index) for index, name in enumerate(parts)}


@dataclass(kw_only=True)
class ArrayLog(Log):
    """Trajectories from a file of arrays, which is read whole."""

    data: Trajectories

    def __post_init__(self) -> None:
        data = self.data
        self.features, self.actions, self.cautions = (
            data.features or (),
            data.actions,
            data.cautions,
        )
        self.inputs = keys_of(self.features, self.actions)
        self._arrays: dict[Key, np.ndarray] = {}
        for key in self.inputs.values():
            held = data.numbers() if key[0] == "states" else data.action.reshape(len(data), -1)
            self._arrays[key] = held[:, int(key[1])]
        for header, values in data.columns.items():
            for name in {header.replace("/", "."), usual_name(header) or header} - {*self.inputs}:
                self._arrays.setdefault(("columns", name), values)
                self.columns.setdefault(name, values.dtype.kind in "US")
        self.narrow = {key for key, values in self._arrays.items() if values.dtype == np.float32}

    def digest(self) -> str:
        others = (name.encode() + values.tobytes() for name, values in self.data.columns.items())
        return self.data.digest() + hashlib.sha256(b"".join(others)).hexdigest()

    @contextmanager
    def opened(self, keys: Collection[Key], stream: Stream) -> Iterator[Batches]:
        values, words = {}, {}
        for key in keys:
            array = self._arrays[key]
            if array.dtype.kind in "US":
                distinct, array = np.unique(array.astype(str), return_inverse=True)
                words[key] = distinct.tolist()
            values[key] = array.astype(np.float64)
        ids, lengths = np.unique(self.data.episode, return_counts=True)
        yield Batches(lambda: iter([Batch(ids.tolist(), lengths, values, words)]))
