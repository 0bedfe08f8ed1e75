"""What a tree's rare mistakes teach the next search."""

from dataclasses import dataclass

import numpy as np

from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.exploration import Exploration
from protox_ray.trees.search.samplers import SAMPLERS, labeller_for

# What is rarer than this is lost among the samples, since a split looks at only some of them.
RARE = 0.02
# Each kind of lesson is repeated until it makes up this share of the samples.
EMPHASIS = 0.03
REPLAYED = 20
# Of the states of a failing episode, those are kept in which the tree errs most.
WORST_SHARE = 0.25


@dataclass(frozen=True)
class Lessons:
    """What a search starts from.

    Attributes:
        samples: With the states that earlier trees got wrong at great cost, many times over.
        hard_seeds: The episodes in which those trees failed. Candidates race on them too.
    """

    samples: Samples
    hard_seeds: tuple[int, ...] = ()

    def after(self, tree: Tree, failing: list[int], exploration: Exploration) -> "Lessons":
        """With the lessons of a tree whose `failing` episodes are listed, worst first."""
        rng = generator(exploration.seed, Purpose.MENDING, len(self.samples))
        mistakes = [_missed_rare_actions(tree, self.samples)]
        if failing := failing[:REPLAYED]:
            mistakes.append(_costly_mistakes(tree, failing, exploration, rng))
        count = max(1, round(EMPHASIS * len(self.samples)))
        repeated = [rows[rng.integers(len(rows), size=count)] for rows in mistakes if len(rows)]
        seeds = tuple(dict.fromkeys([*self.hard_seeds, *failing]))
        return Lessons(Samples.joined([self.samples, *repeated]), seeds)


def _missed_rare_actions(tree: Tree, samples: Samples) -> Samples:
    """The states of each rare action that the tree gets wrong more often than not."""
    actions = tree.kind.actions
    if not actions.discrete:
        return samples[:0]
    taken = actions.targets(samples.actions)
    followed = taken & actions.targets(tree.act(samples.states, samples.masks))
    missed = (taken.mean(axis=0) < RARE) & (2 * followed.sum(axis=0) < taken.sum(axis=0))
    return samples[np.flatnonzero(taken[:, missed].any(axis=1))]


def _costly_mistakes(
    tree: Tree, failing: list[int], exploration: Exploration, rng: np.random.Generator
) -> Samples:
    agent, settings = exploration.agent.policy, exploration.settings
    met = exploration.evaluator.visits(tree, failing, labeller_for(agent)).draw(
        settings.samples, rng
    )
    samples = SAMPLERS[settings.sampler].label(agent, met)
    gaps = tree.kind.actions.gaps(tree.act(samples.states, samples.masks), samples.actions)
    return samples[(gaps > 0) & (gaps >= np.quantile(gaps, 1 - WORST_SHARE))]
