"""The search for a size: upwards until a tree is good enough, and then down while one still is.

It is the same for every learner, and whether a tree's score is its return or its fidelity.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.race import Scored, is_hopeless

# Once a size is good enough, this share of it is tried next, unless one as large has failed.
SHRINKING = 0.7

Stage = TypeVar("Stage")


@dataclass(frozen=True)
class SizeTrial:
    """What the attempts at one size found.

    Attributes:
        best: The first tree that matched the agent, or else the one that scores most.
        samples: What its attempt had learnt from by the end.
        curve: That attempt's score after each round.
        attempt: Itself, should it go on.
        others: The trees of the other attempts.
        is_final: Whether it is the result as it stands, as the copy of an agent's own rule is.
    """

    size: int
    best: Scored
    matches: bool
    samples: Samples
    curve: tuple[float, ...] = ()
    attempt: Attempt | None = None
    others: tuple[Scored, ...] = ()
    is_final: bool = False

    @property
    def finalists(self) -> list[Scored]:
        """Each attempt's tree, best first."""
        return sorted((self.best, *self.others), key=lambda scored: -scored.mean)


@dataclass(frozen=True)
class SizeSearch:
    """The search as far as it has come.

    Attributes:
        slack: If set, a size is good enough when it scores within this of the best size. Otherwise
            it has to match the agent.
        least_gain: If set, the search ends once several larger sizes have added no more than this.
        trials: In the order in which their sizes were tried.
        unfinished: The best so far of an attempt that is still going on.
    """

    learner: Learner
    slack: float | None = None
    least_gain: float | None = None
    trials: tuple[SizeTrial, ...] = ()
    unfinished: SizeTrial | None = None

    def with_trial(self, trial: SizeTrial) -> Self:
        """With one more attempt's result. At each size, the better attempt stands."""
        by_size, kept = {each.size: each for each in self.trials}, trial
        if earlier := by_size.get(trial.size):
            kept, lost = sorted((earlier, trial), key=lambda t: (not t.matches, -t.best.mean))
            kept = replace(kept, others=(*earlier.others, lost.best))
        return replace(self, trials=tuple((by_size | {trial.size: kept}).values()))

    def next_size(self) -> int | None:
        learner, good, tried = self.learner, self._good, [trial.size for trial in self.trials]
        # A size that is only as good as the others so far may yet be beaten by a larger one.
        outlasted = [sum(size > each.size for size in tried) >= learner.patience for each in good]
        found = any(outlasted) or any(trial.matches for trial in good)
        untried = [size for size in learner.sizes if size not in tried]
        if untried and not (found and learner.seeks_smallest) and not self._has_levelled_off:
            return untried[0]
        if not (good and learner.seeks_smallest):
            return None
        least = min(trial.size for trial in good)
        failed = max((size for size in tried if size < least), default=learner.least_size - 1)
        smaller = int(SHRINKING * least)
        return smaller if smaller > failed else None

    def is_beaten_by(self, other: SizeTrial, margin: float = np.inf) -> bool:
        """Whether a tree that is harder to read earns its place beside these, which fall short.

        In play it has to match the agent, surely earn more, or lead by over `margin` on average.
        """
        if self.slack is not None:
            return other.best.mean > max(trial.best.mean for trial in self.trials) + self.slack
        ours, theirs = self.chosen.best.returns, other.best.returns
        lead = ours[: len(theirs)] - theirs[: len(ours)]
        return other.matches or is_hopeless(lead) or bool(-lead.mean() > margin)

    @property
    def chosen(self) -> SizeTrial:
        """The final one; or else the smallest that is good enough; or else the best."""
        if final := [trial for trial in self.trials if trial.is_final]:
            return final[0]
        if self._good and self.learner.seeks_smallest:
            return min(self._good, key=lambda trial: trial.size)
        field = self._good or self.trials or filter(None, [self.unfinished])
        return max(field, key=lambda trial: trial.best.mean)

    @property
    def _has_levelled_off(self) -> bool:
        """Small trees may all fail alike before a larger one works, so scores must have risen."""
        means, patience = [trial.best.mean for trial in self.trials], self.learner.patience
        if self.least_gain is None or len(means) <= patience:
            return False
        return max(means[-patience:]) - self.least_gain <= max(means[:-patience]) > means[0]

    @property
    def _good(self) -> list[SizeTrial]:
        if self.slack is None:
            return [trial for trial in self.trials if trial.matches]
        top = max((trial.best.mean for trial in self.trials), default=0.0)
        return [trial for trial in self.trials if not trial.best.mean < top - self.slack]


# Has a search's learner try a size, and yields the search as that goes on.
Attempts = Callable[[SizeSearch, int], Iterator[SizeSearch]]


def simplest_first(
    search: SizeSearch, attempts: Attempts, epsilon: float = np.inf
) -> Iterator[SizeSearch]:
    """Go through the sizes. While trees fall short, try other leaves, and then more terms."""
    for search in _walk(search, attempts):  # noqa: B020
        yield search
    if not search.chosen.matches and (fallback := search.learner.fallback):
        first = search
        for other in _walk(SizeSearch(fallback, first.slack and fallback.slack), attempts):
            yield (search := other if first.is_beaten_by(other.chosen) else first)
    while not search.chosen.matches and (wider := search.learner.wider(search.chosen.best.tree)):
        wide = last_of(attempts(SizeSearch(wider, search.slack), search.chosen.size))
        # Where a size counts parameters, longer splits make a tree no larger. So their gain needn't
        # be sure, and among a walker's falls even a gain of 8% isn't.
        if not search.is_beaten_by(wide.chosen, epsilon if wider.unit == "parameters" else np.inf):
            break
        may_shrink = wider.seeks_smallest and (wide.chosen.matches or search.slack)
        if not may_shrink:  # the other sizes needn't be tried again
            wide = replace(search.with_trial(wide.chosen), learner=wide.learner)
        yield (search := wide)
    yield from _walk(search, attempts)


def _walk(search: SizeSearch, attempts: Attempts) -> Iterator[SizeSearch]:
    while size := search.next_size():
        for search in attempts(search, size):  # noqa: B020
            yield search


def last_of(stages: Iterable[Stage]) -> Stage:
    """Each stage of a search has its own copy of the samples, so no earlier one is kept."""
    return deque(stages, maxlen=1).pop()
