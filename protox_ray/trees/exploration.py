"""The search at one depth: fit, play, label what the tree met, and fit again (Section II-C)."""

from collections.abc import Iterator
from dataclasses import dataclass

from protox_ray.agents.policy import Agent
from protox_ray.rollouts.episodes import Trace
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.judge import ELIMINATIONS, Eliminations, Judge, Scored, race
from protox_ray.trees.learners import grow_candidates
from protox_ray.trees.samplers import SAMPLERS, rider_for
from protox_ray.trees.samples import Samples
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# Trees explore in training episodes numbered from here, apart from those that the agent played.
EXPLORATION_EPISODES_START = 1_000_000
# A round explores for this share of the number of selection episodes.
EXPLORATION_SHARE = 0.1


@dataclass(frozen=True)
class Round:
    """The state of a search after one round.

    Attributes:
        winner: The best of this round's candidates, unless all were dropped as hopeless.
        best: The best of all rounds so far.
    """

    index: int
    winner: Scored | None
    best: Scored
    samples: Samples


@dataclass(frozen=True)
class Exploration:
    """`hard_seeds` are episodes in which earlier trees failed. Candidates race on them too."""

    agent: Agent
    judge: Judge
    workers: Map
    settings: TreeSettings
    seed: int
    eliminations: Eliminations = ELIMINATIONS
    hard_seeds: tuple[int, ...] = ()

    @property
    def round_count(self) -> int:
        return SAMPLERS[self.settings.sampler].rounds(self.settings) + 1

    def first_samples(self, visited: Trace) -> Samples:
        """What the first fit learns from, given the states of the agent's training episodes."""
        sampler = SAMPLERS[self.settings.sampler]
        rng = generator(self.seed, Purpose.SAMPLES)
        states = sampler.first(
            visited, sampler.first_count(self.settings), self.agent.interface, rng
        )
        return sampler.label(self.agent.policy, states)

    def rounds(self, samples: Samples, depth: int, attempt: int = 0) -> Iterator[Round]:
        """Yield after each round, so that a caller who stops early still has the best so far."""
        sampler = SAMPLERS[self.settings.sampler]
        seeds = episode_seeds(self.seed, Split.SELECT, self.settings.select_episodes)
        if self.hard_seeds:  # mixed in, since the first few episodes decide who plays on
            rng = generator(self.seed, Purpose.MENDING, depth, attempt)
            seeds = rng.permutation([*seeds, *self.hard_seeds]).tolist()
        best: Scored | None = None
        explorer: Scored | None = None
        for index in range(self.round_count):
            if explorer is not None:
                met = self._explore(explorer, index, (depth, attempt))
                samples += sampler.label(self.agent.policy, met)
            key = (self.seed, attempt, index)
            trees = grow_candidates(
                samples, self.agent.interface.actions, depth, self.settings, key, self.workers
            )
            rival = best if sampler.follows_best else None
            winner = race(trees, self.judge, seeds, rival, self.eliminations)
            # On a tie the later tree wins: it has learnt from more of the earlier ones' mistakes.
            if winner is not None and (best is None or winner.mean >= best.mean):
                best = winner
            assert best is not None
            explorer = best if sampler.follows_best else winner
            yield Round(index, winner, best, samples)

    def _explore(self, explorer: Scored, index: int, key: tuple[int, int]) -> Trace:
        count = max(2, round(EXPLORATION_SHARE * self.settings.select_episodes))
        start = EXPLORATION_EPISODES_START + index * count
        seeds = episode_seeds(self.seed, Split.TRAIN, count, start)
        visited = self.judge.visits(explorer.tree, seeds, rider_for(self.agent.policy))
        rng = generator(self.seed, Purpose.SAMPLES, *key, index)
        return visited.draw(self.settings.round_samples, rng)
