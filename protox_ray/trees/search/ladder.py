"""Which sizes a search for a linear tree tries, and in which order."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle, islice

from protox_ray.trees.learn.linear.learner import Shape
from protox_ray.trees.settings import TreeSettings

# With no size given, the search gives up past this many parameters, or this many linear maps.
MOST_PARAMETERS, MOST_MAPS, LEAST_MAPS = 4096, 64, 4
# Once a size matches, this share of it is tried next.
SHRINKING = 0.7
# Attempts at one size take these in turn: few leaves with many terms, or many with few.
FULLNESS = (2.0, 1.3, 1.6, 1.0)


@dataclass(frozen=True)
class Ladder:
    features: int
    quantities: int
    settings: TreeSettings

    @property
    def one_map(self) -> int:
        """The size of a single linear controller with all its terms: the baseline."""
        return self.quantities * (self.features + 1)

    @property
    def depth(self) -> int:
        return self.settings.depths[-1]

    @property
    def rising(self) -> list[int]:
        """One map, and then the size that was given, or else twice as much each time."""
        full = 2**self.depth * (self.one_map + self.features + 1) - self.features - 1
        if (given := self.settings.max_parameters) is not None:
            return sorted({min(self.one_map, given), min(full, given)})
        most = max(min(MOST_PARAMETERS, MOST_MAPS * self.one_map), LEAST_MAPS * self.one_map)
        doubled = (self.one_map * 2**power for power in range(MOST_MAPS.bit_length()))
        return sorted({min(size, full) for size in doubled if size <= most})

    def next(self, matched: Mapping[int, bool]) -> int | None:
        """The size to try, given whether each one so far has matched."""
        least = min((size for size in matched if matched[size]), default=None)
        if least is None or self.settings.max_parameters is not None:
            return next((size for size in self.rising if size not in matched), None)
        failed = max((size for size in matched if size < least), default=self.quantities)
        smaller = int(SHRINKING * least)
        return smaller if smaller > failed else None

    def shapes(self, size: int, attempts: int) -> list[Shape]:
        """One for each attempt. A single map has no other shape to try."""
        if size <= self.one_map or not self.depth:
            return [Shape(size, 1, 0)]
        shapes = (
            Shape.within(size, self.features, self.quantities, self.depth, fullness)
            for fullness in cycle(FULLNESS)
        )
        return list(islice(shapes, attempts))
