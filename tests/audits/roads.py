"""A road whose crashes, their cause and their last cure are known, in several guises."""

import gymnasium
import numpy as np
from gymnasium import spaces

LENGTH, HAZARD, LAST_CHANCE, ICY = 20, 12, 9, 0.8
ROAD = "tests.audits.roads:Road-v0"
NAMES = ["ice", "wind", "time"]


class Road(gymnasium.Env):
    """Where the ice is over 0.8, step 12 crashes, unless the driver braked by step 9.

    Each step pays 1, and a crash costs 30. The wind means nothing.

    Args:
        cause: "ice", or "luck" for crashes that nothing in the observations foretells.
        fatal: Whether a crash ends the episode, or only shows in that step's info.
        brakes: For how many steps the driver must brake.
        seeded: Whether the wind follows the seed.
    """

    metadata = {"render_modes": ["rgb_array"]}
    observation_space = spaces.Box(0, LENGTH, (3,))
    action_space = spaces.Discrete(3)
    resets = 0

    def __init__(self, cause="ice", fatal=True, brakes=1, seeded=True, render_mode=None):
        self._cause, self._fatal, self._brakes, self._seeded = cause, fatal, brakes, seeded
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Road.resets += 1
        self._ice, luck = self.np_random.random(2)
        self._doomed = (self._ice if self._cause == "ice" else luck) > ICY
        self._time = self._braked = 0
        return self.observe(), self.info()

    def step(self, action):
        self._braked += self.is_brake(action) and self._time <= LAST_CHANCE
        crashed = self._time == HAZARD and self._doomed and self._braked < self._brakes
        self._time += 1
        info = self.info() | {"crashed": crashed}
        return self.observe(), 1.0 - 30 * crashed, crashed and self._fatal, False, info

    def is_brake(self, action):
        return action == 2

    def info(self):
        return {}

    def observe(self):
        wind = (self.np_random if self._seeded else np.random.default_rng()).random()
        return np.array([self._ice, wind, self._time], np.float32)

    def render(self):
        """The width tells the time, and the height whether the driver has braked."""
        return np.zeros((20 + bool(self._braked), 20 + self._time, 3), np.uint8)


class Pedal(Road):
    action_space = spaces.Box(-1, 1, (2,))

    def is_brake(self, action):
        return action[1] < -0.9


class Levers(Road):
    action_space = spaces.MultiDiscrete([2, 3])

    def is_brake(self, action):
        return action[1] == 2


class Locked(Road):
    """The brake is masked from step 6."""

    def info(self):
        return {"action_mask": np.array([True, True, self._time < 6])}


class Camera(Road):
    observation_space = spaces.Box(0, 255, (16, 16), np.uint8)

    def observe(self):
        return np.full((16, 16), 255 * self._ice, np.uint8)


for _kind in (Road, Pedal, Levers, Locked, Camera):
    gymnasium.register(f"{_kind.__name__}-v0", _kind, max_episode_steps=LENGTH)


def road(kind="Road", **args):
    names = {} if kind == "Camera" else {"feature_names": NAMES}
    return {"id": f"tests.audits.roads:{kind}-v0", "args": args} | names


def doomed(seeds):
    """The seeds on whose roads a driver who never brakes crashes."""
    return [seed for seed in seeds if np.random.default_rng(seed).random() > ICY]


def reckless(state):
    return 0


def careful(state):
    """Brakes on all ice."""
    return 2 * int(state[0] > ICY)


def wary(state):
    """Brakes on the worst ice only."""
    return 2 * int(state[0] > 0.9)
