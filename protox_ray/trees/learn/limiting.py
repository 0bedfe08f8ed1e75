"""Bringing a tree with constant leaves under a limit on its parameters or its leaves."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from protox_ray.errors import ProtoxError
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.growth import as_table
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.sparse import leaf_for
from protox_ray.trees.learn.tao import PRICE, Objective, best_split, improved
from protox_ray.trees.model.tree import Tree, joined

PRICE_RISE = 2.0


def limited(
    tree: Tree, samples: Samples, allowed: AllowedFeatures, most: int, rng: np.random.Generator
) -> Tree:
    """The tree with at most `most` parameters.

    Optimising at rising prices takes it most of the way. But parts that are only of use together
    all go at one price, which can leave a bare leaf. So from the last tree that is too large, parts
    go one at a time, the cheapest first. Of all the trees met that fit, the best is kept.
    """
    samples = replace(samples, states=as_table(samples.states))
    gentle = dear = Objective.at(PRICE, tree, samples, allowed)

    @cache
    def loss(option: Tree) -> float:
        return float(gentle.losses(option, samples).sum())

    def loss_for_each_parameter(smaller: Tree) -> float:
        return (loss(smaller) - loss(tree)) / (tree.parameters - smaller.parameters)

    while (priced := improved(tree, samples, dear, rng)).parameters > most and len(priced) > 1:
        tree, dear = priced, replace(dear, price=dear.price * PRICE_RISE)
    fitting = [priced] if priced.parameters <= most else []
    while priced.parameters < most:
        cuts = [
            cut for cut in _cuts(tree, samples, gentle, rng) if cut.parameters < tree.parameters
        ]
        fitting += [cut for cut in cuts if cut.parameters <= most]
        if not (too_large := [cut for cut in cuts if cut.parameters > most]):
            break
        tree = min(too_large, key=loss_for_each_parameter)
    if not fitting:
        raise ProtoxError(f"--max-parameters {most} is too few: a leaf takes {priced.parameters}.")
    best = min(fitting, key=loss)
    better = improved(best, samples, gentle, rng)
    return better if better.parameters <= most and loss(better) <= loss(best) else best


def with_most_leaves(
    tree: Tree, samples: Samples, allowed: AllowedFeatures, most: int, rng: np.random.Generator
) -> Tree:
    """The best pruning that has at most `most` leaves, with its splits fitted again."""
    samples = replace(samples, states=as_table(samples.states))
    objective = Objective.at(PRICE, tree, samples, allowed)
    _, best = _prunings(tree, samples, objective, most)[-1]
    return improved(best, samples, objective, rng)


def _prunings(
    tree: Tree, samples: Samples, objective: Objective, most: int
) -> list[tuple[float, Tree]]:
    """The least loss and its tree, for at most 1, 2, … leaves (Bohanec and Bratko, 1994)."""
    leaf = leaf_for(samples, tree.kind)
    best = [(float(objective.losses(leaf, samples).sum()), leaf)]
    if tree.is_leaf(0):
        return best
    split, branches = tree.split_at(0), [tree.compact(child) for child in tree.children[0]]
    if (high := split.holds(samples.states)).all() or not high.any():
        return _prunings(branches[int(high[0])], samples, objective, most)
    below = _prunings(branches[0], samples[~high], objective, most)
    above = _prunings(branches[1], samples[high], objective, most)
    for extra in range(min(most, len(below) + len(above)) - 1):
        shares = range(max(0, extra + 1 - len(above)), min(extra + 1, len(below)))
        loss, share = min((below[i][0] + above[extra - i][0], i) for i in shares)
        larger = loss, joined(split, below[share][1], above[extra - share][1])
        best.append(larger if loss < best[-1][0] else best[-1])
    return best


def _cuts(
    tree: Tree, samples: Samples, objective: Objective, rng: np.random.Generator
) -> Iterator[Tree]:
    """Each tree in which one split has a term fewer, or gives way to a leaf or to a branch."""
    if tree.is_leaf(0) or not len(samples):
        return
    split, (below, above) = tree.split_at(0), map(tree.compact, tree.children[0])
    yield from (leaf_for(samples, tree.kind), below, above)
    if (terms := int(objective.allowed.terms(split.weights))) > 1:
        fewer = replace(objective, allowed=replace(objective.allowed, max_terms=terms - 1))
        yield joined(best_split(tree, samples, fewer, rng), below, above)
    high = split.holds(samples.states)
    yield from (joined(split, cut, above) for cut in _cuts(below, samples[~high], objective, rng))
    yield from (joined(split, below, cut) for cut in _cuts(above, samples[high], objective, rng))
