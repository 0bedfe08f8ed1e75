"""An Atari game for a policy that needs no pictures."""

from typing import Any

import gymnasium

MOST_NO_OPS = 30
FRAMES_PER_STEP = 4


class RamSteps(gymnasium.Wrapper):
    """Starts and steps as Gymnasium's `AtariPreprocessing` does, and shows what `env` does."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        for _ in range(self.unwrapped.np_random.integers(1, MOST_NO_OPS + 1)):
            observation, _, terminated, truncated, latest = self.env.step(0)
            info.update(latest)
            if terminated or truncated:
                observation, info = self.env.reset(**kwargs)
        return observation, info

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(FRAMES_PER_STEP):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
