"""A tree from demonstrations alone. With nothing to play in, choices are made on fidelity."""

from functools import partial

from protox_ray.envs.actions import Actions
from protox_ray.envs.spaces import Feature
from protox_ray.progress import Advance, ignore
from protox_ray.trees.learners import grow_candidates
from protox_ray.trees.samples import Samples
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.simplify import TOLERANCES, simplify
from protox_ray.trees.tree import Tree
from protox_ray.workers import Map

# The fidelity that may be given up for a shallower tree, and for a simpler one.
DEPTH_SLACK = 0.01
SIMPLIFY_SLACK = 0.002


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
    score = partial(_fidelity_on, select)
    trees = {}
    for depth in settings.depths:
        candidates = grow_candidates(train, actions, depth, settings, (seed,), workers)
        trees[depth] = max(candidates, key=score)
        advance(1)
    scores = {depth: score(tree) for depth, tree in trees.items()}
    depth = min(d for d in scores if scores[d] >= max(scores.values()) - DEPTH_SLACK)
    for tolerance in TOLERANCES:
        simpler = simplify(trees[depth], train.states, tolerance, train.masks)
        if score(simpler) >= scores[depth] - SIMPLIFY_SLACK:
            break
    return simpler, scores


def _fidelity_on(samples: Samples, tree: Tree) -> float:
    return tree.kind.actions.fidelity(tree.act(samples.states, samples.masks), samples.actions)
