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

from protox_ray.data.logs.log import ReadBlocks
from protox_ray.distributed.backend import (
    Backend,
    Compute,
    Encode,
    Piece,
    Training,
    is_remote,
    local_device,
)
from protox_ray.distributed.capacity import (
    Ceiling,
    live_cpus,
    live_nodes,
    wait_for_a_cpu,
    warn_of_unusable_gpu,
)
from protox_ray.distributed.pool import Pool
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.distributed.session import session
from protox_ray.distributed.trials import Experiment, Trial, Watch
from protox_ray.envs.portable import UserSetup
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance, log
from protox_ray.storage import Location
from protox_ray.workers import Map, Result


class Cluster(Backend):
    """Connects on first use, and stays connected until `resources` closes."""

    def __init__(self, compute: Compute, env_id: str | None, resources: ExitStack) -> None:
        super().__init__(compute)
        self._env_id, self._resources, self._remote = env_id, resources, is_remote(compute)
        self._ceiling = Ceiling.read(os.environ) if self._remote else Ceiling()
        self._seeing: dict[Location, set[str]] = defaultdict(set)
        self._warned_of_folder = False

    @cached_property
    def _setup(self) -> UserSetup:
        """What workers need of the user's; getting it connects."""
        setup = UserSetup.gather(self._env_id)
        log.info("Connecting to Ray" if self._remote else "Starting Ray")
        self._resources.enter_context(session(self.compute))
        if not live_cpus():
            log.info("The cluster has no CPU yet. Waiting up to %g s.", self.compute.timeout)
        return setup

    def start_ray(self) -> None:
        _ = self._setup

    def cpus(self) -> int:
        self.start_ray()
        return self.compute.workers or max(1, live_cpus(), self._ceiling.cpus)

    @cached_property
    def _pool(self) -> Pool:
        """One for every block, so that it knows whether workers have come before."""
        return Pool(self.cpus, self._setup, self.compute.timeout)

    @contextmanager
    def pool(self) -> Iterator[Map]:
        with closing(self._pool) as pool:
            yield pool

    def train(
        self, train: Training[Result], folders: Sequence[Path], advance: Advance, *, small: bool
    ) -> Result:
        if not self._remote:  # a worker would be on this very machine
            return super().train(train, folders, advance, small=small)
        from protox_ray.distributed.training import RemoteTraining

        resources = {"CPU": 1.0} if small else self._share(1, gpus=1, pin={}, user="training")
        return RemoteTraining(self.compute, resources, self._setup).run(train, folders, advance)

    def write_parts(self, parts: Iterable[tuple[pa.Table, Location]]) -> None:
        """One part is written while the next is made, so that the workers needn't wait."""
        from protox_ray.distributed import datasets

        with datasets.configured(), ThreadPoolExecutor(1) as writer:
            writing = writer.submit(lambda: None)
            for table, file in parts:
                writing.result()
                writing = writer.submit(datasets.write_part, table, file, self._pin(file.parent))
            writing.result()

    def read_parts(self, files: Sequence[Location]) -> Iterable[pa.Table]:
        from protox_ray.distributed import datasets

        if self._pin(files[0].parent):  # Ray Data can't be told where to read footers
            return super().read_parts(files)
        wait_for_a_cpu({}, self.compute.timeout)
        return datasets.read_parts(files)

    def stream(self, read: ReadBlocks, files: Sequence[Location]) -> Iterable[pa.Table]:
        """A log's folder isn't ours to write a probe in, so other nodes get only URIs."""
        from protox_ray.distributed import datasets

        self.start_ray()
        if files[0].is_local and len(live_nodes()) > 1:
            return super().stream(read, files)
        wait_for_a_cpu({}, self.compute.timeout)
        return datasets.stream(read, files, self.cpus())

    def embed(self, encode: Encode, pieces: Sequence[Piece]) -> Iterable[np.ndarray]:
        from protox_ray.distributed import datasets

        pin = self._pin(pieces[0].parent) if isinstance(pieces[0], Location) else {}
        return datasets.embed(encode, pieces, self.cpus(), pin, self.compute.timeout)

    def trial_count(self, search_space: SearchSpace) -> int:
        return search_space.trials

    def search(self, experiment: Experiment, watch: Watch) -> list[Trial]:
        from protox_ray.distributed import tuning

        space, pin = experiment.search_space, self._pin(experiment.folder)
        gpus = 0 if space.target == "tree" else space.gpus_per_trial
        resources = self._share(space.trials, gpus=gpus, pin=pin, user="trials")
        return tuning.search(experiment, self.compute, resources, self._setup, watch)

    def _share(
        self, count: int, *, gpus: float, pin: dict[str, float], user: str
    ) -> dict[str, float]:
        """What each of `count` training runs asks for, given the `gpus` that it would like.

        It is never more than some node has, or the run would wait forever.
        """
        self.start_ray()
        nodes = {key: node for key, node in live_nodes().items() if {"CPU", *pin} <= node.keys()}
        if pin and not nodes:
            raise ProtoxError(
                "Trials can't run: the other nodes can't see the run folder, and this one offers "
                "no CPU. Set PROTOX_STORAGE, or --out, to storage that all nodes share."
            )
        on_gpu = {key for key, node in nodes.items() if "GPU" in node}
        can_grow = not pin and self._ceiling.gpus > 0
        if self.compute.device == "cuda" and not (on_gpu or can_grow):
            raise ProtoxError(
                f"--device cuda was asked for, but the cluster has no GPU for {user}. Use "
                "--device cpu, or set PROTOX_CLUSTER_GPUS if an autoscaler can add some."
            )
        if gpus and self.compute.device != "cpu" and (can_grow or self._any_usable(on_gpu)):
            return pin | {"CPU": 1, "GPU": gpus}
        smallest = min((node["CPU"] for node in nodes.values()), default=1)
        return pin | {"CPU": max(1, min(self.cpus() // count, int(smallest)))}

    def _any_usable(self, gpu_nodes: set[str]) -> bool:
        """torch is asked here about this node's GPU. Other nodes ask it when they get the work."""
        here = ray.get_runtime_context().get_node_id()
        if gpu_nodes == {here} and local_device(self.compute) == "cpu":
            warn_of_unusable_gpu("this machine")
            return False
        return bool(gpu_nodes)

    def _pin(self, folder: Location) -> dict[str, float]:
        """The resource that holds a task to this node, unless every node sees `folder`."""
        self.start_ray()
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


class ClientCluster(Cluster):
    """A cluster reached through Ray Client, which carries actors but neither Ray Data nor Tune."""

    write_parts = Backend.write_parts
    read_parts = Backend.read_parts
    stream = Backend.stream
    embed = Backend.embed

    def search(self, experiment: Experiment, watch: Watch) -> list[Trial]:
        raise ProtoxError(
            "A search can't run through Ray Client (ray://). Send this program to the cluster with "
            "`ray job submit`, or give workers=0 to train once with the defaults."
        )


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
