"""A search takes a task's registered vector form only if that is the same task."""

import gymnasium
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.envs.registration import EnvSpec as Registration

from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.play.fastest import COPIES, fastest


def on_the_moon(**args):
    env = CartPoleVectorEnv(**args)
    env.gravity = 1.6
    return env


@pytest.mark.parametrize(
    ("vector", "limit", "copies"),
    [
        (CartPoleVectorEnv, None, COPIES),
        (CartPoleVectorEnv, 10**6, 1),
        (on_the_moon, None, 1),
        (lambda: None, None, 1),
    ],
)
def test_a_vector_form_is_used_if_it_plays_alike_and_steps_are_free(
    vector, limit, copies, monkeypatch
):
    pole = Registration("Pole-v0", CartPoleEnv, max_episode_steps=50, vector_entry_point=vector)
    monkeypatch.setitem(gymnasium.registry, "Pole-v0", pole)
    runner = Runner(inspect_env(EnvSpec(id="Pole-v0")), map, StepBudget(limit))
    assert fastest(runner).interface.copies == copies
