"""How algorithms ask for parallel work without knowing about Ray."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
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


class DivergedError(ProtoxError):
    """A training run's loss became NaN or infinite."""


class WorkerLostError(ProtoxError):
    """A task killed or stalled every worker that it was given to."""

    def __init__(self, task: object, cause: str) -> None:
        super().__init__(f"Gave up on {task}: {cause}")
        self.task, self.cause = task, cause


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
