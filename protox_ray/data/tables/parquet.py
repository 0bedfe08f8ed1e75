"""A table in Parquet files that other tools wrote: pandas, LeRobot, Hugging Face datasets."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from protox_ray.data.tables.cells import Chunk, Table
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import log
from protox_ray.storage import Location

_CHUNK_ROWS = 8192
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def open_plain_parquet(files: Sequence[Location], source: str) -> Table:
    schema = pq.read_schema(files[0].path, filesystem=files[0].filesystem)
    pictures = [field.name for field in schema if _holds_bytes(field.type)]
    if pictures:
        log.warning("%s: left out %s, which holds bytes.", source, ", ".join(pictures))
    index = [
        n for n in (schema.pandas_metadata or {}).get("index_columns", ()) if n in schema.names
    ]
    names = [
        name
        for name in (*index, *(name for name in schema.names if name not in index))
        if name not in pictures and not name.startswith("__index_level_")
    ]
    headers = _flat(schema.empty_table(), names).column_names
    return Table(headers, _chunks(files, names, source))


def _holds_bytes(kind: pa.DataType) -> bool:
    parts = [field.type for field in kind] if pa.types.is_struct(kind) else [kind]
    return any(pa.types.is_binary(part) or pa.types.is_large_binary(part) for part in parts)


def _flat(table: pa.Table, names: list[str]) -> pa.Table:
    """Those columns, with each field of a struct as a column `struct.field`."""
    table = table.select(names)
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _chunks(files: Sequence[Location], names: list[str], source: str) -> Iterator[Chunk]:
    start, schema = 0, None
    for file in files:
        with failing_as(f"{file} isn't a whole Parquet file"):
            parquet = pq.ParquetFile(file.path, filesystem=file.filesystem)
            schema = schema or parquet.schema_arrow
            if set(parquet.schema_arrow.names) != set(schema.names):
                raise ProtoxError(f"{source}: {file.name} has other columns than {files[0].name}.")
            for batch in parquet.iter_batches(_CHUNK_ROWS, columns=names):
                table = _flat(pa.Table.from_batches([batch]), names)
                if len(table):
                    yield Chunk(range(start, start + len(table)), partial(_values, table))
                start += len(table)


def _values(table: pa.Table, position: int) -> list[str] | np.ndarray:
    """Numbers (rows, …) where the cells are all alike; otherwise text, which shows what is off."""
    column = table.column(position).combine_chunks()
    inner, shape = getattr(column, "storage", column), [len(column)]
    while isinstance(inner, _LISTS) and not inner.null_count:
        lengths = pc.list_value_length(inner).unique()
        if len(lengths) != 1 or not lengths[0].as_py():
            break
        inner, shape = inner.flatten(), [*shape, lengths[0].as_py()]
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if not inner.null_count and any(is_kind(inner.type) for is_kind in numeric):
        return inner.to_numpy(zero_copy_only=False).reshape(shape)
    return ["" if cell is None else str(cell) for cell in column.to_pylist()]
