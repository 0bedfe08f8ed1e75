"""Refining the shape of a tree with discrete actions, together with its splits' numbers.

In each stage the gradient moves all of a split's weights, and the split then keeps the few that
count. The same play suggests edits, and one is made if it then plays better. Every reward teaches
something, so long and noisy games will do, where comparing whole returns would need thousands.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from math import ceil

import numpy as np
from scipy.special import ndtri

from protox_ray.envs.actions import DiscreteActions
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.learn.growth import subsample
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.tao import Objective, best_split
from protox_ray.trees.model.tree import Tree, joined
from protox_ray.trees.refine.aims import Aim
from protox_ray.trees.refine.coordinates import Coordinates
from protox_ray.trees.refine.driver import Refinement, is_clear
from protox_ray.trees.refine.edits import Evidence, edits
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.noisy_tree import NoisyTree
from protox_ray.trees.refine.policy_gradient import climb
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import race
from protox_ray.trees.search.teacher import Teacher

# A rule of one split is the start if it trails by at most this share of the agent's lead.
NEARLY = 0.25
# A stage learns for this share of the steps. It first plays this share of its own without noise.
STAGE_SHARE, LOOKING_SHARE = 0.08, 0.05
# Edits need more evidence than a very short stage gives, so there are then fewer, down to four.
LEAST_STAGE = 5000
# The noise of a split, in spreads of its sum, and the share of steps that take another action.
SPLIT_NOISE, EXPLORED = 0.2, 0.08
# In a stage, a split may take in any of this many numbers besides those that the tree reads.
NEW_NUMBERS = 24
# For this share of the steps, the gradient moves all of a split's weights, and then only its terms.
OPEN_SHARE = 0.6
# A term must turn this share of the states that reach its split, or more under a tight limit.
TERM_PRICES, THINNING_STATES = (0.015, 0.03, 0.06, 0.12, 0.25, 1.0), 10_000
# Edits are weighed on this many batches. This many play, if their forecast has a z of this.
BATCHES, PLAYED_EDITS, LEAST_Z = 8, 2, 3.5


def reshape(dagger: Dagger, steps: float, refinement: Refinement) -> Iterator[Tree]:
    """From the `starting_tree`, until refinement has spent these `steps`."""
    evaluator, tree = refinement.selection.evaluator, starting_tree(refinement)
    start, starts_behind = refinement.spent, tree is not refinement.best.tree
    assert isinstance(evaluator, JournalledRunner)
    each = max(STAGE_SHARE * steps, min(LEAST_STAGE, steps / 5))
    for number in count():
        if refinement.spent + each > steps or (refinement.is_losing and not starts_behind):
            return
        done = (refinement.spent - start) / (steps - start)
        stage = partial(_stage, tree, dagger, refinement, number, each, done)
        tree, thin, *edited = evaluator.recalled_trees(f"shape {number}, {each}", tree, stage)
        yield thin
        if better := next(filter(partial(_plays_better, refinement), edited), None):
            yield (tree := better)


def starting_tree(refinement: Refinement) -> Tree:
    """The best stump if it is nearly as good: a large tree that plays poorly is slow to learn."""
    best, stump = refinement.best, refinement.latest
    lead = refinement.selection.reference.lead
    return stump.tree if best.mean - stump.mean <= NEARLY * lead else best.tree


def _stage(
    tree: Tree, dagger: Dagger, refinement: Refinement, number: int, steps: float, done: float
) -> list[Tree]:
    """The tree to go on from, that tree with few terms, and the edits that are worth playing."""
    selection, constraint, settings = refinement.selection, refinement.constraint, dagger.settings
    evaluator, allowed = selection.evaluator, dagger.learner.permitted
    assert isinstance(evaluator, JournalledRunner)
    rng = generator(selection.seed, Purpose.REFINEMENT, number, 0)
    episodes = ceil(LOOKING_SHARE * steps / refinement.length)
    seeds = evaluator.interface.episode_seeds(selection.seed, DataSplit.TRAIN, episodes)
    states = made_finite(evaluator.visits(tree, seeds).states).astype(float)
    numbers = np.isin(np.arange(states.shape[1]), allowed.numbers)
    tried = tree.reads
    tried[subsample(np.flatnonzero(numbers & ~tried), NEW_NUMBERS, rng)] = True
    on_numbers = ~tree.weights[np.ix_(tree.splits, ~numbers)].any(axis=1, keepdims=True)
    free = on_numbers & (numbers & tried if done < OPEN_SHARE else tree.weights[tree.splits] != 0)
    coordinates = Coordinates.of(tree, states, np.ones(1), free)
    noise, guarded = SPLIT_NOISE * coordinates.spreads[:, 0], evaluator.guarded
    noisy = NoisyTree(tree, noise, _action_noise(dagger), guarded if settings.require else None)
    way, batches = [], deque[Evidence](maxlen=BATCHES)
    for vector, batch in climb(
        coordinates, refinement, noisy, coordinates.origin, number, steps, done, Aim()
    ):
        way.append(vector)
        batches.append(Evidence.of(batch, rng))

    def is_allowed(new: Tree) -> bool:
        return settings.allows(new) and new.depth <= settings.depths[-1] and constraint.allows(new)

    steady = np.mean(way[len(way) // 2 :], axis=0)
    steady = constraint.projected(steady, coordinates.tree_at, coordinates.origin)
    moved = coordinates.tree_at(steady)
    met = Evidence.joined(batches)
    thin = _with_few_terms(moved, met.draw(THINNING_STATES, rng), dagger.learner, rng)
    thin = thin or refinement.best.tree
    ranked = sorted(edits(thin, met, allowed), key=lambda edit: -edit.z)
    sure = (edit.tree for edit in ranked if edit.z > LEAST_Z)
    bands = (edit.tree for edit in ranked if edit.is_band and edit.z <= LEAST_Z)
    played = islice(filter(is_allowed, sure), PLAYED_EDITS), islice(filter(is_allowed, bands), 1)
    is_closing = done + 2 * STAGE_SHARE > OPEN_SHARE and constraint.allows(thin)
    return [thin if is_closing else moved, thin, *chain(*played)]


def _action_noise(dagger: Dagger) -> np.ndarray:
    """Of each choice. Of actions that count as one, the first stands for the others."""
    actions, policy = dagger.learner.actions, dagger.agent.policy
    assert isinstance(actions, DiscreteActions)
    groups = policy.same_actions if isinstance(policy, Teacher) else ()
    twins = [twin for _, *others in groups for twin in others]
    explored = ~np.isin(np.concatenate([part.values for part in actions.parts]), twins)
    others = max(explored.sum() - len(actions.parts), 1)
    return np.asarray(explored / (np.sqrt(2) * ndtri(1 - EXPLORED / others)))


def _with_few_terms(
    tree: Tree, met: Evidence, learner: Learner, rng: np.random.Generator
) -> Tree | None:
    """Each split fitted again to the tree's own actions, as far as the limits ask, or None."""
    allowed = learner.permitted

    def thinned(branch: Tree, own: Samples, price: float) -> Tree:
        if branch.is_leaf(0):
            return branch
        low, high = map(branch.compact, branch.children[0])
        for only in (low, high):
            if (only.act(own.states, own.masks) == own.actions).all():
                return thinned(only, own, price)
        above = branch.split_at(0).holds(own.states)
        split = best_split(branch, own, Objective(allowed.packed(), price * len(own), 1.0), rng)
        return joined(split, thinned(low, own[~above], price), thinned(high, own[above], price))

    packed = replace(tree, weights=tree.weights[:, allowed.columns])
    states = met.states[:, allowed.columns].astype(float)
    samples = Samples(states, packed.act(states, met.masks), met.masks)
    thinner = (thinned(packed, samples, price) for price in TERM_PRICES)
    whole = (allowed.unpack(each, met.states.shape[1]) for each in thinner)
    return next(filter(learner.settings.allows, whole), None)


def _plays_better(refinement: Refinement, edited: Tree) -> bool:
    """Than the tree that was checked last. One that is no smaller must be clearly better."""
    rival, selection = refinement.latest, refinement.selection
    seeds = selection.seeds[: len(rival.returns)]
    if (played := race([edited], selection.evaluator, seeds, rival)) is None:
        return False
    if edited.parameters < rival.tree.parameters:
        return played.mean >= rival.mean
    return is_clear(played.returns - rival.returns)
