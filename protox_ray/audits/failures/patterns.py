"""A small pattern that tells marked rows from the others: a few ranges, fitted one at a time.

It is scored by the likelihood of its two-by-two table, which asks for no balance between the
kinds of row, so that a dozen failures among thousands of starts are enough.
"""

from collections.abc import Iterator, Sequence
from math import floor, inf, isfinite, log, log10
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.trees.model.digits import linear_sum, number, rounded

MAX_CLAUSES, MAX_TERMS = 2, 3
CUTS = 64
# A feature is read to this many digits below the first of its range.
DIGITS = 3
# A term or a clause must add this share to the score, however many rows speak for it.
WORTHWHILE = 0.1
# How many features are tried as the partner of the best one, in a weighted sum.
PARTNERS = 8


class FeatureAxis(NamedTuple):
    """A feature, or its sum with a multiple of a `partner`."""

    feature: int
    partner: int = 0
    weight: float = 0.0

    def of(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, self.feature]  # an unread partner may be infinite
        return values + self.weight * rows[:, self.partner] if self.weight else values

    def text(self, names: Sequence[str]) -> str:
        return linear_sum([(1, names[self.feature]), (self.weight, names[self.partner])], "·")


class Term(NamedTuple):
    """A closed range along an axis. An open side is infinite."""

    axis: FeatureAxis
    low: float
    high: float

    def holds(self, rows: np.ndarray) -> np.ndarray:
        values = self.axis.of(rows)
        return (self.low <= values) & (values <= self.high)

    def text(self, names: Sequence[str]) -> str:
        name, low, high = self.axis.text(names), number(self.low), number(self.high)
        if self.low == self.high:
            return f"{name} = {low}"
        if isfinite(self.low) and isfinite(self.high):
            return f"{low} ≤ {name} ≤ {high}"
        return f"{name} ≥ {low}" if isfinite(self.low) else f"{name} ≤ {high}"


class Pattern(NamedTuple):
    """It holds where all the terms of one of its clauses do."""

    clauses: list[list[Term]]

    def holds(self, rows: np.ndarray) -> np.ndarray:
        return np.any([_inside(clause, rows) for clause in self.clauses], axis=0)

    def text(self, names: Sequence[str]) -> str:
        return ", or ".join(" and ".join(t.text(names) for t in terms) for terms in self.clauses)

    @property
    def features(self) -> list[int]:
        """Those that it reads, in the order in which it names them."""
        axes = [term.axis for clause in self.clauses for term in clause]
        pairs = [(a.feature, a.partner if a.weight else a.feature) for a in axes]
        return list(dict.fromkeys(feature for pair in pairs for feature in pair))


def fit_pattern(rows: np.ndarray, marked: np.ndarray) -> Pattern | None:
    """The best small pattern for the `marked` among `rows` (count, features), if one pays."""
    clauses: list[list[Term]] = []
    first_score, rows = 0.0, _coarse(made_finite(rows))
    while len(clauses) < MAX_CLAUSES and marked.any() and not marked.all():
        score, clause = _best_clause(rows, marked)
        if score <= WORTHWHILE * first_score:
            break
        clauses.append([_widened(term, clause, rows, marked) for term in clause])
        first_score = first_score or score
        left = ~_inside(clauses[-1], rows)
        rows, marked = rows[left], marked[left]
    return Pattern(clauses) if clauses else None


def _coarse(rows: np.ndarray) -> np.ndarray:
    """Without the digits that only tell, say, how long ago a pendulum came to rest."""
    spans = np.ptp(rows, axis=0)
    scale = 10.0 ** np.maximum(DIGITS - np.floor(np.log10(np.where(spans, spans, 1))), 0)
    return np.round(rows * scale) / scale


def _inside(clause: Sequence[Term], rows: np.ndarray) -> np.ndarray:
    return np.all([np.ones(len(rows), bool), *(term.holds(rows) for term in clause)], axis=0)


def _best_clause(rows: np.ndarray, marked: np.ndarray) -> tuple[float, list[Term]]:
    """On single features, unless a sum of two does clearly better."""
    axes = [FeatureAxis(feature) for feature in range(rows.shape[1])]
    score, clause = _grow(rows, marked, axes)
    if not clause:
        return score, clause
    used = [term.axis.feature for term in clause]
    partners = list(dict.fromkeys([*used, *range(rows.shape[1])]))[1 : PARTNERS + 1]
    sums = [axis for partner in partners for axis in _sums(rows, marked, used[0], partner)]
    oblique = _grow(rows, marked, [*sums, *(axes[feature] for feature in used)])
    return oblique if oblique[0] > (1 + WORTHWHILE) * score else (score, clause)


