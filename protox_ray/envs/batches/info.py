"""The infos of one step, a row for each episode, however the environment gives them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from protox_ray.envs.observations.flattening import as_arrays

# Where Gymnasium puts what is of the episode that ended, when it resets a copy in the same step.
_FINAL_INFO, _FINAL_STATES = "final_info", ("final_obs", "final_observation")


class Infos(ABC):
    """They are good until the next step, since an environment may write to them again."""

    @property
    @abstractmethod
    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        """Each row's own."""

    def of(self, row: int) -> Mapping[Any, Any]:
        """One row's info, as a single environment gives it."""
        return self.dicts[row]

    def keys(self) -> set[Any]:
        """Those that any row has."""
        return set().union(*self.dicts)

    def column(self, key: str) -> np.ndarray | None:
        """The numbers under `key` or `outer.inner`, masked where absent, if that takes no loop."""
        return None

    def numbers(self, key: Any) -> np.ndarray:
        """Each row's number or flag under `key`, as a float. It is NaN where there is none."""
        if (column := self.column(key)) is not None:
            return np.ma.filled(column.astype(float), np.nan)
        return np.array([number_in(info.get(key)) for info in self.dicts], float)

    def single_numbers(self, rows: np.ndarray) -> list[dict[Any, float]]:
        """Each of these rows' numbers and flags, by key."""
        found = [((k, number_in(v)) for k, v in self.of(row).items()) for row in rows.tolist()]
        return [{key: number for key, number in pairs if number is not None} for pairs in found]


class ListedInfos(Infos):
    """A dict for each row, or for each of more copies, of which `rows` are meant."""

    def __init__(self, infos: Sequence[Mapping[Any, Any]], rows: np.ndarray | None = None) -> None:
        self._infos, self._rows = infos, rows

    @property
    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        return self._infos if self._rows is None else [self._infos[r] for r in self._rows.tolist()]

    def of(self, row: int) -> Mapping[Any, Any]:
        return self._infos[row if self._rows is None else self._rows[row]]


# The values under some path of keys, and which rows have one.
_Column = tuple[np.ndarray, np.ndarray]


class BatchedInfos(Infos):
    """Gymnasium's: an array under each key, and under `_key`, which of `size` copies have it."""

    def __init__(self, info: Mapping[Any, Any], rows: np.ndarray, size: int) -> None:
        self._info, self._rows, self._size = info, rows, size

    @cached_property
    def _columns(self) -> dict[tuple[Any, ...], _Column]:
        columns = dict(self._walk(self._info, ()))
        if not isinstance(final := self._info.get(_FINAL_INFO), Mapping):
            return columns
        last = dict(self._walk(final, ()))
        marks = self._info.get(f"_{_FINAL_INFO}")
        ended = np.ones(self._size, bool) if marks is None else as_arrays(marks)
        ended = ended[self._rows]
        columns = {path: (values, has & ~ended) for path, (values, has) in columns.items()}
        for path, (values, has) in last.items():
            others, have = columns.get(path, (values, np.zeros_like(has)))
            chosen = np.where(ended.reshape(-1, *[1] * (values.ndim - 1)), values, others)
            columns[path] = chosen, (has & ended) | have
        return columns

    def _walk(
        self, info: Mapping[Any, Any], path: tuple[Any, ...]
    ) -> Iterator[tuple[tuple[Any, ...], _Column]]:
        for key, value in info.items():
            if key in (_FINAL_INFO, *_FINAL_STATES) or (str(key)[:1] == "_" and key[1:] in info):
                continue
            if isinstance(value, Mapping):
                yield from self._walk(value, (*path, key))
                continue
            listed = isinstance(value, list | tuple)
            values = np.fromiter(value, object) if listed else as_arrays(value)
            if values.shape[:1] != (self._size,):  # one value for the whole batch
                values = np.broadcast_to(values, (self._size, *values.shape))
            marks = info.get(f"_{key}")
            has = np.ones(self._size, bool) if marks is None else as_arrays(marks)
            yield (*path, key), (values[self._rows], has[self._rows])

    @cached_property
    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        return [self.of(row) for row in range(len(self._rows))]

    def of(self, row: int) -> Mapping[Any, Any]:
        info: dict[Any, Any] = {}
        for (*outer, key), (values, has) in self._columns.items():
            if has[row]:
                inner = info
                for name in outer:
                    inner = inner.setdefault(name, {})
                inner[key] = values[row]
        return info

    def keys(self) -> set[Any]:
        return {path[0] for path, (_, has) in self._columns.items() if has.any()}

    def single_numbers(self, rows: np.ndarray) -> list[dict[Any, float]]:
        found: list[dict[Any, float]] = [{} for _ in range(len(rows))]
        for (key, *inner), (values, has) in self._columns.items():
            if not inner and values.size == len(values):
                places, flat = np.flatnonzero(has[rows]), values.ravel()[rows]
                plain = flat.dtype.kind in "biuf"
                numbers = flat.astype(float).tolist() if plain else list(map(number_in, flat))
                for place in places.tolist():
                    if (number := numbers[place]) is not None:
                        found[place][key] = number
        return found

    def column(self, key: str) -> np.ndarray | None:
        for path, (values, has) in self._columns.items():
            if ".".join(map(str, path)) == key and values.ndim == 1 and values.dtype.kind in "biuf":
                return np.ma.masked_array(values, ~has)
        if any(key.startswith(str(path[0])) for path in self._columns):
            return None
        return np.ma.masked_all(len(self._rows))


def number_in(value: Any) -> float | None:
    """A number or a flag as a float, even if it is the one element of an array or a tensor."""
    if isinstance(value, float | int):
        return float(value)
    if isinstance(value, list | tuple) and len(value) == 1:
        return number_in(value[0])
    if hasattr(value, "item") and all(side == 1 for side in getattr(value, "shape", (0,))):
        return float(item) if isinstance(item := value.item(), float | int) else None
    return None
