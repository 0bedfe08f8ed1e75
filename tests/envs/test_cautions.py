"""Wrappers that learn as they go, and so can't do here what they did at home."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation

from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from tests.envs.worlds import WORLD, World


class Centred(gymnasium.ObservationWrapper):
    """A normaliser that looks nothing like Gymnasium's."""

    level = 0

    def observation(self, observation):
        self.level = 0.9 * self.level + 0.1 * observation
        return observation - self.level


class Unseeded(World):
    def _show(self):
        return np.random.default_rng().random(4)


def frozen():
    env = NormalizeObservation(World())
    env.update_running_mean = False
    return env


def test_the_user_is_told_that_statistics_start_afresh(protox):
    outcome = protox(
        *("evaluate", "--env", WORLD, "--wrapper", "gymnasium.wrappers:NormalizeObservation"),
        *("--agent", "tests.toys:slope", "--episodes", 1, "--workers", 0),
    )
    assert outcome.err.count("NormalizeObservation keeps running statistics") == 1


@pytest.mark.parametrize(
    ("env", "wrapper", "said"),
    [
        (WORLD, "gymnasium.wrappers:NormalizeReward", "the returns are in units that drift"),
        (WORLD, f"{__name__}:Centred", "Centred shows the same start differently"),
        (lambda: NormalizeObservation(World()), "tests.envs.worlds:Scaled", "a rule's units drift"),
    ],
)
def test_running_statistics_are_found_wherever_they_are(env, wrapper, said):
    (caution,) = inspect_env(EnvSpec(id=env, wrappers=[wrapper])).cautions
    assert said in caution


@pytest.mark.parametrize("env", [WORLD, frozen, Unseeded])
def test_a_wrapper_that_learns_nothing_is_not_blamed(env):
    assert inspect_env(EnvSpec(id=env, wrappers=["tests.envs.worlds:Scaled"])).cautions == ()
