"""DAgger (Ross et al., 2011): fit, play, have the agent label what the tree met, and fit again.

With candidates that race in each round, this is the paper's Iterative Exploration (Section II-C).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil

import numpy as np

from protox_ray.agents.policy import Agent, ScoringPolicy
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.episodes import Trace, returns_of, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.irrelevant_features import rechecked
from protox_ray.trees.search.measured_costs import Costs, measured_costs
from protox_ray.trees.search.race import ELIMINATIONS, Eliminations, Scored, race
from protox_ray.trees.search.reference import training_episodes
from protox_ray.trees.search.samplers import SAMPLERS, Jitter, Sampler, labeller_for
from protox_ray.trees.search.teacher import own_policy
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# Trees explore in training episodes numbered from here, apart from those that the agent played.
EXPLORATION_EPISODES_START = 1_000_000
# Where a time limit is this long and the tree doesn't last, it also plays this first share of some
# further episodes, which are numbered from here.
LONG_EPISODE, START_SHARE, STARTING_EPISODES_START = 500, 0.15, 50_000_000
# Those add this share to the steps of a round.
EXTRA_STEPS_SHARE = 0.5
# Where every step is learnt from, no more than this many are kept.
MOST_SAMPLES = 150_000
# An agent's scores make too little of its disasters. So the last mistake before one costs this many
# times more, and each earlier one this share of that. It spares a driver's tree a crash in four.
BLAME, BLAME_DECAY = 8.0, 0.8


@dataclass(frozen=True)
class Round:
    """An attempt after one of its rounds.

    Attributes:
        winner: The best of this round's candidates, unless all were dropped as hopeless.
        best: The best of all rounds so far.
        score: The return that stands for this round in a chart.
    """

    winner: Scored | None
    best: Scored
    score: float
    samples: Samples


class Dagger:
    """Feeds a learner with the agent's answers.

    Args:
        visited: The states of the agent's training episodes.
        agent_return: Its mean. An episode that the task ends with less is a failure.
        costs: What mistakes were measured to cost.

    Attributes:
        first: The samples from which an attempt starts.
    """

    def __init__(
        self,
        agent: Agent,
        learner: Learner,
        visited: Trace,
        evaluator: Runner,
        seed: int,
        workers: Map = map,
        eliminations: Eliminations = ELIMINATIONS,
        agent_return: float = -np.inf,
        costs: Costs | None = None,
    ) -> None:
        self._agent_return, self._costs = agent_return, costs
        self.agent, self.evaluator, self.seed = agent, evaluator, seed
        self.workers, self.eliminations, self._visited = workers, eliminations, visited
        self.settings: TreeSettings = learner.settings
        self.sampler: Sampler = SAMPLERS[self.settings.sampler]
        raced = self.settings.select_episodes
        self.race_seeds = evaluator.interface.episode_seeds(seed, DataSplit.SELECT, raced)
        added = self.settings.rounds * self.settings.round_samples
        count = max(self.settings.samples - added, self.settings.samples // 3)
        count = self.settings.samples if learner.keeps_samples else count
        first = self._sampled(count, generator(seed, Purpose.SAMPLES))
        self._jittered = Jitter(agent, first, learner.jitter * self.sampler.explores, seed)
        self.first = self._jittered(first)
        suspects = tuple(learner.permitted.groups) if learner.drops_irrelevant else ()
        self.learner = rechecked(replace(learner, irrelevant=suspects), agent, first, seed)

    def teaching(self, learner: Learner) -> "Dagger":
        """The same agent and episodes, for a learner that may be another."""
        if learner is self.learner:
            return self
        shared = self._visited, self.evaluator, self.seed, self.workers, self.eliminations
        return Dagger(self.agent, learner, *shared, self._agent_return, self._costs)

    def measure_costs(self, length: float) -> None:
        """For an agent without scores, by replays that take twice the steps of the samples."""
        settings, has_scores = (
            self.settings,
            isinstance(own_policy(self.agent.policy), ScoringPolicy),
        )
        if has_scores or not self.learner.weighs_mistakes or settings.require:
            return  # under rules, a deliberate mistake could break one
        count = int(2 * settings.samples / length)
        if costs := measured_costs(self.agent, self.evaluator, self.seed, count, length):
            self._costs, self.first = costs, replace(self.first, costs=costs(self.first))

    def rounds(
        self, samples: Samples, attempt: Attempt, hard_seeds: Sequence[int] = (), most: int = 0
    ) -> Iterator[Round]:
        """Yield after each round, so that a caller who stops early still has the best so far.

        Args:
            hard_seeds: Episodes in which earlier trees failed. Candidates race on them too.
            most: If set, how many rounds there are.
        """
        learner, met = self.learner, samples[len(self.first) :]
        if not learner.races:
            rounds = self.unraced(samples, attempt, self.settings.round_samples)
            yield from islice(rounds, most or learner.rounds(attempt.size))
            return
        seeds = self._with_hard_seeds(attempt, hard_seeds)
        best: Scored | None = None
        explorer: Tree | None = None
        for index in range(most or learner.rounds(attempt.size)):
            attempt.round = index
            if explorer is not None:
                samples += (met := self.explore(explorer, attempt))
            learner = rechecked(learner, self.agent, met, self.seed)
            trees = self._candidates(learner, samples, attempt, explorer)
            rival = best if self.sampler.follows_best else None
            winner = race(trees, self.evaluator, seeds, rival, self.eliminations)
            best = _better(winner, best)
            explorer = (best if self.sampler.follows_best else winner or best).tree
            usual = best.returns[~np.isin(seeds, hard_seeds)]
            yield Round(winner, best, float(usual.mean()), samples)

    def unraced(self, samples: Samples, attempt: Attempt, steps: int) -> Iterator[Round]:
        """Rounds without end, in each of which a tree explores for `steps` and is scored so."""
        learner, added = self.learner, samples[len(self.first) :]
        played = len(added) if learner.keeps_samples else 0  # past the earlier rounds' starts
        best: Scored | None = None
        while True:
            learner = rechecked(learner, self.agent, added, self.seed)
            (tree,) = learner.fit(samples, attempt, self.workers)
            latest, added = self._explore_at_once(tree, played, steps, attempt.rng)
            samples, played = samples + added, played + len(latest.returns)
            if learner.keeps_samples and len(samples) > MOST_SAMPLES:
                samples = samples.draw(MOST_SAMPLES, attempt.rng)
            attempt.round += 1
            yield Round(latest, best := _better(latest, best), latest.mean, samples)

    def explore(self, tree: Tree, attempt: Attempt) -> Samples:
        """The samples that a tree's play adds for the attempt's present round."""
        rng = generator(self.seed, Purpose.SAMPLES, attempt.size, attempt.number, attempt.round)
        if not self.sampler.explores:
            return self._sampled(self.settings.round_samples, rng)
        count = explored_episodes(self.settings)
        _, met = self._play(tree, attempt.round * count, count)
        return self.label(met, self.settings.round_samples, rng)

    def label(self, met: Trace, count: int, rng: np.random.Generator) -> Samples:
        """Up to `count` of these states, with the agent's answers."""
        return self._jittered(self._labelled(met.draw(count, rng)))

    def _explore_at_once(
        self, tree: Tree, played: int, wanted: int, rng: np.random.Generator
    ) -> tuple[Scored, Samples]:
        """The tree's returns in as many episodes as hold a round's samples, and those samples."""
        if self.learner.keeps_samples:
            return self._explore_keeping_all(tree, played, wanted)
        steps = wanted if self.settings.rounds and self.sampler.explores else 1
        returns, met = self._play(tree, played, 1)
        while len(met) < steps:
            count = min(ceil((steps - len(met)) * len(returns) / len(met)), 10 * len(returns))
            earned, more = self._play(tree, played + len(returns), count)
            returns, met = np.append(returns, earned), met + more
        if not self.settings.rounds:
            return Scored(tree, returns), self.first[:0]
        if not self.sampler.explores:
            return Scored(tree, returns), self._sampled(wanted, rng)
        ends_early = len(met) < len(returns) * self.evaluator.interface.horizon
        if ends_early and may_explore_starts(self.evaluator.interface, self.settings):
            met += self._starts(tree, played, int(EXTRA_STEPS_SHARE * wanted))
        return Scored(tree, returns), self.label(met, wanted, rng)

    def _starts(self, tree: Tree, played: int, steps: int) -> Trace:
        """Whole episodes have little of setting off. Nothing, if the tree doesn't fall there."""
        length = int(START_SHARE * self.evaluator.interface.horizon)
        count = ceil(steps / length)
        first = STARTING_EPISODES_START + played * count
        seeds = self.evaluator.interface.episode_seeds(self.seed, DataSplit.TRAIN, count, first)
        met = self.evaluator.cutting_at(length).visits(tree, seeds, labeller_for(self.agent.policy))
        return met if len(met) < count * length else met[:0]

    def _explore_keeping_all(self, tree: Tree, played: int, steps: int) -> tuple[Scored, Samples]:
        """The same with every state, where mistakes cost more shortly before a failure."""
        start = EXPLORATION_EPISODES_START + played
        episodes = training_episodes(
            tree, self.evaluator, self.seed, steps, start, self.agent.policy
        )
        samples = self._labelled(trace_of(episodes))
        if samples.costs is not None:
            blame = [
                (each.ending == "terminated" and each.total < self._agent_return)
                * BLAME_DECAY ** np.arange(each.steps)[::-1]
                for each in episodes
            ]
            weights = 1 + BLAME * np.concatenate(blame)[:, None]
            samples = replace(samples, costs=samples.costs * weights)
        return Scored(tree, returns_of(episodes)), samples

    def _play(self, tree: Tree, first: int, count: int) -> tuple[np.ndarray, Trace]:
        start = EXPLORATION_EPISODES_START + first
        seeds = self.evaluator.interface.episode_seeds(self.seed, DataSplit.TRAIN, count, start)
        return self.evaluator.returns_and_visits(tree, seeds, labeller_for(self.agent.policy))

    def _labelled(self, met: Trace) -> Samples:
        samples = self.sampler.label(self.agent.policy, met)
        return replace(samples, costs=self._costs(samples)) if self._costs else samples

    def _sampled(self, count: int, rng: np.random.Generator) -> Samples:
        states = self.sampler.draw(self._visited, count, self.agent.interface, rng)
        return self._labelled(states)

    def _with_hard_seeds(self, attempt: Attempt, hard_seeds: Sequence[int]) -> list[int]:
        if not hard_seeds:
            return self.race_seeds
        # Mixed in, since the first few episodes decide who plays on.
        rng = generator(self.seed, Purpose.MENDING, attempt.size, attempt.number)
        return rng.permutation([*self.race_seeds, *hard_seeds]).tolist()

    def _candidates(
        self, learner: Learner, samples: Samples, attempt: Attempt, explorer: Tree | None
    ) -> list[Tree]:
        """The trees of one round. The smallest comes first, which wins it a tie."""
        trees = learner.fit(samples, attempt, self.workers)
        rng = attempt.rng_of(len(trees))
        # One candidate is the tree that explored, taught as a whole by what it met.
        if better := learner.improved(explorer or trees[0], samples, rng):
            trees = [*(trees[:-1] or trees), better]
        limited = [learner.within_limit(tree, samples, rng) for tree in trees]
        return sorted(limited, key=lambda tree: tree.parameters)


def may_explore_starts(interface: Interface, settings: TreeSettings) -> bool:
    """Whether a round whose tree ends an episode early also plays the beginnings of many more."""
    is_long = interface.horizon >= LONG_EPISODE and not interface.capped
    return is_long and not settings.max_env_steps


def explored_episodes(settings: TreeSettings) -> int:
    """How many episodes the winner of a race plays for new samples."""
    return max(2, round(0.1 * settings.select_episodes))


def _better(later: Scored | None, earlier: Scored | None) -> Scored:
    """On a tie the later tree wins: it has learnt from more of the earlier ones' mistakes."""
    return max(filter(None, (later, earlier)), key=lambda scored: scored.mean)
