"""A stand-in environment, for loading a pixel agent whose own environment isn't at hand."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.envs.observations.frames import SIDE, STACK
from protox_ray.envs.spec import EnvSpec


class StoredFrames(gymnasium.Env):
    """Shows a stack of frames as demonstrations store it. Takes `choices`, or else quantities."""

    def __init__(self, choices: int = 0, low: Any = (), high: Any = ()) -> None:
        self.observation_space = spaces.Box(0, 255, (STACK, SIDE, SIDE), np.uint8)
        bounds = np.array([low, high], np.float32)
        self.action_space = spaces.Discrete(choices) if choices else spaces.Box(*bounds)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return np.zeros((STACK, SIDE, SIDE), np.uint8), {}

    def step(self, action: Any) -> Any:
        return self.reset()[0], 0.0, True, False, {}


def stored_frames(**actions: Any) -> EnvSpec:
    return EnvSpec(id=f"{__name__}:StoredFrames", args=actions | {"max_episode_steps": 1})
