"""Writing, reading and embedding trajectories, and streaming logs, with Ray Data."""

import gc
import logging
import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data.datasource import FilenameProvider
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError
from ray.util.annotations import RayDeprecationWarning

from protox_ray.data.logs.log import ReadBlocks
from protox_ray.data.recording.parquet import WRITE_OPTIONS
from protox_ray.data.states import SENT_BYTES
from protox_ray.distributed.backend import Encode, Piece, states_in
from protox_ray.distributed.capacity import wait_for_a_cpu
from protox_ray.distributed.pool import ATTEMPTS
from protox_ray.distributed.ray_internals import pausing_callback
from protox_ray.distributed.session import only_logging
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import log
from protox_ray.storage import Location

# How much Ray Data may hold between its steps, however large the data.
BUFFER_BYTES = 256 * 2**20
STREAMED_BLOCK_BYTES = 4 * 2**20
# A written table stays in the object store until Python collects its dataset. For one of this
# size, that is worth doing at once.
COLLECTED_BYTES = 16 * 2**20


@contextmanager
def configured() -> Iterator[None]:
    """Our settings of Ray Data, for the block. The caller's own come back afterwards."""
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.raise_original_map_exception = True
    context.execution_options.preserve_order = True
    limits = ray.data.ExecutionResources.for_limits(object_store_memory=BUFFER_BYTES)
    context.execution_options.resource_limits = limits
    context.custom_execution_callback_classes.append(pausing_callback())
    with (
        ray.data.DataContext.current(context),
        only_logging("ray.data", logging.CRITICAL),
        warnings.catch_warnings(action="ignore", category=RayDeprecationWarning),
    ):
        warnings.filterwarnings("ignore", "The maximum number of concurrent tasks for 'ListFiles'")
        yield


class _FixedName(FilenameProvider):
    """The same name for every attempt, so that a retried write leaves no rows twice."""

    def get_filename_for_task(self, write_uuid: str, task_index: int) -> str:
        return "rows-{i}.parquet"


def write_part(table: pa.Table, file: Location, pin: dict[str, float]) -> None:
    """Write one file, within `configured`. It takes no CPU: the recording actors hold them all."""
    scratch = file.parent / f"_{file.name}.writing"
    with _failing_as(f"Can't write {file}"):
        try:
            # Not `from_arrow`, which waits for a CPU to look at the table.
            ray.data.from_blocks([table]).write_parquet(
                scratch.path,
                filesystem=file.filesystem,
                filename_provider=_FixedName(),
                mode=ray.data.SaveMode.OVERWRITE,
                ray_remote_args={"num_cpus": 0, "resources": pin},
                row_group_size=len(table),
                **WRITE_OPTIONS,
            )
            (name,) = scratch.files()
            (scratch / name).move_to(file)
        finally:
            scratch.delete()
    if table.nbytes >= COLLECTED_BYTES:
        gc.collect()


def read_parts(files: Sequence[Location]) -> Iterator[pa.Table]:
    with configured(), _failing_as(f"Can't read {files[0].parent}"):
        dataset = ray.data.read_parquet(
            [file.path for file in files],
            filesystem=files[0].filesystem,
            partitioning=None,
        )
        yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow")


def stream(read: ReadBlocks, files: Sequence[Location], tasks: int) -> Iterator[pa.Table]:
    """A task reads each file, and hands its blocks over as it goes."""

    def blocks(batch: pa.Table) -> Iterator[pa.Table]:
        for number in batch["number"].to_pylist():
            yield from read(files[number])

    with configured(), _failing_as(f"Can't read {files[0].parent}"):
        context = ray.data.DataContext.get_current()
        context.target_max_block_size = STREAMED_BLOCK_BYTES
        numbers = [pa.table({"number": [number]}) for number in range(len(files))]
        dataset = ray.data.from_blocks(numbers).map_batches(
            blocks,
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=tasks),
        )
        yield from filter(len, dataset.iter_batches(batch_size=None, batch_format="pyarrow"))


class _Embedder:
    """An actor that holds the encoder. It reads a recording's parts itself."""

    def __init__(self, encode: Encode, parts: dict[int, Location]) -> None:
        self._encode, self._parts = encode, parts

    def __call__(self, row: dict[str, Any]) -> dict[str, np.ndarray]:
        piece = self._parts.get(row["number"]) or pickle.loads(row["states"])
        return {"embeddings": self._encode(states_in(piece))}


def _as_row(number: int, piece: Piece, room: int) -> pa.Table:
    """A piece's number, and its states unless they are in a file."""
    sent = b"" if isinstance(piece, Location) else pickle.dumps(piece.compact(room))
    return pa.table({"number": [number], "states": pa.array([sent], pa.large_binary())})


def embed(
    encode: Encode, pieces: Sequence[Piece], actors: int, pin: dict[str, float], timeout: float
) -> Iterator[np.ndarray]:
    """When an actor dies, new ones go on from the first piece that wasn't handed over."""
    done = losses = 0
    with configured(), _failing_as("Embedding failed"):
        while done < len(pieces):
            wait_for_a_cpu(pin, timeout)
            try:
                for block in _embed_once(encode, pieces[done:], actors, pin):
                    done, losses = done + 1, 0
                    yield block
            except (RayActorError, ObjectLostError, OutOfMemoryError):
                losses += 1
                if losses == ATTEMPTS:
                    raise ProtoxError(
                        f"Gave up embedding: its worker died, {losses} times."
                    ) from None
                log.warning("A worker died; its states are embedded again.")


def _embed_once(
    encode: Encode, pieces: Sequence[Piece], actors: int, pin: dict[str, float]
) -> Iterator[np.ndarray]:
    parts = {number: piece for number, piece in enumerate(pieces) if isinstance(piece, Location)}
    size = min(actors, len(pieces))
    rows = [_as_row(*piece, SENT_BYTES // len(pieces)) for piece in enumerate(pieces)]
    dataset = ray.data.from_blocks(rows).map(
        _Embedder,
        fn_constructor_args=(encode, parts),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=size, initial_size=size, max_tasks_in_flight_per_actor=1
        ),
        num_cpus=1,
        resources=pin,
        # Deprecated; but without it, a piece that kills its actor is tried for ever.
        max_restarts=0,
    )
    for batch in dataset.iter_batches(batch_size=1, batch_format="numpy"):
        yield batch["embeddings"][0]


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    """`failing_as`, for the error that a task met, and not for those that Ray wraps it in."""
    with failing_as(what):
        try:
            yield
        except RayTaskError as error:
            raise error.cause from None
