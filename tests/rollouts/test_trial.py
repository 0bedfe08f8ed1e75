"""Environments that don't follow their seeds, and those that can't share a process."""

import pickle
import random

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from tests.rollouts.plain import plain_loop
from tests.toys import stump

ALWAYS = stump([1], -np.inf, 0, 1)


class Market(gymnasium.Env):
    """Pays the price that it shows. How it comes by that price is up to `source`."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
    open_copies, shared = 0, 0.0

    def __init__(self, source):
        if source == "one copy" and Market.open_copies:
            raise RuntimeError("the port is taken")
        Market.open_copies += 1
        self.source, self.own, self.resets, self.wear = source, np.random.default_rng(7), 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets, self.time, Market.shared = self.resets + 1, 0, self.np_random.random()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, self.wear = self.time + 1, self.wear + action
        price = self.np_random.random() + self._extra()
        return np.float32([price]), price * action, False, self.time == 8, {}

    def _extra(self):
        return {
            "numpy": np.random.random,
            "python": random.random,
            "seeded once": self.own.random,
            "seeded once, at the end": lambda: self.own.random() if self.time == 8 else 0,
            "rare hazard": lambda: self.time == 4 and self.own.random() < 0.03,
            "rare scene": lambda: self.time == 8 and self.resets % 30 == 20,
            "never seeded": lambda: np.random.default_rng().random(),
            "scene": lambda: self.resets % 25,
            "slow scene": lambda: self.resets // 30,
            "wear": lambda: self.wear,
            "shared": lambda: Market.shared,
        }.get(self.source, int)()

    def close(self):
        Market.open_copies -= 1


def runner(source, workers=map):
    Market.open_copies = 0
    spec = EnvSpec(id=f"{__name__}:Market", args={"source": source})
    return Runner(inspect_env(spec), workers, StepBudget())


def elsewhere(function, tasks):
    """As a pool does, it gives each task its own copy of the function."""
    return [pickle.loads(cloudpickle.dumps(function))(task) for task in tasks]


@pytest.mark.parametrize(
    "source",
    [
        "seeded once",
        "seeded once, at the end",
        "scene",
        "slow scene",
        "wear",
        "rare hazard",
        "rare scene",
    ],
)
@pytest.mark.parametrize("workers", [map, elsewhere])
def test_what_carries_over_between_episodes_does_so_as_in_a_plain_loop(source, workers):
    playing = runner(source, workers)
    returns = [*playing.returns([ALWAYS], range(35))[0], *playing.returns([ALWAYS], [35, 36])[0]]
    assert returns == plain_loop(Market(source), lambda seen: 1, range(37))["returns"]
    assert not playing.interface.follows_seed


def test_an_environment_that_is_never_seeded_gets_a_caution():
    env = {"id": f"{__name__}:Market", "args": {"source": "never seeded"}}
    (caution,) = protox_ray.evaluate(env, lambda seen: 1, episodes=2, workers=0)["cautions"]
    assert "don't follow from their seeds" in caution


@pytest.mark.parametrize("source", ["numpy", "python", "shared", "one copy", "own"])
def test_an_episode_that_can_follow_its_seed_is_the_same_in_any_company(source):
    playing = runner(source)
    (together,) = playing.returns([ALWAYS], range(12))
    assert together.tolist() == [playing.returns([ALWAYS], [seed]).item() for seed in range(12)]
    assert len(set(together)) == 12
    assert playing.interface.cautions == ()
    assert playing.interface.findings.side_by_side == (source == "own")


def test_the_callers_global_generators_are_left_as_they_were():
    random.seed(1)
    runner("python").returns([ALWAYS], range(3))
    assert random.random() == random.Random(1).random()


def test_environments_that_were_kept_are_closed_in_the_end():
    playing = runner("scene")
    playing.returns([ALWAYS], range(3))
    assert Market.open_copies == 1
    del playing
    assert Market.open_copies == 0
