"""VIPER on the toy task, whose "RAM" is the block's left and top edge."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.baselines.viper import viper
from protox_ray import ProtoxError
from protox_ray.agents.policy import Agent, ScoringPolicy
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.trees.learn.samples import Samples
from tests.prototypes import toys

SELECT = Samples(np.column_stack([toys.COLUMNS, np.full(12, 35)]), np.arange(12) // 4)


class Teacher(ScoringPolicy):
    """Names the lane, and cares by `gaps[lane]`."""

    actions = Choice.among(range(3))

    def __init__(self, gaps=(1, 1, 1)):
        self._scores = np.diag(gaps) + 1e-9 * np.eye(3)

    def scores(self, states, masks=None):
        return self._scores[[toys.lane_of(state) for state in states]]


def place_of(env):
    return env.unwrapped.place


@pytest.fixture(scope="module")
def agent():
    return Agent(Teacher(), inspect_env(EnvSpec(id=toys.LANES)), digest=None)


def test_a_tree_on_the_memory_recovers_an_agent_that_sees_pixels(agent):
    rounds = viper(agent, SELECT, 0, first_steps=120, round_steps=40, memory=place_of)
    found = [next(rounds) for _ in range(2)]
    assert [(r.fidelity, r.steps) for r in found] == [(1, 120), (1, 160)]


def test_states_where_the_choice_doesnt_matter_are_left_out(agent):
    careless = replace(agent, policy=Teacher(gaps=(1, 1, 0)))
    tree = next(viper(careless, SELECT, 0, first_steps=120, memory=place_of)).policy
    assert set(tree.act(SELECT.states)) == {0, 1}


def test_after_the_first_round_the_tree_plays(agent, monkeypatch):
    executed, step = [], toys.Lanes.step
    monkeypatch.setattr(toys.Lanes, "step", lambda env, a: executed.append(a) or step(env, a))
    careless = replace(agent, policy=Teacher(gaps=(1, 1, 0)))
    rounds = viper(careless, SELECT, 0, first_steps=120, round_steps=120, memory=place_of)
    next(rounds)
    assert set(executed) == {0, 1, 2}
    executed.clear()
    next(rounds)
    assert set(executed) == {0, 1}


def test_a_game_without_ram_and_an_agent_without_scores_are_refused(agent):
    with pytest.raises(ProtoxError, match="no RAM"):
        next(viper(agent, SELECT, 0))
    mute = replace(agent, policy=SimpleNamespace(act=agent.policy.act))
    with pytest.raises(ProtoxError, match="gives a score"):
        next(viper(mute, SELECT, 0, memory=place_of))
