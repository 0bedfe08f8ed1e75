"""Numbering a log's episodes and words as its blocks go by."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from protox_ray.data.logs.log import EMPTY
from protox_ray.data.tables.cells import MISSING, word_key
from protox_ray.data.tables.order import Clock


class WordNumbers:
    """Numbers a column's words in the order in which they first appear."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self._numbers = {key: float(EMPTY) for key in MISSING if key != "none"}

    def of(self, texts: pa.ChunkedArray) -> np.ndarray:
        coded = texts.combine_chunks().dictionary_encode()
        return np.array([*map(self._number, coded.dictionary.to_pylist())])[coded.indices]

    def _number(self, text: str) -> float:
        if (key := word_key(text)) not in self._numbers:
            self._numbers[key] = len(self.words)
            self.words.append(text.rstrip("."))
        return self._numbers[key]


class EpisodeNumbers:
    """Numbers episodes in the order in which they first appear, however blocks are cut.

    Where no column names them, each lane's are told by flags, or by steps that start again.
    """

    def __init__(self, clock: Clock | None, source: str) -> None:
        self._clock, self._source = clock, source
        self._numbers: dict[str, int] = {}
        # Of each lane: the episodes that it has begun, whether its last row ended one, and when.
        self._lanes: dict[str, tuple[int, bool, float]] = {}

    @property
    def ids(self) -> list[int | str]:
        return [int(name) if _is_number(name) else name for name in self._numbers]

    def of(self, block: pa.Table) -> np.ndarray:
        lanes = block["lane"] if "lane" in block.column_names else None
        if "episode" in block.column_names:
            names = block["episode"]
        else:
            names = pa.chunked_array([self._counted(block, lanes)]).cast(pa.string())
        if lanes is not None:
            flagged = "episode" in block.column_names or pc.not_equal(names, "0")
            names = pc.if_else(flagged, pc.binary_join_element_wise(lanes, names, "/"), lanes)
        coded = names.combine_chunks().dictionary_encode()
        known = self._numbers
        numbers = [known.setdefault(name, len(known)) for name in coded.dictionary.to_pylist()]
        return np.array(numbers)[coded.indices]

    def _counted(self, block: pa.Table, lanes: pa.ChunkedArray | None) -> np.ndarray:
        coded = (
            pa.repeat("", len(block)) if lanes is None else lanes.combine_chunks()
        ).dictionary_encode()
        order = np.argsort(coded.indices, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(coded.indices))[:-1])
        start, end = (block[name].to_numpy() for name in ("start", "end"))
        tick = block["tick"].to_numpy() if self._clock else np.zeros(len(block))
        counts = np.empty(len(block), np.int64)
        for lane, rows in zip(coded.dictionary.to_pylist(), groups, strict=True):
            begun, ended, last = self._lanes.get(lane, (0, True, -np.inf))
            starts = start[rows] | np.r_[ended, end[rows][:-1]]
            starts |= self._restarts(np.r_[last, tick[rows]], starts)
            counts[rows] = begun + np.cumsum(starts) - 1
            self._lanes[lane] = counts[rows[-1]] + 1, end[rows[-1]], tick[rows[-1]]
        return counts

    def _restarts(self, ticks: np.ndarray, flagged: np.ndarray) -> np.ndarray:
        """Where a count of steps starts again. `ticks` begin with that of the row before."""
        falls = (np.diff(ticks) < 0) & ~flagged
        if self._clock is None or self._clock.kind == "time":
            return np.zeros_like(falls)
        if (falls & (self._clock.kind == "dates" or ticks[1:] > 1)).any():
            raise self._clock.disorder("nothing numbers its episodes", self._source)
        return falls


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 20 and str(int(name)) == name
