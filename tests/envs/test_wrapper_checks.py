"""Wrappers that learn as they go, and so can't do here what they did at home."""

import pytest
from gymnasium.wrappers import NormalizeObservation

import protox_ray
from protox_ray import ProtoxError
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from tests.envs.worlds import WORLD, World, rollout
from tests.toys import slope


def trained(learning):
    env = NormalizeObservation(World())
    rollout(env, slope, 50)
    env.update_running_mean = learning
    return env


@pytest.mark.parametrize(
    ("env", "wrapper", "said"),
    [
        (WORLD, "gymnasium.wrappers:NormalizeReward", "returns would be in units that drift"),
        (WORLD, "gymnasium.wrappers:NormalizeObservation", "update_running_mean = False"),
        (lambda: NormalizeObservation(World()), "tests.envs.worlds:Scaled", "start afresh"),
    ],
)
def test_statistics_that_would_start_afresh_are_refused_wherever_they_are(env, wrapper, said):
    with pytest.raises(ProtoxError, match=said):
        inspect_env(EnvSpec(id=env, wrappers=[wrapper]))


@pytest.mark.parametrize("learning", [False, True])
def test_statistics_from_training_are_played_and_get_a_caution_if_they_go_on_learning(learning):
    result = protox_ray.evaluate(trained(learning), slope, episodes=2, workers=0)
    assert any("running statistics" in caution for caution in result["cautions"]) == learning