def _sums(
    rows: np.ndarray, marked: np.ndarray, feature: int, partner: int
) -> Iterator[FeatureAxis]:
    """Across the line that the marked rows lie along, and along Fisher's discriminant."""
    pair = rows[:, [feature, partner]]
    among = np.cov(pair[marked].T, bias=True)
    apart = np.linalg.pinv(np.cov(pair.T)) @ (pair[marked].mean(0) - pair[~marked].mean(0))
    for above, below in ((-among[0, 1], among[1, 1]), (apart[1], apart[0])):
        if above and below:
            yield FeatureAxis(feature, partner, rounded(above / below, 2))


def _grow(
    rows: np.ndarray, marked: np.ndarray, axes: Sequence[FeatureAxis]
) -> tuple[float, list[Term]]:
    """Add terms while they pay. Each new one lets the earlier ones move."""
    price = log(rows.shape[1]) + 2  # of one number in a pattern, in the score's own units
    score, clause = 0.0, list[Term]()
    while len(clause) < MAX_TERMS:
        unused = [axis for axis in axes if all(axis != term.axis for term in clause)]
        if not unused:
            break
        found, term = _best_term(rows, marked, clause, unused, price)
        longer = [*clause, term]
        for index in range(len(clause)):
            others = longer[:index] + longer[index + 1 :]
            found, longer[index] = _best_term(rows, marked, others, [longer[index].axis], price)
        if found <= (1 + WORTHWHILE) * score + 1e-9:
            break
        score, clause = found, longer
    return score, [term for term in clause if isfinite(term.low) or isfinite(term.high)]


def _best_term(
    rows: np.ndarray,
    marked: np.ndarray,
    clause: list[Term],
    axes: Sequence[FeatureAxis],
    price: float,
) -> tuple[float, Term]:
    """The range along one of `axes` that adds most to `clause`, and the score of them together."""
    inside = _inside(clause, rows)
    groups, totals = (
        (rows[inside & marked], rows[inside & ~marked]),
        (marked.sum(), (~marked).sum()),
    )
    spent = sum(isfinite(t.low) + isfinite(t.high) + bool(t.axis.weight) for t in clause)
    best = -inf, Term(axes[0], -inf, inf)
    for axis in axes:
        ours, theirs = (np.sort(axis.of(group)) for group in groups)
        cuts = np.unique(ours[np.linspace(0, len(ours) - 1, CUTS).round().astype(int)])
        lows, highs = np.append(-inf, cuts)[:, None], np.append(cuts, inf)[None]
        hits, strays = (
            np.maximum(values.searchsorted(highs, "right") - values.searchsorted(lows), 0)
            for values in (ours, theirs)
        )
        numbers = spent + bool(axis.weight) + np.isfinite(lows) * 1 + np.isfinite(highs)
        scores = evidence(hits, strays, *totals) - price * numbers
        low, high = np.unravel_index(scores.argmax(), scores.shape)
        if scores[low, high] > best[0]:
            best = scores[low, high], Term(axis, float(lows[low, 0]), float(highs[0, high]))
    return best


def evidence(hits: np.ndarray, strays: np.ndarray, marked: int, others: int) -> np.ndarray:
    """The log-likelihood gained by giving the rows inside a rate of their own, if it is higher."""

    def likelihood(yes: np.ndarray | int, no: np.ndarray | int) -> np.ndarray:
        return xlogy(yes, yes) + xlogy(no, no) - xlogy(yes + no, yes + no)

    apart = likelihood(hits, strays) + likelihood(marked - hits, others - strays)
    return np.where(hits * others > strays * marked, apart - likelihood(marked, others), 0.0)


def _widened(term: Term, clause: Sequence[Term], rows: np.ndarray, marked: np.ndarray) -> Term:
    """With round bounds, a little outside the marked rows, as new ones will fall there too."""
    values, inside = term.axis.of(rows), _inside(clause, rows)
    if (values == values.round()).all():
        return term
    held = values[inside & marked]
    spacing = np.ptp(held) / max(len(held) - 1, 1)
    others = values[_inside([t for t in clause if t != term], rows) & ~marked]
    admitted = 2 + (inside & ~marked).sum() // 4

    def outwards(bound: float, along: np.ndarray) -> float:
        """A lower bound goes down by the rows' spacing, or half-way across an empty stretch."""
        distances = np.sort(bound - along[along < bound])[:admitted]
        if not len(distances):
            return -inf
        room = min(max(spacing, distances[0] / 2), distances[-1] / 1.6)
        return roundest(bound - 1.5 * room, bound - 0.5 * room)

    return Term(term.axis, outwards(term.low, others), -outwards(-term.high, -others))


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits between two."""
    decimals = -floor(log10(max(abs(low), abs(high)))) - 1
    while not low <= (found := round((low + high) / 2, decimals)) <= high:
        decimals += 1
    return float(found)
