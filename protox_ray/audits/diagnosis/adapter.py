"""Gives an environment as its agent expects it. It needs Gymnasium and NumPy alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Adapter(gymnasium.Wrapper):
    """Features count from 0, in the order of `gymnasium.spaces.flatten`.

    Args:
        order, scale, offset: The agent's feature `i` is `(flat[order[i]] - offset[i]) / scale[i]`.
        constants: Features that the agent is always shown one value of.
        action_order: The agent's choice `i`, or part `i` of its action, goes to this place.
        action_scale: Each part of its action is divided by this.
        repeat: How many steps each action is held for. Their rewards are summed.
        observation_bounds, action_bounds: The lows and highs that it knows, if they differ here.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        *,
        order: Sequence[int] | None = None,
        scale: Sequence[float] | float = 1.0,
        offset: Sequence[float] | float = 0.0,
        constants: Mapping[int, float] | None = None,
        action_order: Sequence[int] | None = None,
        action_scale: Sequence[float] | None = None,
        repeat: int = 1,
        observation_bounds: Any = None,
        action_bounds: Any = None,
    ) -> None:
        super().__init__(env)
        self._order, self._scale, self._offset = order, np.array(scale), np.array(offset)
        self._constants, self._repeat = constants or {}, repeat
        self._action_order, self._action_scale = action_order, action_scale
        self._changes_features = bool(order or constants or scale != 1.0 or offset != 0.0)
        self.observation_space = _bounded(env.observation_space, observation_bounds)
        self.action_space = _bounded(env.action_space, action_bounds)
        if action_order and env.has_wrapper_attr("action_masks"):
            self.action_masks = lambda: self._mask(env.get_wrapper_attr("action_masks")())

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observation(observation), self._info(info)

    def step(self, action: Any) -> Any:
        action, total = self._action(action), 0.0
        for _ in range(self._repeat):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return self._observation(observation), total, terminated, truncated, self._info(info)

    def _observation(self, observation: Any) -> Any:
        if not self._changes_features:
            return observation
        space = self.env.observation_space
        is_box = isinstance(space, spaces.Box)  # `flatten` would round it to its space's type
        flat: Any = np.ravel(observation) if is_box else spaces.flatten(space, observation)
        features = ((flat[self._order] if self._order else flat) - self._offset) * (1 / self._scale)
        features[list(self._constants)] = list(self._constants.values())
        features = (features if flat.dtype.kind == "f" else np.rint(features)).astype(flat.dtype)
        return features.reshape(space.shape) if is_box else spaces.unflatten(space, features)

    def _action(self, action: Any) -> Any:
        if isinstance(self.action_space, spaces.Discrete):
            first = int(self.action_space.start)
            return first + self._action_order[int(action) - first] if self._action_order else action
        parts = np.ravel(action)
        if self._action_scale:
            parts = (parts * (1 / np.array(self._action_scale))).astype(parts.dtype)
        if self._action_order:
            parts = parts[np.argsort(self._action_order)]
        return parts.reshape(np.shape(action))

    def _info(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._action_order and "action_mask" in info:
            return info | {"action_mask": self._mask(info["action_mask"])}
        return info

    def _mask(self, mask: Any) -> np.ndarray:
        """It has a flag for each choice, or for each value of each part."""
        assert self._action_order
        counts = np.ravel(getattr(self.action_space, "nvec", ()))
        ends = counts.cumsum()[:-1] if len(counts) else len(self._action_order)
        blocks = np.split(np.ravel(mask), ends)
        return np.concatenate([blocks[place] for place in self._action_order])


def _bounded(space: Any, bounds: Any) -> Any:
    if not bounds:
        return space
    low, high = np.array(bounds, space.dtype)
    return spaces.Box(low, high, dtype=space.dtype)
