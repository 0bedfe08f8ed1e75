"""Means and shares with 95% intervals. The unit is always the episode."""

import numpy as np
from scipy.special import betaincinv, stdtrit


def ci95(values: np.ndarray) -> float | None:
    """Half the width of Student's 95% interval for the mean; a single value has none."""
    if len(values) < 2:
        return None
    return float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))


def lead_ci95(ours: np.ndarray, theirs: np.ndarray, *, paired: bool) -> float | None:
    """Half the width of the 95% interval for `ours.mean() - theirs.mean()`.

    Args:
        paired: Whether the two values at each place are from one start. If not, it is Welch's.
    """
    if paired:
        return ci95(ours - theirs)
    counts = np.array([len(ours), len(theirs)])
    if counts.min() < 2:
        return None
    variances = np.array([ours.var(ddof=1), theirs.var(ddof=1)]) / counts
    if not variances.any():
        return 0.0
    freedom = 1 / ((variances / variances.sum()) ** 2 / (counts - 1)).sum()
    return float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))


def ratio_ci95(above: np.ndarray, below: np.ndarray, episodes: np.ndarray) -> float | None:
    """Half the width of the 95% interval for `above.sum() / below.sum()`, each a value a step.

    Steps of one episode aren't independent, so this is a ratio estimate over whole episodes.
    """
    _, episode = np.unique(episodes, return_inverse=True)
    tops, bottoms = np.bincount(episode, above), np.bincount(episode, below)
    return ci95((tops - tops.sum() / bottoms.sum() * bottoms) / bottoms.mean())


def share_ci95(hits: np.ndarray, episodes: np.ndarray) -> float | None:
    """Half the width of the 95% interval for `hits.mean()`.

    Where all steps hit or all miss, a ratio's interval has no width however few they are, and
    Clopper and Pearson's bound stands in for it.
    """
    if episodes.min() < episodes.max() and hits.min() == hits.max():
        return 1 - 0.025 ** (1 / len(hits))
    return ratio_ci95(hits, np.ones(len(hits)), episodes)


def upper_bound95(failures: int, episodes: int) -> float:
    """The highest failure rate that the count leaves plausible (Clopper-Pearson, one-sided)."""
    return (
        1.0 if failures == episodes else float(betaincinv(failures + 1, episodes - failures, 0.95))
    )


def summarise_returns(returns: np.ndarray) -> dict[str, float | None]:
    """The three figures that `result.json` gives for any policy."""
    return {
        "return_mean": float(np.mean(returns)),
        "return_ci95": ci95(returns),
        "episodes": len(returns),
    }
