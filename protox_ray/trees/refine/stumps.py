"""A start for refinement where imitation gives none: the one-feature rule that plays best.

An agent that sees pictures may act in a way that no small tree on its game's objects can follow.
The imitating trees then lose every point, and so do all their neighbours, so there is no slope to
climb. A rule such as "move towards the ball" is nothing like that agent, but it can be improved.

From a MountainCar stump that always pushes one way, 3 million steps of CMA-ES stay at −200, and
reach −110 after this.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np

from protox_ray.envs.actions import Choice
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.progress import Advance, ignore
from protox_ray.rollouts.episodes import Episode
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.model.tree import Split, Tree, joined
from protox_ray.trees.refine.driver import Refinement
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.noisy_tree import leaf_holding
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import race

# Imitation has failed where it keeps less than this share of the agent's lead over random play.
FAILED = 2 / 3
# The first episode of a race may take this share of refinement's steps.
SHARE_OF_STEPS = 0.1
# A third of the field plays on each time that its episodes double, from one.
EPISODES, THIRDS = 8, ((1 / 8, 1 / 3), (1 / 4, 1 / 9), (1 / 2, 1 / 27), (1.0, 0.0))


@dataclass(frozen=True)
class _Discounting(JournalledRunner):
    """Its returns are discounted. All stumps may lose every point, and the best loses slowest."""

    discount: float = 1.0

    def returns(
        self, policies: Sequence[Any], seeds: Sequence[int], advance: Advance = ignore
    ) -> np.ndarray:
        def play() -> np.ndarray:
            played = self.play(policies, seeds, traced=True, advance=advance)
            return np.array([list(map(self._discounted, episodes)) for episodes in played])

        return self.recalled(f"discounted {list(seeds)}", policies, play)

    def _discounted(self, episode: Episode) -> float:
        if episode.trace is None or episode.trace.rewards is None:  # the agent had no turn
            return episode.total
        return float(episode.trace.rewards @ self.discount ** np.arange(episode.steps))


def best_stump(dagger: Dagger, refinement: Refinement) -> Iterator[Tree]:
    """Nothing, unless imitation has failed. Numbers are split at their medians."""
    best, selection, taught = refinement.best, refinement.selection, refinement.constraint.samples
    reference, evaluator = selection.reference, selection.evaluator
    failed = best.mean - reference.random_return < FAILED * reference.lead
    if not (failed and isinstance(best.tree.kind.actions, Choice)):
        return
    # Most rules play as badly as that tree, whose episodes may be far shorter than the agent's.
    seeds = evaluator.interface.episode_seeds(selection.seed, DataSplit.TRAIN, EPISODES)
    length = min(len(evaluator.visits(best.tree, seeds[:2])) / 2, reference.length)
    most = int(SHARE_OF_STEPS * refinement.steps / length)
    leaves = [leaf_holding(action, best.tree) for action in np.unique(taught.actions)]
    medians = np.median(made_finite(taught.states), axis=0).astype(float)
    choices = list(product(dagger.learner.allowed.numbers, permutations(leaves, 2)))
    drawn = generator(selection.seed, Purpose.REFINEMENT).permutation(len(choices))[:most]
    stumps = (
        joined(Split(np.eye(1, len(medians), column)[0], medians[column]), *pair)
        for column, pair in map(choices.__getitem__, drawn)
    )
    if field := list(filter(dagger.settings.allows, stumps)):
        if isinstance(evaluator, JournalledRunner):  # compiled tasks keep no rewards
            evaluator = _Discounting.of(evaluator, discount=1 - 1 / (length + 1))
        won = race(field, evaluator, seeds, eliminations=THIRDS, least_episodes=1)
        assert won is not None
        yield won.tree
