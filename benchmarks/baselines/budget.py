"""Training a baseline for a stated budget, and saying whether that was enough."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from protox_ray.agents.policy import Policy
from protox_ray.settings import Settings

# A smaller gain in fidelity doesn't count as progress.
TOLERANCE = 0.002


class TrainingBudget(Settings):
    """When training stops. A round that has begun is finished.

    Attributes:
        seconds: Of processor time, summed over threads, so that other programs don't use it up.
        patience: A baseline has converged after this many rounds without progress, or once it is
            so near perfect that none could count.
    """

    seconds: float = Field(1800, gt=0)
    rounds: int = Field(10_000, ge=1)
    patience: int = Field(6, ge=1)


class Round(NamedTuple):
    """A baseline after one more round of training.

    Attributes:
        policy: A copy, which later rounds leave alone.
        fidelity: On the selection episodes.
        steps: How many states it has learnt from so far, repeats included.
        settled: False where the method itself knows that it isn't done, whatever the fidelity.
    """

    policy: Policy
    fidelity: float
    steps: int
    settled: bool = True


@dataclass(frozen=True)
class Fitted:
    """The best round's policy and selection fidelity, and what all the rounds took.

    Beating a baseline that hasn't `converged` proves nothing.
    """

    policy: Policy
    fidelity: float
    converged: bool
    rounds: int
    steps: int
    seconds: float


def train_within(budget: TrainingBudget, rounds: Iterable[Round]) -> Fitted:
    """Take `rounds` until they converge or the budget is spent."""
    started, best, mark, idle = time.process_time(), None, -1.0, 0
    for count, latest in enumerate(rounds, 1):
        if best is None or latest.fidelity > best.fidelity:
            best = latest
        mark, idle = (
            (latest.fidelity, 0) if latest.fidelity > mark + TOLERANCE else (mark, idle + 1)
        )
        converged = latest.settled and (idle >= budget.patience or mark + TOLERANCE >= 1)
        seconds = time.process_time() - started
        if converged or count >= budget.rounds or seconds >= budget.seconds:
            return Fitted(best.policy, best.fidelity, converged, count, latest.steps, seconds)
    raise ValueError("a baseline's rounds must never end")
