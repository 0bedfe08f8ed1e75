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
        costs: (rows, choices): what each value of each part of a discrete action loses beside the
            best, in any one unit, or NaN where that isn't known. Unset, all mistakes cost alike.
    """

    states: np.ndarray
    actions: np.ndarray
    masks: np.ndarray | None = None
    importance: np.ndarray | None = None
    costs: np.ndarray | None = None
