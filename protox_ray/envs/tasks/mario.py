"""Super Mario Bros., preprocessed as the agents of the ProtoX paper expect."""

import re
import sys
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from protox_ray.envs.observations.parts import ATARI
from protox_ray.errors import ProtoxError, require

# Its agents see it as Atari's see their games.
STACK, _, SIDE = ATARI.cameras[0].shape
REPEAT = 4
# Half an hour of play, as for Atari. A single stage runs out of time long before.
HORIZON = 27_000


def is_mario(env_id: str) -> bool:
    return re.fullmatch(r"SuperMarioBros[\w-]*-v\d", env_id) is not None


def register_games(env_id: str) -> None:
    if sys.version_info < (3, 13):
        raise ProtoxError(
            f"{env_id} needs Python 3.13, and this is {sys.version.split()[0]}. "
            "In your clone of protox-ray, under Python 3.13, run: pip install '.[mario]'"
        )
    require("gym_super_mario_bros", "mario", env_id)
    import gym_super_mario_bros  # noqa: F401


def make(env_id: str, max_episode_steps: int = HORIZON, **args: Any) -> gymnasium.Env:
    """A game with seven actions that shows four grey frames. It renders in colour."""
    from gym_super_mario_bros.actions import SIMPLE_MOVEMENT
    from nes_py.wrappers import JoypadSpace

    # The package registers 9,999,999 for both, to mean that there is none.
    unlimited = replace(gymnasium.spec(env_id), max_episode_steps=None, reward_threshold=None)
    console = JoypadSpace(gymnasium.make(unlimited, **args), SIMPLE_MOVEMENT)
    return TimeLimit(FrameStackObservation(RepeatedActions(console), STACK), max_episode_steps)


class RepeatedActions(gymnasium.Wrapper):
    """Holds an action for four frames, and shows the brighter of the last two, in grey at 84×84.

    Unlike Atari's wrapper it shrinks first, and bilinearly. The agents depend on both.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        screen, info = self.env.reset(**kwargs)
        return _shrunk(screen), info

    def step(self, action: Any) -> Any:
        frames, total = [], 0.0
        for remaining in reversed(range(REPEAT)):
            screen, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if remaining < 2 or terminated or truncated:
                frames.append(_shrunk(screen))
            if terminated or truncated:
                break
        return np.max(frames, axis=0), total, terminated, truncated, info


def _shrunk(screen: np.ndarray) -> np.ndarray:
    import cv2

    grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)
