"""A start for refinement where imitation gives none: the one-feature rule that plays best.

An agent that sees pictures may act in a way that no small tree on its game's objects can follow.
The imitating trees then lose every point, and so do all their neighbours, so there is no slope to
climb. A rule such as "move towards the ball" is nothing like that agent, but it can be improved.

From a MountainCar stump that always pushes one way, 3 million steps of CMA-ES stay at −200, and
reach −110 after this. Pong's refined tree is this search's own rule.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations, product

import numpy as np

from protox_ray.envs.actions import Choice
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.model import tree as trees
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.driver import Refinement
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import race
from protox_ray.trees.search.selection import Selection

# Imitation has failed where it keeps less than this share of the agent's lead over random play.
FAILED = 0.5
# The first episode of a race may take this share of refinement's steps.
SHARE_OF_STEPS = 0.1
# The field halves as its episodes double, from one.
EPISODES, HALVING = 16, tuple((2**stage / 16, 0.5 ** (stage + 1)) for stage in range(5))
# Where the best rule's thresholds are tried again, among the states of its own play.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def best_stumps(dagger: Dagger, refinement: Refinement) -> Iterator[Tree]:
    """Nothing, unless imitation has failed.

    Each number is split at its median, with each two actions. The winner's feature is then tried
    with other thresholds, and with a third action between two of them.
    """
    best, selection, taught = refinement.best, refinement.selection, refinement.constraint.samples
    reference, settings = selection.reference, dagger.settings
    lead = reference.final_returns.mean() - reference.random_return
    failed = best.mean - reference.random_return < FAILED * lead
    most = int(SHARE_OF_STEPS * refinement.steps / reference.length)
    if not (failed and most and isinstance(best.tree.kind.actions, Choice)):
        return
    actions, medians = np.unique(taught.actions).tolist(), np.median(taught.states, axis=0)
    rule = partial(_rule, best.tree)
    choices = product(dagger.learner.allowed.numbers, permutations(actions, 2))
    stumps = {rule(column, [medians[column]], pair): (column, pair) for column, pair in choices}
    if not (allowed := [tree for tree in stumps if settings.has_room_for(tree.parameters)]):
        return
    yield (winner := _winner(allowed, selection, most))
    column, (low, high) = stumps[winner]
    cuts = np.unique(np.quantile(selection.own_states(winner)[:, column], QUANTILES))
    variants = [rule(column, [cut], (low, high)) for cut in cuts]
    if settings.depths[-1] > 1:
        bands = product(combinations(cuts, 2), sorted(set(actions) - {low, high}))
        variants += [rule(column, ends, (low, middle, high)) for ends, middle in bands]
    yield _winner([v for v in variants if settings.has_room_for(v.parameters)], selection, most)


def _winner(rules: list[Tree], selection: Selection, most: int) -> Tree:
    """Of `most` of the rules, drawn by chance."""
    drawn = generator(selection.seed, Purpose.REFINEMENT).permutation(len(rules))[:most]
    field, seeds = (
        [rules[i] for i in drawn],
        selection.evaluator.interface.episode_seeds(selection.seed, DataSplit.TRAIN, EPISODES),
    )
    won = race(field, selection.evaluator, seeds, eliminations=HALVING, least_episodes=1)
    assert won is not None
    return won.tree


def _rule(like: Tree, column: int, cuts: Sequence[float], actions: Sequence[int]) -> Tree:
    """The `actions` in the spans that rising `cuts` make of one feature, from the lowest up."""
    leaf, reading = like.compact(like.leaves[0]), np.eye(1, like.weights.shape[1], column)[0]
    *lower, tree = (replace(leaf, values=like.kind.from_json({"action": a})[None]) for a in actions)
    for cut, below in zip(cuts[::-1], lower[::-1], strict=True):
        tree = trees.joined(trees.Split(reading, cut), below, tree)
    return tree
