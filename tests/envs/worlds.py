"""Environments of every kind of space, as a user's own module would define them."""

import gymnasium
import numpy as np
from gymnasium import spaces

SPACES = {
    "vector": spaces.Box(-3, 3, (4,)),
    "matrix": spaces.Box(-3, 3, (2, 3)),
    "choice": spaces.Discrete(3),
    "shifted": spaces.Discrete(3, start=-1),
    "torques": spaces.Box(np.float32([-2, 0]), np.float32([2, 5])),
    "unit": spaces.Box(-1, 1, (2,)),
    "dict": spaces.Dict([("speed", spaces.Box(-3, 3, (2,))), ("gear", spaces.Discrete(3))]),
    "shifted dict": spaces.Dict(speed=spaces.Box(-3, 3, (2,)), gear=spaces.Discrete(3, start=1)),
    "sorted dict": spaces.Dict({"speed": spaces.Box(-3, 3, (2,)), "gear": spaces.Discrete(3)}),
    "tuple": spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(-3, 3, (2,))]),
    "grey": spaces.Box(0, 255, (42, 42, 1), np.uint8),
    "float grey": spaces.Box(-1, 1, (18, 18, 1)),
    "colour": spaces.Box(0, 255, (36, 40, 3), np.uint8),
    "colour first": spaces.Box(0, 255, (3, 36, 40), np.uint8),
    "float colour first": spaces.Box(0, 1, (3, 36, 40)),
    "nested": spaces.Dict(inner=spaces.Dict(speed=spaces.Box(-3, 3, (2,)))),
    "dict with picture": spaces.Dict(eye=spaces.Box(0, 255, (36, 36, 3), np.uint8)),
    "switches": spaces.MultiDiscrete([2, 3]),
    "bits": spaces.MultiBinary(3),
    "dials": spaces.MultiDiscrete([[2, 1], [1, 2]], start=[[1, 0], [0, -1]]),
    "board": spaces.MultiBinary((16, 16)),
    "masked dict": spaces.Dict(
        action_mask=spaces.MultiBinary(3), gears=spaces.MultiDiscrete([2, 2])
    ),
    "dict with text": spaces.Dict(gear=spaces.Discrete(3), order=spaces.Text(9)),
    "huge": spaces.Box(-1, 1, (5000,)),
}


class World(gymnasium.Env):
    """Shows random observations, and pays the action itself, so that a return shows what it got."""

    def __init__(self, sees="vector", takes="choice", steps=10, pay=1.0):
        self.observation_space, self.action_space = SPACES[sees], SPACES[takes]
        self._steps, self._pay = steps, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = self._steps
        return self._show(), {}

    def step(self, action):
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} isn't in {self.action_space}")
        self._left -= 1
        return self._show(), self._pay * float(np.sum(action)), self._left == 0, False, {}

    def _show(self):
        return _draw(self.observation_space, self.np_random)


def _draw(space, random):
    if isinstance(space, spaces.Dict):
        return {key: _draw(part, random) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_draw(part, random) for part in space)
    if isinstance(space, spaces.Discrete):
        return space.start + random.integers(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start + random.integers(space.nvec)
    if isinstance(space, spaces.MultiBinary):  # never all zeros, so that it can be a mask
        flags = random.integers(2, size=space.shape, dtype=np.int8)
        flags.flat[random.integers(flags.size)] = 1
        return flags
    if space.dtype == np.uint8:  # of varied brightness, so that a network tells them apart
        return random.integers(random.integers(1, 256), size=space.shape, dtype=np.uint8)
    return random.uniform(space.low, space.high).astype(space.dtype)


class Scaled(gymnasium.ObservationWrapper):
    def __init__(self, env, by=1):
        super().__init__(env)
        self._by = by

    def observation(self, observation):
        return observation * np.float32(self._by)


gymnasium.register("World-v0", World, max_episode_steps=1000)
WORLD = "tests.envs.worlds:World-v0"


def world(**args):
    """The `env` of the Python functions."""
    return {"id": WORLD, "args": args}


def rollout(env, act, count):
    """`count` observations of a Gymnasium environment under `act`, from the seeds 0, 1, 2, …"""
    seen, seed = [], 0
    while len(seen) < count:
        observation, over, seed = env.reset(seed=seed)[0], False, seed + 1
        while not over and len(seen) < count:
            seen.append(observation)
            observation, _, terminated, truncated, _ = env.step(act(observation))
            over = terminated or truncated
    return seen
