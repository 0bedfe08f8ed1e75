"""Small environments, controllers and trees whose right answers are known."""

from dataclasses import replace

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.envs.spec import Preprocessing
from protox_ray.trees.model.leaves import leaves_for
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import LEAF, Tree

# A search that takes about a second.
QUICK = {
    "samples": 1500,
    "rounds": 2,
    "round_samples": 200,
    "candidates": 3,
    "attempts": 1,
    "select_episodes": 8,
    "test_episodes": 10,
    "stress_starts": 200,
    "pictures": False,
    "workers": 0,
}


class Quiz(gymnasium.Env):
    """Each of 20 steps shows a random point, and pays 1 for the answer that `rule` gives."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(2)
    steps_taken = 0

    def __init__(self, rule="slope"):
        self._rule = {"slope": slope, "corner": corner}[rule]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._ask(), {}

    def step(self, action):
        Quiz.steps_taken += 1
        reward = float(action == self._rule(self._point))
        return self._ask(), reward, False, False, {}

    def _ask(self):
        self._point = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._point


gymnasium.register("Quiz-v0", Quiz, max_episode_steps=20)
QUIZ = "tests.toys:Quiz-v0"


def slope(point):
    """One oblique split; the third number means nothing."""
    return int(point[0] + 2 * point[1] > 0.5)


def corner(point):
    """Two splits."""
    return int(point[0] > -0.3 and point[1] > -0.3)


def balance(state):
    """Keeps CartPole up for all 500 steps."""
    return int(0.1 * state[0] + 0.3 * state[1] + 3 * state[2] + state[3] > 0)


def stick(state):
    """Always the first action."""
    return 0


def rock(state):
    """Drives MountainCarContinuous to the flag, wastefully."""
    return [1.0 if state[1] > 0 else -1.0]


def stump(weights, threshold, below, above):
    """One split. Integer leaves make it discrete."""
    return Tree(
        np.array([weights, np.zeros(len(weights)), np.zeros(len(weights))], float),
        np.array([threshold, 0, 0], float),
        np.array([[1, 2], [LEAF, LEAF], [LEAF, LEAF]]),
        np.array([np.zeros_like(below), below, above], float).reshape(3, -1),
        leaves_for(
            Choice.among(range(max(below, above, 1) + 1))
            if isinstance(below, int)
            else Quantities.unbounded(len(below))
        ),
    )


def random_tree(rng, depth, features, choices=None, outputs=1):
    """A full tree, with leaves that are among `choices` or else continuous."""
    splits, nodes = 2**depth - 1, 2 ** (depth + 1) - 1
    children = np.full((nodes, 2), LEAF)
    children[:splits] = np.arange(1, nodes).reshape(-1, 2)
    weights, thresholds = rng.normal(size=(nodes, features)), rng.normal(size=nodes) / 10
    weights[splits:], thresholds[splits:] = 0, 0
    values = rng.choice(choices, (nodes, 1)) if choices else rng.normal(size=(nodes, outputs))
    actions = Choice.among(choices) if choices else Quantities.unbounded(outputs)
    return Tree(weights, thresholds, children, values.astype(float), leaves_for(actions))


def named(tree, features, actions):
    """The tree under these names, with the visits shared evenly at each split."""
    shares = np.ones(len(tree))
    for node in tree.splits:
        shares[tree.children[node]] = shares[node] / 2
    single = isinstance(tree.kind.actions, Choice)
    kind = Choice.among(range(len(actions))) if single else tree.kind.actions
    tree = replace(tree, kind=replace(tree.kind, actions=kind.replace(names=actions)))
    return NamedTree(tree, plain_features(features), shares, Preprocessing())
