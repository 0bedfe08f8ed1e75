"""From labelled states to candidate trees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from protox_ray.envs.actions import Actions
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.cart import fit_cart
from protox_ray.trees.leaves import leaves_for
from protox_ray.trees.opct import fit_opct
from protox_ray.trees.samples import Samples
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.tree import Tree
from protox_ray.workers import Map

LEARNERS = {"opct": fit_opct, "cart": fit_cart}


def grow_candidates(
    samples: Samples,
    actions: Actions,
    depth: int,
    settings: TreeSettings,
    key: Sequence[int],
    workers: Map,
) -> list[Tree]:
    """Trees that differ by their random starts. `key` is the seed, then what tells rounds apart."""
    repeatable = settings.learner == "cart" and samples.importance is None
    keys = [(*key, index) for index in range(1 if repeatable else settings.candidates)]
    return list(workers(partial(grow_tree, samples, actions, depth, settings.learner), keys))


def grow_tree(
    samples: Samples, actions: Actions, depth: int, learner: str, key: Sequence[int]
) -> Tree:
    """One tree: the learner chooses the splits, and the kind of leaf fills them."""
    rng = generator(key[0], Purpose.FIT, depth, *key[1:])
    if samples.importance is not None and samples.importance.any():
        counts = rng.multinomial(len(samples), samples.importance / samples.importance.sum())
        samples = samples[np.arange(len(samples)).repeat(counts)]
    tree = LEARNERS[learner](samples.states, actions.targets(samples.actions), depth, rng)
    kind = leaves_for(actions, masked=samples.masks is not None)
    values = kind.fit(tree.values, tree.leaves_of(samples.states), samples)
    return replace(tree, values=values, kind=kind)
