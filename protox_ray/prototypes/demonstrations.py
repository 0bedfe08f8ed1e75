"""What ProtoX learns from. Test episodes are not in it."""

from dataclasses import dataclass, replace

import numpy as np

from protox_ray.data.splits import Splits
from protox_ray.data.states import StoredStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Quantities
from protox_ray.prototypes.layers.readouts import Readout, Vote, Votes, bands_for, readout_of


@dataclass(frozen=True)
class LabelledSteps:
    """The rows of one split.

    Attributes:
        labels: Each action as one of `action_count` groups: a choice, or a band of actions.
        group: The episode, or block, of each row. Rows of one are consecutive steps.
        scores: The agent's score for each choice, where the demonstrations have them.
        amounts: Any actions but single choices, as their readout's evidence should be.
        votes: That readout, where they are several choices.
    """

    states: StoredStates
    labels: np.ndarray
    group: np.ndarray
    action_count: int
    scores: np.ndarray | None = None
    amounts: np.ndarray | None = None
    votes: Votes | None = None

    @classmethod
    def of(
        cls, data: Trajectories, rows: np.ndarray, splits: Splits, readout: Readout | None = None
    ) -> "LabelledSteps":
        actions, taken = data.actions, data.action[rows]
        readout = readout or readout_of(actions, bands_for(actions, data.action[splits.train]))
        return cls(
            data.states().only(rows),
            readout.groups(taken),
            splits.group[rows],
            len(readout.group_names),
            data.scores[rows] if data.scores is not None and isinstance(readout, Vote) else None,
            readout.amounts(taken),
            readout if isinstance(readout, Votes) else None,
        )

    @property
    def outputs(self) -> int:
        """How many numbers a state's evidence has."""
        return self.action_count if self.amounts is None else self.amounts.shape[1]

    def __len__(self) -> int:
        return len(self.labels)

    def compact(self) -> "LabelledSteps":
        """The same steps with no frames but their own, to send to a trial."""
        return replace(self, states=self.states.compact())

    def fidelity(self, labels: np.ndarray, amounts: np.ndarray | None) -> float:
        """The share of these steps' choices that are matched, or the R² on their quantities."""
        if self.amounts is None or amounts is None:
            return float(np.mean(labels == self.labels))
        if votes := self.votes:
            return votes.actions.fidelity(
                *(votes.decide(a).actions for a in (amounts, self.amounts))
            )
        return Quantities.unbounded(self.outputs).fidelity(amounts, self.amounts)

    def only(self, rows: np.ndarray) -> "LabelledSteps":
        arrays = {name: getattr(self, name) for name in ("labels", "group", "scores", "amounts")}
        picked = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, states=self.states.only(rows), **picked)

    def flips(self) -> np.ndarray:
        """Which rows are flip points: their action differs from the last step's (Section 4.3)."""
        return np.append(False, (np.diff(self.labels) != 0) & (np.diff(self.group) == 0))

    def sample_rows(self, count: int) -> np.ndarray:
        """Up to `count` rows, the same on every call."""
        return np.sort(np.random.default_rng(0).permutation(len(self))[:count])


@dataclass(frozen=True)
class Demonstrations:
    train: LabelledSteps
    select: LabelledSteps
