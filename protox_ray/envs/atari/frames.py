"""Gymnasium's Atari preprocessing, byte for byte, at a fraction of its cost."""

from typing import Any

import cv2
import gymnasium
import numpy as np

from protox_ray.envs.atari.ram import MOST_NO_OPS
from protox_ray.envs.console import AtariScreen
from protox_ray.envs.observations.parts import ATARI

SIDE = ATARI.cameras[0].width
# Most screens have 210 rows, so that each band of five makes exactly two rows of a frame.
_USUAL_HEIGHT, _BANDS = 210, 42


class GreyFrames(gymnasium.Wrapper):
    """Shows what `FrameStackObservation(AtariPreprocessing(env), stack)` does.

    It reads the screen from the console, so `env` may show RAM and save drawing four colour
    pictures a step. It shrinks only the bands of the screen that have changed.

    Attributes:
        atari_screen: As it is after the latest step.
    """

    def __init__(self, env: gymnasium.Env, stack: int) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(0, 255, (stack, SIDE, SIDE), np.uint8)
        self._console = env.get_wrapper_attr("ale")
        height, self._width = self._console.getScreenDims()
        self._bands = bands = _BANDS if height == _USUAL_HEIGHT else 1
        self._last, self._before_last = np.zeros((2, height, self._width), np.uint8)
        self._frames = np.zeros((stack, SIDE, SIDE), np.uint8)
        # `_last`, and the screen that the newest frame was made from. Each band is one string of
        # bytes, which NumPy compares far faster than a row of numbers.
        self._screen_bands = self._last.ravel().view(f"S{self._last.size // bands}")
        self._shrunk_bands = self._screen_bands.copy()
        self._frame_bands = self._frames[-1].reshape(bands, -1)

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        _, info = self.env.reset(**kwargs)
        for _ in range(self.unwrapped.np_random.integers(1, MOST_NO_OPS + 1)):
            _, _, terminated, truncated, latest = self.env.step(0)
            info.update(latest)
            if terminated or truncated:
                _, info = self.env.reset(**kwargs)
        self.atari_screen = AtariScreen(self._console)
        self._last[:], self._before_last[:] = self.atari_screen.grey, 0
        self._push_frame()
        self._frames[:] = self._frames[-1]
        return self._frames.copy(), info

    def step(self, action: Any) -> Any:
        total = 0.0
        for kept in (None, None, self._before_last, self._last):
            _, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
            if kept is not None:
                self.atari_screen.read()
                kept[:] = self.atari_screen.grey
        self._push_frame()
        return self._frames.copy(), total, terminated, truncated, info

    def _push_frame(self) -> None:
        """Add a frame of the brighter of the last two screens."""
        np.maximum(self._last, self._before_last, out=self._last)
        self._frames[:-1] = self._frames[1:]
        (changed,) = (self._screen_bands != self._shrunk_bands).nonzero()
        if count := len(changed):
            self._shrunk_bands[changed] = bands = self._screen_bands[changed]
            rows = bands.view(np.uint8).reshape(-1, self._width)
            size = SIDE, count * SIDE // self._bands
            small = cv2.resize(rows, size, interpolation=cv2.INTER_AREA)
            self._frame_bands[changed] = small.reshape(count, -1)
