"""Running counts, whose size doesn't grow with the episodes."""

import bisect
from collections import Counter
from collections.abc import Sequence
from math import isclose, sqrt

from pydantic import BaseModel
from scipy.special import stdtrit

from protox_ray.audits.failures.settings import MOST_RESCUES
from protox_ray.audits.outcomes import Outcome
from protox_ray.requirements.failure import Failure

WORST = 20
# Patterns are fitted to the starts of the failures among these, which is plenty.
KEPT_SEEDS = 5000
# And to the later states of these, which are played again for it.
KEPT_OUTCOMES = 500


class Mean(BaseModel):
    """A mean and its interval, by Welford's updates."""

    count: int = 0
    value: float = 0.0
    squares: float = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        distance = value - self.value
        self.value += distance / self.count
        self.squares += distance * (value - self.value)

    @property
    def ci95(self) -> float | None:
        if self.count < 2:
            return None
        error = sqrt(self.squares / (self.count - 1) / self.count)
        return float(stdtrit(self.count - 1, 0.975)) * error


class Failures(BaseModel):
    """Some failures.

    Attributes:
        seeds, first: The first of them.
        endings: How many ended in each way.
        worst: Those with the lowest returns.
    """

    count: int = 0
    seeds: list[int] = []
    first: list[Outcome] = []
    endings: Counter[str] = Counter()
    worst: list[Outcome] = []

    def add(self, outcome: Outcome) -> None:
        self.count += 1
        self.endings[outcome.ending] += 1
        if len(self.seeds) < KEPT_SEEDS:
            self.seeds.append(outcome.seed)
        if len(self.first) < KEPT_OUTCOMES:
            self.first.append(outcome)
        _rank(self.worst, outcome, MOST_RESCUES)


class PolicyTally(BaseModel):
    """How one policy did.

    Attributes:
        own: The failures from whose starts the other policy didn't fail.
        poorest: The episodes with the lowest returns, of those that didn't fail.
        cut: How many we cut before they had failed or ended.
    """

    returns: Mean = Mean()
    failures: Failures = Failures()
    own: Failures = Failures()
    poorest: list[Outcome] = []
    cut: int = 0

    @property
    def worst(self) -> list[Outcome]:
        """Failures come first, whatever they earned."""
        return [*self.failures.worst, *self.poorest][:WORST]

    @property
    def lowest(self) -> list[Outcome]:
        """By their returns alone."""
        return sorted([*self.failures.worst, *self.poorest], key=lambda o: o.total)[:WORST]


class Tally(BaseModel):
    """The episodes so far.

    Attributes:
        failure: None where neither the user nor the task defines one.
        policies: The audited policy's, and that of the one it is set against.
        lead: The first one's return less the second's, from the same seed.
        signs: How often that had each sign: -1, 0 or 1.
    """

    failure: Failure | None
    policies: list[PolicyTally]
    episodes: int = 0
    lead: Mean = Mean()
    signs: Counter[int] = Counter()

    def add(self, outcomes: Sequence[Outcome], *, picked: bool = False) -> None:
        """Count each policy's episode from one seed. One `picked` by screening would skew means."""
        for policy, outcome in zip(self.policies, outcomes, strict=True):
            policy.cut += outcome.is_open
            if not picked:
                policy.returns.add(outcome.total)
            if not outcome.failed:
                _rank(policy.poorest, outcome, WORST)
                continue
            policy.failures.add(outcome)
            if not all(each.failed for each in outcomes):
                policy.own.add(outcome)
        if len(outcomes) > 1 and not picked:
            ours, theirs = (outcome.total for outcome in outcomes)
            self.lead.add(ours - theirs)
            self.signs[0 if isclose(ours, theirs) else 1 if ours > theirs else -1] += 1


def _rank(worst: list[Outcome], outcome: Outcome, kept: int) -> None:
    bisect.insort(worst, outcome, key=lambda ranked: ranked.total)
    del worst[kept:]
