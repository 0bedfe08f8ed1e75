"""Improving a tree by the natural policy gradient (Kakade, 2001).

The tree plays with noise in its splits and its actions, and each step tells which way was better.
So an episode teaches every sum that it used, where random search gets one number from it. But it
learns what is best under noise and within the critic's foresight, which isn't quite the return.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rollouts.episodes import Trace, trace_of
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.aims import Aim
from protox_ray.trees.refine.coordinates import Coordinates
from protox_ray.trees.refine.critic import Critic, Transitions
from protox_ray.trees.refine.driver import Refinement
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.noisy_tree import Draws, EpisodeNoise, NoisyTree

STAGES = 5
# The noise, in spreads of each sum.
ACTION_NOISE, SPLIT_NOISE = 0.2, 0.05
# The steps behind one update, unless a stage would then have fewer updates than this.
BATCH, LEAST_UPDATES = 10_000, 4
# The Fisher matrix is damped by a share of a sum's steps, and by a few more for a rare leaf.
DAMPING, RARE_STEPS = 0.02, 5
# An advantage counts as at most this many spreads.
GREATEST_ADVANTAGE = 4
TRAINING_EPISODES_START, EPISODES_PER_STAGE = 100_000_000, 10_000_000


class Batch(NamedTuple):
    """The steps behind one update, and how much better than expected each turned out."""

    noisy: NoisyTree
    met: Trace
    draws: Draws
    advantages: np.ndarray


def policy_gradient(
    coordinates: Coordinates, steps: float, refinement: Refinement, aim: Aim
) -> Iterator[Tree]:
    """For linear leaves. It goes in stages, so that a journal need keep only two vectors."""
    evaluator, vector = refinement.selection.evaluator, coordinates.origin
    assert isinstance(evaluator, JournalledRunner)
    each = steps / STAGES
    for number in range(STAGES):
        stage = partial(_stage, coordinates, refinement, aim, vector, number, each)
        name = f"stage {number} of {STAGES}, {each}"
        vector, steady = evaluator.recalled(name, [coordinates.tree_at(vector)], stage)
        yield coordinates.rounded_at(steady, refinement.constraint)
        # What is best under noise may be worse without. Random search then has the steps instead.
        if refinement.is_losing:
            return


def _stage(
    coordinates: Coordinates,
    refinement: Refinement,
    aim: Aim,
    vector: np.ndarray,
    number: int,
    steps: float,
) -> np.ndarray:
    """Two vectors: where a stage ends, and the mean of its second half, which is steadier."""
    tree, spreads = coordinates.tree, coordinates.spreads
    noisy = NoisyTree(tree, SPLIT_NOISE * spreads[:, 0], ACTION_NOISE * spreads[tree.leaves[0]])
    done = number / (STAGES - 1)
    updates = climb(coordinates, refinement, noisy, vector, number, steps, done, aim)
    way = [vector for vector, _ in updates]
    return np.array([way[-1], np.mean(way[len(way) // 2 :], axis=0)])


def climb(
    coordinates: Coordinates,
    refinement: Refinement,
    noisy: NoisyTree,
    vector: np.ndarray,
    number: int,
    steps: float,
    done: float,
    aim: Aim,
) -> Iterator[tuple[np.ndarray, Batch]]:
    """The updates of one stage, from `vector` on, each with the play that led to it.

    Args:
        done: How far the stage is from the first to the last, from 0 to 1.
    """
    selection, constraint = refinement.selection, refinement.constraint
    runner, length = aim.episodes(selection.evaluator, refinement.length)
    seed, divergence = selection.seed, np.interp(done, (0, 1), aim.divergences)
    critic: Critic | None = None
    stop, wanted = runner.steps + steps, min(BATCH, steps / LEAST_UPDATES)
    first = TRAINING_EPISODES_START + number * EPISODES_PER_STAGE
    while runner.steps < stop:
        seeds = runner.interface.episode_seeds(seed, DataSplit.TRAIN, ceil(wanted / length), first)
        noisy = replace(noisy, tree=coordinates.tree_at(vector))
        (played,) = runner.play([noisy], seeds, traced=True)
        draws = Draws.joined([EpisodeNoise(noisy.tree, e.seed).draw(e.steps) for e in played])
        met = trace_of(played)
        taken = aim.paid(noisy, met, draws, Transitions.of(played))
        if critic is None:
            rng = generator(seed, Purpose.REFINEMENT, number)
            critic = aim.critic(coordinates.states, taken, rng)
        batch = Batch(noisy, met, draws, _standardised(critic.assess(taken)))
        update = natural_step(coordinates, batch, float(divergence))
        vector = constraint.projected(vector + update, coordinates.tree_at, coordinates.origin)
        first, length = first + len(seeds), len(batch.met) / len(seeds)
        yield vector, batch


def natural_step(coordinates: Coordinates, batch: Batch, divergence: float) -> np.ndarray:
    """`√(2δ / gᵀF⁻¹g)·F⁻¹g`, for the gradient `g` and the Fisher matrix `F` of a mean step.

    The sums' noises are independent, so `F` has a small block for each.
    """
    (noisy, steps, draws, advantages), tree = batch, batch.noisy.tree
    through = _paths(tree, noisy.leaves_of(steps.states, draws))
    finite = made_finite(steps.states).astype(float)
    direction, curvature = coordinates.origin, 0.0
    for node, part, entries in coordinates.sums():
        rows = np.flatnonzero(through[node])
        states = finite[rows]
        if tree.is_leaf(node):
            pushes = draws.actions[rows, part]
            noise, surprises, variances = ACTION_NOISE, pushes, np.ones(len(rows))
        else:
            chances = expit(tree.margins(node, states) / noisy.split_noise[node])
            went = through[tree.children[node, 1], rows]
            noise = noisy.split_noise[node] / coordinates.spreads[node, 0]
            surprises, variances = went - chances, chances * (1 - chances)
        slopes = coordinates.slopes(node, part, states)
        gradient = (advantages[rows] * surprises) @ slopes
        damping = (DAMPING * variances.sum() + RARE_STEPS) * np.eye(len(gradient))
        natural = np.linalg.solve((slopes.T * variances) @ slopes + damping, gradient)
        direction[entries], curvature = noise * natural, curvature + natural @ gradient
    return direction * np.sqrt(2 * divergence * len(advantages) / (curvature or 1))


def _standardised(advantages: np.ndarray) -> np.ndarray:
    scaled = (advantages - advantages.mean()) / (advantages.std() or 1)
    return scaled.clip(-GREATEST_ADVANTAGE, GREATEST_ADVANTAGE)


def _paths(tree: Tree, leaves: np.ndarray) -> np.ndarray:
    """(nodes, steps): whether the step that ended at each of the `leaves` passed the node."""
    through = leaves == np.arange(len(tree))[:, None]
    for node in tree.splits[::-1]:
        through[node] = through[tree.children[node]].any(axis=0)
    return through
