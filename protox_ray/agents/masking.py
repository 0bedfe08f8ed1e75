"""Holding an agent that takes a mask to that mask."""

import numpy as np

from protox_ray.envs.actions import Actions, DiscreteActions
from protox_ray.envs.interface import Interface
from protox_ray.envs.masks import mask_columns
from protox_ray.errors import ProtoxError


def implied_masks(interface: Interface, states: np.ndarray) -> np.ndarray | None:
    """The masks of states that came with none: the part of them that is one, or else all true."""
    if not isinstance(interface.actions, DiscreteActions):
        return None
    columns, size = mask_columns(interface.observation_space), interface.actions.mask_size
    return states[:, columns] != 0 if len(columns) == size else np.ones((len(states), size), bool)


def refuse_forbidden(actions: Actions, chosen: np.ndarray, masks: np.ndarray | None) -> None:
    """We don't pick another action for it: that would be explaining a different agent."""
    if masks is None or not isinstance(actions, DiscreteActions):
        return
    allowed = actions.allowed(chosen, masks)
    if not allowed.all():
        action = chosen[allowed.argmin()].tolist()
        raise ProtoxError(f"The agent chose {action}, which the mask that it was given forbids.")
