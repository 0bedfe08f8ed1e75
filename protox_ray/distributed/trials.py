"""A search's trials. Each keeps its progress in one file, and goes on from it wherever it starts.

That one rule covers a killed trial, a lost node and a killed driver, with Ray or without.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from protox_ray.distributed.search_space import SearchSpace
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format, NewerFormatError
from protox_ray.storage import Location
from protox_ray.workers import DivergedError, Report, Train

CHECKPOINT_FORMAT = Format("protox-checkpoint", 1)

Config = dict[str, Any]
Metrics = dict[str, float]
# Hears each report as it is made, with the number of its trial.
Watch = Callable[[int, Metrics], None]


@dataclass(frozen=True)
class Experiment:
    """A search to run.

    Attributes:
        folder: Belongs to this search alone, so that only the same one is resumed.
        train: Each of its reports has a `score`, which is maximised.
        defaults: The first trial's settings, if the space has only ranges and they hold these.
    """

    folder: Location
    train: Train
    search_space: SearchSpace
    defaults: Config
    seed: int


@dataclass(frozen=True)
class Trial:
    """A trial as far as it has come. Its file is a line of JSON, and then the training state.

    Attributes:
        cause: Why it failed.
    """

    file: Location
    config: Config
    history: tuple[Metrics, ...] = ()
    status: Literal["finished", "stopped early", "failed"] = "stopped early"
    cause: str = ""

    @classmethod
    def load(cls, folder: Location, number: int, config: Config) -> tuple["Trial", bytes | None]:
        """The trial and its training state. One whose file is damaged starts again."""
        new = cls(folder / "checkpoints" / f"trial-{number:04d}.bin", config)
        if not new.file.exists():
            return new, None
        line, _, state = new.file.read().partition(b"\n")
        try:
            stored = CHECKPOINT_FORMAT.loads(line, str(new.file))
        except NewerFormatError:
            raise
        except ProtoxError:
            return new, None
        if stored.pop("sha256", None) != _hash(state) or stored.pop("config", None) != config:
            return new, None
        return replace(new, history=tuple(stored.pop("history")), **stored), state

    def save(self, state: bytes) -> None:
        header = {key: getattr(self, key) for key in ("config", "history", "status", "cause")}
        line = CHECKPOINT_FORMAT.dumps(header | {"sha256": _hash(state)}, indent=None)
        self.file.write(line + state)

    def state(self) -> bytes:
        return self.file.read().partition(b"\n")[2]

    def failed(self, cause: str) -> "Trial":
        return replace(self, status="failed", cause=cause)


def run_trial(
    folder: Location,
    number: int,
    config: Config,
    train: Callable[[bytes | None], Iterator[Report]],
) -> Iterator[Metrics]:
    """Every report of a trial: first those that it made earlier, which a scheduler needs too."""
    trial, state = Trial.load(folder, number, config)
    yield from trial.history
    if trial.status != "stopped early":
        return
    try:
        for report in train(state):
            if not all(map(math.isfinite, report.metrics.values())):
                raise DivergedError(f"Training diverged: {report.metrics}")
            trial = replace(
                trial,
                history=(*trial.history, report.metrics),
                status="finished" if report.last else trial.status,
            )
            trial.save(report.checkpoint)
            yield report.metrics
    except DivergedError as error:  # it would only diverge again, so it is never retried
        trial.failed(str(error)).save(b"")


def _hash(state: bytes) -> str:
    return hashlib.sha256(state).hexdigest()
