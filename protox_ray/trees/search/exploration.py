"""The search at one depth: fit, play, label what the tree met, and fit again (Section II-C)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from protox_ray.agents.policy import Agent
from protox_ray.rollouts.episodes import Trace
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.learn.learners import grow_candidates, optimised, smaller_trees, within
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.vocabulary import Vocabulary
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.irrelevant_features import Group, bystanders_among
from protox_ray.trees.search.race import ELIMINATIONS, Eliminations, Evaluator, Scored, race
from protox_ray.trees.search.samplers import SAMPLERS, labeller_for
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
    """What a search needs.

    Attributes:
        hard_seeds: Episodes in which earlier trees failed. Candidates race on them too.
        bystanders: Features on which the agent hasn't been seen to act.
    """

    agent: Agent
    evaluator: Evaluator
    workers: Map
    settings: TreeSettings
    seed: int
    eliminations: Eliminations = ELIMINATIONS
    hard_seeds: tuple[int, ...] = ()
    bystanders: tuple[Group, ...] = ()

    @property
    def vocabulary(self) -> Vocabulary:
        allowed = Vocabulary.of(self.agent.interface.features or (), self.settings)
        acted_on = allowed.without(set(chain(*self.bystanders)))
        return acted_on if acted_on.columns else allowed

    def suspecting(self, samples: Samples) -> "Exploration":
        """With the bystanders of the first samples. Only the sparse learner asks for them."""
        suspects = self.vocabulary.groups if self.settings.learner == "sparse" else []
        return replace(self, bystanders=tuple(suspects)).checked(samples)

    def checked(self, samples: Samples) -> "Exploration":
        """Without the bystanders that the agent does act on in these further samples."""
        if not (self.bystanders and len(samples)):
            return self
        rng = generator(self.seed, Purpose.DEPENDENCE, len(samples))
        left = bystanders_among(self.bystanders, self.agent, samples, rng)
        return replace(self, bystanders=tuple(left))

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

    def race_seeds(self, depth: int, attempt: int) -> list[int]:
        seeds = episode_seeds(self.seed, Split.SELECT, self.settings.select_episodes)
        if not self.hard_seeds:
            return seeds
        # Mixed in, since the first few episodes decide who plays on.
        rng = generator(self.seed, Purpose.MENDING, depth, attempt)
        return rng.permutation([*seeds, *self.hard_seeds]).tolist()

    def rounds(self, samples: Samples, depth: int, attempt: int = 0) -> Iterator[Round]:
        """Yield after each round, so that a caller who stops early still has the best so far."""
        sampler = SAMPLERS[self.settings.sampler]
        seeds = self.race_seeds(depth, attempt)
        best: Scored | None = None
        explorer: Scored | None = None
        search = self.checked(samples[sampler.first_count(self.settings) :])
        for index in range(self.round_count):
            if explorer is not None:
                met = self.explore(explorer.tree, index, (depth, attempt))
                samples, search = samples + met, search.checked(met)
            trees = search.candidates(samples, depth, (self.seed, attempt, index), explorer)
            rival = best if sampler.follows_best else None
            winner = race(trees, self.evaluator, seeds, rival, self.eliminations)
            # On a tie the later tree wins: it has learnt from more of the earlier ones' mistakes.
            if winner is not None and (best is None or winner.mean >= best.mean):
                best = winner
            assert best is not None
            explorer = best if sampler.follows_best else winner
            yield Round(index, winner, best, samples)

    def smaller_than(self, tree: Tree, samples: Samples) -> list[Tree]:
        """Trees like this one with fewer terms and leaves, if the learner can make them."""
        if self.settings.learner != "sparse":
            return []
        # The search may have cleared a bystander that this tree reads.
        read = tree.weights[tree.splits].any(axis=0)
        unread = tuple(group for group in self.bystanders if not read[list(group)].any())
        vocabulary = replace(self, bystanders=unread).vocabulary
        return smaller_trees(tree, samples, vocabulary, generator(self.seed, Purpose.FIT))

    def candidates(
        self, samples: Samples, depth: int, key: tuple[int, ...], explorer: Scored | None = None
    ) -> list[Tree]:
        """The trees of one round. Sparse ones come smallest first, which wins them a tie."""
        actions, vocabulary = self.agent.interface.actions, self.vocabulary
        trees = grow_candidates(
            samples, actions, vocabulary, depth, self.settings, key, self.workers
        )
        rng = generator(self.seed, Purpose.FIT, depth, *key[1:], len(trees))
        most, sparse = self.settings.max_parameters, self.settings.learner == "sparse"
        if sparse:  # one candidate is the tree that explored, taught as a whole by what it met
            better = optimised(explorer.tree if explorer else trees[0], samples, vocabulary, rng)
            trees = [*(trees[:-1] or trees), better]
        trees = [within(tree, most, samples, vocabulary, rng) for tree in trees]
        return sorted(trees, key=lambda tree: tree.parameters) if sparse else trees

    def explore(self, tree: Tree, index: int, key: tuple[int, int]) -> Samples:
        """States that a tree meets in round `index` of the search `key`, labelled by the agent."""
        count = max(2, round(EXPLORATION_SHARE * self.settings.select_episodes))
        start = EXPLORATION_EPISODES_START + index * count
        seeds = episode_seeds(self.seed, Split.TRAIN, count, start)
        visited = self.evaluator.visits(tree, seeds, labeller_for(self.agent.policy))
        rng = generator(self.seed, Purpose.SAMPLES, *key, index)
        met = visited.draw(self.settings.round_samples, rng)
        return SAMPLERS[self.settings.sampler].label(self.agent.policy, met)
