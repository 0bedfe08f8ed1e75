"""Our Parquet layout: a row for each step, with spaces and names in the metadata."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from protox_ray.data.recording.frames import FrameReader
from protox_ray.data.states import StoredStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import StoredActions
from protox_ray.envs.observations.parts import ATARI, Parts
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format
from protox_ray.manifest import MARKER, Manifest
from protox_ray.settings import Settings
from protox_ray.storage import Location


def _name_the_parts(header: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, any picture was stored as Atari's are."""
    return header | {"parts": ATARI.model_dump(mode="json")}


# Version 2 only adds: actions of several parts, and the column `mask`.
TRAJECTORY_FORMAT = Format("protox-trajectories", 3, upgrades={1: dict, 2: _name_the_parts})
METADATA_KEY = b"protox"
CAUTIONS_KEY = b"protox.cautions"
_BYTES = (pa.binary(), pa.large_binary())
OUTCOMES = ("reward", "executed_action", "seat", "seat_reward")
WRITE_OPTIONS = {"compression": "zstd", "use_dictionary": False}

ReadParts = Callable[[Sequence[Location]], Iterable[pa.Table]]


class Header(Settings):
    """What a file's metadata says about its rows. `parts` describes any pictures."""

    env: str
    features: tuple[Feature, ...] | None
    actions: StoredActions
    preprocessing: Preprocessing = Preprocessing()
    parts: Parts | None = None


def to_table(columns: Mapping[str, Sequence[Any]], header: Header) -> pa.Table:
    """Pictures and RAM stay bytes, and vectors become lists."""
    arrays = {}
    for name, cells in columns.items():
        if isinstance(cells[0], bytes):
            arrays[name] = pa.array(cells, pa.binary())
        elif (values := np.array(cells)).ndim > 1:
            offsets = np.arange(len(values) + 1) * values[0].size
            arrays[name] = pa.ListArray.from_arrays(offsets, values.ravel())
        else:
            arrays[name] = pa.array(values)
    metadata = TRAJECTORY_FORMAT.dumps(header.model_dump(mode="json"))
    return pa.table(arrays, metadata={METADATA_KEY: metadata})


def with_cautions(table: pa.Table, cautions: Sequence[str]) -> pa.Table:
    """A part that says, a sentence to a line, what limits the meaning of the recording so far."""
    added = {CAUTIONS_KEY: "\n".join(cautions)} if cautions else {}
    return table.replace_schema_metadata(table.schema.metadata | added)


def read_cautions(file: Location) -> tuple[str, ...]:
    text = (read_footer(file).metadata or {}).get(CAUTIONS_KEY, b"")
    return tuple(text.decode(errors="replace").splitlines())


def write_part(table: pa.Table, file: Location) -> None:
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **WRITE_OPTIONS)
    file.write(buffer.getvalue())


def read_parts(files: Sequence[Location]) -> Iterator[pa.Table]:
    for file in files:
        with failing_as(f"{file} isn't a whole Parquet file"):
            yield pq.ParquetFile(file.path, filesystem=file.filesystem).read()


def check_finished(folder: Location) -> None:
    """Refuse a recording of ours that isn't whole."""
    manifest = Manifest.read(folder)
    if manifest is None and (folder / MARKER).exists():
        raise ProtoxError(f"The recording in {folder} didn't finish. Run its command again.")
    if manifest and (damaged := manifest.damaged(folder)):
        raise ProtoxError(f"{folder / damaged[0]} is missing or damaged. Record it again.")


def read_header(files: Sequence[Location]) -> Header | None:
    """The header that the files share, or None if they are plain tables."""
    headers = []
    for file in files:
        footer = read_footer(file)
        text = (footer.metadata or {}).get(METADATA_KEY)
        headers.append(text and Header.parse(TRAJECTORY_FORMAT.loads(text, str(file)), str(file)))
        if headers[-1] != headers[0]:
            raise ProtoxError(f"{file} and {files[0].name} come from different recordings.")
    return headers[0]


def read_footer(file: Location) -> pq.FileMetaData:
    with failing_as(f"{file} isn't a whole Parquet file"):
        return pq.read_metadata(file.path, filesystem=file.filesystem)


def inflated_size(file: Location, *, pictures: bool) -> int:
    """The bytes that a file takes in memory, with or without its columns of bytes."""
    footer = read_footer(file)
    counted = [
        index
        for index, column in enumerate(footer.schema)
        if pictures or (column.physical_type, column.logical_type.type) != ("BYTE_ARRAY", "NONE")
    ]
    groups = map(footer.row_group, range(footer.num_row_groups))
    columns = (group.column(index) for group in groups for index in counted)
    # A run of equal values is stored as one.
    return sum(max(column.total_uncompressed_size, 8 * column.num_values) for column in columns)


def to_trajectories(tables: Iterable[pa.Table], header: Header, source: str) -> Trajectories:
    """Rows in any order as trajectories."""
    with failing_as(f"{source} isn't in our Parquet layout"):
        cameras = header.parts.cameras if header.parts else ()
        readers = [FrameReader(*camera) for camera in enumerate(cameras)]
        table = pa.concat_tables(_without_pictures(part, readers) for part in tables)
        episode, step = table["episode"].to_numpy(), table["step"].to_numpy()
        order = np.lexsort((step, episode))
        episode = episode[order]
        _check_steps(episode, step[order], source)

        def column(name: str) -> Any:
            return _to_numpy(table[name], source)[order] if name in table.column_names else None

        stored = None
        if header.parts and readers[0].steps:
            pixels = (reader.pixels(order, episode) for reader in readers)
            stored = StoredStates.of(header.parts, pixels, column("observation"))
        return Trajectories(
            source,
            episode,
            _to_numpy(table["action"], source)[order],
            header.actions,
            observation=column("observation"),
            features=header.features,
            stored=stored,
            scores=column("scores"),
            mask=column("mask"),
            split=column("split"),
            row=order if (np.diff(order) < 0).any() else None,
            preprocessing=header.preprocessing,
            columns={name: column(name) for name in OUTCOMES if name in table.column_names},
        )


def read_states(file: Location) -> StoredStates:
    """The states in one part of a recording."""
    header = read_header([file])
    assert header is not None
    return to_trajectories(read_parts([file]), header, str(file)).states()


def _without_pictures(table: pa.Table, readers: Sequence[FrameReader]) -> pa.Table:
    """The table's other columns, once `readers` have taken its pictures."""
    if "frame" not in table.column_names:
        return table
    for reader in readers:
        reader.add(table)
    others = [field.name for field in table.schema if field.type not in _BYTES]
    # Copied, because a column of a batch from Ray Data keeps the whole batch in memory.
    return table.select(others).take(np.arange(len(table)))


def _to_numpy(column: pa.ChunkedArray, source: str) -> np.ndarray:
    if column.null_count:
        raise ProtoxError(f"{source} has empty cells.")
    if pa.types.is_string(column.type):
        return column.to_numpy().astype(str)
    if not pa.types.is_list(column.type):
        return column.to_numpy()
    return column.combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)


def _check_steps(episode: np.ndarray, step: np.ndarray, source: str) -> None:
    expected = np.arange(len(step)) - np.searchsorted(episode, episode)
    if (wrong := np.flatnonzero(step != expected)).size:
        row = wrong[0]
        fault = (
            f"has step {step[row]} twice"
            if step[row] < expected[row]
            else f"lacks step {expected[row]}"
        )
        raise ProtoxError(f"{source}: episode {episode[row]} {fault}.")
