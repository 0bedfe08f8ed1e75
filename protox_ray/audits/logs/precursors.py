"""A short pattern that some step of a failing episode meets, and no step of a good one.

Nothing says which step that is, so this is multiple-instance learning. Given a clause's other
bounds, an episode meets one more exactly if its extreme value among the steps inside them does.
That makes the best bound a one-dimensional search over episodes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, log
from typing import NamedTuple

import numpy as np

from protox_ray.audits.failures.patterns import (
    MAX_CLAUSES,
    FeatureAxis,
    Pattern,
    Term,
    evidence,
    roundest,
)

MAX_BOUNDS = 4
# Where every episode passes each bound at some time, only two together tell anything. So the search
# also starts from bounds that keep these shares of the steps, and goes on with the best few.
OPENING_SHARES = (0.5, 0.25, 0.1, 0.03)
MAX_OPENINGS, BEAM = 400, 8


class Bound(NamedTuple):
    """`sign · feature ≥ cut`."""

    feature: int
    sign: int
    cut: float

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return self.sign * rows[:, self.feature] >= self.cut


Clause = tuple[Bound, ...]
ScoredClause = tuple[float, Clause]


def fit_precursor(rows: np.ndarray, episode: np.ndarray, failed: np.ndarray) -> Pattern | None:
    """From steps (count, features), NaN where unknown. `episode` rises, and indexes `failed`."""
    clauses: list[list[Term]] = []
    while len(clauses) < MAX_CLAUSES and len(np.unique(failed[episode])) == 2:
        search = _ClauseSearch(rows, episode, failed)
        score, clause = search.best()
        if score <= 0:
            break
        clauses.append(_terms(clause))
        left = ~np.isin(episode, episode[search.inside(clause)])
        rows, episode = rows[left], episode[left]
    return Pattern(clauses) if clauses else None


@dataclass(frozen=True)
class _ClauseSearch:
    rows: np.ndarray
    episode: np.ndarray
    failed: np.ndarray

    @cached_property
    def _totals(self) -> tuple[int, int]:
        present = self.failed[np.unique(self.episode)]
        return int(present.sum()), int((~present).sum())

    @cached_property
    def _price(self) -> float:
        """Of a bound: about the evidence that the best of all bounds has by chance."""
        return log(2 * self.rows.shape[1]) + 4

    def inside(self, clause: Clause) -> np.ndarray:
        everywhere = np.ones(len(self.rows), bool)
        return np.logical_and.reduce([everywhere, *(bound.holds(self.rows) for bound in clause)])

    def best(self) -> ScoredClause:
        openings = sorted(map(self._extended, self._openings()), reverse=True)[:BEAM]
        return max(map(self._improved, [self._extended(()), *openings]))

    def _openings(self) -> list[Clause]:
        """If there are too many, those that hold most in the steps of failing episodes."""
        marked = self.failed[self.episode]
        bounds = set()
        for feature, column in enumerate(self.rows.T):
            for sign in (1, -1) if len(known := column[marked & ~np.isnan(column)]) else ():
                cuts = np.quantile(sign * known, 1 - np.array(OPENING_SHARES), method="higher")
                bounds |= {Bound(feature, sign, float(cut)) for cut in cuts}

        def lean(bound: Bound) -> tuple[float, Bound]:
            held = marked[bound.holds(self.rows)]
            return (held.mean() - marked.mean()) * len(held) ** 0.5, bound

        return [(bound,) for bound in sorted(bounds, key=lean)[-MAX_OPENINGS:]]

    def _improved(self, scored: ScoredClause) -> ScoredClause:
        """Add, move or drop one bound at a time, while that pays."""
        while (better := max(self._neighbours(scored[1]), default=scored))[0] > scored[0] + 1e-9:
            scored = better
        for _ in scored[1]:  # each in turn is placed again, so that every cut is a round number
            scored = self._extended(scored[1][1:])
        return scored

    def _neighbours(self, clause: Clause) -> Iterator[ScoredClause]:
        if len(clause) < MAX_BOUNDS:
            yield self._extended(clause)
        for index in range(len(clause)):
            others = clause[:index] + clause[index + 1 :]
            yield self._extended(others)
            if others:
                met = self.failed[np.unique(self.episode[self.inside(others)])]
                score = evidence(met.sum(), (~met).sum(), *self._totals)
                yield float(score) - self._price * len(others), others

    def _extended(self, clause: Clause) -> ScoredClause:
        """With the best further bound."""
        inside = self.inside(clause)
        rows = self.rows[inside]
        episodes, starts = np.unique(self.episode[inside], return_index=True)
        extremes = np.hstack([np.fmax.reduceat(rows, starts), -np.fmin.reduceat(rows, starts)])
        order = np.argsort(-extremes, axis=0, kind="stable")  # NaN comes last
        peaks = np.take_along_axis(extremes, order, axis=0)
        hits = np.cumsum(self.failed[episodes][order], axis=0)
        scores = evidence(hits, np.arange(1, len(order) + 1)[:, None] - hits, *self._totals)
        below = np.vstack([peaks[1:], np.full_like(peaks[:1], np.nan)])
        scores[np.isnan(peaks) | (peaks == below)] = -inf
        place, column = np.unravel_index(scores.argmax(), scores.shape)
        if np.isinf(scores[place, column]):
            return -inf, clause
        side, feature = divmod(int(column), rows.shape[1])
        cut = _cut(peaks[place, column], below[place, column], rows[:, feature])
        longer = *clause, Bound(feature, 1 - 2 * side, cut)
        return float(scores[place, column]) - self._price * len(longer), longer


def _cut(kept: float, dropped: float, values: np.ndarray) -> float:
    """A round number between the last episode that a bound keeps and the first that it drops."""
    if np.isnan(dropped) or (values % 1 == 0).all():
        return float(kept)
    margin = (kept - dropped) / 100
    return roundest(dropped + margin, kept - margin)


def _terms(clause: Sequence[Bound]) -> list[Term]:
    """A range for each feature."""

    def tightest(feature: int, sign: int) -> float:
        return max((b.cut for b in clause if b[:2] == (feature, sign)), default=-inf)

    features = dict.fromkeys(bound.feature for bound in clause)
    return [Term(FeatureAxis(f, f), tightest(f, 1), -tightest(f, -1) + 0.0) for f in features]
