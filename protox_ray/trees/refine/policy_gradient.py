"""Improving a linear tree by the natural policy gradient (Kakade, 2001).

The tree plays with noise in its splits and its actions, and each step tells which way was better.
So an episode teaches every sum that it used, where random search gets one number from it. But it
learns what is best under noise and within the critic's foresight, which isn't quite the return.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from scipy.special import expit

from protox_ray.rollouts.episodes import Episode
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.critic import Critic, Steps
from protox_ray.trees.refine.fidelity_constraint import Leash
from protox_ray.trees.refine.frame import Frame
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.noisy_tree import Dice, Draws, Shaken

# The noise, in spreads of each sum.
ACTION_NOISE, SPLIT_NOISE = 0.2, 0.05
# The steps behind one update, unless a leg would then have fewer updates than this.
BATCH, LEAST_UPDATES = 10_000, 4
# How far an update moves the noisy tree, as a KL divergence: in the first leg, and in the last.
DIVERGENCES = (0.02, 0.004)
# The Fisher matrix is damped by a share of a sum's steps, and by a few more for a rare leaf.
DAMPING, RARE_STEPS = 0.02, 5
# An advantage counts as at most this many spreads.
GREATEST_ADVANTAGE = 4
TRAINING_EPISODES_START, EPISODES_PER_LEG = 100_000_000, 10_000_000


@dataclass(frozen=True)
class GradientAscent:
    """It goes in `legs` of about `steps` each.

    A leg starts with a new critic, so that two vectors are all that a journal has to keep of it.

    Attributes:
        length: That of the agent's episodes.
    """

    frame: Frame
    evaluator: JournalledRunner
    leash: Leash
    seed: int
    legs: int
    steps: float
    length: float

    def leg(self, start: np.ndarray, number: int) -> np.ndarray:
        """Two vectors: where a leg ends, and the mean of its second half, which is steadier."""
        name = f"leg {number} of {self.legs}, {self.steps}"
        play = partial(self._climb, start, number)
        return self.evaluator.recalled(name, [self.frame.moved(start)], play)

    def _climb(self, vector: np.ndarray, number: int) -> np.ndarray:
        frame, runner, length = self.frame, self.evaluator.runner, self.length
        critic = Critic(self.leash.samples.states, generator(self.seed, Purpose.REFINEMENT, number))
        divergence = np.linspace(*DIVERGENCES, self.legs)[number]
        stop, batch = runner.steps + self.steps, min(BATCH, self.steps / LEAST_UPDATES)
        split_noise = SPLIT_NOISE * frame.spreads[:, 0]
        action_noise = ACTION_NOISE * frame.spreads[frame.tree.leaves[0]]
        first = TRAINING_EPISODES_START + number * EPISODES_PER_LEG
        way = []
        while runner.steps < stop:
            seeds = episode_seeds(self.seed, Split.TRAIN, ceil(batch / length), first)
            shaken = Shaken(frame.moved(vector), split_noise, action_noise)
            (played,) = runner.play([shaken], seeds, traced=True)
            update = natural_step(frame, shaken, played, critic, divergence)
            vector = self.leash.pulled_in(vector + update, frame.moved, frame.origin)
            first, length = first + len(seeds), float(np.mean([e.steps for e in played]))
            way.append(vector)
        return np.array([vector, np.mean(way[len(way) // 2 :], axis=0)])


def natural_step(
    frame: Frame, shaken: Shaken, played: Sequence[Episode], critic: Critic, divergence: float
) -> np.ndarray:
    """`√(2δ / gᵀF⁻¹g)·F⁻¹g`, for the gradient `g` and the Fisher matrix `F` of a mean step.

    The sums' noises are independent, so `F` has a small block for each.
    """
    steps, tree = Steps.of(played), shaken.tree
    draws = Draws.joined([Dice(tree, episode.seed).draw(episode.steps) for episode in played])
    advantages = _standardised(critic.assess(steps))
    through = _paths(tree, shaken.leaves_of(steps.states, draws))
    direction, curvature = frame.origin, 0.0
    for form in frame.forms():
        node, rows = form.node, np.flatnonzero(through[form.node])
        states = steps.states[rows]
        if tree.is_leaf(node):
            pushes = draws.actions[rows, form.part]
            noise, surprises, variances = ACTION_NOISE, pushes, np.ones(len(rows))
        else:
            chances = expit(tree.margins(node, states) / shaken.split_noise[node])
            went = through[tree.children[node, 1], rows]
            noise, surprises, variances = SPLIT_NOISE, went - chances, chances * (1 - chances)
        slopes = frame.slopes(form, states)
        gradient = (advantages[rows] * surprises) @ slopes
        damping = (DAMPING * variances.sum() + RARE_STEPS) * np.eye(len(gradient))
        natural = np.linalg.solve((slopes.T * variances) @ slopes + damping, gradient)
        direction[form.entries], curvature = noise * natural, curvature + natural @ gradient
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
