"""Tasks with masks, actions of several parts and rare disasters, and agents with memory."""

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.agents.policy import Policy


class Road(gymnasium.Env):
    """Steer by the sign of the first number. When the second is 1, only braking, 2, saves you."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, danger=0.002, seeded=True):
        self._danger, self._seeded = danger, seeded

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self._seeded else 0)
        return self._look(), {}

    def _look(self):
        side, luck = self.np_random.random(2)
        self._seen = np.float32([2 * side - 1, luck < self._danger])
        return self._seen

    def step(self, action):
        crash, reward = bool(self._seen[1] and action != 2), float(action == drive(self._seen))
        return self._look(), -500.0 if crash else reward, crash, False, {}


def drive(seen):
    return 2 if seen[1] else int(seen[0] > 0)


class Doors(gymnasium.Env):
    """Some of three doors are locked. The sign says whether the lowest or the highest open pays."""

    action_space = spaces.Discrete(3)

    def __init__(self, told="method"):
        self._told, sign = told, spaces.Box(-1, 1, (1,))
        self.observation_space = sign
        if told == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3), sign=sign)
        if told == "method":
            self.action_masks = lambda: self._open

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look()

    def _look(self):
        self._sign = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        self._open = np.int8(self.np_random.integers(1, 8) >> np.arange(3) & 1)
        if self._told == "observation":
            return {"sign": self._sign, "action_mask": self._open}, {}
        return self._sign, {"action_mask": self._open} if self._told == "info" else {}

    def step(self, action):
        if not self._open[action]:
            raise ValueError(f"door {action} is locked")
        reward = float(action == np.flatnonzero(self._open)[-int(self._sign[0] > 0)])
        seen, info = self._look()
        return seen, reward, False, False, info


class Doorman(Policy):
    def act(self, states, masks=None):
        rows = zip(states[:, -1] > 0, masks, strict=True)
        return np.array([np.flatnonzero(mask)[-int(high)] for high, mask in rows])


class Dials(Road):
    """Two choices at once, which pay for following the first number."""

    action_space = spaces.MultiDiscrete([2, 3], start=[0, -1])

    def step(self, action):
        reward = float(list(action) == turn(self._seen))
        return self._look(), reward, False, False, {}


def turn(seen):
    return [int(seen[0] > 0), 1 if seen[0] > 0.5 else -1]


class Dip(gymnasium.Env):
    """Pays for two quantities that are near `dip`'s, plus `shift`. The third number is noise."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Box(-1, 1, (2,))
    steps_taken = 0

    def __init__(self, shift=0.0):
        self._shift = shift

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def _look(self):
        self._seen = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._seen

    def step(self, action):
        Dip.steps_taken += 1
        reward = 1 - np.square(action - dip(self._seen) - self._shift).sum()
        return self._look(), reward, False, False, {}


def dip(seen):
    """Two linear leaves, of 10 parameters in all, which the action space clips."""
    x, y, _ = seen
    return np.clip([2 * x - 0.5, 0.5 * y] if x > 0.2 else [-x - 0.3, -0.8 * y], -1, 1)


class Counter(Policy):
    """Gives how many steps of its episode have shown a positive first number, modulo 2."""

    remembers = True

    def __init__(self, episodes=0):
        self._counts = np.zeros(episodes, int)

    def start(self, episodes):
        return Counter(episodes)

    def keep(self, going):
        self._counts = self._counts[going]

    def act(self, states, masks=None):
        self._counts += states[:, 0] > 0
        return self._counts % 2


for _task in (Road, Doors, Dials, Dip):
    gymnasium.register(f"Small{_task.__name__}-v0", _task, max_episode_steps=10)
ROAD, DOORS, DIALS, DIP = (f"{__name__}:Small{n}-v0" for n in ("Road", "Doors", "Dials", "Dip"))
