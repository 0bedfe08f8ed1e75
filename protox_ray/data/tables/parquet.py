"""A table in Parquet files that other tools wrote: pandas, LeRobot, RLlib, Hugging Face."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from protox_ray.data.tables.cells import Chunk, OpenTable
from protox_ray.data.tables.packed import is_packed, unpacked
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.storage import Location

_CHUNK_ROWS = 8192
_IMITATION = {"obs", "acts", "terminal", "rews", "infos"}
_LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def open_parquet(file: Location, source: str, constants: Mapping[str, str]) -> OpenTable:
    """`constants` are further columns, with one value throughout the file."""
    with failing_as(f"{source} isn't a whole Parquet file"):
        parquet = pq.ParquetFile(
            file.path, filesystem=file.filesystem, pre_buffer=False, buffer_size=2**16
        )
        schema = parquet.schema_arrow
    pictures = [field.name for field in schema if _holds_bytes(field.type)]
    if pictures == schema.names == ["item"]:
        raise ProtoxError(
            f"{source} holds RLlib's packed episodes. Have it write a row for each step, with "
            "config.offline_data(output_write_episodes=False)."
        )
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = sorted(schema.names, key=lambda name: name not in index)
    names = [n for n in names if n not in pictures and not n.startswith("__index_level_")]
    added = {name: value for name, value in constants.items() if name not in names}

    def steps(table: pa.Table, start: int) -> pa.Table:
        table = _flat(_by_step(table, start))
        for name, value in added.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table

    def chunks() -> Iterator[Chunk]:
        read = start = 0
        with failing_as(f"{source} isn't a whole Parquet file"):
            for batch in parquet.iter_batches(_CHUNK_ROWS, columns=names, use_threads=False):
                table = steps(pa.Table.from_batches([batch]).select(names), read)
                if len(table):
                    yield Chunk(source, range(start, start + len(table)), partial(_values, table))
                read, start = read + len(batch), start + len(table)

    headers = steps(schema.empty_table().select(names), 0).column_names
    return OpenTable(headers, chunks(), cautions=unread(pictures))


def unread(pictures: Sequence[str]) -> tuple[str, ...]:
    """The caution for a table's pictures, if it has any."""
    caution = (
        f"The data has pictures or other bytes ({', '.join(pictures)[:200]}), which were left out. "
        "If the agent saw them, it acted on more than these features."
    )
    return (caution,) if pictures else ()


def _holds_bytes(kind: pa.DataType) -> bool:
    parts = [field.type for field in kind] if pa.types.is_struct(kind) else [kind]
    return any(pa.types.is_binary(part) or pa.types.is_large_binary(part) for part in parts)


def _flat(table: pa.Table) -> pa.Table:
    """With each field of a struct as a column `struct.field`."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _by_step(table: pa.Table, start: int) -> pa.Table:
    """The `imitation` library has an episode to a row, with one more observation than actions."""
    if not {"obs", "acts", "terminal"} <= set(table.column_names) <= _IMITATION:
        return table
    seen, acted = (table[name].combine_chunks() for name in ("obs", "acts"))
    if not isinstance(acted, _LISTS) or not isinstance(seen, _LISTS):
        return table
    ends = np.cumsum(pc.list_value_length(seen).to_numpy())
    before_end = pa.array(np.delete(np.arange(len(seen.flatten())), ends - 1))
    episode = pc.list_parent_indices(acted).to_numpy() + start
    if not np.array_equal(pc.list_parent_indices(seen).take(before_end), episode - start):
        raise ValueError("its rows are episodes, and each must have one more of obs than of acts")
    columns = {"obs": seen.flatten().take(before_end), "acts": acted.flatten()}
    return pa.table({"episode": episode} | columns)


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
    texts = ["" if cell is None else str(cell) for cell in column.to_pylist()]
    return unpacked(texts) if is_packed(texts[0]) else texts
