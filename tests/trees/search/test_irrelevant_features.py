"""A feature that hardly moves is left out, and one that is only in odd units is not."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.agents.functions import load_function
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.irrelevant_features import rechecked
from protox_ray.trees.settings import TreeSettings


class Stand(gymnasium.Env):
    """Only its spaces are used."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)

    def __init__(self, discrete):
        self.action_space = spaces.Discrete(3) if discrete else spaces.Box(-99, 99, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(4), {}

    def step(self, action):
        return np.zeros(4), 0.0, True, False, {}


gymnasium.register("Stand-v0", Stand)


def states(count):
    """A tilt, gravity along the body, a length in kilometres, and a temperature in kelvins."""
    tilt, length, heat = np.random.default_rng(0).normal(size=(3, count))
    return np.column_stack([tilt, -np.cos(0.02 * tilt), 1e-6 * length, 293 + 0.1 * heat])


def push(seen):
    tilt, gravity, length, heat = seen
    return [tilt + 3 * (gravity + 1) + 1e6 * length + 5 * (heat - 293)]


def choose(seen):
    """The temperature matters in one state of 200."""
    return 2 if seen[3] > 293.26 else int(push([*seen[:3], 293])[0] > 0)


@pytest.mark.parametrize("askable", [True, False])
@pytest.mark.parametrize("act", [push, choose])
def test_only_the_feature_that_hardly_moves_is_left_out(act, askable):
    env = EnvSpec(id=f"{__name__}:Stand-v0", args={"discrete": act is choose})
    agent = replace(load_function(AgentSpec(source=act), env), is_stochastic=not askable)
    samples = Samples(states(6000), np.array([act(state) for state in states(6000)]))
    learner = learner_for(agent.interface.features, agent.interface.actions, TreeSettings())
    learner = replace(learner, irrelevant=tuple(learner.permitted.groups))
    assert rechecked(learner, agent, samples, 0).allowed.columns == [0, 2, 3]
