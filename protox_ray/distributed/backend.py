"""Where work runs: on Ray, or in this process. Both write the same files."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from protox_ray.data.logs.log import ReadBlocks
from protox_ray.data.recording import parquet
from protox_ray.data.states import StoredStates
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.distributed.trials import Experiment, Trial, Watch, run_trial
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance
from protox_ray.settings import Settings
from protox_ray.storage import Location
from protox_ray.workers import Map, Result, TimedMap, one_thread


class Compute(Settings):
    """Where to run. None of this changes a tree or a recording.

    Attributes:
        workers: Unset, all of the cluster's CPUs, and with no cluster to join, this process until
            the work repays starting one. 0 runs in this process, without Ray.
        address: A cluster to join. Unset, `RAY_ADDRESS`, or else a private cluster on loopback.
        device: Where networks train; `auto` takes a GPU where there is one.
        timeout: Seconds that a worker may take over ten episodes, or that we wait for a CPU or GPU.
    """

    workers: int | None = Field(None, ge=0, le=100_000)
    address: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    timeout: float = Field(900, gt=0)

    @property
    def cluster_address(self) -> str | None:
        return self.address or os.environ.get("RAY_ADDRESS")

    @property
    def is_timed(self) -> bool:
        """Whether the user has set a `timeout`."""
        return self.timeout != Compute.model_fields["timeout"].default

    @property
    def in_process(self) -> Map:
        """For what is played in this process: it keeps to the user's `timeout`, where it can."""
        return TimedMap(self.timeout) if self.is_timed and TimedMap.is_possible() else map


def is_remote(compute: Compute) -> bool:
    """Whether the cluster is one that we don't start ourselves."""
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized()) or (compute.cluster_address or "local") != "local"


Encode = Callable[[StoredStates], np.ndarray]
# Some states to embed: at hand, or in one part of a recording.
Piece = StoredStates | Location
# Trains on a device, writes its files into some folders, and says how it advances.
Training = Callable[[str, Sequence[Path], Advance], Result]


def states_in(piece: Piece) -> StoredStates:
    return parquet.read_states(piece) if isinstance(piece, Location) else piece


class Backend:
    """Does everything in this process. Its subclasses give the same results by way of Ray."""

    def __init__(self, compute: Compute) -> None:
        self.compute = compute

    @contextmanager
    def pool(self) -> Iterator[Map]:
        """Workers, which hold their CPUs until the block ends."""
        with one_thread():
            yield self.compute.in_process

    def cpus(self) -> int:
        """How many workers there can be at once."""
        return 1

    def start_ray(self) -> None:
        """Be connected to Ray from now on, for a library that calls Ray itself."""
        raise ProtoxError("This needs Ray, so it can't run with --workers 0.")

    def train(
        self, train: Training[Result], folders: Sequence[Path], advance: Advance, *, small: bool
    ) -> Result:
        """Train once: on a worker of a cluster that we joined, and otherwise in this process.

        On a worker, `train` is given folders of that machine, whose files arrive in `folders`.

        Args:
            small: It gets one thread and no GPU, since more would only slow a small network.
        """
        with one_thread() if small else nullcontext():
            return train("cpu" if small else local_device(self.compute), folders, advance)

    def write_parts(self, parts: Iterable[tuple[pa.Table, Location]]) -> None:
        """Write each table to its file, as they come."""
        for table, file in parts:
            parquet.write_part(table, file)

    def read_parts(self, files: Sequence[Location]) -> Iterable[pa.Table]:
        return parquet.read_parts(files)

    def stream(self, read: ReadBlocks, files: Sequence[Location]) -> Iterable[pa.Table]:
        """What `read` gives for each file, in order, and never much of it at once."""
        return (block for file in files for block in read(file))

    def embed(self, encode: Encode, pieces: Sequence[Piece]) -> Iterable[np.ndarray]:
        """Each piece's embeddings, in order."""
        return (encode(states_in(piece)) for piece in pieces)

    def trial_count(self, search_space: SearchSpace) -> int:
        return 1

    def search(self, experiment: Experiment, watch: Watch) -> list[Trial]:
        """Without Ray there is one trial, with the defaults."""
        folder, config = experiment.folder, experiment.defaults
        train = partial(experiment.train, config, local_device(self.compute))
        for metrics in run_trial(folder, 0, config, train):
            watch(0, metrics)
        return [Trial.load(folder, 0, config)[0]]


def local_device(compute: Compute) -> str:
    """The device for training in this process."""
    import torch

    if compute.device == "cuda" and not torch.cuda.is_available():
        raise ProtoxError("--device cuda was asked for, but torch finds no GPU. Use --device cpu.")
    return "cuda" if compute.device != "cpu" and torch.cuda.is_available() else "cpu"
