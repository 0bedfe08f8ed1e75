"""How algorithms ask for parallel work without knowing about Ray."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from threadpoolctl import threadpool_limits

from protox_ray.errors import ProtoxError

Task = TypeVar("Task")
Result = TypeVar("Result")


class Map(Protocol):
    """The built-in `map`, or a pool of actors that gives the same results in the same order."""

    def __call__(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], /
    ) -> Iterable[Result]: ...


@runtime_checkable
class OpenEnded(Protocol):
    """Tasks of which only as many are taken as prove needed, so that their number says nothing."""

    def share(self, result: Any, /) -> float:
        """How much of the whole job, above 0, one task's result is."""


class Report(NamedTuple):
    """What a training run hands over as it goes: figures, and a checkpoint to go on from."""

    metrics: dict[str, float]
    checkpoint: bytes
    last: bool = True


# Trains with some settings changed, on a device, perhaps from a checkpoint.
Train = Callable[[dict[str, Any], str, bytes | None], Iterator[Report]]


class DivergedError(ProtoxError):
    """A training run's loss became NaN or infinite."""


class WorkerLostError(ProtoxError):
    """A task killed or stalled every worker that it was given to."""

    def __init__(self, task: object, cause: str) -> None:
        super().__init__(f"Gave up on {task}: {cause}")
        self.task, self.cause = task, cause


class _Overdue(BaseException):
    """No `except Exception` in a user's code stops it."""


@dataclass(frozen=True)
class TimedMap:
    """A `Map` in this process, which interrupts a task that takes more than `seconds`."""

    seconds: float

    @staticmethod
    def is_possible() -> bool:
        """It takes a signal, which Windows lacks and only the main thread gets."""
        return hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()

    def __call__(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], /
    ) -> Iterator[Result]:
        return (self._run(function, task) for task in tasks)

    def _run(self, function: Callable[[Task], Result], task: Task) -> Result:
        def interrupt(*_: object) -> None:
            raise _Overdue

        handler = signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, min(self.seconds, 1e8))
            return function(task)
        except _Overdue:
            cause = f"it gave no answer in {self.seconds:g} s (the `timeout` setting)."
            raise WorkerLostError(task, cause) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)


def in_this_process(workers: Map) -> Map:
    """For work that can't be shared out. It keeps the workers' time limit, where it can."""
    seconds = getattr(workers, "seconds", None)
    return TimedMap(seconds) if seconds and TimedMap.is_possible() else map


def chunks(items: Sequence[Task], size: int) -> list[Sequence[Task]]:
    """Consecutive pieces of `size` items; the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute as an actor does: a sum's last digit depends on how many threads share it."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 1
    with threadpool_limits(1):
        if torch:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            if torch:
                torch.set_num_threads(threads)
