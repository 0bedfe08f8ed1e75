"""A pool of Ray actors that maps in order, grows with the cluster and outlives its actors."""

import heapq
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle
from ray.actor import ActorHandle
from ray.exceptions import RayActorError, RayError, RayTaskError

from protox_ray.distributed.capacity import starved
from protox_ray.envs.portable import UserSetup
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.workers import Result, Task, WorkerLostError

ATTEMPTS = 3
# How far ahead of the oldest unfinished task each actor may work. It bounds the results held.
LOOKAHEAD = 4
# A map starts no more actors than it has tasks, beyond a few that warm up for the maps after it.
FEW_ACTORS = 8
# What a worker may take to start, or to load a function with its libraries. `timeout` is for tasks.
START_SECONDS = 300.0


@ray.remote(num_cpus=1, scheduling_strategy="SPREAD")
class Worker:
    """Runs tasks on one thread, and fetches each function once."""

    def __init__(self, setup: UserSetup) -> None:
        os.environ["OMP_NUM_THREADS"] = "1"
        setup.install()
        self._reference: ray.ObjectRef | None = None
        self._function: Any = None

    def ready(self) -> None:
        pass

    def load(self, function: list[ray.ObjectRef]) -> None:
        """The reference comes in a list, or Ray would fetch the function for every task."""
        if function[0] != self._reference:
            self._function, self._reference = cloudpickle.loads(ray.get(function[0])), function[0]

    def run(self, function: list[ray.ObjectRef], task: Any) -> Any:
        self.load(function)
        return self._function(task)


@dataclass
class _Job:
    """A task on an actor. Its time counts from when the function has stopped `loading`."""

    actor: ActorHandle
    index: int
    started: float
    loading: ray.ObjectRef | None


@dataclass
class _Mapping:
    """One call of the pool, as far as it has come. Tasks go by their index.

    Attributes:
        function: In a list, as `Worker.run` takes it.
        finished: Results and errors that wait for their turn.
        again: A heap of the tasks that were lost with their worker.
        fresh: The first task that no worker has had yet.
        loaded: The actors that have been sent the function.
    """

    function: list[ray.ObjectRef]
    tasks: Sequence[Any]
    finished: dict[int, Any] = field(default_factory=dict)
    again: list[int] = field(default_factory=list)
    losses: Counter[int] = field(default_factory=Counter)
    fresh: int = 0
    loaded: set[ActorHandle] = field(default_factory=set)

    def take(self, horizon: int) -> int | None:
        """The next task to hand out, if there is one before `horizon`."""
        if self.again:
            return heapq.heappop(self.again)
        if self.fresh >= min(horizon, len(self.tasks)):
            return None
        self.fresh += 1
        return self.fresh - 1

    def lose(self, index: int, cause: str) -> None:
        self.losses[index] += 1
        if self.losses[index] < ATTEMPTS:
            log.warning("A worker %s; its task is tried again.", cause)
            heapq.heappush(self.again, index)
        else:
            why = f"its worker {cause}, {ATTEMPTS} times."
            self.finished[index] = WorkerLostError(self.tasks[index], why)


