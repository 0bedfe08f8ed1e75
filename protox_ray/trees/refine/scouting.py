"""A start for refinement where imitation gives none: the one-feature rule that plays best.

An agent that sees pictures may act in a way that no small tree on its game's objects can follow.
The imitating trees then lose every point, and so do all their neighbours, so there is no slope to
climb. A rule such as "move towards the ball" is nothing like that agent, but it can be improved.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np

from protox_ray.envs.actions import Choice
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.model.leaves import Leaves
from protox_ray.trees.model.tree import LEAF, Tree
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.selection import Selection

# Imitation has failed where it keeps less than this share of the agent's lead over random play.
FAILED = 0.5
# The first episode of a race may take this share of refinement's steps.
SHARE_OF_STEPS = 0.1
# Where the best rule's thresholds are tried again, among the states of its own play.
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
OWN_EPISODES = 4


def scouted(best: Scored, dagger: Dagger, selection: Selection, steps: int) -> Scored:
    """`best`, unless that is a failed imitation and a rule on one feature earns more.

    Each number is split at its median, with each two actions. The winner's feature is then tried
    with other thresholds, and with a third action between two of them.
    """
    reference, kind = selection.reference, best.tree.kind
    lead = reference.final_returns.mean() - reference.random_return
    if best.mean - reference.random_return >= FAILED * lead or not isinstance(kind.actions, Choice):
        return best
    taught = labelled(dagger.agent.policy, reference.visited)
    actions, medians = np.unique(taught.actions).tolist(), np.median(taught.states, axis=0)
    stumps = [
        _Rule(column, (medians[column],), pair)
        for column, pair in product(dagger.learner.allowed.numbers, permutations(actions, 2))
    ]
    length = np.mean([episode.steps for episode in reference.test])
    most = int(SHARE_OF_STEPS * steps / length)
    if not (stumps and most):
        return best
    as_tree = partial(_as_tree, kind, len(medians))
    winner = _winner(stumps, as_tree, selection, most)
    column, _, (low, high) = winner
    cuts = np.unique(np.quantile(own_states(as_tree(winner), selection)[:, column], QUANTILES))
    variants = [_Rule(column, (cut,), (low, high)) for cut in cuts]
    if dagger.settings.depths[-1] > 1:
        bands = product(combinations(cuts, 2), sorted(set(actions) - {low, high}))
        variants += [_Rule(column, ends, (low, middle, high)) for ends, middle in bands]
    trees = map(as_tree, (winner, _winner(variants, as_tree, selection, most)))
    return max(best, selection.best_of(list(trees)), key=lambda scored: scored.mean)


def own_states(tree: Tree, selection: Selection) -> np.ndarray:
    """A rule that is unlike the agent meets other states than the agent does."""
    seeds = episode_seeds(selection.seed, Split.TRAIN, OWN_EPISODES)
    return selection.evaluator.visits(tree, seeds).states


class _Rule(NamedTuple):
    """The `actions` in the spans that rising `cuts` make of one feature, from the lowest up."""

    column: int
    cuts: tuple[float, ...]
    actions: tuple[int, ...]


def _winner(
    rules: list[_Rule], as_tree: Callable[[_Rule], Tree], selection: Selection, most: int
) -> _Rule:
    """Successive halving of `most` of the rules, with more episodes as the field narrows."""
    drawn = generator(selection.seed, Purpose.REFINEMENT).permutation(len(rules))[:most]
    field, totals, played = [rules[index] for index in drawn], np.zeros(len(drawn)), 0
    while len(field) > 1:
        count = max(1, min(most, 2 * len(drawn)) // (2 * len(field)))
        seeds = episode_seeds(selection.seed, Split.TRAIN, count, played)
        totals += selection.evaluator.returns(list(map(as_tree, field)), seeds).sum(axis=1)
        kept = np.argsort(-totals, kind="stable")[: len(field) // 2]
        field, totals, played = [field[index] for index in kept], totals[kept], played + count
    return field[0]


def _as_tree(kind: Leaves, width: int, rule: _Rule) -> Tree:
    """Split `2i` has the leaf of span `i` below it, and the higher spans above."""
    size = 2 * len(rule.cuts) + 1
    splits, leaves = np.arange(0, size - 1, 2), [*range(1, size, 2), size - 1]
    weights, thresholds = np.zeros((size, width)), np.zeros(size)
    children, values = np.full((size, 2), LEAF), np.zeros((size, kind.width))
    weights[splits, rule.column], thresholds[splits] = 1, rule.cuts
    children[splits] = splits[:, None] + [1, 2]
    values[leaves] = [kind.from_json({"action": action}) for action in rule.actions]
    return Tree(weights, thresholds, children, values, kind)
