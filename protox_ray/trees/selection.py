"""Choosing among finished trees, on selection episodes that no candidate raced on."""

from collections.abc import Sequence
from dataclasses import dataclass

from protox_ray.rollouts.episodes import Trace
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.exploration import EXPLORATION_EPISODES_START
from protox_ray.trees.judge import Judge, Scored, race
from protox_ray.trees.reference import Reference
from protox_ray.trees.simplify import TOLERANCES, simplify
from protox_ray.trees.tree import Tree
from protox_ray.trees.verdict import verdict_of

SIMPLIFY_STATES = 40_000
# A simpler tree may earn this share of ε less than the one that it came from.
SIMPLIFY_SLACK = 0.05


@dataclass(frozen=True)
class Selection:
    """`seeds` begin with those on which the `reference` has the agent's returns."""

    judge: Judge
    reference: Reference
    seeds: Sequence[int]
    seed: int

    def best_of(self, trees: Sequence[Tree]) -> Scored:
        returns = self.judge.returns(trees, self.seeds)
        best = int(returns.mean(axis=1).argmax())
        return Scored(trees[best], returns[best])

    def matches(self, scored: Scored) -> bool:
        agent, epsilon = self.reference.final_returns, self.reference.epsilon
        return verdict_of(scored.returns[: len(agent)], agent, epsilon) != "falls short"

    def simplest(self, original: Scored) -> Tree:
        """The boldest simplification that plays as well. It is played as it will be printed."""
        met = self._states_met_by(original.tree)
        floor = Scored(original.tree, original.returns - SIMPLIFY_SLACK * self.reference.epsilon)
        matched = self.matches(original)
        for tolerance in TOLERANCES[:-1]:
            simpler = simplify(original.tree, met.states, tolerance, met.masks)
            played = race([simpler], self.judge, self.seeds, rival=floor)
            if played and played.mean >= floor.mean and self.matches(played) >= matched:
                return simpler
        return simplify(original.tree, met.states, TOLERANCES[-1], met.masks)

    def _states_met_by(self, tree: Tree) -> Trace:
        """Mostly in its own play, and some in the agent's."""
        count = max(2, len(self.seeds) // 4)
        seeds = episode_seeds(self.seed, Split.TRAIN, count, EXPLORATION_EPISODES_START)
        rng = generator(self.seed, Purpose.SAMPLES, 0)
        own = self.judge.visits(tree, seeds).draw(SIMPLIFY_STATES, rng)
        return own + self.reference.visited.draw(SIMPLIFY_STATES // 4, rng)
