"""A tree from demonstrations alone. With nothing to play in, choices are made on fidelity."""

from functools import partial

from protox_ray.envs.actions import Actions
from protox_ray.envs.observations.spaces import Feature
from protox_ray.progress import Advance, ignore
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.learners import (
    PASSES,
    grow_candidates,
    optimised,
    smaller_trees,
    within,
)
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.vocabulary import Vocabulary
from protox_ray.trees.model.simplify import fidelity, simplest_faithful
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.copying import find_copy, is_copy
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# The fidelity that may be given up for a shallower tree, and for a simpler one.
DEPTH_SLACK = 0.01
SIMPLIFY_SLACK = 0.002
# The sparse learner goes no deeper after this many depths that gained nothing.
PATIENCE = 3


def fit_offline(
    train: Samples,
    select: Samples,
    features: tuple[Feature, ...],
    actions: Actions,
    settings: TreeSettings,
    seed: int,
    workers: Map,
    advance: Advance = ignore,
) -> tuple[Tree, dict[int, float]]:
    """The shallowest tree nearly as faithful as any, and each depth's selection fidelity."""
    vocabulary, rng = Vocabulary.of(features, settings), generator(seed, Purpose.FIT)
    score, sparse = partial(fidelity, samples=select), settings.learner == "sparse"
    copy = find_copy(train, actions, vocabulary, settings.depths[-1], rng) if sparse else None
    if copy and is_copy(copy, select) and settings.has_room_for(copy.parameters):
        advance(len(settings.depths))
        return copy, {settings.depth or max(copy.depth, 1): score(copy)}
    trees, scores = {}, {}
    for depth in settings.depths:
        candidates = grow_candidates(train, actions, vocabulary, depth, settings, (seed,), workers)
        trees[depth] = max(candidates, key=score)
        if sparse:
            trees[depth] = optimised(trees[depth], train, vocabulary, rng, passes=PASSES)
        trees[depth] = within(trees[depth], settings.max_parameters, train, vocabulary, rng)
        scores[depth] = score(trees[depth])
        advance(1)
        if sparse and depth - _least_within(SIMPLIFY_SLACK, scores) >= PATIENCE:
            break
    depth = _least_within(DEPTH_SLACK, scores)
    smaller = smaller_trees(trees[depth], train, vocabulary, rng) if sparse else []
    faithful = (tree for tree in smaller if score(tree) >= scores[depth] - SIMPLIFY_SLACK)
    return simplest_faithful(next(faithful, trees[depth]), train, select, SIMPLIFY_SLACK), scores


def _least_within(slack: float, scores: dict[int, float]) -> int:
    return min(depth for depth in scores if scores[depth] >= max(scores.values()) - slack)
