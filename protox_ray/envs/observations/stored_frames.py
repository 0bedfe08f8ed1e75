"""A stand-in environment, for loading a pixel agent whose own environment isn't at hand."""

from collections import Counter
from itertools import groupby, takewhile
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from protox_ray.envs.observations.parts import PICTURE, Camera, Parts
from protox_ray.envs.observations.spaces import Feature, Keys, name_of
from protox_ray.envs.spec import EnvSpec


class StoredFrames(gymnasium.Env):
    """Shows a state with these `parts`. Takes `choices`, one or several, or else quantities."""

    def __init__(self, parts: Any, choices: Any = 0, low: Any = (), high: Any = ()) -> None:
        self.observation_space = _space_of(Parts.model_validate(parts))
        if isinstance(choices, list):
            self.action_space = spaces.MultiDiscrete(choices, start=low)
        elif choices:
            self.action_space = spaces.Discrete(choices)
        else:
            self.action_space = spaces.Box(*np.array([low, high], np.float32))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> Any:
        return self.reset()[0], 0.0, True, False, {}


def _space_of(parts: Parts) -> Space:
    """A lone picture, or a Dict that has each camera and each array of numbers under its key."""
    named: dict[str, Space] = {camera.name: _pictures(camera) for camera in parts.cameras}
    if parts.is_one_camera and PICTURE in named:
        return named[PICTURE]
    for keys, features in groupby(parts.numbers, _keys_of):
        named[name_of(keys)] = _numbers(list(features), len(keys))
    return spaces.Dict(named)


def _pictures(camera: Camera) -> Space:
    kind = np.float32 if camera.levels else np.uint8
    low, high = camera.levels or (0, 255)
    return spaces.Box(low, high, camera.layout or camera.shape, kind)


def _keys_of(feature: Feature) -> Keys:
    return tuple(takewhile(lambda key: isinstance(key, str), feature.path))


def _numbers(features: list[Feature], keys: int) -> Space:
    """The array, or the category, that lies behind so many keys."""
    first, last = features[0], features[-1]
    if isinstance(first.equals, int) and len(first.path) == keys:
        return spaces.Discrete(len(features), start=first.equals)
    shape = [int(index) + 1 for index in last.path[keys:]]
    counts = list(Counter(feature.path for feature in features).values())
    if max(counts) > 1:
        return spaces.MultiDiscrete(np.reshape(counts, shape))
    low = np.reshape([-np.inf if f.low is None else f.low for f in features], shape)
    high = np.reshape([np.inf if f.high is None else f.high for f in features], shape)
    if first.whole and np.isfinite([low, high]).all():
        return spaces.Box(low.astype(int), high.astype(int), dtype=np.int64)
    return spaces.Box(low.astype(np.float32), high.astype(np.float32))


def stored_frames(parts: Parts, **actions: Any) -> EnvSpec:
    args = {"parts": parts.model_dump(mode="json"), "max_episode_steps": 1}
    return EnvSpec(id=f"{__name__}:StoredFrames", args=args | actions)
