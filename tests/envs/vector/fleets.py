"""Vector environments whose episodes have known lengths and returns."""

from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

COPIES = 4
SEES, TAKES = spaces.Box(0, np.inf, (2,)), spaces.Discrete(3)


def length_of(seed):
    return 1 + seed * 5 % 7


class Countdown(gymnasium.Env):
    """Shows the steps that are left, and its length. It pays 1 more than the action.

    An episode of odd length terminates, and one of even length is truncated. One that was begun
    without a seed, as a vector environment does by itself, pays so much that it would be noticed.
    """

    metadata = {"render_modes": ["rgb_array"]}
    observation_space, action_space = SEES, TAKES

    def __init__(self, masked=None, render_mode=None):
        self.render_mode, self._masked = render_mode, masked
        if masked == "method":
            self.action_masks = self._mask

    def reset(self, *, seed=None, options=None):
        self.length, self.pay = (2, 1000) if seed is None else (length_of(seed), 1)
        self.left = self.length
        return np.float32([self.left, self.length]), self._info() | {"fresh": True}

    def step(self, action):
        assert not self._masked or self._mask()[action]
        self.left -= 1
        over, odd = self.left == 0, self.length % 2 == 1
        info = self._info() | ({"is_success": odd, "last": {"length": self.length}} if over else {})
        seen = np.float32([self.left, self.length])
        return seen, self.pay * (1.0 + action), over and odd, over and not odd, info

    def render(self):
        return np.full((20, 20, 3), 10 * self.length + self.left, np.uint8)

    def _mask(self):
        return np.arange(3) != self.left % 3

    def _info(self):
        return {"action_mask": self._mask()} if self._masked == "info" else {}


def gymnasium_fleet(mode, **args):
    return SyncVectorEnv([partial(Countdown, **args)] * COPIES, autoreset_mode=mode)


def sb3_fleet(**args):
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([partial(Countdown, **args)] * COPIES)


def listing_fleet(**args):
    return gymnasium.wrappers.vector.DictInfoToList(
        gymnasium_fleet(AutoresetMode.SAME_STEP, **args)
    )


def torch_fleet(**args):
    import torch

    class OnTorch(gymnasium.vector.VectorWrapper):
        def reset(self, **kwargs):
            seen, info = self.env.reset(**kwargs)
            return torch.as_tensor(seen), info

        def step(self, actions):
            *outcome, info = self.env.step(actions.numpy())
            return *map(torch.as_tensor, outcome), info

    return OnTorch(gymnasium_fleet(AutoresetMode.SAME_STEP, **args))


FLEETS = {mode.name: partial(gymnasium_fleet, mode) for mode in AutoresetMode}
FLEETS |= {"sb3": sb3_fleet, "torch": torch_fleet, "listed infos": listing_fleet}


class Tightropes(VectorEnv):
    """Walkers in one wind. They share a generator, so each one's gusts depend on who has fallen."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    single_observation_space, single_action_space = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs=16, seeded=True):
        self.num_envs, self._seeded, self._wind = num_envs, seeded, np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        self._wind = np.random.default_rng(seed) if self._seeded else self._wind
        self._lean, self._time = self._wind.normal(0, 0.2, self.num_envs), 0
        return np.float32(self._lean[:, None]), {}

    def step(self, actions):
        self._time += 1
        self._lean += self._wind.normal(0, 0.3, self.num_envs) + 0.4 * actions - 0.2
        fell, rewards = abs(self._lean) > 1, 1 - abs(self._lean)
        self._lean[fell] = self._wind.normal(0, 0.2, fell.sum())
        timed_out = np.full(self.num_envs, self._time == 20)
        return np.float32(self._lean[:, None]), rewards, fell, timed_out, {"fell": fell}


def balance(seen):
    return int(seen[0] < 0)
