"""A tree that plays one state at a time plays the episodes of the general loop."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.episodes import play
from protox_ray.trees.play import stepping
from tests.toys import random_tree

CARTPOLE = inspect_env(EnvSpec(id="CartPole-v1"))


class Spoiling(gymnasium.ObservationWrapper):
    def __init__(self, env, how):
        super().__init__(env)
        self._how = how

    def observation(self, state):
        return {"list": state.tolist(), "nan": state * np.nan, "short": state[:2]}[self._how]


def tree_for(interface):
    choices = list(interface.actions.values) if interface.actions.discrete else None
    return random_tree(np.random.default_rng(0), 3, len(interface.features), choices)


def spoilt(how):
    wrapper = {"name": f"{__name__}:Spoiling", "args": {"how": how}}
    return replace(CARTPOLE, spec=EnvSpec(id="CartPole-v1", wrappers=[wrapper]))


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("width", [1, 2])
def test_the_episodes_are_those_of_the_general_loop(task, width, monkeypatch):
    interface = inspect_env(EnvSpec(id=task))
    tree = tree_for(interface)
    expected = play(interface, tree, range(5), width=width)
    monkeypatch.setattr(stepping, "play", None)  # so that it can't fall back
    monkeypatch.setattr(stepping, "decide", None)
    played = stepping.play_tree(interface, tree, range(5), width=width)
    assert [episode[:5] for episode in played] == [episode[:5] for episode in expected]


def test_a_list_is_read_as_an_array():
    tree = tree_for(CARTPOLE)
    played = stepping.play_tree(spoilt("list"), tree, range(5))
    assert [e.total for e in played] == [e.total for e in play(CARTPOLE, tree, range(5))]


@pytest.mark.parametrize(("how", "said"), [("nan", "NaN or infinity"), ("short", r"shape \(2,\)")])
def test_a_bad_state_is_reported_with_its_episode(how, said):
    with pytest.raises(ProtoxError, match=f"{said}.* at step 0 of the episode with seed 7"):
        stepping.play_tree(spoilt(how), tree_for(CARTPOLE), [7])
