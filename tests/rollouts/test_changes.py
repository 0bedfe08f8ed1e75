import gymnasium
import numpy as np
import pytest

from protox_ray.agents.functions import FunctionPolicy
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts import changes as c
from protox_ray.rollouts.episodes import Columns, play


class Clock(gymnasium.Env):
    """Shows (t, 10 t) at step t from 1, and lasts 4 steps, or 6 with an odd seed."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(-100, 100, (2,))

    def reset(self, *, seed=None, options=None):
        self.time, self.length = 1, 4 + 2 * (seed or 0) % 4
        return np.float32([1, 10]), {}

    def step(self, action):
        self.time += 1
        return np.float32([1, 10]) * self.time, 0.0, self.time > self.length, False, {}


class Lights(gymnasium.Env):
    """Allows the choice 0 at even steps only."""

    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), 0.0, self.time == 4, False, {}

    def action_masks(self):
        return np.array([self.time % 2 == 0, True, True])


class Taken(Columns):
    def __init__(self, count):
        super().__init__()

    def read(self, step):
        self.add(step, step.actions)

    def finish(self):
        return [actions for (actions,) in self.by_episode()]


def taken(changes, seeds=(0,), width=1, env=Clock, agent=lambda state: state):
    """The actions of each episode. By default the agent repeats what it is shown."""
    interface = inspect_env(EnvSpec.parse(f"{__name__}:{env.__name__}"))
    policy = c.Changed(FunctionPolicy(agent, interface), interface, changes)
    return [e.notes for e in play(interface, policy, seeds, width=width, reader=Taken)]


@pytest.mark.parametrize(
    ("changes", "first_parts"),
    [
        ([], [1, 2, 3, 4]),
        ([c.Offset(np.array([1, 0]))], [2, 3, 4, 5]),
        ([c.Scale(-2)], [-2, -4, -6, -8]),
        ([c.Scale(2), c.Offset(1)], [3, 5, 7, 9]),
        ([c.Order([1, 0])], [10, 20, 30, 40]),
        ([c.Frozen(np.array([7, np.nan]))], [7, 7, 7, 7]),
        ([c.Dropout(1)], [1, 1, 1, 1]),
        ([c.Delay(2)], [0, 0, 1, 2]),
        ([c.Delay(0), c.Dropout(0), c.Noise(0)], [1, 2, 3, 4]),
        ([c.Repeat(3)], [1, 1, 1, 4]),
        ([c.ActionScale(2, (-5, 5))], [2, 4, 5, 5]),
        ([c.ActionOrder([1, 0])], [10, 20, 30, 40]),
    ],
)
def test_each_change_does_what_it_says(changes, first_parts):
    assert taken(changes)[0][:, 0].tolist() == first_parts


def test_an_episode_is_changed_alike_whichever_others_are_played_beside_it():
    changes = [c.Noise(1), c.Bias(1), c.Dropout(0.5), c.Delay(1), c.Repeat(2)]
    alone, together = (taken(changes, [0, 1, 2], width) for width in (1, 3))
    assert all(np.array_equal(*pair) for pair in zip(alone, together, strict=True))
    assert not np.array_equal(alone[0], alone[2])


def test_noise_grows_with_its_size_and_unit_and_bias_lasts_for_the_episode():
    (true,), unit = taken([]), np.array([1.0, 0.0])
    small, large, bias = (
        taken([change])[0] - true for change in (c.Noise(1, unit), c.Noise(3, unit), c.Bias(1))
    )
    assert np.allclose(large, 3 * small, atol=1e-5)
    assert small[:, 0].std() > 0.1
    assert not small[:, 1].any()
    assert np.allclose(bias, bias[0], atol=1e-5)
    assert bias.all()


def test_a_late_choice_gives_way_where_the_mask_forbids_it():
    (late,) = taken([c.Delay(1)], env=Lights, agent=lambda state: int(state[0]) % 2)
    assert late.tolist() == [0, 1, 1, 1]


def test_choices_in_another_order_are_mapped_one_by_one():
    (moved,) = taken([c.ActionOrder([1, 2, 0])], env=Lights, agent=lambda state: int(state[0]) % 3)
    assert moved.tolist() == [1, 2, 0, 1]
