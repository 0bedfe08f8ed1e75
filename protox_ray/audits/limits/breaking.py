"""Whether some episodes show a policy to be broken, by its return or in the user's own terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from protox_ray.audits.checks.sequential import rate_status
from protox_ray.audits.events import Event
from protox_ray.audits.limits.settings import StressSettings
from protox_ray.audits.outcomes import Outcome
from protox_ray.envs.interface import Interface
from protox_ray.intervals import ci95
from protox_ray.requirements import Condition, Names, Rule, read_rule
from protox_ray.requirements.failure import Failure

Status = Literal["held", "broken", "undecided"]
Episodes = Sequence[Outcome]

# A policy is broken once it has lost this share of its lead over random play, or of its successes.
TOLERATED = 0.1
# The most episodes at one size, unless a rule needs more to show so many violations at its rate.
USUAL_EPISODES, VIOLATIONS_SHOWN = 80, 6


class Verdict(NamedTuple):
    """`margin` is how far the episodes are from breaking. Under 0, they at least look broken."""

    status: Status
    margin: float


@dataclass(frozen=True)
class Breaking:
    """What it means to break. With neither `fail` nor `rules`, the return decides."""

    fail: tuple[Condition, ...]
    rules: tuple[Rule, ...]
    most_episodes: int

    @classmethod
    def of(cls, interface: Interface, settings: StressSettings) -> "Breaking":
        rules = tuple(read_rule(text, Names.of(interface)) for text in settings.require)
        needed = [ceil(VIOLATIONS_SHOWN / _allowed(rule)) for rule in rules if rule.share]
        most = settings.episodes or max([USUAL_EPISODES, *needed])
        return cls(Failure(settings.fail).read(interface), rules, most)

    @property
    def is_by_return(self) -> bool:
        return not (self.fail or self.rules)

    @cached_property
    def events(self) -> list[Event]:
        of_rules = (Event(rule.event, if_nan=rule.kind != "eventually") for rule in self.rules)
        return [*of_rules, *map(Event, self.fail)]

    def verdict(self, changed: Episodes, usual: Episodes, random: Episodes, lead: float) -> Verdict:
        """Broken if any criterion is, and held if all are.

        Args:
            usual, random: From the same seeds, the unchanged policy's episodes and random play's.
            lead: The mean return of the one less the other's.
        """
        verdicts = list(self._verdicts(changed, usual, random, abs(lead) or 1))
        found = {verdict.status for verdict in verdicts}
        order: tuple[Status, ...] = ("broken", "undecided", "held")
        return Verdict(next(s for s in order if s in found), min(v.margin for v in verdicts))

    def _verdicts(
        self, changed: Episodes, usual: Episodes, random: Episodes, lead: float
    ) -> Iterator[Verdict]:
        if self.is_by_return:
            mark = (1 - TOLERATED) * returns(usual) + TOLERATED * returns(random)
            yield _of_margins((returns(changed) - mark) / lead)
        if self.fail:
            yield _of_margins(~self.failed(changed) - (1 - TOLERATED) * ~self.failed(usual))
        for index, rule in enumerate(self.rules):
            if rule.kind == "mean":
                bound = rule.mean_bound
                unit = lead if ">" in bound.order else -lead
                yield _of_margins((returns(changed) - bound.right) / unit)
                continue
            violations, allowed = int(self._violated(changed, index).sum()), _allowed(rule)
            status = rate_status(violations, len(changed), allowed, fixed=True)
            if status == "held" and not allowed and len(changed) < self.most_episodes:
                status = "undecided"
            assert status != "proved"
            yield Verdict(status, allowed - violations / len(changed))

    def failed(self, episodes: Episodes) -> np.ndarray:
        """An episode that we cut counts against the policy, here and under a rule."""
        events = (o.events[len(self.rules) :] for o in episodes)
        met = np.array([any(step is not None for step in own) for own in events], bool)
        return met | _cut(episodes) if self.fail else met

    def at_fault(self, episodes: Episodes) -> np.ndarray:
        """Which of them failed, or broke a rule on each episode."""
        broke = [self._violated(episodes, i) for i, r in enumerate(self.rules) if r.kind != "mean"]
        return np.any([self.failed(episodes), *broke], axis=0)

    def _violated(self, episodes: Episodes, rule: int) -> np.ndarray:
        happened = np.array([o.events[rule] is not None for o in episodes], bool)
        return self.rules[rule].broken(happened) | (_cut(episodes) & ~happened)

    def beats(self, usual: Episodes, random: Episodes) -> bool:
        """Whether it is shown to earn more than random play, or to be at fault less often."""
        fewer = self.at_fault(random).astype(float) - self.at_fault(usual)
        return _is_positive(returns(usual) - returns(random)) or _is_positive(fewer)

    def ever_succeeds(self, usual: Episodes) -> bool:
        """A tenth of no successes can't be lost."""
        return _is_positive((~self.failed(usual)).astype(float))


def returns(episodes: Episodes) -> np.ndarray:
    return np.array([outcome.total for outcome in episodes])


def _cut(episodes: Episodes) -> np.ndarray:
    return np.array([outcome.ending == "cut" for outcome in episodes], bool)


def _allowed(rule: Rule) -> float:
    return round(1 - (rule.share or 1), 12)


def _of_margins(margins: np.ndarray) -> Verdict:
    """Each is one episode's, in units of the whole lead.

    A few good episodes don't rule out a fall in one of eight. So to hold, they must do so even
    with one more, in which the whole lead is lost.
    """
    if _is_positive(-margins):
        return Verdict("broken", margins.mean())
    holds = _is_positive(np.append(margins, TOLERATED - 1))
    return Verdict("held" if holds else "undecided", margins.mean())


def _is_positive(values: np.ndarray) -> bool:
    """Whether the 95% interval of their mean is wholly above 0."""
    interval = ci95(values)
    return interval is not None and values.mean() > interval
