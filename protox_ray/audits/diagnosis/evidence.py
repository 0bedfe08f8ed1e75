"""What the statistics of the two worlds suggest, before any of it is played."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from protox_ray.audits.diagnosis.faults import Alignment, Fault, Faults, complexity
from protox_ray.audits.diagnosis.proposals import Freedom, lags, proposals
from protox_ray.audits.diagnosis.ranges import Ranges
from protox_ray.audits.diagnosis.responses import PRICE, Course, Spread, WorldComparison

# Matching more features than this would take minutes.
MOST_FEATURES = 512
# Probes that were alike rule out a guess that costs this many nats a step more than the best.
REFUTED = 0.5
# A fault is beyond doubt if each unit of its complexity explains this share of what is left.
DECISIVE = 0.15
# Faults fit if they leave under this share of what a model of home could explain.
FITTING = 0.7
# A feature responds differently from this misfit on, if it has this share of the worst one's.
DIFFERENT, OF_THE_WORST = 0.1, 0.4
# What is always worth a try, since a saturated or idle motor hides its scale from any probe.
GAINS, RATES = (0.5, 2.0, 0.25, 4.0), (0.5, 0.25)


class Recording(NamedTuple):
    """Episodes from home, with their returns if it has rewards."""

    courses: list[Course]
    returns: np.ndarray | None


@dataclass
class Evidence:
    """It may be empty, as for an agent that sees pictures.

    Attributes:
        candidates: The likeliest first.
        lasting: The dead inputs that it shows, and without a home, any delay.
        score: What the likeliest leaves unexplained, with its price.
    """

    freedom: Freedom
    candidates: list[Faults] = field(default_factory=list)
    lasting: Faults = ()
    comparison: WorldComparison | None = None
    ranges: Ranges | None = None
    score: float = np.inf

    @classmethod
    def of_two(
        cls,
        freedom: Freedom,
        probes: tuple[Sequence[Course], Sequence[Course]],
        play: tuple[Sequence[Course], Sequence[Course]],
        probed_alike: bool,
    ) -> "Evidence":
        """From home's and here's `probes`, and any other `play` in each."""
        found = (
            proposals(*probes, freedom, probed_alike) if freedom.features <= MOST_FEATURES else []
        )
        if not found:
            return cls(freedom)
        home, here = (_spread([*ours, *more]) for ours, more in zip(probes, play, strict=True))
        order = Alignment.of(*freedom.sizes, found[0].faults).order
        mean, deviation = here.mean[order], here.deviation[order]
        moved = (home.deviation == 0) & ((deviation > 0) | ~np.isclose(mean, home.mean, 1e-6, 0))
        frozen = (Fault.of("constant", moved, home.mean),) * bool(moved.any())
        dead = np.flatnonzero((deviation == 0) & (home.deviation > 0)).tolist()
        lasting = tuple(Fault("constant", (c,), (float(mean[c]),), is_dead=True) for c in dead)
        candidates = [(*each.faults, *frozen) for each in found]
        evidence = cls(freedom, candidates, lasting, found[0].comparison, score=found[0].score)
        if not probed_alike:  # what is in doubt may only patch up the model
            sure = [tuple(f for f in each if evidence.is_decisive(f, each)) for each in candidates]
            evidence.candidates = [candidates[0], *sure, *candidates]
        return evidence

    @classmethod
    def of_one(
        cls, freedom: Freedom, probes: Sequence[Course], ranges: Ranges | None
    ) -> "Evidence":
        """From here alone, beside what the agent's file says."""
        lag = lags((), probes, False)[1]
        lasting: Faults = (Fault("delay", (), (lag,)),) if lag else ()
        if ranges is None:
            return cls(freedom, lasting=lasting)
        dead = ranges.is_measured & (ranges.seen.deviation == 0) & ~ranges.was_constant
        lasting += (Fault.of("constant", dead, ranges.seen.mean, is_dead=True),) * bool(dead.any())
        return cls(freedom, list(ranges.proposals()), lasting, ranges=ranges)

    @property
    def likeliest(self) -> Faults:
        return next(iter(self.candidates), ())

    @property
    def fits(self) -> bool:
        """Whether the likeliest faults explain here at all, and aren't just the least bad."""
        judge = self.comparison
        return judge is not None and self.misfit(self.likeliest) < FITTING * judge.explicable

    def misfit(self, faults: Faults) -> float:
        judge = self.comparison or self.ranges
        return judge.misfit(Alignment.of(*self.freedom.sizes, faults)) if judge else 0.0

    def guesses(self, faults: Faults) -> Iterator[Faults]:
        """The faults with one more change, among those that the statistics can't rule out."""
        alignment = Alignment.of(*self.freedom.sizes, faults)
        others = tuple(fault for fault in faults if fault.kind not in vars(alignment))
        if self.freedom.may_scale[-1]:
            for gain in GAINS:
                gains = gain * np.sign(alignment.action_scale)
                yield *others, *alignment.replace(action_scale=gains).faults()
        is_sharp = self.comparison is not None and self.comparison.probed_alike
        if not is_sharp and all(fault.kind != "rate" for fault in faults):
            yield from ((*faults, Fault("rate", (), (rate,))) for rate in RATES)
        judge = self.comparison or self.ranges
        spreads = np.ones(self.freedom.features) if judge is None else judge.spreads
        around = [each.faults() for each in self.freedom.neighbours(alignment, spreads)]
        costs = np.array([self.misfit(each) + PRICE * complexity(each) for each in around])
        most = self.misfit(faults) + PRICE * complexity(alignment.faults()) + REFUTED
        for place in costs.argsort(kind="stable"):
            if costs[place] < most or not is_sharp:
                yield *others, *around[place]

    def is_decisive(self, fault: Fault, faults: Faults) -> bool:
        """Whether it is no mere patch over different physics, which many scales can half hide."""
        left = self.misfit(faults)
        explained = self.misfit(tuple(each for each in faults if each != fault)) - left
        return self.fits and explained > DECISIVE * left * complexity((fault,))

    def responding_differently(self, faults: Faults) -> tuple[int, ...]:
        """The features that these faults don't bring into line, the worst first."""
        if self.comparison is None:
            return ()
        costs = self.comparison.by_feature(Alignment.of(*self.freedom.sizes, faults))[0]
        least = max(DIFFERENT, OF_THE_WORST * costs.max())
        return tuple(c for c in (-costs).argsort(kind="stable").tolist() if costs[c] > least)


def _spread(courses: Sequence[Course]) -> Spread:
    return Spread.of(np.concatenate([course.states for course in courses]))
