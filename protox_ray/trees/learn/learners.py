"""From labelled states to candidate trees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from protox_ray.envs.actions import Actions
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.cart import fit_cart
from protox_ray.trees.learn.growth import subsample
from protox_ray.trees.learn.opct import fit_opct
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.sparse import fit_sparse, with_leaves
from protox_ray.trees.learn.tao import optimise
from protox_ray.trees.learn.vocabulary import Vocabulary
from protox_ray.trees.model.leaves import leaves_for
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# The learners that take every column for a number, and grow a tree once.
GREEDY = {"opct": fit_opct, "cart": fit_cart}
# Sparse candidates take these in turn, so that return decides how many terms a task needs.
TERM_PRICES = (0.02, 0.005, 0.06, 0.0, 0.02, 0.2, 0.005, 0.06, 1.0, 0.0)
# A sparse tree is fitted to this many samples for each of its leaves.
LEAF_SAMPLE = 750
# In a search, a term or a leaf has to save this share of a tree's loss.
PRICE = 0.001
# A finished tree is optimised at each of these higher prices, in up to this many passes.
HIGHER_PRICES, PASSES = (0.001, 0.003, 0.01, 0.03, 0.1), 2
# A tree that is too large is optimised at prices that rise by this factor.
PRICE_RISE = 1.5


def grow_candidates(
    samples: Samples,
    actions: Actions,
    vocabulary: Vocabulary,
    depth: int,
    settings: TreeSettings,
    key: Sequence[int],
    workers: Map,
) -> list[Tree]:
    """Trees that differ by their random starts. `key` is the seed, then what tells rounds apart."""
    repeatable = settings.learner == "cart" and samples.importance is None
    keys = [(*key, index) for index in range(1 if repeatable else settings.candidates)]
    grow = partial(grow_tree, samples, actions, depth, settings.learner, vocabulary=vocabulary)
    return list(workers(grow, keys))


def grow_tree(
    samples: Samples,
    actions: Actions,
    depth: int,
    learner: str,
    key: Sequence[int],
    vocabulary: Vocabulary | None = None,
) -> Tree:
    """One tree: the learner chooses the splits, and the kind of leaf fills them.

    Without a `vocabulary`, every column is a number that may be read.
    """
    rng, width = generator(key[0], Purpose.FIT, depth, *key[1:]), samples.states.shape[1]
    vocabulary = vocabulary or Vocabulary(tuple(range(width)))
    samples = _by_importance(samples, rng)
    kind = leaves_for(actions, masked=samples.masks is not None)
    if learner in GREEDY:
        samples = vocabulary.read(samples)
        grown = GREEDY[learner](samples.states, actions.targets(samples.actions), depth, rng)
        tree = with_leaves(grown, kind, samples)
    else:
        samples = vocabulary.read(_enough(samples, 2**depth, rng))
        price = TERM_PRICES[sum(key[1:]) % len(TERM_PRICES)]
        tree = fit_sparse(samples, kind, vocabulary.packed(), depth, price, rng)
    return vocabulary.unpack(tree, width)


def optimised(
    tree: Tree,
    samples: Samples,
    vocabulary: Vocabulary,
    rng: np.random.Generator,
    price: float = PRICE,
    passes: int = 1,
) -> Tree:
    """A sparse tree improved as a whole, on as many of the samples as its size calls for."""
    samples = _enough(_by_importance(samples, rng), len(tree.leaves) + 2, rng)
    packed = replace(tree, weights=tree.weights[:, vocabulary.columns])
    better = optimise(packed, vocabulary.read(samples), vocabulary.packed(), price, rng, passes)
    return vocabulary.unpack(better, samples.states.shape[1])


def smaller_trees(
    tree: Tree, samples: Samples, vocabulary: Vocabulary, rng: np.random.Generator
) -> list[Tree]:
    """What is left of a sparse tree as its terms and leaves cost ever more, the smallest first."""
    trees = [tree]
    for price in HIGHER_PRICES:
        smaller = optimised(trees[-1], samples, vocabulary, rng, price, PASSES)
        if smaller.parameters < trees[-1].parameters:
            trees.append(smaller)
    return trees[:0:-1]


def within(
    tree: Tree, most: int | None, samples: Samples, vocabulary: Vocabulary, rng: np.random.Generator
) -> Tree:
    """The tree with at most `most` parameters, if need be by making its terms and leaves dearer."""
    price = PRICE
    while most is not None and tree.parameters > most and len(tree) > 1:
        tree, price = optimised(tree, samples, vocabulary, rng, price), price * PRICE_RISE
    return tree


def _enough(samples: Samples, leaves: int, rng: np.random.Generator) -> Samples:
    return samples[subsample(np.arange(len(samples)), LEAF_SAMPLE * leaves, rng)]


def _by_importance(samples: Samples, rng: np.random.Generator) -> Samples:
    if samples.importance is None or not samples.importance.any():
        return samples
    counts = rng.multinomial(len(samples), samples.importance / samples.importance.sum())
    return samples[np.arange(len(samples)).repeat(counts)]
