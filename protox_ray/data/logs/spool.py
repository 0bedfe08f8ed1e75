"""Rows in any order, regrouped into whole episodes by way of scratch files."""

import tempfile
from collections.abc import Callable, Iterator

import numpy as np

# About this many numbers are in memory at once, unless one episode has more.
BATCH_NUMBERS = 2**19


class Spool:
    """Rows of float64, of which the first is the episode's number. Those count up from 0."""

    def __init__(self, width: int) -> None:
        self._width, self._rows = width, max(1, BATCH_NUMBERS // width)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lengths = np.zeros(0, np.int64)
        self._sizes = np.zeros(0, np.int64)

    def add(self, rows: np.ndarray) -> None:
        episodes, counts = np.unique(rows[:, 0].astype(np.int64), return_counts=True)
        if episodes[-1] >= len(self._lengths):
            self._lengths = np.pad(self._lengths, (0, episodes[-1] + 1))
        self._lengths[episodes] += counts
        self._file.write(rows.tobytes())

    def regroup(self) -> None:
        """Once all rows are in: a counting sort, which gives each batch a stretch of a new file."""
        before = np.cumsum(self._lengths) - self._lengths
        batch_of = np.unique(before // self._rows, return_inverse=True)[1]
        self._sizes = np.bincount(batch_of, self._lengths).astype(np.int64)
        filled = np.cumsum(self._sizes) - self._sizes
        with self._file as unsorted:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            unsorted.seek(0)
            while len(rows := self._rows_from(unsorted.read, self._rows)):
                batches = batch_of[rows[:, 0].astype(np.int64)]
                order = np.argsort(batches, kind="stable")
                found, starts = np.unique(batches[order], return_index=True)
                for batch, part in zip(found, np.split(rows[order], starts[1:]), strict=True):
                    self._file.seek(8 * self._width * int(filled[batch]))
                    self._file.write(part.tobytes())
                    filled[batch] += len(part)

    def batches(self) -> Iterator[np.ndarray]:
        """Episode after episode. An episode's rows are in the order in which they were added."""
        self._file.seek(0)
        for size in self._sizes[self._sizes > 0]:
            rows = self._rows_from(self._file.read, int(size))
            yield rows[np.argsort(rows[:, 0], kind="stable")]

    def _rows_from(self, read: Callable[[int], bytes], count: int) -> np.ndarray:
        return np.frombuffer(read(8 * self._width * count)).reshape(-1, self._width)

    def close(self) -> None:
        self._file.close()
