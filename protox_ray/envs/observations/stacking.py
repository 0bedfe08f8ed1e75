"""Frame stacking as Stable-Baselines3 and RLlib do it."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.envs.observations.spaces import is_picture
from protox_ray.errors import ProtoxError


def stack_axis(shape: Sequence[int]) -> int:
    """Where observations are joined: a picture's channels, and otherwise the last axis."""
    return 0 if is_picture(shape) and shape[0] < shape[-1] else -1


class JoinedObservations(gymnasium.Wrapper):
    """Joins the last `count` observations, oldest first; those of a Dict, part by part.

    Unlike Gymnasium's stack it adds no axis. Steps before the first are zeros, or `padding`, which
    is one flattened observation.
    """

    def __init__(self, env: gymnasium.Env, count: int, padding: Sequence[float] | None) -> None:
        super().__init__(env)
        space = self._single = env.observation_space
        parts = space.values() if isinstance(space, spaces.Dict) else [space]
        if not all(isinstance(part, spaces.Box) and part.shape for part in parts):
            raise ProtoxError(
                "The agent stacks its observations, which needs a Box or a Dict of them, "
                f"not {space}."
            )
        flat = np.zeros(spaces.flatdim(space)) if padding is None else np.array(padding)
        self._padding = spaces.unflatten(space, flat)
        self._latest: deque[Any] = deque(maxlen=count)
        self.stack_size = count
        self.observation_space = _joined_space(space, count)

    def _joined(self, observation: Any) -> Any:
        if isinstance(self._single, spaces.Dict):
            self._latest.append({key: np.array(observation[key]) for key in self._single})
            return {key: _join([seen[key] for seen in self._latest]) for key in self._single}
        self._latest.append(np.array(observation))
        return _join(self._latest)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._latest.extend([self._padding] * self.stack_size)
        return self._joined(observation), info

    def step(self, action: Any) -> Any:
        observation, *outcome = self.env.step(action)
        return self._joined(observation), *outcome


def _join(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays, stack_axis(arrays[0].shape))


def _joined_space(space: Any, count: int) -> gymnasium.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _joined_space(part, count)) for key, part in space.items()])
    low, high = (_join([side] * count) for side in (space.low, space.high))
    return spaces.Box(low, high, dtype=low.dtype.type)
