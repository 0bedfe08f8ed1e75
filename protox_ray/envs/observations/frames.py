"""Any picture as the 84×84 grey frame that prototypes are made of."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from protox_ray.envs.observations.spaces import MIN_PICTURE_SIDE, is_picture
from protox_ray.errors import ProtoxError

SIDE = 84
STACK = 4


def to_frames(pixels: np.ndarray, stacked: int | None = None) -> np.ndarray:
    """One observation, in any usual layout, as grey frames (count, 84, 84), oldest first.

    Its short axis may come first or last. Unless it is known to join `stacked` pictures, an axis
    of 3 is colour, as is one of 4 that ends in an opaque plane, and a multiple of 3 is a stack of
    colour pictures. Any other is a stack of grey ones.
    """
    if pixels.ndim == 2:
        pictures = pixels[None, ..., None]
    elif pixels.ndim == 4:
        pictures = pixels if pixels.shape[-1] < MIN_PICTURE_SIDE else np.moveaxis(pixels, 1, -1)
    else:
        planes = np.moveaxis(pixels, -1, 0) if pixels.shape[-1] < pixels.shape[0] else pixels
        grouped = planes.reshape(-1, _planes_per_picture(planes, stacked), *planes.shape[1:])
        pictures = np.moveaxis(grouped, 1, -1)
    colour = pictures.shape[-1] >= 3
    return np.stack([_to_frame(p[..., :3] if colour else p[..., 0]) for p in pictures])


def _planes_per_picture(planes: np.ndarray, stacked: int | None) -> int:
    if stacked and len(planes) % stacked == 0 and len(planes) // stacked in (1, 3, 4):
        return len(planes) // stacked
    if len(planes) == 4 and planes[-1, 0, 0] == 255 and planes[-1].min() == 255:
        return 4
    return 3 if len(planes) % 3 == 0 else 1


def _to_frame(picture: np.ndarray) -> np.ndarray:
    if picture.shape == (SIDE, SIDE):
        return picture
    grey = Image.fromarray(picture).convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX))


def to_bytes(pixels: np.ndarray, brightest: float) -> np.ndarray:
    """Pixels as uint8. Floats and booleans count from 0 to 1 when `brightest` is at most 1."""
    if pixels.dtype == np.uint8:
        return pixels
    scale = 255 if brightest <= 1 and pixels.dtype.kind in "bf" else 1
    return np.rint(pixels * scale).astype(np.uint8)


def render(env: gymnasium.Env) -> np.ndarray:
    """What the environment shows a person, as uint8 (height, width, 3)."""
    return np.asarray(env.render(), np.uint8)[..., :3]


def current_frame(
    env: Any, space: gymnasium.Space, observation: np.ndarray, rendered: np.ndarray | None = None
) -> np.ndarray:
    """The newest frame of a pixel observation, or else what the environment renders."""
    if isinstance(space, gymnasium.spaces.Box) and is_picture(space.shape):
        if observation.dtype != np.uint8:
            if space.low.min() < 0 or space.high.max() > 255:
                raise ProtoxError(f"Pixels must lie in 0..1 or 0..255, not in {space}.")
            observation = to_bytes(observation, space.high.max())
        return to_frames(observation, _stack_size(env))[-1]
    return _to_frame(render(env) if rendered is None else rendered)


def _stack_size(env: gymnasium.Env) -> int | None:
    """How many observations a wrapper joins, under the name that Gymnasium's has for it."""
    return env.get_wrapper_attr("stack_size") if env.has_wrapper_attr("stack_size") else None


class LastFrames(gymnasium.Wrapper):
    """Shows the last four frames, padded with an episode's first."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(0, 255, (STACK, SIDE, SIDE), np.uint8)
        self._frames: deque[np.ndarray] = deque(maxlen=STACK)
        self.stack_size = STACK

    def _frame(self, observation: np.ndarray) -> np.ndarray:
        return current_frame(self.env, self.env.observation_space, observation)

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._frames.extend([self._frame(observation)] * STACK)
        return np.stack(self._frames), info

    def step(self, action: Any) -> Any:
        observation, *outcome = self.env.step(action)
        self._frames.append(self._frame(observation))
        return np.stack(self._frames), *outcome
