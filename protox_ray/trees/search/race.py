"""Comparing trees by playing them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from protox_ray.intervals import ci95
from protox_ray.rollouts.runner import Runner
from protox_ray.trees.model.tree import Tree

# After each share of the episodes, the share of the candidates that plays on.
Eliminations = tuple[tuple[float, float], ...]
ELIMINATIONS: Eliminations = ((0.06, 0.4), (0.2, 0.2), (0.5, 0.1), (1.0, 0.0))
HALVING: Eliminations = ((0.2, 0.5), (0.5, 0.25), (1.0, 0.0))
# No candidate is dropped on fewer episodes than this.
LEAST_EPISODES = 4


@dataclass(frozen=True)
class Scored:
    """A tree with its return on each selection episode."""

    tree: Tree
    returns: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.returns.mean())


def race(
    trees: Sequence[Tree],
    evaluator: Runner,
    seeds: Sequence[int],
    rival: Scored | None = None,
    eliminations: Eliminations = ELIMINATIONS,
    least_episodes: int = LEAST_EPISODES,
) -> Scored | None:
    """The best of `trees`, played on all the seeds; None if they are all hopeless beside `rival`.

    The field narrows in stages, so most trees play a few episodes only. A stage ends before
    anything is decided, which keeps the winner independent of how the work was spread.
    """
    field = list(trees)
    returns = np.empty((len(field), 0))
    for share, survivors in eliminations:
        played, upto = returns.shape[1], episodes_until(share, len(seeds), least_episodes)
        if evaluator.budget.limit is None:  # a vector environment plays a whole batch in any case
            upto = min(upto + -upto % evaluator.interface.copies, len(seeds))
        if upto > played:
            returns = np.hstack([returns, evaluator.returns(field, seeds[played:upto])])
        ranked = np.argsort(-returns.mean(axis=1), kind="stable")
        kept = list(ranked[: max(1, round(survivors * len(trees)))])
        if rival is not None and upto < len(seeds):
            kept = [i for i in kept if not is_hopeless(returns[i] - rival.returns[:upto])]
        if not kept:
            return None
        field, returns = [field[i] for i in kept], returns[kept]
    return Scored(field[0], returns[0])


def episodes_until(share: float, episodes: int, least: int = LEAST_EPISODES) -> int:
    """How many of a race's episodes have been played at the elimination after this share."""
    return max(ceil(share * episodes), min(least, episodes))


def episodes_in_race(trees: int, seeds: int, eliminations: Eliminations, copies: int = 1) -> int:
    """The most that it plays, where episodes go in batches of `copies`."""
    field, played, episodes = trees, 0, 0
    for share, survivors in eliminations:
        upto = ceil(episodes_until(share, seeds) / copies) * copies
        episodes += field * (upto - played)
        field, played = max(1, round(survivors * trees)), upto
    return episodes


def is_hopeless(lead: np.ndarray) -> bool:
    """Whether the whole interval of a paired lead lies under zero."""
    return lead.mean() + (ci95(lead) or 0.0) < 0
