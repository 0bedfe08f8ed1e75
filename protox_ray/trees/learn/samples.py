"""States with the agent's answers: what a tree learns from, and is measured on."""

from dataclasses import dataclass

import numpy as np

from protox_ray.rows import Rows


@dataclass(frozen=True)
class Samples(Rows):
    """A row for each state.

    Attributes:
        states: (rows, features).
        actions: The agent's.
        masks: The actions that were allowed, where the environment says.
        importance: When set, each fit draws its rows with probability in proportion to this.
    """

    states: np.ndarray
    actions: np.ndarray
    masks: np.ndarray | None = None
    importance: np.ndarray | None = None


def made_finite(states: np.ndarray) -> np.ndarray:
    """With each infinite reading, as of a sensor that sees nothing, put just past all the others.

    That keeps a feature's order, and gives it a mean and a spread.
    """
    if (finite := np.isfinite(states)).all():
        return states
    beyond = 2 * abs(np.where(finite, states, 0)).max(axis=0)
    return np.where(finite, states, np.sign(states) * np.where(beyond > 0, beyond, 1))
