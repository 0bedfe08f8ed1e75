"""Improving a linear tree by the natural policy gradient (Kakade, 2001).

The tree plays with noise in its splits and its actions, and each step tells which way was better.
So an episode teaches every sum that it used, where random search gets one number from it. But it
learns what is best under noise and within the critic's foresight, which isn't quite the return.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil

import numpy as np
from scipy.special import expit

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rollouts.episodes import Episode
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.model.tree import Tree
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
# How far an update moves the noisy tree, as a KL divergence: in the first stage, and in the last.
DIVERGENCES = (0.02, 0.004)
# The Fisher matrix is damped by a share of a sum's steps, and by a few more for a rare leaf.
DAMPING, RARE_STEPS = 0.02, 5
# An advantage counts as at most this many spreads.
GREATEST_ADVANTAGE = 4
TRAINING_EPISODES_START, EPISODES_PER_STAGE = 100_000_000, 10_000_000


def policy_gradient(
    coordinates: Coordinates, steps: float, refinement: Refinement
) -> Iterator[Tree]:
    """It goes in stages, each with a new critic, so that a journal need keep only two vectors."""
    evaluator, vector = refinement.selection.evaluator, coordinates.origin
    assert isinstance(evaluator, JournalledRunner)
    each = steps / STAGES
    for number in range(STAGES):
        climb = partial(_stage, coordinates, refinement, evaluator, vector, number, each)
        name = f"leg {number} of {STAGES}, {each}"  # as stored journals have it
        vector, steady = evaluator.recalled(name, [coordinates.tree_at(vector)], climb)
        yield coordinates.rounded_at(steady, refinement.constraint)
        # What is best under noise may be worse without. Random search then has the steps instead.
        if refinement.is_losing:
            return


def _stage(
    coordinates: Coordinates,
    refinement: Refinement,
    runner: Runner,
    vector: np.ndarray,
    number: int,
    steps: float,
) -> np.ndarray:
    """Two vectors: where a stage ends, and the mean of its second half, which is steadier."""
    constraint, seed = refinement.constraint, refinement.selection.seed
    critic = Critic(
        made_finite(constraint.samples.states), generator(seed, Purpose.REFINEMENT, number)
    )
    divergence = np.linspace(*DIVERGENCES, STAGES)[number]
    length = refinement.selection.reference.length
    stop, batch = runner.steps + steps, min(BATCH, steps / LEAST_UPDATES)
    split_noise = SPLIT_NOISE * coordinates.spreads[:, 0]
    action_noise = ACTION_NOISE * coordinates.spreads[coordinates.tree.leaves[0]]
    first, way = TRAINING_EPISODES_START + number * EPISODES_PER_STAGE, []
    while runner.steps < stop:
        seeds = runner.interface.episode_seeds(seed, DataSplit.TRAIN, ceil(batch / length), first)
        noisy = NoisyTree(coordinates.tree_at(vector), split_noise, action_noise)
        (played,) = runner.play([noisy], seeds, traced=True)
        update = natural_step(coordinates, noisy, played, critic, divergence)
        vector = constraint.projected(vector + update, coordinates.tree_at, coordinates.origin)
        first, length = first + len(seeds), float(np.mean([e.steps for e in played]))
        way.append(vector)
    return np.array([vector, np.mean(way[len(way) // 2 :], axis=0)])


def natural_step(
    coordinates: Coordinates,
    noisy: NoisyTree,
    played: Sequence[Episode],
    critic: Critic,
    divergence: float,
) -> np.ndarray:
    """`√(2δ / gᵀF⁻¹g)·F⁻¹g`, for the gradient `g` and the Fisher matrix `F` of a mean step.

    The sums' noises are independent, so `F` has a small block for each.
    """
    steps, tree = Transitions.of(played), noisy.tree
    draws = Draws.joined(
        [EpisodeNoise(tree, episode.seed).draw(episode.steps) for episode in played]
    )
    advantages = _standardised(critic.assess(steps))
    through = _paths(tree, noisy.leaves_of(steps.states, draws))
    finite = made_finite(steps.states)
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
            noise, surprises, variances = SPLIT_NOISE, went - chances, chances * (1 - chances)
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
