"""Choosing a node's split, among categories, single numbers and sums of a few."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.opct import standardise
from protox_ray.trees.model.tree import Split

# Only this many categories, those whose values differ most, have their subsets tried.
TRIED_CATEGORIES = 4


class ScoredSplit(NamedTuple):
    """A split, what it gains, and how many terms it has."""

    split: Split
    gain: float
    terms: int


@dataclass(frozen=True)
class Splitter:
    """Finds splits for the rows that reach a node.

    Attributes:
        x: The numbers that vary here (numbers, rows), standardised by `means` and `scales`.
        numbers: Their columns in `states`.
        y: (k, rows). Centred targets, where a split gains the variance that it explains; or one
            row of pulls, where it gains the sum of those that it sends above.
        pulls: Which of the two that is.
    """

    states: np.ndarray
    allowed: AllowedFeatures
    x: np.ndarray
    numbers: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    y: np.ndarray
    pulls: bool

    @classmethod
    def among(
        cls, states: np.ndarray, y: np.ndarray, allowed: AllowedFeatures, pulls: bool = False
    ) -> "Splitter":
        numbers = np.array(allowed.numbers, int)
        x, means, scales = standardise(states[:, numbers] if allowed.categories else states)
        if not (vary := scales > 0).all():
            x, numbers, means, scales = x[vary], numbers[vary], means[vary], scales[vary]
        return cls(states, allowed, x, numbers, means, scales, y.astype(np.float32), pulls)

    @property
    def most_terms(self) -> int:
        return min(len(self.x), self.allowed.max_terms or len(self.x))

    def simple_splits(self) -> list[ScoredSplit]:
        """The best split on one number, and the best on each of a few categories."""
        options = self._on_categories() if self.allowed.categories else []
        if len(self.x):
            gains, cuts, signs = self._cuts(self.x)
            best = gains.argmax()
            direction = np.arange(len(self.x)) == best
            options.append(self._scored(direction, gains[best], cuts[best], signs[best]))
        return options

    def splits_along(self, directions: Iterable[np.ndarray]) -> list[ScoredSplit]:
        """The best cut of each sum, given as weights on `x`, that has few enough terms."""
        short = [d for d in directions if np.count_nonzero(d) <= self.most_terms]
        if not short:
            return []
        found = zip(short, *self._cuts(np.array(short, np.float32) @ self.x), strict=True)
        return [self._scored(*each) for each in found]

    def direction_of(self, split: Split) -> np.ndarray:
        return split.weights[self.numbers] / self.scales

    def _scored(self, direction: np.ndarray, gain: float, cut: float, sign: float) -> ScoredSplit:
        weights = np.zeros(self.states.shape[1])
        weights[self.numbers] = scaled = sign * direction * self.scales
        split = Split(weights, float(sign * cut + scaled @ self.means))
        return ScoredSplit(split, gain, int(np.count_nonzero(direction)))

    def _on_categories(self) -> list[ScoredSplit]:
        """A category's values are put in order by their targets, and cut as numbers are."""
        sums = (self.y @ self.states).T
        counts = np.maximum(self.states.sum(axis=0), 1)
        marked = np.square(sums - np.outer(counts, self.y.mean(axis=1))).sum(axis=1)
        marked /= counts * np.maximum(1 - counts / len(self.states), 1e-9)
        marked[counts == len(self.states)] = 0
        groups = sorted(map(list, self.allowed.categories), key=lambda g: -marked[g].max())
        options = []
        for group in groups[:TRIED_CATEGORIES]:
            outstanding = sums[group[marked[group].argmax()]]
            scores = sums[group] @ outstanding / counts[group] if len(group) > 1 else np.ones(1)
            marks = self.states[:, group]
            (gain,), (cut,), (sign,) = self._cuts((marks @ scores)[None].astype(np.float32))
            options.append(ScoredSplit(self._subset(group, sign * scores, sign * cut), gain, 1))
        return options

    def _subset(self, group: list[int], scores: np.ndarray, cut: float) -> Split:
        """The fewer values are listed. One that no row has goes with the others."""
        counts, weights = self.states[:, group].sum(axis=0), np.zeros(self.states.shape[1])
        above, below = (scores > cut) & (counts > 0), (scores <= cut) & (counts > 0)
        if counts.sum() < len(self.states):  # some rows have none of these values, and score 0
            lists_above = cut >= 0
        else:
            lists_above = (above.sum(), counts @ above) <= (below.sum(), counts @ below)
        weights[group] = above if lists_above else -1.0 * below
        return Split(weights, 0.5 if lists_above else -0.5)

    def _cuts(self, sums: np.ndarray) -> np.ndarray:
        """The gain, the place and the sign of the best cut of each of `sums` (sums, rows)."""
        found = np.zeros((3, len(sums)))
        scratch = np.zeros((2, len(self.y)))
        scratch[1] = self.y.sum(axis=1, dtype=float)
        scan_cuts(sums, sums.argsort(axis=1), self.y, self.pulls, scratch, found)
        return found


@njit(cache=True, error_model="numpy")
def scan_cuts(
    sums: np.ndarray,
    orders: np.ndarray,
    y: np.ndarray,
    pulls: bool,
    scratch: np.ndarray,
    found: np.ndarray,
) -> None:
    """Try every cut between two different values, and fill `found` as `Splitter._cuts` gives it.

    `scratch` is (2, k), and its second row has the totals of y. With the sign −1, the low values
    are those that go above.
    """
    rows = sums.shape[1]
    for index in range(len(sums)):
        for target in range(len(y)):
            scratch[0, target] = 0.0
        found[0, index], found[2, index] = -np.inf, 1.0
        for count in range(1, rows):
            row, squared = orders[index, count - 1], 0.0
            for target in range(len(y)):
                scratch[0, target] += y[target, row]
                squared += scratch[0, target] * scratch[0, target]
            low, high = sums[index, row], sums[index, orders[index, count]]
            gain, sign = squared * rows / (count * (rows - count)), 1.0
            if pulls:
                gain = scratch[1, 0] - scratch[0, 0]
                if scratch[0, 0] > gain:
                    gain, sign = scratch[0, 0], -1.0
            if gain > found[0, index] and low < high:
                found[0, index], found[2, index] = gain, sign
                found[1, index] = 0.5 * low + 0.5 * high
