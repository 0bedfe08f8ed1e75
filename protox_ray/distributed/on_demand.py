"""The default backend: work starts in this process, and moves to Ray once that repays its start."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pyarrow as pa

from protox_ray.data.logs.log import ReadBlocks
from protox_ray.distributed.backend import Backend, Compute, Encode, Piece, states_in
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.distributed.trials import Experiment, Trial, Watch
from protox_ray.storage import Location
from protox_ray.workers import Map, OpenEnded, Result, Task, one_thread

# What it takes to start Ray and its first workers, and to send one of them a task.
START_SECONDS = 10.0
SENDING_SECONDS = 0.002
# The first calls of a function import and compile, which workers would have to do again. So up to
# this much of a map's longest task isn't counted as work.
WARM_UP_SECONDS = 30.0
# Nothing is foretold from less work than this, of which one hiccup could be the most.
EVIDENCE_SECONDS = 1.0
# About how fast one process reads a log.
BYTES_A_SECOND = 20e6


class _Pace:
    """How long one map's tasks have taken, and so how much work workers could share."""

    def __init__(self, tasks: Sequence[object]) -> None:
        self._tasks = tasks
        self.done = 0
        self._seconds = self._longest = self._share = 0.0

    def add(self, result: object, seconds: float) -> None:
        tasks = self._tasks
        self.done += 1
        self._seconds += seconds
        self._longest = max(self._longest, seconds)
        self._share += tasks.share(result) if isinstance(tasks, OpenEnded) else 1 / len(tasks)

    @property
    def _work(self) -> float:
        return self._seconds - min(self._longest, WARM_UP_SECONDS)

    def _shareable(self, count: float) -> float:
        """Seconds in `count` such tasks, less the one that has to be waited for in any case."""
        each = self._work / max(1, self.done - 1) - SENDING_SECONDS
        return max(0, count - 1) * max(0, each)

    def spent(self) -> float:
        return self._shareable(self.done)

    def ahead(self) -> float:
        if self._work < EVIDENCE_SECONDS:
            return 0.0
        return self._shareable(self.done / self._share - self.done)


class _Rest(Sequence[Task]):
    """The tasks from `start` on. They aren't copied, since there may be a billion."""

    def __init__(self, tasks: Sequence[Task], start: int) -> None:
        self._tasks, self._places = tasks, range(start, len(tasks))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Task:  # type: ignore[override]
        return self._tasks[self._places[index]]


class OnDemand(Backend):
    """Gives the same results as the cluster that `start` starts, which it does at most once.

    Nobody knows how many maps are still to come, so the work of the earlier ones stands in for
    them. Ray starts when sharing that, and the rest of the present map, would have paid for it.
    """

    def __init__(self, compute: Compute, start: Callable[[], Backend]) -> None:
        super().__init__(compute)
        self._start = start
        self._cluster: Backend | None = None
        self._spent = 0.0

    def _on_ray(self) -> Backend:
        self._cluster = self._cluster or self._start()
        return self._cluster

    def start_ray(self) -> None:
        self._on_ray().start_ray()

    @cached_property
    def _cpus_here(self) -> int:
        import joblib  # unlike `os`, it heeds a container's quota

        return joblib.cpu_count()

    def cpus(self) -> int:
        return self._cluster.cpus() if self._cluster else self._cpus_here

    def _repays(self, seconds: float) -> bool:
        return seconds > START_SECONDS and seconds - seconds / self._cpus_here > START_SECONDS

    def _begin_here(
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        on_ray: Callable[[Sequence[Task]], Iterable[Result]],
    ) -> Iterator[Result]:
        """Each task's result, in order. `on_ray` gets those that are left when the time comes."""
        pace = _Pace(tasks)
        try:
            for task in tasks:
                last = pace.done == len(tasks) - 1
                if self._cluster or (not last and self._repays(self._spent + pace.ahead())):
                    break
                started = time.perf_counter()
                result = function(task)
                pace.add(result, time.perf_counter() - started)
                yield result
        finally:
            self._spent += pace.spent()
        if pace.done < len(tasks):
            yield from on_ray(_Rest(tasks, pace.done))

    @contextmanager
    def pool(self) -> Iterator[Map]:
        actors: list[Map] = []

        def on_ray(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterable[Result]:
            if not actors:
                actors.append(held.enter_context(self._on_ray().pool()))
            return actors[0](function, tasks)

        def workers(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterable[Result]:
            return self._begin_here(function, tasks, partial(on_ray, function))

        with one_thread(), ExitStack() as held:
            # Given `map` itself, a caller knows that it may batch its tasks in its own way.
            yield map if self.cpus() == 1 else workers

    def write_parts(self, parts: Iterable[tuple[pa.Table, Location]]) -> None:
        """Making the parts is what may start Ray, so that is looked at as each one comes."""
        parts = iter(parts)
        for part in parts:
            if self._cluster:
                self._cluster.write_parts(chain([part], parts))
            else:
                super().write_parts([part])

    def read_parts(self, files: Sequence[Location]) -> Iterable[pa.Table]:
        return self._cluster.read_parts(files) if self._cluster else super().read_parts(files)

    def stream(self, read: ReadBlocks, files: Sequence[Location]) -> Iterable[pa.Table]:
        """A file is one task, so the largest has to be waited for in any case."""
        sizes = [file.filesystem.get_file_info(file.path).size for file in files]
        if self._cluster or self._repays((sum(sizes) - max(sizes)) / BYTES_A_SECOND):
            return self._on_ray().stream(read, files)
        return super().stream(read, files)

    def embed(self, encode: Encode, pieces: Sequence[Piece]) -> Iterable[np.ndarray]:
        def embed_here(piece: Piece) -> np.ndarray:
            with one_thread():
                return encode(states_in(piece))

        return self._begin_here(
            embed_here, pieces, lambda rest: self._on_ray().embed(encode, [*rest])
        )

    def trial_count(self, search_space: SearchSpace) -> int:
        return search_space.trials

    def search(self, experiment: Experiment, watch: Watch) -> list[Trial]:
        return self._on_ray().search(experiment, watch)
