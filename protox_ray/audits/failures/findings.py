"""Rules as they are reported: fitted to half of the episodes, and tested on the other half."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from protox_ray.audits.failures.patterns import Pattern, Term, fit_pattern

# How rarely chance may do as well on the test episodes. An audit tries up to eight rules.
SIGNIFICANCE = 0.001
# A rule that is real but says little isn't shown: it must hold for this share of the marked rows,
# and for this much more of them than of the others.
LEAST_COVER, LEAST_LEAD = 0.3, 0.2
# With fewer episodes of either kind, there is nothing to fit and to test.
LEAST_EPISODES = 4
PLOTTED = 400

Topic = Literal[
    "start", "before", "nearing", "during", "only_agent", "only_against", "disagreement"
]


class Plot(BaseModel):
    """Some rows of each kind, along the two features that a rule names first.

    Attributes:
        clauses: The rule's, with only the terms that read no other feature. Each of those is
            some `(a, b, c)`, for `a·x + b·y ≥ c`.
        is_whole: Whether that is all of the rule.
    """

    names: list[str]
    marked: list[list[float]]
    others: list[list[float]]
    clauses: list[list[tuple[float, float, float]]] = []
    is_whole: bool = False


class Finding(BaseModel):
    """What some rows share, and the others don't.

    Attributes:
        topic: What the marked rows are: failing starts, states `lead` steps before a failure,
            starts from which only one policy fails, or states in which two choose `actions`.
            In a log, also states `nearing` a failure, against its episode's earlier ones, and
            episodes `during` which the rule holds at some step.
        rule: None if none was found, for the `reason` given.
        covered, marked: Of the test episodes' marked rows, those it holds for, and all.
        strays, others: The same for the other rows.
    """

    topic: Topic
    lead: int | None = None
    actions: tuple[str, str] | None = None
    rule: str | None = None
    reason: Literal["pictures", "too_few", "none_held"] | None = None
    covered: int = 0
    marked: int = 0
    strays: int = 0
    others: int = 0
    plot: Plot | None = None


def find(
    topic: Topic, names: Sequence[str], rows: np.ndarray, marked: np.ndarray, episodes: np.ndarray
) -> Finding:
    """A rule for the `marked` among `rows`. `episodes` says which rows belong together."""
    if min(len(np.unique(episodes[kind])) for kind in (marked, ~marked)) < LEAST_EPISODES:
        return Finding(topic=topic, reason="too_few")
    test = held_out(marked, episodes)
    rule = fit_pattern(rows[~test], marked[~test])
    if rule is None:
        return Finding(topic=topic, reason="none_held")
    found = tested(topic, rule, names, rule.holds(rows[test]), marked[test], episodes[test])
    return found.model_copy(update={"plot": found.rule and plot_of(rule, names, rows, marked)})


def tested(
    topic: Topic,
    rule: Pattern,
    names: Sequence[str],
    holds: np.ndarray,
    marked: np.ndarray,
    episodes: np.ndarray,
) -> Finding:
    """The finding, given in which rows of the test episodes the rule `holds`."""
    if not _stands(holds, marked, episodes):
        return Finding(topic=topic, reason="none_held")
    return Finding(
        topic=topic,
        rule=rule.text(names),
        covered=int(holds[marked].sum()),
        marked=int(marked.sum()),
        strays=int(holds[~marked].sum()),
        others=int((~marked).sum()),
    )


def held_out(marked: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """Every other episode that has a marked row, and every other one of the rest."""
    with_marks = np.unique(episodes[marked])
    without = np.setdiff1d(episodes, with_marks)
    return np.isin(episodes, np.concatenate([with_marks[1::2], without[1::2]]))


def _stands(holds: np.ndarray, marked: np.ndarray, episodes: np.ndarray) -> bool:
    """Whether a rule is useful on the test rows, and more than luck.

    The steps of an episode aren't independent, so each gives the test one row of each kind.
    """
    from scipy.stats import fisher_exact

    if marked.all() or holds[marked].mean() < max(LEAST_COVER, holds[~marked].mean() + LEAST_LEAD):
        return False
    order = np.random.default_rng(0).permutation(len(marked))
    picked = order[np.unique((2 * episodes + marked)[order], return_index=True)[1]]
    table = np.bincount(2 * holds[picked] + marked[picked], minlength=4).reshape(2, 2)
    return bool(fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE)


def plot_of(
    rule: Pattern, names: Sequence[str], rows: np.ndarray, marked: np.ndarray
) -> Plot | None:
    varied = np.flatnonzero(np.ptp(rows, axis=0)).tolist()
    shown = list(dict.fromkeys([*rule.features, *varied]))[:2]
    if len(shown) < 2:
        return None

    def some(kind: np.ndarray) -> list[list[float]]:
        points = rows[kind][:: -(-kind.sum() // PLOTTED), shown]
        return [[float(f"{value:.5g}") for value in point] for point in points]

    return Plot(
        names=[names[f] for f in shown],
        marked=some(marked),
        others=some(~marked),
        clauses=[
            [h for term in terms for h in _half_planes(term, shown)] for terms in rule.clauses
        ],
        is_whole=set(rule.features) <= set(shown),
    )


def _half_planes(term: Term, shown: list[int]) -> list[tuple[float, float, float]]:
    """One for each closed side of a term. There are none if it reads a feature that isn't shown."""
    axis = term.axis
    weights = {axis.feature: 1.0} | ({axis.partner: axis.weight} if axis.weight else {})
    if not weights.keys() <= set(shown):
        return []
    a, b = (weights.get(feature, 0.0) for feature in shown)
    return [side for side in ((a, b, term.low), (-a, -b, -term.high)) if np.isfinite(side[2])]
