"""A table's features, among them columns of words or of codes: each value of one is a feature."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.data.limits import check_features
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables.cells import (
    MISSING,
    Cells,
    Chunk,
    Labels,
    NumberReader,
    is_word,
    whole_numbers,
    word_key,
)
from protox_ray.data.tables.columns import Column, named
from protox_ray.data.tables.features import Slot
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.spaces import Feature

MAX_VALUES = 100
_IF_NOT_SEEN = "To do without the column, name it in --data-arg 'leave_out=[A, B]'"


class FeatureReader:
    """Reads the `slots`. A category is read as provisional numbers, which `finished` spreads out.

    For a finished tree, its own features say what is a category, and which values that can have.
    """

    def __init__(
        self,
        slots: Sequence[Slot],
        first: Chunk,
        numbers: NumberReader,
        spec: DataSpec,
        for_tree: bool,
    ) -> None:
        self._slots, self._numbers, self._source = slots, numbers, spec.source
        columns = list(dict.fromkeys(slot.column for slot in slots if slot.column))
        self._categories: dict[Column, _CategoryReader] = {}
        if for_tree:
            for column in columns:
                if values := [s.value for s in slots if s.column is column and s.value]:
                    self._categories[column] = _CategoryReader(column, values)
        else:
            declared = named(columns, spec.categories or (), spec.source)
            found = (c for c in columns if c in declared or _holds_words(c, first))
            self._categories = {column: _CategoryReader(column) for column in found}

    def read(self, chunk: Chunk) -> np.ndarray:
        block, read = np.zeros((len(chunk.rows), len(self._slots))), {}
        for position, slot in enumerate(self._slots):
            if slot.column is not None:
                if slot.column not in read:
                    read[slot.column] = self._read_column(slot.column, chunk)
                block[:, position] = read[slot.column][:, slot.index]
        return block

    def _read_column(self, column: Column, chunk: Chunk) -> np.ndarray:
        cells = column.cells(chunk)
        if column in self._categories:
            return self._categories[column].read(cells)[:, None]
        return self._numbers.read(cells, _IF_NOT_SEEN)

    def finished(self, table: np.ndarray) -> tuple[np.ndarray, tuple[Feature, ...]]:
        """All that was read as states, and their features. A path is a place in a table's row."""
        features, sources = [], list[tuple[int, int | None]]()
        for position, slot in enumerate(self._slots):
            category = self._categories.get(slot.column) if slot.column else None
            if category is None:
                features.append(Feature(name=slot.name, path=(position,)))
                sources.append((position, None))
                continue
            for value in [slot.value] if slot.value else category.values:
                name = slot.name if slot.value else f"{slot.name}={value}"
                equals = int(value) if category.of_codes else value
                features.append(Feature(name=name, path=(position,), equals=equals))
                sources.append((position, category.number_of(value)))
        if self._categories:
            check_features(len(features), self._source, _IF_NOT_SEEN)
            spread = [
                table[:, at] if code is None else table[:, at] == code for at, code in sources
            ]
            table = np.column_stack(spread).astype(table.dtype, copy=False)
        return table, tuple(features)


class _CategoryReader:
    """One column's values. Letter case and spare spaces make no difference."""

    def __init__(self, column: Column, known: Sequence[str] = ()) -> None:
        self.of_codes = column.head is not None and all(map(_is_code, known))
        self._labels, self._known = Labels(known=known), known

    @property
    def values(self) -> list[str]:
        """Codes in order, and words as they first appear, as the days of a week do."""
        return sorted(self._labels.spellings, key=int) if self.of_codes else self._labels.spellings

    def number_of(self, value: str) -> int:
        return self._labels.codes[word_key(value)]

    def read(self, cells: Cells) -> np.ndarray:
        if self.of_codes:
            if np.ndim(cells.values) > 1 and np.size(cells.values) > len(cells.values):
                cells.refuse(0, "is several numbers, and a category has one")
            texts = list(map(str, np.ravel(cells.values).tolist()))
            cells = replace(cells, values=whole_numbers(replace(cells, values=texts)))
        return self._labels.read(cells, self._fault_of)

    def _fault_of(self, _: str) -> str | None:
        if self._known:
            return f"is none of the tree's {', '.join(self._known)[:200]}"
        is_full = len(self._labels.codes) == MAX_VALUES
        return f"is past a category's {MAX_VALUES} values. {_IF_NOT_SEEN}" if is_full else None


def _is_code(value: str) -> bool:
    return value.removeprefix("-").isdecimal()


def _holds_words(column: Column, first: Chunk) -> bool:
    """Amounts with units, such as `0.5 m/s`, and a spreadsheet's errors are no words."""
    if column.head is not None:
        return False
    keys = {word_key(str(cell)) for cell in first.column(column.position)} - set(MISSING)
    return bool(keys) and all(is_word(key) and key[0].isalpha() for key in keys)


def with_flags(data: Trajectories) -> Trajectories:
    """Demonstrations in which each number that is only ever 0 or 1 counts as a no or a yes."""
    features = list(data.features or ())
    for index, (feature, column) in enumerate(zip(features, data.numbers().T, strict=True)):
        ones = np.count_nonzero(column == 1)
        if feature.equals is None and feature.low is None and 0 < ones == np.count_nonzero(column):
            features[index] = feature.replace(low=0, high=1, whole=True)
    return replace(data, features=tuple(features))
