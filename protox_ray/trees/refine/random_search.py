"""Improving a linear tree on the return itself, by random search (Salimans et al., 2017).

Unlike CMA-ES, it keeps no covariance, so hundreds of parameters cost it nothing but episodes.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np

from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.coordinates import Coordinates
from protox_ray.trees.refine.driver import Refinement

# Each generation plays this many directions both ways.
DIRECTIONS = 8
# Candidates play several episodes each where the steps would last more generations than this.
GENERATIONS, MOST_EPISODES, MOST_GENERATIONS = 120, 32, 600
# The noise, in spreads, grows while the middle half of the returns spans less than this share of
# the agent's lead over random play, and otherwise shrinks.
FIRST_NOISE, NOISE_RANGE, NOISE_CHANGE, VARIATION = 0.02, (0.01, 0.3), 1.15, 0.06
# A step as a share of the noise: at first, and when the steps run out.
RATES = (1.0, 0.5)
# The centre wanders about the best place, so this last share of its way is averaged.
AVERAGED = 0.3
CHECKS = 5
TRAINING_EPISODES_START = 2_000_000


def random_search(
    coordinates: Coordinates, steps: float, refinement: Refinement
) -> Iterator[Tree | None]:
    """From the best tree so far."""
    selection, constraint = refinement.selection, refinement.constraint
    evaluator, reference = selection.evaluator, selection.reference
    centre = coordinates.vectors[refinement.best.tree]
    episodes = int(
        np.clip(steps / (GENERATIONS * 2 * DIRECTIONS * reference.length), 1, MOST_EPISODES)
    )
    rng = generator(selection.seed, Purpose.REFINEMENT)
    noise, spent, done = FIRST_NOISE, 0, 0.0
    centres: list[np.ndarray] = []
    while done < 1:
        first, before = TRAINING_EPISODES_START + len(centres) * episodes, evaluator.steps
        seeds = evaluator.interface.episode_seeds(selection.seed, DataSplit.TRAIN, episodes, first)
        directions = rng.standard_normal((DIRECTIONS, len(centre)))
        moves = (sign * noise * direction for direction in directions for sign in (1, -1))
        returns = evaluator.returns([coordinates.tree_at(centre + move) for move in moves], seeds)
        pairs = returns.mean(axis=1).reshape(DIRECTIONS, 2)
        step = noise * np.interp(done, (0, 1), RATES) * ascent(pairs, directions)
        centre = constraint.projected(centre + step, coordinates.tree_at, coordinates.origin)
        span = np.ptp(np.quantile(pairs, [0.25, 0.75]))
        change = NOISE_CHANGE if span < VARIATION * abs(reference.lead) else 1 / NOISE_CHANGE
        noise, spent = np.clip(noise * change, *NOISE_RANGE), spent + evaluator.steps - before
        centres.append(centre)
        was, done = done, min(max(spent / steps, len(centres) / MOST_GENERATIONS), 1)
        average = np.mean(centres[-ceil(AVERAGED * len(centres)) :], axis=0)
        is_due = int(CHECKS * done) > int(CHECKS * was)
        yield coordinates.rounded_at(average, constraint) if is_due else None


def ascent(pairs: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`Σ (u₊ − u₋)·δ / (n·σᵤ)`, where `u` is a return's rank, so that one crash doesn't decide it.

    Args:
        pairs: The returns (n, 2) along and against each of the `directions`.
    """
    ranks = (pairs[..., None] > pairs.ravel()).sum(axis=2)
    return (ranks[:, 0] - ranks[:, 1]) @ directions / (len(pairs) * ranks.std() or 1)
