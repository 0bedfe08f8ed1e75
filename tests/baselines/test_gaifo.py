from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from benchmarks.baselines.gaifo import Discriminator, gaifo, transitions
from protox_ray.envs.spec import EnvSpec
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from tests.prototypes import toys

LENGTH = 8


class Hops(gymnasium.Env):
    """The block goes to the lane that is named. The game pays for the wrong thing."""

    observation_space = spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return toys.frame_of(33 * self.np_random.integers(3), 30), {}

    def step(self, action):
        return toys.frame_of(33 * action, 30), 100.0 * (action == 0), False, False, {}


gymnasium.register("Hops-v0", Hops, max_episode_steps=LENGTH)
HOPS = EnvSpec(id=f"{__name__}:Hops-v0")


def staying_in(lane, starts=(0, 1, 2)):
    """An episode from each start, by an agent that always names `lane`."""
    lanes = np.column_stack([starts, np.full((3, LENGTH - 1), lane)]).ravel()
    group = np.arange(3).repeat(LENGTH)
    states = toys.stacked([toys.frame_of(33 * at, 30) for at in lanes], group)
    return LabelledSteps(states, np.full(len(lanes), lane), group, 3)


def moves_of(steps):
    rows = np.flatnonzero(np.diff(steps.group) == 0)
    (pixels,) = steps.states.cameras
    return transitions(pixels[rows], pixels[rows + 1])


def test_a_transition_is_five_consecutive_frames():
    steps = toys.plain_steps([(1, 2, 3, 4), (2, 3, 4, 5)], [0, 0])
    assert moves_of(steps)[:, :, 0, 0].tolist() == [[1, 2, 3, 4, 5]]


def test_the_discriminator_pays_more_for_moving_as_the_agent_does():
    # The two never share a lane, so every frame tells them apart, and even odds pay log 2.
    shown, imitated = (staying_in(lane, starts=[lane] * 3) for lane in (2, 0))
    torch.manual_seed(0)
    judge = Discriminator(shown, np.random.default_rng(0), "cpu")
    like, unlike = moves_of(shown), moves_of(imitated)
    accuracies = [judge.learn(unlike) for _ in range(8)]
    assert accuracies[-1] == 1
    assert judge.reward(like).min() > np.log(2) > judge.reward(unlike).max() > 0


def first_round(train, select, **sizes):
    with closing(gaifo(Demonstrations(train, select), HOPS, 0, **sizes)) as rounds:
        return next(rounds)


def test_the_agents_actions_have_no_say_in_training():
    steps = staying_in(2)
    networks = [
        first_round(train, steps, rollout=2, updates=2).policy.network.state_dict()
        for train in (steps, replace(steps, labels=0 * steps.labels))
    ]
    torch.testing.assert_close(*networks, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("lane", [1, 2])
def test_gaifo_imitates_from_states_alone_and_ignores_the_games_reward(lane):
    found = first_round(staying_in(lane), staying_in(lane), rollout=8, updates=10)
    assert (found.fidelity, found.steps) == (1, 8 * 8 * 10)
