"""Demonstrations as a table with a row for each step, read in one pass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product, takewhile

import numpy as np

from protox_ray.data.arrays.steps import from_arrays
from protox_ray.data.episodes import is_rlds_end
from protox_ray.data.roles import FLAGS, Role, column_key, names_a_state
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.tables.categories import FeatureReader
from protox_ray.data.tables.cells import Chunk, Labels, NumberReader, OpenTable, whole_numbers
from protox_ray.data.tables.columns import (
    Column,
    action_columns,
    check_header,
    columns_of,
    in_role,
    marker_columns,
)
from protox_ray.data.tables.features import Slot, choose_features
from protox_ray.data.tables.leaks import without_leaks
from protox_ray.data.tables.order import Clock, episodes_in
from protox_ray.data.tables.words import ActionWords
from protox_ray.data.trajectories import Trajectories, is_alphabetical
from protox_ray.errors import ProtoxError


class _GrowingArray:
    """An array that grows in place, chunk by chunk, so that memory never holds two of it."""

    def __init__(self, read: Callable[[Chunk], np.ndarray], dtype: type) -> None:
        self._read, self._dtype = read, dtype
        self._bytes, self._shape = bytearray(), (1,)

    def add(self, chunk: Chunk) -> np.ndarray:
        rows: np.ndarray = np.ascontiguousarray(self._read(chunk), self._dtype)
        self._bytes += rows.data.cast("B")
        self._shape = rows.shape[1:]
        return rows

    def take(self, order: np.ndarray | None = None) -> np.ndarray:
        """All that was added, with its rows in `order`. The field lets go of it."""
        values: np.ndarray = np.frombuffer(self._bytes, self._dtype).reshape(-1, *self._shape)
        self._bytes = bytearray()
        for column in values.reshape(len(values), -1).T if order is not None else ():
            column[:] = column[order]
        return values


def from_table(table: OpenTable, spec: DataSpec, needs: Needs | None) -> Trajectories:
    source = spec.source
    check_header(table.headers, spec, needs)
    first = next(table.chunks, None)
    if first is None:
        raise ProtoxError(f"{source} holds no steps.")
    columns = columns_of(table.headers, first, spec)
    acted = action_columns(columns, spec, optional=needs is not None)
    markers = marker_columns(columns, spec)
    chunks: Iterable[Chunk] = chain([first], table.chunks)
    if not (needs or spec.feature_columns):
        chunks = map(partial(_with_nothing_unnamed, _unnamed(columns), source), chunks)
    others = [column for column in columns if column.name and column not in acted]
    features, cautions = choose_features(others, markers, spec, needs)
    if spec.layout is None:
        _check_rows_are_steps(features, acted, first, source)

    numbers = NumberReader(spec)
    words = ActionWords.of(acted, first, spec)
    seen = FeatureReader(features, first, numbers, spec, for_tree=needs is not None)
    fields = {"seen": _GrowingArray(seen.read, np.float64)}
    if acted and (needs is None or needs.with_actions):
        read = words.read if words else partial(_read_columns, acted, numbers)
        fields["acted"] = _GrowingArray(read, np.float64)
    for mask in in_role(columns, Role.MASK)[:1]:
        fields["mask"] = _GrowingArray(partial(_read_columns, mask, numbers), np.float32)
    marks = {marker: _marker_field(marker, numbers) for marker in markers}
    clock = Clock.among(
        [c for c in others if c.name != column_key(spec.episode_column or "")], first
    )
    ticks = _GrowingArray(lambda chunk: clock.read(chunk, numbers), np.float64) if clock else None
    ends = (column for column in columns if column.role in FLAGS)
    last = [column for column in ends if is_rlds_end(column.header, spec)]
    fillers = _GrowingArray(lambda chunk: _read_columns(last, numbers, chunk)[:, 0], bool)
    steps = 0
    for chunk in chunks:
        steps += len(chunk.rows)
        for field in filter(None, (*marks.values(), ticks)):
            field.add(chunk)
        real = chunk.only(~fillers.add(chunk)) if last else chunk
        for field in fields.values() if len(real.rows) else ():
            field.add(real)
    numbers.check_marks(table.semicolons)

    marked = {marker: field.take() for marker, field in marks.items()}
    episodes = episodes_in(marked, clock, ticks.take() if ticks else np.empty((steps, 0)), spec)
    order = episodes.rows
    if last and (is_last := fillers.take()).any():
        episodes = episodes.without_fillers(episodes.take(is_last))
        order = np.cumsum(~is_last)[episodes.rows] - 1
    if not len(episodes.number):
        raise ProtoxError(f"{source} holds no steps.")
    arrays = {name: field.take(order) for name, field in fields.items()}
    action, stated = arrays.get("acted"), None
    if words and action is not None:
        action, stated = words.numbered(action)
    states, described = seen.finished(arrays.pop("seen"))
    data = from_arrays({"": states}, action, arrays.get("mask"), episodes, spec, needs, stated)
    if not needs and is_alphabetical(data.actions):
        cautions += (
            f"The actions' numbers are those of their words in alphabetical order: "
            f"{', '.join(data.actions.names)[:200]}. To play or export the tree, fit it with "
            "--action-names in the environment's order.",
        )
    cautions = (*(() if needs else table.cautions), *cautions, *data.cautions)
    cautions += Clock.cautions(clock, others)
    data = replace(data, features=described, cautions=cautions)
    if needs or spec.feature_columns:
        return data
    acted_at = min(column.position for column in acted)
    later = [slot.column is not None and slot.column.position > acted_at for slot in features]
    return without_leaks(data, later)


def _read_columns(columns: Sequence[Column], numbers: NumberReader, chunk: Chunk) -> np.ndarray:
    return np.hstack([numbers.read(column.cells(chunk)) for column in columns])


def _marker_field(marker: Column, numbers: NumberReader) -> _GrowingArray:
    """Flags as they are, and episodes by their numbers, or else as their names first appear."""
    if marker.role in FLAGS:
        return _GrowingArray(lambda chunk: numbers.read(marker.cells(chunk))[:, 0], np.float32)
    numbered = marker.head is not None and not (marker.head % 1).any()
    read = whole_numbers if numbered else Labels(str.strip).read
    return _GrowingArray(lambda chunk: read(marker.cells(chunk)), np.int64)


def _unnamed(columns: Sequence[Column]) -> list[Column]:
    """Those without a header, but for the row numbers that pandas and R write before the rest."""
    leading = takewhile(lambda column: not column.name, columns)
    counters = [
        c for c in leading if c.head is not None and np.ptp(c.head) and not (c.head % 1).any()
    ]
    return [column for column in columns if not column.name and column not in counters]


def _with_nothing_unnamed(unnamed: Sequence[Column], source: str, chunk: Chunk) -> Chunk:
    for column in unnamed:
        if any(str(cell).strip() for cell in chunk.column(column.position)):
            raise ProtoxError(
                f"{source}: column {column.position + 1} has no header. Name it, or remove it."
            )
    return chunk


def _check_rows_are_steps(
    features: Sequence[Slot], acted: Sequence[Column], first: Chunk, source: str
) -> None:
    states = {slot.column for slot in features if slot.column and slot.index}
    for action, state in product(acted, (c for c in states if names_a_state(c.header))):
        taken, shown = (np.shape(first.column(column.position)) for column in (action, state))
        if len(shown) > 2 and len(taken) > 1 and shown[1] - taken[1] in (0, 1) and taken[1] > 1:
            raise ProtoxError(
                f"{source} seems to hold a whole episode in each row: {state.name} has the shape "
                f"{shown[1:]}, and {action.name} {taken[1:]}. Give a row for each step, or pass "
                "--data-arg layout=steps if these are steps."
            )
