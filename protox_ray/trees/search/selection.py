"""Choosing among finished trees, on selection episodes that no candidate raced on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from protox_ray.intervals import upper_bound95
from protox_ray.rollouts.episodes import Trace
from protox_ray.rollouts.runner import Runner
from protox_ray.rollouts.verdict import verdict_of
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.model.simplify import TOLERANCES, simplify
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.dagger import EXPLORATION_EPISODES_START
from protox_ray.trees.search.race import Scored, is_hopeless, race
from protox_ray.trees.search.reference import Reference
from protox_ray.workers import chunks

SIMPLIFY_STATES = 40_000
# A simpler tree may earn this share of ε less than the one that it came from.
SIMPLIFY_SLACK = 0.05
# Failures in more of the episodes than this show in any race, and need no mending of their own.
RARE_FAILURES = 0.05
STRESS_CHUNK = 5000
# A tree is screened on this share of the agent's episodes, but on no fewer than this many.
SCREENING_SHARE, LEAST_SCREENING = 0.2, 8


@dataclass(frozen=True)
class Selection:
    """Selection episodes, and what is decided on them.

    Attributes:
        seeds: They begin with those on which the `reference` has the agent's returns.
        stress_seeds: Very many more, where a compiled loop makes them cheap.
    """

    evaluator: Runner
    reference: Reference
    seeds: Sequence[int]
    seed: int
    stress_seeds: Sequence[int] = ()

    def best_of(self, trees: Sequence[Tree]) -> Scored:
        returns = self.evaluator.returns(trees, self.seeds)
        best = int(returns.mean(axis=1).argmax())
        return Scored(trees[best], returns[best])

    def screened(self, tree: Tree) -> Scored:
        """The tree on the first few episodes, and on the rest unless it then has no hope."""
        agent, epsilon = self.reference.final_returns, self.reference.epsilon
        count = max(LEAST_SCREENING, round(SCREENING_SHARE * len(agent)))
        first = replace(self, seeds=self.seeds[: min(count, len(agent))]).best_of([tree])
        hopeless = is_hopeless(first.returns - agent[:count] + epsilon)
        return first if hopeless else self.completed(first)

    def completed(self, scored: Scored) -> Scored:
        """A tree that has played the first of these episodes, with the rest played too."""
        if not (rest := self.seeds[len(scored.returns) :]):
            return scored
        more = self.evaluator.returns([scored.tree], rest)
        return Scored(scored.tree, np.append(scored.returns, more))

    def matches(self, scored: Scored) -> bool:
        agent, epsilon = self.reference.final_returns, self.reference.epsilon
        returns = scored.returns[: len(agent)]  # fewer, if it was screened out
        return verdict_of(returns, agent[: len(returns)], epsilon) != "falls short"

    def is_as_good(self, other: Scored, scored: Scored) -> bool:
        """Whether `other` matches the agent, or else earns no less than a tree that doesn't."""
        return self.matches(other) or (not self.matches(scored) and other.mean >= scored.mean)

    def failures(self, scored: Scored, give_up_past: float = np.inf) -> list[int]:
        """The seeds from which a tree fails, worst first."""
        mark = self.reference.outlier_mark
        failed = [pair for pair in zip(scored.returns, self.seeds, strict=True) if pair[0] < mark]
        for seeds in chunks(self.stress_seeds, STRESS_CHUNK):
            if len(failed) > give_up_past:
                break
            (returns,) = self.evaluator.returns([scored.tree], seeds)
            failed += [
                (returns[row], seeds[row]) for row in np.flatnonzero(returns < mark).tolist()
            ]
        return [seed for _, seed in sorted(failed)]

    def rare_failures(self, scored: Scored) -> list[int]:
        """`failures`, if there are more than the agent has, and yet too few to show in a race."""
        most = RARE_FAILURES * (len(self.seeds) + len(self.stress_seeds))
        failing = self.failures(scored, give_up_past=most)
        return failing if self.are_too_many(failing) and len(failing) <= most else []

    def are_too_many(self, failing: list[int]) -> bool:
        """Whether a tree fails more often than the agent surely does."""
        agent = self.reference.final_returns >= self.reference.outlier_mark
        least_rate = 1 - upper_bound95(int(agent.sum()), len(agent))
        return len(failing) > least_rate * (len(self.seeds) + len(self.stress_seeds))

    def simplest(
        self,
        original: Scored,
        smaller: Sequence[Tree] = (),
        allows: Callable[[Tree], bool] = lambda _: True,
    ) -> Scored:
        """The boldest simplification that plays as well. It is played as it will be printed.

        The first of the `smaller` trees that plays as well is simplified in the original's place.
        """
        tree = (self._first_as_good(smaller, original) or original).tree
        met = self.states_met_by(tree)
        *bold, plain = (partial(simplify, tree, met.states, t, met.masks) for t in TOLERANCES)
        found = self._first_as_good(filter(allows, (make() for make in bold)), original)
        return found or self.best_of([plain()])

    def _first_as_good(self, trees: Iterable[Tree], original: Scored) -> Scored | None:
        reference = self.reference
        floor = Scored(original.tree, original.returns - SIMPLIFY_SLACK * reference.epsilon)
        matched, used = self.matches(original), _choices_made(original.tree, reference.visited)
        for tree in trees:
            if (used & ~_choices_made(tree, reference.visited)).any():
                continue  # a rare action may be there for a danger that these episodes never met
            played = race([tree], self.evaluator, self.seeds, rival=floor)
            if played and played.mean >= floor.mean and self.matches(played) >= matched:
                return played
        return None

    def own_states(self, tree: Tree) -> np.ndarray:
        """From a few training episodes. A tree that is unlike the agent meets other states."""
        return self.evaluator.visits(
            tree, self.evaluator.interface.episode_seeds(self.seed, DataSplit.TRAIN, 4)
        ).states

    def states_met_by(self, tree: Tree) -> Trace:
        """Mostly in its own play, and some in the agent's."""
        count = max(2, len(self.seeds) // 4)
        seeds = self.evaluator.interface.episode_seeds(
            self.seed, DataSplit.TRAIN, count, EXPLORATION_EPISODES_START
        )
        rng = generator(self.seed, Purpose.SAMPLES, 0)
        own = self.evaluator.visits(tree, seeds).draw(SIMPLIFY_STATES, rng)
        return own + self.reference.visited.draw(SIMPLIFY_STATES // 4, rng)


def _choices_made(tree: Tree, met: Trace) -> np.ndarray:
    """Which discrete actions a tree takes in some of these states."""
    actions = tree.kind.actions
    taken = actions.targets(tree.act(met.states, met.masks))
    return np.logical_and(taken.any(axis=0), actions.discrete)
