"""The files that hold one table: a single one, or a folder's, read as one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import PurePosixPath
from urllib.parse import unquote

from protox_ray.data.recording.parquet import check_finished
from protox_ray.data.roles import column_key
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.tables.cells import Chunk, OpenTable
from protox_ray.data.tables.delimited import open_delimited
from protox_ray.data.tables.parquet import open_parquet
from protox_ray.errors import ProtoxError
from protox_ray.storage import Location

_PARQUET, _TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt")
LEROBOT_INFO = "meta/info.json"


def is_text(file: Location) -> bool:
    return file.name.lower().endswith(_TEXT)


def table_files(place: Location, source: str) -> list[Location]:
    """A folder's Parquet files, or else its CSV files; in its subfolders if it has none itself."""
    if place.is_file() and place.name.lower().endswith(_PARQUET + _TEXT):
        return [place]
    if not place.is_file():
        check_finished(place)
        folder = place / "data" if (place / LEROBOT_INFO).is_file() else place
        for recursive, suffixes in product((False, True), (_PARQUET, (".csv", ".tsv"))):
            names = filter(_is_data, folder.files(recursive=recursive))
            if found := [name for name in names if name.lower().endswith(suffixes)]:
                return [folder / name for name in sorted(found, key=_by_number)]
    raise ProtoxError(
        f"{source} isn't demonstrations that we know: Parquet, .npz, HDF5, CSV or Minari."
    )


def _is_data(name: str) -> bool:
    """As for Arrow, names such as `._a.parquet` and `_temporary` are a system's own."""
    return not any(part.startswith((".", "_")) for part in PurePosixPath(name).parts)


def _by_number(name: str) -> str:
    """So that `log_9.csv` comes before `log_10.csv`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def open_table(
    place: Location, files: Sequence[Location], spec: DataSpec, needs: Needs | None
) -> OpenTable:
    """The files' rows one after another, in the columns of the first."""
    first = open_file(place, files[0], spec, needs)

    def chunks() -> Iterator[Chunk]:
        yield from first.chunks
        for file in files[1:]:
            yield from chunks_like(first.headers, place, file, spec, needs)

    return replace(first, chunks=chunks())


def open_file(place: Location, file: Location, spec: DataSpec, needs: Needs | None) -> OpenTable:
    inside = file.path.removeprefix(place.path)
    source = spec.source.rstrip("/") + inside
    if is_text(file):
        return open_delimited(file, source, spec, needs)
    # A partitioned dataset keeps some columns in its folders' names.
    return open_parquet(file, source, dict(re.findall(r"([^/=]+)=([^/]*)/", unquote(inside))))


def chunks_like(
    headers: Sequence[str], place: Location, file: Location, spec: DataSpec, needs: Needs | None
) -> Iterator[Chunk]:
    """A file's rows, with its columns in the order of another's `headers`."""
    table = open_file(place, file, spec, needs)
    wanted, found = (list(map(column_key, side)) for side in (headers, table.headers))
    if odd := set(wanted) ^ set(found):
        raise ProtoxError(
            f"{spec.source}: {file.name} and the first file differ in the column {min(odd)!r}."
        )
    at = range(len(found)) if wanted == found else list(map(found.index, wanted))

    def aligned(chunk: Chunk) -> Chunk:
        return replace(chunk, column=lambda position: chunk.column(at[position]))

    return map(aligned, table.chunks)
