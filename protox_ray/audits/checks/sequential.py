"""Whether a rule held, by tests that may be looked at after any episode.

Each test bets against the opposite of what it would show, and shows it once the stake has grown
twentyfold. A bet that is at best fair ever gets that far with a chance of 5% (Ville's inequality),
so stopping early adds no error.
"""

from math import log
from typing import Literal

import numpy as np
from scipy.special import betainc, betaln, logsumexp

from protox_ray.intervals import ci95, upper_bound95

Status = Literal["proved", "held", "broken", "undecided"]

ENOUGH_EVIDENCE = log(20)
# No count shows that something never happens. This many clean episodes bound its rate by 0.3%.
CLEAN_EPISODES = 1000
# The shares of the stake that are bet on each episode's return. Each gets an equal part of it.
BETS = 0.5 ** np.arange(8)
# No count shows that two means are equal either, so a baseline is matched within this share.
BASELINE_MARGIN = 0.02


def rate_status(
    violations: int, episodes: int, allowed: float, *, cut: int = 0, fixed: bool = False
) -> Status:
    """The status of a rule that a share `allowed` of the episodes may break.

    Args:
        cut: Episodes that were cut before they told. They speak neither for it nor against it.
        fixed: Whether the number of episodes was set beforehand. One look needs less evidence.
    """
    doubtful, kept = violations + cut, episodes - violations
    if not allowed:
        broken, held = violations > 0, not doubtful and episodes >= (1 if fixed else CLEAN_EPISODES)
    elif fixed:
        broken = upper_bound95(kept, episodes) < 1 - allowed
        held = upper_bound95(doubtful, episodes) <= allowed
    else:
        broken = _evidence_of_rate_under(1 - allowed, kept, episodes) >= ENOUGH_EVIDENCE
        held = _evidence_of_rate_under(allowed, doubtful, episodes) >= ENOUGH_EVIDENCE
    return "broken" if broken else "held" if held else "undecided"


def mean_status(returns: np.ndarray, least: float, *, strict: bool = False) -> Status:
    """The status of `mean return >= least`, or if `strict`, of `mean return > least`."""
    size = max(abs(returns.mean()), abs(least))
    if _is_tie(returns - least):
        return "broken" if strict else "held"
    if _shows_gain(least - returns, size):
        return "broken"
    return "held" if _shows_gain(returns - least, size) else "undecided"


def baseline_status(returns: np.ndarray, baseline: np.ndarray) -> Status:
    """Broken if the return is shown to be lower. Held if it is near, and doesn't look lower."""
    leads, size = returns - baseline, max(abs(baseline.mean()), baseline.std())
    if _shows_gain(-leads, size):
        return "broken"
    looks_lower = leads.mean() + (ci95(leads) or 0.0) < 0
    is_near = _shows_gain(leads + BASELINE_MARGIN * size, size) or _is_tie(leads)
    return "held" if is_near and not looks_lower else "undecided"


def _evidence_of_rate_under(rate: float, hits: int, episodes: int) -> float:
    """The log of the count's mean likelihood at all lower rates, over that at `rate` itself."""
    misses = episodes - hits
    with np.errstate(divide="ignore"):
        lower = betaln(hits + 1, misses + 1) + np.log(betainc(hits + 1, misses + 1, rate) / rate)
    return float(lower - hits * log(rate) - misses * log(1 - rate))


def _shows_gain(gains: np.ndarray, size: float) -> bool:
    """Whether the mean of `gains` is shown to be over 0, whatever their distribution.

    No test can show that without a worst case, since one rare disaster outweighs any mean. Ours
    lies under the worst so far by the range of the gains, or by the `size` of a return if that is
    more. So a run of equal returns isn't taken for certainty.
    """
    worst_loss = max(-gains.min(), 0) + max(np.ptp(gains), size)
    if not worst_loss:
        return False
    stakes = np.log1p(np.outer(BETS, gains / worst_loss)).sum(axis=1)
    return bool(logsumexp(stakes) - log(len(BETS)) >= ENOUGH_EVIDENCE)


def _is_tie(gains: np.ndarray) -> bool:
    """No bet gains on returns that are all just at the mark, so they are judged as `never` is."""
    return len(gains) >= CLEAN_EPISODES and not gains.any()
