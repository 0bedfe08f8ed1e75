"""How evidence becomes an action: by a vote among choices, or as the quantity itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.agents.policy import Decision
from protox_ray.envs.actions import Actions, Choice, Quantities
from protox_ray.prototypes.explain.evidence import contenders
from protox_ray.prototypes.layers.medoids import medoids, pairwise_distances
from protox_ray.settings import Settings

BANDS = 6
BAND_SAMPLE = 1500


class Bands(Settings):
    """Continuous actions in a few bands, which stand in for choices wherever states are grouped.

    Attributes:
        centres: A typical action for each. Any action belongs to the nearest.
        unit: The actions' spread. The layers learn and store their weights in this unit.
    """

    centres: tuple[tuple[float, ...], ...]
    unit: float

    @classmethod
    def of(cls, actions: np.ndarray) -> "Bands":
        sample = np.random.default_rng(0).permutation(actions)[:BAND_SAMPLE].astype(float)
        chosen = medoids(np.square(pairwise_distances(sample, sample)), BANDS)
        centres = np.unique(sample[chosen], axis=0)
        return cls(centres=centres.tolist(), unit=float(np.sqrt(actions.var(axis=0).mean())))


class Readout(ABC):
    """A prototype stands for one group of actions, and has a weight for each name in `actions`."""

    actions: Actions
    unit: float

    @property
    @abstractmethod
    def group_names(self) -> list[str]: ...

    @abstractmethod
    def groups(self, actions: np.ndarray) -> np.ndarray:
        """Each action's group, as a position in `group_names`."""

    def amounts(self, actions: np.ndarray) -> np.ndarray | None:
        """What the evidence should be, in `unit`s, where it is more than a vote for the group."""
        return None

    @abstractmethod
    def decide(self, evidence: np.ndarray) -> Decision:
        """From evidence (states, len(actions))."""

    def runner_up(self, similarities: np.ndarray, weights: np.ndarray) -> dict[str, Any] | None:
        """The choice that came second in one state, where there are choices."""
        return None


@dataclass(frozen=True)
class Vote(Readout):
    """The choice with the most evidence wins, and each choice is a group."""

    actions: Choice
    unit = 1.0

    @property
    def group_names(self) -> list[str]:
        return list(self.actions.names)

    def groups(self, actions: np.ndarray) -> np.ndarray:
        return self.actions.index(actions)

    def decide(self, evidence: np.ndarray) -> Decision:
        return Decision(self.actions.best(evidence), evidence)

    def runner_up(self, similarities: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
        """It lost by `margin`, and `prototype` gave the largest part of that."""
        best, second = contenders(similarities @ weights)
        leads = similarities * (weights[:, best] - weights[:, second])
        return {
            "action": self.actions.values[second],
            "action_name": self.actions.names[second],
            "margin": float(leads.sum()),
            "prototype": int(leads.argmax()),
        }


@dataclass(frozen=True)
class Sum(Readout):
    """The evidence is the action, as in PW-Net (Kenny et al., 2023), clipped to its bounds."""

    actions: Quantities
    bands: Bands

    @property
    def unit(self) -> float:  # type: ignore[override]
        return self.bands.unit

    @property
    def group_names(self) -> list[str]:
        rounded = (", ".join(f"{part:z.2f}" for part in centre) for centre in self.bands.centres)
        return [f"near {centre}" for centre in rounded]

    def groups(self, actions: np.ndarray) -> np.ndarray:
        return pairwise_distances(actions, np.array(self.bands.centres)).argmin(axis=1)

    def amounts(self, actions: np.ndarray) -> np.ndarray:
        return (actions / self.unit).astype(np.float32)

    def decide(self, evidence: np.ndarray) -> Decision:
        return Decision(np.clip(evidence, *self.actions.bounds()))


def readout_for(actions: Actions, taken: np.ndarray) -> Readout:
    """The readout for an agent that has `taken` these actions in training."""
    if isinstance(actions, Quantities):
        return Sum(actions, Bands.of(taken))
    assert isinstance(actions, Choice)
    return Vote(actions)