class Pool:
    """A `Map` over actors.

    Args:
        size: How many actors are wanted now. It is asked again as the work goes on.
        timeout: Seconds for one task, and for a CPU to come free.
    """

    def __init__(self, size: Callable[[], int], setup: UserSetup, timeout: float) -> None:
        self._size, self._setup, self.seconds = size, setup, timeout
        self._idle: list[ActorHandle] = []
        self._starting: dict[ray.ObjectRef, ActorHandle] = {}
        self._running: dict[ray.ObjectRef, _Job] = {}
        self._wanted, self._sized_at = 0, -float("inf")
        self._failed_starts = 0
        self._has_cpu = False

    def __len__(self) -> int:
        return len(self._idle) + len(self._starting) + len(self._running)

    def __call__(
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[Result]:
        self._drop_running()  # of an earlier map that was left unfinished
        # As bytes, because Ray Client's server would unpickle it without the user's code.
        mapping = _Mapping([ray.put(cloudpickle.dumps(function))], tasks)
        for index in range(len(tasks)):
            staffed_at = time.monotonic()
            while index not in mapping.finished:
                self._grow(max(len(tasks), FEW_ACTORS))
                self._hand_out(mapping, index)
                staffed_at = time.monotonic() if self._running else staffed_at
                self._check_waiting_since(staffed_at)
                self._collect(mapping)
            # An error surfaces in its turn, so that it is the one that a plain loop would meet.
            if isinstance(result := mapping.finished.pop(index), Exception):
                raise result
            # No actor should stand idle while the caller deals with the result.
            self._hand_out(mapping, index + 1)
            yield result

    def _hand_out(self, mapping: _Mapping, oldest: int) -> None:
        horizon = oldest + LOOKAHEAD * len(self)
        while self._idle and (index := mapping.take(horizon)) is not None:
            actor = self._idle.pop()
            loading = None if actor in mapping.loaded else actor.load.remote(mapping.function)
            mapping.loaded.add(actor)
            reference = actor.run.remote(mapping.function, mapping.tasks[index])
            self._running[reference] = _Job(actor, index, time.monotonic(), loading)

    def _grow(self, limit: int) -> None:
        if time.monotonic() - self._sized_at > 1:
            self._wanted, self._sized_at = self._size(), time.monotonic()
        for _ in range(min(self._wanted, limit) - len(self)):
            self._has_cpu = self._has_cpu or ray.available_resources().get("CPU", 0) >= 1
            actor = Worker.remote(self._setup)  # type: ignore[attr-defined]
            self._starting[actor.ready.remote()] = actor

    def _check_waiting_since(self, moment: float) -> None:
        limit = max(self.seconds, START_SECONDS) if self._has_cpu else self.seconds
        if time.monotonic() - moment > limit and not self._idle:
            raise starved({"CPU"}, limit)

    def _collect(self, mapping: _Mapping) -> None:
        """Take in an answer, if one comes soon."""
        ready, _ = ray.wait([*self._running, *self._starting], timeout=0.5)
        if not ready:  # only then is it sure that no answer is merely uncollected
            self._stop_overdue(mapping)
        for reference in ready:
            if reference in self._starting:
                self._welcome(reference)
            else:
                self._receive(reference, mapping)

    def _receive(self, reference: ray.ObjectRef, mapping: _Mapping) -> None:
        job = self._running.pop(reference)
        try:
            mapping.finished[job.index] = ray.get(reference)
        except RayTaskError as error:
            if not isinstance(error.cause, RayError):
                ours = isinstance(error.cause, ProtoxError)
                mapping.finished[job.index] = error.cause if ours else error
        except RayError:
            pass
        if job.index in mapping.finished:
            self._idle.append(job.actor)
        else:
            ray.kill(job.actor)
            mapping.lose(job.index, "died")

    def _stop_overdue(self, mapping: _Mapping) -> None:
        for reference, job in list(self._running.items()):
            if job.loading and ray.wait([job.loading], timeout=0)[0]:
                job.started, job.loading = time.monotonic(), None
            limit = max(self.seconds, START_SECONDS) if job.loading else self.seconds
            if time.monotonic() - job.started > limit:
                ray.kill(self._running.pop(reference).actor)
                mapping.lose(job.index, f"gave no answer in {limit:g} s (the `timeout` setting)")

    def _welcome(self, reference: ray.ObjectRef) -> None:
        actor = self._starting.pop(reference)
        try:
            ray.get(reference)
        except RayActorError as error:
            self._failed_starts += 1
            if self._failed_starts >= ATTEMPTS * (len(self) + 1):
                reason = str(error).strip().splitlines()[-1]
                raise ProtoxError(f"Workers keep failing to start: {reason}") from error
        else:
            self._failed_starts, self._has_cpu = 0, True
            self._idle.append(actor)

    def _drop_running(self) -> None:
        while self._running:
            ray.kill(self._running.popitem()[1].actor)

    def close(self) -> None:
        self._drop_running()
        for actor in (*self._idle, *self._starting.values()):
            ray.kill(actor)
        self._idle, self._starting = [], {}
