"""What ProtoX learns from. Test episodes are not in it."""

from dataclasses import dataclass, replace

import numpy as np

from protox_ray.data.splits import Splits
from protox_ray.data.states import PixelStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Choice


@dataclass(frozen=True)
class Steps:
    """The rows of one split.

    Attributes:
        labels: Actions as positions among the `action_count` choices.
        group: The episode, or block, of each row. Rows of one are consecutive steps.
        scores: The agent's score for each action, where the demonstrations have them.
    """

    states: PixelStates
    labels: np.ndarray
    group: np.ndarray
    action_count: int
    scores: np.ndarray | None = None

    @classmethod
    def of(cls, data: Trajectories, rows: np.ndarray, splits: Splits) -> "Steps":
        assert isinstance(data.actions, Choice)
        states, labels = data.pictures().only(rows), data.actions.index(data.action[rows])
        scores = None if data.scores is None else data.scores[rows]
        return cls(states, labels, splits.group[rows], len(data.actions), scores)

    def __len__(self) -> int:
        return len(self.labels)

    def compact(self) -> "Steps":
        """The same steps with no frames but their own, to send to a trial."""
        return replace(self, states=self.states.compact())

    def flips(self) -> np.ndarray:
        """Which rows are flip points: their action differs from the last step's (Section 4.3)."""
        return np.append(False, (np.diff(self.labels) != 0) & (np.diff(self.group) == 0))

    def spread(self, count: int) -> np.ndarray:
        """Up to `count` rows, the same on every call."""
        return np.sort(np.random.default_rng(0).permutation(len(self))[:count])


@dataclass(frozen=True)
class Demonstrations:
    train: Steps
    select: Steps
