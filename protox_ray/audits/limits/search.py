"""Finding where along a ladder of ever larger changes a policy breaks.

A few episodes at each rung locate the place, by a coarse scan outwards and then by halving. Only
the rungs on either side of it get the many episodes that it takes to show anything. A search has
no state: what it wants next follows from the episodes so far.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from math import ceil
from typing import NamedTuple

from protox_ray.audits.limits.breaking import Breaking, Status, Verdict
from protox_ray.audits.limits.trials import Trials, World

# The episodes of a first look at a rung. Each later look has twice as many.
PROBE = 5
# From so many episodes on, a rung that is too near the mark to be decided is left for the next.
ENOUGH_TO_FORESEE = 20
COARSE_STOPS = 4

Wanted = dict[World, int]


@dataclass(frozen=True)
class Judge:
    """Reads one policy's episodes so far."""

    trials: Trials
    breaking: Breaking
    lead: float

    def count(self, world: World) -> int:
        return min(len(self.trials[each].outcomes) for each in (world, *world.references))

    def verdict(self, world: World, repeated_to: int = 0) -> Verdict | None:
        """None until it has had its first look."""
        if self.trials[world].error:
            return Verdict("broken", -1)
        if (count := self.count(world)) < PROBE:
            return None
        changed, usual, random = (
            list(islice(cycle(self.trials[each].outcomes[:count]), repeated_to or count))
            for each in (world, *world.references)
        )
        return self.breaking.verdict(changed, usual, random, self.lead)

    def status(self, world: World) -> Status:
        verdict = self.verdict(world)
        return verdict.status if verdict else "undecided"

    def wanted(self, world: World, *, to_the_end: bool = False) -> Wanted:
        """Its next look, unless it is decided, or more episodes like these wouldn't decide it."""
        count, most = self.count(world), self.breaking.most_episodes
        if self.status(world) != "undecided" or count >= most:
            return {}
        if count >= max(ENOUGH_TO_FORESEE, most / 4) and not to_the_end:
            foreseen = self.verdict(world, repeated_to=most)
            if foreseen and foreseen.status == "undecided":
                return {}
        return {world: min(max(2 * count, PROBE), most)}


class Bracket(NamedTuple):
    """Places on a ladder, where -1 is no change at all.

    Attributes:
        stands, breaks: The rungs that were shown to hold and to break.
        looks_good, looks_broken: The first rung that looks broken, and the last one tried before.
    """

    stands: int
    looks_good: int
    looks_broken: int | None
    breaks: int | None


@dataclass(frozen=True)
class Ladder:
    """Worlds that are ever more changed. Where rungs are `few`, each is worth all its episodes."""

    judge: Judge
    rungs: Sequence[World]
    few: bool = False

    def bracket(self) -> Bracket:
        tried = {i: v for i, world in enumerate(self.rungs) if (v := self.judge.verdict(world))}
        bad = next((i for i, verdict in tried.items() if verdict.margin < 0), None)
        good = [i for i in tried if bad is None or i < bad]
        return Bracket(
            stands=max((i for i in good if tried[i].status == "held"), default=-1),
            looks_good=max(good, default=-1),
            looks_broken=bad,
            breaks=next((i for i, verdict in tried.items() if verdict.status == "broken"), None),
        )

    def wanted(self, *, stands_too: bool = True) -> Wanted:
        """What to play next, if anything."""
        stands, good, bad, breaks = self.bracket()
        size = len(self.rungs)
        if bad is None and good < size - 1:
            stops = (ceil(size * n / COARSE_STOPS) - 1 for n in range(1, COARSE_STOPS + 1))
            return {self.rungs[next(stop for stop in stops if stop > good)]: PROBE}
        if bad is not None and bad - good > 1:
            return {self.rungs[(good + bad) // 2]: PROBE}
        outwards = range(0) if bad is None else range(bad, size if breaks is None else breaks)
        inwards = range(good, stands, -1) if stands_too else range(0)
        return self._first_open(outwards) | self._first_open(inwards)

    def _first_open(self, places: range) -> Wanted:
        looks = (self.judge.wanted(self.rungs[i], to_the_end=self.few) for i in _strides(places))
        return next(filter(None, looks), {})


def _strides(places: range) -> Iterator[int]:
    """The first, second, third, fifth, ninth… and the last: a plateau is soon crossed."""
    offsets = (0, *(2**power for power in range(len(places).bit_length())))
    yield from (places[offset] for offset in offsets if offset < len(places) - 1)
    yield from places[-1:]
