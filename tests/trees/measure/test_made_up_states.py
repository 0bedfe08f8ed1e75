"""An agent that is a lookup table knows the states of its environment, and no others."""

import gymnasium as gym
import numpy as np
import pytest

import protox_ray
from tests.toys import QUICK

TABLE = {(x / 4, y / 4): int(x > y) for x in range(5) for y in range(5) if x + y != 4}


class Grid(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)

    def _look(self):
        self._cell = list(TABLE)[self.np_random.integers(len(TABLE))]
        return np.float32(self._cell)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def step(self, action):
        reward = float(action == TABLE[self._cell])
        return self._look(), reward, False, False, {}


def grid():
    return gym.wrappers.TimeLimit(Grid(), 10)


def look_up(state):
    return TABLE[tuple(state.tolist())]


def test_a_lookup_table_gets_its_tree_without_what_needs_made_up_states():
    tree = protox_ray.fit_tree(grid, look_up, depth=1, **QUICK)["tree"]
    assert (tree["fidelity"], tree["dependence"]) == (1, None)


def test_a_sampler_that_makes_up_states_ends_with_one_message():
    with pytest.raises(protox_ray.ProtoxError, match=r"outside its own episodes \(KeyError"):
        protox_ray.fit_tree(grid, look_up, depth=1, sampler="box", **QUICK)


class Rangefinder(Grid):
    """Reads infinity where nothing is in range."""

    observation_space = gym.spaces.Box(0, np.inf, (2,))

    def _look(self):
        seen = super()._look()
        return np.where(seen == 1, np.inf, seen)


@pytest.mark.filterwarnings("error::RuntimeWarning:protox_ray.trees")
def test_an_infinite_reading_is_learnt_from_and_drawn():
    def rangefinder():
        return gym.wrappers.TimeLimit(Rangefinder(), 10)

    settings = QUICK | {"depth": 1, "refine": True, "refine_steps": 500}
    tree = protox_ray.fit_tree(rangefinder, lambda seen: int(seen[0] > 0.6), **settings)["tree"]
    assert (tree["fidelity"], tree["parameters"]) == (1, 4)
