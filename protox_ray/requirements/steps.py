"""Steps as arrays, which is how conditions read them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from protox_ray.requirements.formulas import Reading

# What an episode's last state has. No action is taken in it, and nothing follows.
OF_A_STATE = ("states", "observations", "step")

_INDEXED = re.compile(r"(.+)\[(\d{1,9})\]")


@dataclass(frozen=True)
class Steps:
    """Any rows: a moment of many episodes, whole episodes, or a block of a log.

    A step is a state, the action taken in it, and what followed. Episodes' last states are rows of
    a `Steps` of their own, which has only the fields `OF_A_STATE`.

    Attributes:
        step: (rows,), each row's position in its episode, from 0.
        states: (rows, features).
        observations: With a view, the environment's own features. `states` are the view's.
        actions: (rows, *actions.shape).
        total: The return so far. It is read only where the episode is terminated or truncated.
        info: (rows, …) for each key, masked where a step lacks it. See `info_columns`.
        columns: (rows,) for each column of a log, masked where a cell of words is empty.
    """

    step: np.ndarray
    states: np.ndarray | None = None
    observations: np.ndarray | None = None
    actions: np.ndarray | None = None
    reward: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    total: np.ndarray | None = None
    info: Mapping[str, np.ndarray] = field(default_factory=dict)
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.step)

    @property
    def are_last_states(self) -> bool:
        acted = self.actions, self.reward, self.terminated, self.total
        return all(part is None for part in acted) and not (self.info or self.columns)

    def known(self, reading: Reading) -> np.ndarray:
        """The rows that have anything to say of a reading."""
        if self.are_last_states:
            return np.full(len(self), reading.source in OF_A_STATE)
        if reading.source == "total":
            assert self.terminated is not None
            assert self.truncated is not None
            return np.logical_or(self.terminated, self.truncated)
        return np.ones(len(self), bool)

    def read(self, reading: Reading) -> np.ndarray:
        held = getattr(self, reading.source)
        if held is None:
            raise ValueError(f"these steps have no {reading.source}")
        if isinstance(reading.key, int):
            return held[:, reading.key] if held.ndim > 1 else held
        return held if reading.key is None else held[reading.key]


class Several:
    """A value of the info that isn't one number or word. It is true if any of it is."""

    def __init__(self, value: Any) -> None:
        self.truth = bool(value.any() if isinstance(value, np.ndarray) else value)

    def __bool__(self) -> bool:
        return self.truth

    def __str__(self) -> str:
        return "several values"


def info_columns(keys: Iterable[str], infos: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """`Steps.info`, from each step's own dict. A key may lead inside a value: `episode.r[0]`."""
    return {key: _column([_plain(looked_up(info, key)) for info in infos]) for key in keys}


def looked_up(info: Any, key: str) -> Any:
    """The value under a key, or None. A key may have dots of its own: `TimeLimit.truncated`."""
    if not isinstance(info, Mapping):
        return None
    if key in info:
        return info[key]
    if indexed := _INDEXED.fullmatch(key):
        values, index = looked_up(info, indexed[1]), int(indexed[2])
        listed = isinstance(values, list | tuple) or np.ndim(values) > 0
        return values[index] if listed and index < len(values) else None
    outer, dot, inner = key.partition(".")
    return looked_up(info.get(outer), inner) if dot else None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    if value is None or isinstance(value, str | int | float | np.number | np.bool_):
        return value
    return Several(value)


def _column(values: list[Any]) -> np.ndarray:
    """Numbers keep their own type, since a float32 is compared as one."""
    absent = np.array([value is None for value in values], bool)
    present = [value for value in values if value is not None]
    numeric = not any(isinstance(value, str | Several) for value in present)
    given = np.array(present, None if numeric else object)
    column = np.zeros(len(values), given.dtype)
    column[~absent] = given
    return np.ma.masked_array(column, absent)
