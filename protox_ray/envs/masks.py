"""Which actions an environment allows in its current state."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.envs.actions import Actions, DiscreteActions
from protox_ray.envs.layers import layers

MASK_KEYS = ("action_mask", "action_masks")

# Gives the mask, from the flat observation and the info that came with it.
MaskSource = Callable[[np.ndarray, dict[str, Any]], Any]


def mask_source(env: gymnasium.Env, actions: Actions, info: dict[str, Any]) -> MaskSource | None:
    """Where an environment that has just been reset keeps its mask, if it has one.

    That is a method `action_masks()`, a key of its info, or a part of its Dict observation.
    """
    if not isinstance(actions, DiscreteActions):
        return None
    if env.has_wrapper_attr("action_masks") and callable(
        method := env.get_wrapper_attr("action_masks")
    ):
        return lambda observation, info: method()
    for key in MASK_KEYS:
        if key in info:
            return lambda observation, info: info[key]
    shown = next((layer.observation_space for layer in layers(env) if _shows_dict(layer)), None)
    if not (isinstance(shown, spaces.Dict) and shown.keys() & MASK_KEYS):
        return None  # its other parts may have no size, as a mission in words has none
    if env.observation_space is shown or env.observation_space.shape == (spaces.flatdim(shown),):
        columns = mask_columns(shown)
        return (lambda observation, info: observation[columns]) if columns else None
    return None


def _shows_dict(env: gymnasium.Env) -> bool:
    return isinstance(getattr(env, "observation_space", None), spaces.Dict)


def mask_columns(space: gymnasium.Space) -> list[int]:
    """Where a flattened observation holds the mask. For most, nowhere."""
    start = 0
    for key, part in space.items() if isinstance(space, spaces.Dict) else ():
        stop = start + spaces.flatdim(part)
        if key in MASK_KEYS:
            return list(range(start, stop))
        start = stop
    return []


def checked_mask(given: Any, actions: Actions) -> np.ndarray:
    """An environment's mask as flags (mask_size,). One that can't be meant raises ValueError."""
    flags = np.concatenate(given, axis=None) if isinstance(given, tuple) else np.ravel(given)
    return checked_masks(flags[None], actions)[0]


def checked_masks(given: np.ndarray, actions: Actions) -> np.ndarray:
    """The same for a batch of them, (batch, mask_size)."""
    assert isinstance(actions, DiscreteActions)
    masks = given.astype(bool)
    if given.shape[1] != actions.mask_size or (given != masks).any():
        raise ValueError(
            f"{given[0]!r:.80} isn't {actions.mask_size} values that are true or false"
        )
    if not all(part.any(axis=1).all() for _, part in actions.by_part(masks)):
        raise ValueError("it allows no action")
    return masks
