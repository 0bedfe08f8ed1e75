"""Conditions of the rule language on a log's episodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from protox_ray.data.logs.log import EMPTY, Batch, Key, Log
from protox_ray.errors import ProtoxError
from protox_ray.intervals import ci95
from protox_ray.requirements import Condition, Names, Steps
from protox_ray.requirements.conditions import SeenWords

_REWARD: Key = "columns", "reward"
_RETURN: Key = "columns", "return"


def return_key(log: Log) -> Key | None:
    """What gives an episode's return: its rewards, or else the last of a column of returns."""
    return next((key for key in (_REWARD, _RETURN) if log.columns.get(str(key[1])) is False), None)


def names_of(log: Log) -> Names:
    columns = {name: words for name, words in log.columns.items() if name != "return"}
    own = {*columns, *(feature.name for feature in log.features)}
    outcomes = [name for name in ["step", *["return"] * bool(return_key(log))] if name not in own]
    narrow = frozenset(int(column) for source, column in log.narrow if source == "states")
    return Names(log.features, log.actions, narrow, columns=columns, outcomes=tuple(outcomes))


def keys_read(condition: Condition) -> list[Key]:
    stored = ("states", "actions", "columns")
    return [cast(Key, (r.source, r.key)) for r in condition.readings if r.source in stored]


class StepReader:
    """Gives batches as the `conditions` read them, and notes what they have and haven't held."""

    def __init__(self, log: Log, conditions: Sequence[Condition]) -> None:
        self._log, self._conditions, self._return = log, conditions, return_key(log)
        self._read = list(dict.fromkeys(key for c in conditions for key in keys_read(c)))
        self.keys = list(dict.fromkeys([*self._read, *filter(None, [self._return])]))
        self.rows, self._empty = 0, Counter[Key]()
        self._seen: SeenWords = set()

    def returns(self, batch: Batch) -> np.ndarray:
        """(episodes,), NaN if the log has none. An empty reward is none."""
        if self._return is None:
            return np.full(len(batch.ids), np.nan)
        values = batch.values[self._return]
        if self._return == _REWARD:
            return np.add.reduceat(np.where(values == EMPTY, 0, values), batch.starts)
        last = values[batch.starts + batch.lengths - 1]
        return np.where(last == EMPTY, np.nan, last)

    def steps(self, batch: Batch) -> Steps:
        columns = {
            str(key[1]): self._column(batch, key) for key in self._read if key[0] == "columns"
        }
        steps = Steps(
            batch.step,
            states=self._matrix(batch, "states"),
            actions=self._matrix(batch, "actions"),
            # These only mark where the return is known. A log's own flags are among its columns.
            terminated=batch.position == np.repeat(batch.lengths - 1, batch.lengths),
            truncated=np.zeros(len(batch.position), bool),
            total=np.repeat(self.returns(batch), batch.lengths),
            columns=columns,
        )
        self.rows += len(steps)
        self._empty.update({key: int(np.sum(batch.values[key] == EMPTY)) for key in self._read})
        self._seen = self._seen.union(*(condition.seen(steps) for condition in self._conditions))
        return steps

    def _column(self, batch: Batch, key: Key) -> np.ndarray:
        empty = batch.values[key] == EMPTY
        values = np.where(empty, 0, batch.values[key])
        if key in batch.words:
            # Only the words that are here, since a log may have very many.
            codes, places = np.unique(values.astype(np.int64), return_inverse=True)
            words = batch.words[key] or ["nan"]
            values = np.array([words[code] for code in codes], object)[places]
            values[empty] = "nan"
        elif key in self._log.narrow:
            values = values.astype(np.float32)
        return np.ma.masked_array(values, empty)

    def _matrix(self, batch: Batch, source: str) -> np.ndarray:
        """Of the features or the action's parts, up to the last that is read."""
        read = {int(key[1]): batch.values[key] for key in self._read if key[0] == source}
        matrix = np.zeros((len(batch.position), max(read, default=0) + 1), order="F")
        for position, values in read.items():
            matrix[:, position] = np.where(values == EMPTY, np.nan, values)
        return matrix

    def cautions(self) -> Iterator[str]:
        """After the last batch. Refuses a misspelt word, and a column that never had a value."""
        for key, empty in (+self._empty).items():
            if empty == self.rows:
                raise ProtoxError(f"{self._log.source}: {key[1]} is empty in every row.")
            yield (
                f"{key[1]} is empty in {empty:,} of {self.rows:,} rows. Any test of it counts as "
                "false there."
            )
        for condition in self._conditions:
            yield from condition.check_seen(self._seen)


def mean_return(returns: np.ndarray) -> dict[str, Any]:
    """The figures of the mean, which is unknown if any return is."""
    known = np.isfinite(returns).all()
    return {
        "return_mean": returns.mean() if known else None,
        "return_ci95": ci95(returns) if known else None,
    }
