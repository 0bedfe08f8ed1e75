"""A log in CSV or Parquet files, our own recordings among them."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from protox_ray.data.episodes import is_rlds_end, role_by_values, stays_true
from protox_ray.data.logs.blocks import BlockReader, numbers_with_gaps
from protox_ray.data.logs.log import EMPTY, Batch, Batches, Key, Log, Stream, keys_of, usual_name
from protox_ray.data.logs.numbering import EpisodeNumbers, WordNumbers
from protox_ray.data.logs.spool import Spool
from protox_ray.data.recording.parquet import Header
from protox_ray.data.roles import FLAGS, Role, column_key, role_of, words_of
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables.cells import Chunk, NumberReader
from protox_ray.data.tables.columns import (
    CHOOSE,
    Column,
    action_columns,
    check_header,
    columns_of,
    marker_columns,
    named,
)
from protox_ray.data.tables.features import Slot, choose_features, slots_of
from protox_ray.data.tables.files import open_table
from protox_ray.data.tables.order import Clock
from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.names import with_names
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.storage import Location

# For `episode_column`, where no column has this name.
BY_FILE = "file"
# The spool's first columns: each row's episode, and its tick.
_LEADING = 2


@dataclass(kw_only=True)
class TableLog(Log):
    reader: BlockReader
    slots: dict[Key, Slot] = field(default_factory=dict)

    @classmethod
    def open(
        cls, place: Location, files: Sequence[Location], spec: DataSpec, header: Header | None
    ) -> Self:
        """From the first rows alone. `header` is that of one of our recordings."""
        table = open_table(place, files, spec, None)
        check_header(table.headers, spec, None)
        if (first := next(table.chunks, None)) is None:
            raise ProtoxError(f"{spec.source} holds no steps.")
        columns = [_with_gaps(c, first, spec) for c in columns_of(table.headers, first, spec)]
        columns = [column for column in columns if column.name]
        by_file = spec.episode_column == BY_FILE and all(c.name != BY_FILE for c in columns)
        markers = [] if by_file else _markers(columns, spec)
        unmarked = [c for c in columns if c.name != column_key(spec.episode_column or "")]
        clock = Clock.among(unmarked, first)
        if not (by_file or markers or (clock and clock.kind == "steps")):
            raise ProtoxError(
                f"Nothing tells the runs in {spec.source} apart. Name the column that does, with "
                f"--data-arg episode_column=NAME, or pass episode_column={BY_FILE} if each file is "
                "one run."
            )
        reader = BlockReader(
            place, spec, table.headers, table.semicolons, (), markers, clock, by_file
        )
        log = cls(source=spec.source, files=files, reader=reader, left_out=table.cautions)
        log.cautions += Clock.cautions(clock, unmarked)
        if header:
            log._name_recording(columns, header, spec)
        else:
            log._name_table(columns, first, spec)
        log._name_columns(columns, spec)
        log.narrow = {
            key
            for key, slot in log.slots.items()
            if slot.column and getattr(slot.column.head, "dtype", None) == np.float32
        }
        return log

    def _name_recording(self, columns: Sequence[Column], header: Header, spec: DataSpec) -> None:
        self.features = with_names(header.features or (), spec.feature_names)
        self.actions = header.actions.renamed(spec.action_names)
        self.inputs, self.left_out = keys_of(self.features, self.actions), ()
        held = named(columns, ["observation"] * bool(self.features) + ["action"], self.source)
        self.slots = dict(zip(self.inputs.values(), slots_of(held), strict=True))

    def _name_table(self, columns: Sequence[Column], first: Chunk, spec: DataSpec) -> None:
        acted = action_columns(columns, spec, optional=True)
        others = [column for column in columns if column not in acted]
        if spec.feature_columns or spec.feature_names:
            chosen, _ = choose_features(others, self.reader.markers, spec, None)
        else:
            marking = {marker.position for marker in self.reader.markers}
            chosen = slots_of([c for c in others if _may_explain(c) and c.position not in marking])
            if doubted := [
                c.name for c in others if c.role is Role.DOUBTFUL and not _may_explain(c)
            ]:
                self.left_out += (
                    f"No rule reads {', '.join(doubted)[:300]}, which may be a failure's effect. "
                    + CHOOSE,
                )
        coded = named(columns, spec.categories or (), self.source)
        self.coded = {("columns", slot.name) for slot in chosen if slot.column in coded}
        parts = slots_of(acted)
        if spec.action_names and parts and acted[0].head is not None:
            one = len(parts) == 1 and len(spec.action_names) > 1
            kind = Choice.among(range(len(spec.action_names))) if one else None
            self.actions = (kind or Quantities.unbounded(len(parts))).renamed(spec.action_names)
            self.slots = dict(zip(keys_of((), self.actions).values(), parts, strict=True))
        elif len(parts) == 1:
            chosen.append(replace(parts[0], name="action"))
        else:
            chosen += parts
        for slot in chosen:
            self._offer(slot.name, slot)
            if not _names_rows(slot, first):
                self.inputs[slot.name] = "columns", slot.name
        self.inputs |= keys_of((), self.actions)

    def _name_columns(self, columns: Sequence[Column], spec: DataSpec) -> None:
        """Each goes by its header, in either case, and by the rule language's name for it."""
        taken = {"action", *keys_of(self.features, self.actions)} if self.actions else set()
        for slot in slots_of(columns):
            assert slot.column is not None
            as_written = slot.column.header.strip() + slot.name.removeprefix(slot.column.name)
            for name in dict.fromkeys([slot.name, as_written]).keys() - taken:
                self._offer(name, slot)
        for column in columns:
            if (usual := usual_name(column.header)) and column.width == 1:
                self._offer(usual, Slot(usual, column))
        if any(is_rlds_end(column.header, spec) for column in columns):
            self.cautions += (
                "The rows marked is_last count like the rest, though in RLDS their action and "
                "reward are fillers. To pass over them, add `not is_last` to a condition.",
            )

    def _offer(self, name: str, slot: Slot) -> None:
        assert slot.column is not None
        self.slots.setdefault(("columns", name), slot)
        self.columns.setdefault(name, slot.column.head is None)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for file in self.files:
            digest.update(file.path.removeprefix(self.reader.place.path).encode())
            with failing_as(f"Can't read {file}"), file.filesystem.open_input_file(file.path) as f:
                digest.update(hashlib.file_digest(f, "sha256").digest())
        return digest.hexdigest()

    @contextmanager
    def opened(self, keys: Collection[Key], stream: Stream) -> Iterator[Batches]:
        reader = replace(self.reader, slots=[self.slots[key] for key in keys])
        episodes = EpisodeNumbers(reader.clock, self.source)
        words = {key: WordNumbers() for key in keys if self.columns.get(str(key[1]))}
        with closing(Spool(_LEADING + len(keys))) as spool:
            ended = set[int]()
            with failing_as(f"Can't sort {self.source} in the temporary folder"):
                for block in stream(reader, self.files):
                    numbers = episodes.of(block)
                    values = (
                        words[key].of(block[str(at)]) if key in words else block[str(at)]
                        for at, key in enumerate(keys)
                    )
                    ticks = block["tick"] if reader.clock else numbers
                    spool.add(np.column_stack([numbers, ticks, *values]).astype(np.float64))
                    ended.update(numbers[block["end"].to_numpy()].tolist())
                spool.regroup()
            ids, known = episodes.ids, {key: numbered.words for key, numbered in words.items()}

            def batches() -> Iterator[Batch]:
                for rows in spool.batches():
                    numbers, lengths = np.unique(rows[:, 0], return_counts=True)
                    rows, steps = self._in_order(rows)
                    values = dict(zip(keys, rows[:, _LEADING:].T, strict=True))
                    yield Batch([ids[int(n)] for n in numbers], lengths, values, known, steps)

            caution = (
                f"{len(ids) - len(ended):,} of the {len(ids):,} episodes have no step that is "
                "marked as an end, so the log may hold only a part of them."
            )
            yield Batches(batches, (caution,) if 0 < len(ended) < len(ids) else ())

    def _in_order(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows by their clock, and the numbers of their steps if it counts those."""
        if (clock := self.reader.clock) is None:
            return rows, None
        if (order := clock.order(rows[:, 0], rows[:, 1], self.source)) is not None:
            rows = rows[order]
        return rows, rows[:, 1].astype(np.int64) if clock.kind == "steps" else None


def _with_gaps(column: Column, first: Chunk, spec: DataSpec) -> Column:
    """A column of numbers is one though some cells are empty. If all are, it is read as words."""
    if column.head is None:
        with suppress(ProtoxError):
            head = numbers_with_gaps(column.cells(first), NumberReader(spec))
            if (head != EMPTY).any():
                head = np.where(np.isfinite(head) & (head != EMPTY), head, 0).astype(head.dtype)
                return replace(column, head=head)
    return column


def _may_explain(column: Column) -> bool:
    """It needn't be what an agent saw: a command may cause a failure too."""
    is_command = {"action", "cmd", "command", "commanded"}.intersection(words_of(column.header))
    return column.role is Role.FEATURE or (column.role is Role.DOUBTFUL and bool(is_command))


def _names_rows(slot: Slot, first: Chunk) -> bool:
    """Whether nearly each row has a word of its own, as a request's id, which explains nothing."""
    if slot.column is None or slot.column.head is not None:
        return False
    return len(set(first.column(slot.column.position))) > max(20, len(first.rows) / 2)


def _markers(columns: Sequence[Column], spec: DataSpec) -> list[Column]:
    """Flags are read beside a column of episodes too, since they tell which are unfinished."""
    markers = marker_columns(columns, spec)
    for first in markers[:1]:
        if first.role is Role.ENVIRONMENT and not first.name.startswith("env"):  # such as run_id
            markers[0] = replace(first, role=Role.EPISODE)
        elif first.role in FLAGS and role_of(first.header) not in FLAGS and first.head is not None:
            markers[0] = replace(first, role=role_by_values(first.head[:, 0]))
    if any(marker.role is Role.EPISODE for marker in markers):
        return markers + [c for c in columns if c.role in FLAGS and c.head is not None]
    lanes = [m.head[:, 0] for m in markers if m.role is Role.ENVIRONMENT and m.head is not None]
    by_lane = np.argsort(lanes[0], kind="stable") if lanes else slice(None)
    for marker in () if spec.episode_column else markers:
        if (
            marker.role in FLAGS
            and marker.head is not None
            and stays_true(marker.head[by_lane, 0] > 0)
        ):
            raise ProtoxError(
                f"{spec.source}: {marker.name} stays true for steps on end. Name the column that "
                "marks the episodes, with --data-arg episode_column=NAME."
            )
    return markers
