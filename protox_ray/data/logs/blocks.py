"""One file of a table as blocks of numbers and words. This is the work that Ray Data shares out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from protox_ray.data.logs.log import EMPTY
from protox_ray.data.roles import FLAGS, Role
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables.cells import MISSING, Cells, Chunk, NumberReader, whole_numbers
from protox_ray.data.tables.columns import Column
from protox_ray.data.tables.features import Slot
from protox_ray.data.tables.files import chunks_like
from protox_ray.data.tables.order import Clock
from protox_ray.errors import ProtoxError
from protox_ray.storage import Location

# What a log's column of numbers may hold besides, unlike that of demonstrations.
_NOT_FINITE = dict.fromkeys(MISSING, EMPTY) | {"nan": np.nan, "inf": np.inf, "-inf": -np.inf}


def numbers_with_gaps(cells: Cells, numbers: NumberReader) -> np.ndarray:
    """(rows, width). An empty cell gives `EMPTY`."""
    if isinstance(cells.values, np.ndarray):
        return cells.values.reshape(len(cells.values), -1)
    with suppress(ProtoxError):  # most columns have none, and this is much faster
        return numbers.read(cells)
    keys = [text.strip().lower() for text in cells.values]
    values = np.array([[_NOT_FINITE.get(key, 0.0)] for key in keys])
    if len(finite := np.flatnonzero(values == 0).tolist()):
        rows, texts = [cells.rows[at] for at in finite], [cells.values[at] for at in finite]
        read = numbers.read(replace(cells, rows=rows, values=texts))
        values = values.repeat(read.shape[1], axis=1)
        values[finite] = read
    return values


@dataclass(frozen=True)
class BlockReader:
    """A block has a column for each of `slots`, by its position, and what tells its episodes.

    That is `episode` and `lane` as text, the flags `start` and `end`, and the clock's `tick`.

    Attributes:
        headers, semicolons: Those of the first file.
        by_file: Whether each file is an episode.
    """

    place: Location
    spec: DataSpec
    headers: Sequence[str]
    semicolons: bool
    slots: Sequence[Slot]
    markers: Sequence[Column]
    clock: Clock | None
    by_file: bool

    def __call__(self, file: Location) -> Iterator[pa.Table]:
        numbers = NumberReader(self.spec)
        for chunk in chunks_like(self.headers, self.place, file, self.spec, None):
            block = self._values(chunk, numbers) | self._marks(chunk, numbers)
            if self.by_file:
                name = file.path.removeprefix(f"{self.place.path}/") if file != self.place else ""
                block["episode"] = pa.repeat(name or file.name, len(chunk.rows))
            yield pa.table(block)
        numbers.check_marks(self.semicolons)

    def _values(self, chunk: Chunk, numbers: NumberReader) -> dict[str, pa.Array]:
        block, read = {}, {}
        for position, slot in enumerate(self.slots):
            column = slot.column
            assert column is not None
            if column.head is None:
                block[str(position)] = _texts(column.cells(chunk))
                continue
            if column not in read:
                read[column] = numbers_with_gaps(column.cells(chunk), numbers).astype(np.float64)
                if read[column].shape[1] != column.width and (read[column] != EMPTY).any():
                    column.cells(chunk).refuse(0, f"isn't {column.width} number(s), as above")
            block[str(position)] = pa.array(read[column][:, slot.index % read[column].shape[1]])
        return block

    def _marks(self, chunk: Chunk, numbers: NumberReader) -> dict[str, pa.Array]:
        flags = {name: np.zeros(len(chunk.rows), bool) for name in ("start", "end")}
        block = {"tick": self.clock.read(chunk, numbers)} if self.clock else {}
        for marker in self.markers:
            cells = marker.cells(chunk)
            if marker.role in FLAGS:
                values = numbers_with_gaps(cells, numbers)[:, 0].astype(np.float64)
                if (odd := ~np.isin(values, (0, 1, EMPTY))).any():
                    cells.refuse(int(odd.argmax()), "isn't true or false, as the rows above are")
                flags["start" if marker.role is Role.START else "end"] |= values == 1
                continue
            whole = marker.head is not None and not (marker.head % 1).any()
            labels = pa.array(whole_numbers(cells)).cast(pa.string()) if whole else _texts(cells)
            if (empty := labels.index("").as_py()) >= 0:
                cells.refuse(empty, "has no value")
            block["episode" if marker.role is Role.EPISODE else "lane"] = labels
        return block | flags


def _texts(cells: Cells) -> pa.Array:
    return pa.array([str(cell).strip() for cell in cells.values], pa.string())
