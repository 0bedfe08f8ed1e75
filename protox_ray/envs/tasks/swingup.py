"""CartPoleSwingUp, in the variant that Engelhardt et al. use."""

from math import cos, pi, sin
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

from protox_ray.envs.compiled.dynamics import State, observe_swingup, step_swingup


class CartPoleSwingUp(gymnasium.Env):
    """Swing a hanging pole up and keep it there, without running off the track.

    Observations are (x, ẋ, cos θ, sin θ, θ̇). Actions 0, 1 and 2 push with −10, 0 and 10 N.
    Each step earns (1 + cos θ) / 2, and the episode ends at |x| > 2.4.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 100}

    def __init__(self, render_mode: str | None = None) -> None:
        high = np.array([np.inf, np.inf, 1, 1, np.inf], np.float32)
        self.observation_space = gymnasium.spaces.Box(-high, high)
        self.action_space = gymnasium.spaces.Discrete(3)
        self.render_mode = render_mode
        self.state: State = (0.0, 0.0, pi, 0.0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = tuple(self.np_random.normal((0, 0, pi, 0), 0.2).tolist())
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.state, reward, off_track = step_swingup(self.state, float(action))
        return self._observation(), reward, off_track, False, {}

    def _observation(self) -> np.ndarray:
        observation = np.empty(5, np.float32)
        observe_swingup(self.state, observation)
        return observation

    def render(self) -> Any:
        width, height, scale = 600, 300, 100
        x, y, angle = width / 2 + scale * self.state[0], height / 2, self.state[2]
        picture = Image.new("RGB", (width, height), "white")
        draw = ImageDraw.Draw(picture)
        draw.line((width / 2 - 2.4 * scale, y, width / 2 + 2.4 * scale, y), "grey", 2)
        draw.rectangle((x - 22, y - 11, x + 22, y + 11), "black")
        draw.line((x, y, x - scale * sin(angle), y - scale * cos(angle)), "chocolate", 9)
        return np.asarray(picture)
