"""The Ray backend: what the cluster has, and where each kind of work goes."""

import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from protox_ray.data import parquet
from protox_ray.distributed.backend import Compute, Encode, Piece
from protox_ray.distributed.capacity import Ceiling, live_cpus, live_nodes
from protox_ray.distributed.pool import Pool
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.distributed.session import is_remote, session
from protox_ray.distributed.trials import Experiment, Trial, Watch
from protox_ray.envs.portable import UserSetup
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.storage import Location
from protox_ray.workers import Map


class Cluster:
    """Connects on first use, and stays connected until `resources` closes."""

    def __init__(self, compute: Compute, env_id: str | None, resources: ExitStack) -> None:
        self._compute, self._env_id, self._resources = compute, env_id, resources
        self._ceiling = Ceiling.read(os.environ) if is_remote(compute) else Ceiling()
        self._seeing: dict[Location, set[str]] = defaultdict(set)
        self._warned_of_folder = False

    @cached_property
    def _setup(self) -> UserSetup:
        """What workers need of the user's; getting it connects."""
        setup = UserSetup.gather(self._env_id)
        log.info("Connecting to Ray" if is_remote(self._compute) else "Starting Ray")
        self._resources.enter_context(session(self._compute))
        if not live_cpus():
            log.info("The cluster has no CPU yet. Waiting up to %g s.", self._compute.timeout)
        return setup

    def cpus(self) -> int:
        _ = self._setup
        return self._compute.workers or max(1, live_cpus(), self._ceiling.cpus)

    @contextmanager
    def pool(self) -> Iterator[Map]:
        with closing(Pool(self.cpus, self._setup, self._compute.timeout)) as pool:
            yield pool

    def write_parts(self, parts: Iterable[tuple[pa.Table, Location]]) -> None:
        """One part is written while the next is made, so that the workers needn't wait."""
        from protox_ray.distributed import datasets

        with ThreadPoolExecutor(1) as writer:
            writing = writer.submit(datasets.configure)
            for table, file in parts:
                writing.result()
                writing = writer.submit(datasets.write_part, table, file, self._pin(file.parent))
            writing.result()

    def read_parts(self, files: Sequence[Location]) -> Iterable[pa.Table]:
        from protox_ray.distributed import datasets

        if self._pin(files[0].parent):  # Ray Data can't be told where to read footers
            return parquet.read_parts(files)
        return datasets.read_parts(files)

    def embed(self, encode: Encode, pieces: Sequence[Piece]) -> Iterable[np.ndarray]:
        from protox_ray.distributed import datasets

        pin = self._pin(pieces[0].parent) if isinstance(pieces[0], Location) else {}
        return datasets.embed(encode, pieces, self.cpus(), pin)

    def trial_count(self, search_space: SearchSpace) -> int:
        return search_space.trials

    def search(self, experiment: Experiment, watch: Watch) -> list[Trial]:
        from protox_ray.distributed import tuning

        resources = self._trial_resources(experiment.search_space, self._pin(experiment.folder))
        return tuning.search(experiment, self._compute, resources, self._setup, watch)

    def _trial_resources(
        self, search_space: SearchSpace, pin: dict[str, float]
    ) -> dict[str, float]:
        """What a trial asks for. It is never more than some node has, or it would wait forever."""
        nodes = [node for node in live_nodes().values() if {"CPU", *pin} <= node.keys()]
        if pin and not nodes:
            raise ProtoxError(
                "Trials can't run: the other nodes can't see the run folder, and this one offers "
                "no CPU. Set PROTOX_STORAGE, or --out, to storage that all nodes share."
            )
        has_gpu = any("GPU" in node for node in nodes) or (not pin and self._ceiling.gpus > 0)
        if self._compute.device == "cuda" and not has_gpu:
            raise ProtoxError(
                "--device cuda was asked for, but the cluster has no GPU for trials. Use "
                "--device cpu, or set PROTOX_CLUSTER_GPUS if an autoscaler can add some."
            )
        if has_gpu and self._compute.device != "cpu" and search_space.gpus_per_trial:
            return pin | {"CPU": 1, "GPU": search_space.gpus_per_trial}
        smallest = min((node["CPU"] for node in nodes), default=1)
        return pin | {"CPU": max(1, min(self.cpus() // search_space.trials, int(smallest)))}

    def _pin(self, folder: Location) -> dict[str, float]:
        """The resource that holds a task to this node, unless every node sees `folder`."""
        _ = self._setup
        here = ray.get_runtime_context().get_node_id()
        unasked = live_nodes().keys() - {here} - self._seeing[folder]
        if not folder.is_local or not unasked or _all_see(folder, unasked):
            self._seeing[folder] |= unasked
            return {}
        if not self._warned_of_folder:
            log.warning(
                "Not all nodes can see %s, so writers and trials stay on this one. "
                "Set PROTOX_STORAGE to storage that they share.",
                folder,
            )
            self._warned_of_folder = True
        return {f"node:{ray.util.get_node_ip_address()}": 0.001}


def _all_see(folder: Location, nodes: Iterable[str]) -> bool:
    probe = folder / f"_probe-{uuid.uuid4().hex}"
    probe.write(b"")
    try:
        # Softly, so that a node which dies meanwhile is answered for by another.
        places = (NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes)
        return all(
            ray.get([_exists.options(scheduling_strategy=p).remote(probe.path) for p in places])
        )
    finally:
        probe.delete()


@ray.remote(num_cpus=0)
def _exists(path: str) -> bool:
    return Path(path).exists()
