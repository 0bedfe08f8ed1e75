"""How evidence becomes an action: by a vote, by one for each part, or as the quantity itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.agents.policy import Decision
from protox_ray.envs.actions import Actions, Choice, Choices, DiscreteActions, Quantities
from protox_ray.prototypes.layers.medoids import medoids, pairwise_distances
from protox_ray.settings import Settings

BANDS = 6
BAND_SAMPLE = 1500
# Actions of several parts are grouped around this many, since their combinations may be countless.
COMMONEST = 16


class Bands(Settings):
    """Actions in a few bands, which stand in for choices wherever states are grouped.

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

    @classmethod
    def of_choices(cls, actions: Choices, taken: np.ndarray) -> "Bands":
        distinct, counts = np.unique(taken, axis=0, return_counts=True)
        centres = distinct[np.sort(np.argsort(-counts, kind="stable")[:COMMONEST])]
        spread = np.sqrt(actions.targets(taken).var(axis=0).mean())
        return cls(centres=centres.tolist(), unit=float(spread))


class Readout(ABC):
    """A prototype stands for one group of actions, and has a weight for each of `names`."""

    actions: Actions
    unit: float

    @property
    def names(self) -> list[str]:
        """What each column of the evidence is for."""
        return list(self.actions.names)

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
        """From evidence (states, len(names))."""

    def allowed(self, evidence: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """With −∞ for what the `masks` forbid. An environment may have more choices than we saw."""
        if masks is None:
            return evidence
        return np.where(masks[..., : evidence.shape[-1]], evidence, -np.inf)

    def runner_up(
        self, similarities: np.ndarray, weights: np.ndarray, mask: np.ndarray | None = None
    ) -> dict[str, Any] | None:
        """The choice that came second in one state, where there are choices."""
        return None


class Voting(Readout):
    """In each part of an action, the value with the most evidence wins."""

    actions: DiscreteActions

    @property
    def names(self) -> list[str]:
        return list(self.actions.choice_names)

    def decide(self, evidence: np.ndarray) -> Decision:
        won = [part.best(votes) for part, votes in self.actions.by_part(evidence)]
        return Decision(np.stack(won, axis=1).reshape(-1, *self.actions.shape), evidence)

    def contenders(self, evidence: np.ndarray) -> list[int]:
        """The columns of one state's winner and runner-up, in the part where they are closest."""
        parts = (columns for _, columns in self.actions.by_part(np.arange(len(evidence))))
        pairs = [c[np.argsort(-evidence[c], kind="stable")[:2]] for c in parts if len(c) > 1]
        return min(pairs, key=lambda pair: evidence[pair[0]] - evidence[pair[1]]).tolist()

    def runner_up(
        self, similarities: np.ndarray, weights: np.ndarray, mask: np.ndarray | None = None
    ) -> dict[str, Any]:
        """It lost by `margin`, and `prototype` gave the largest part of that."""
        evidence = self.allowed(similarities @ weights, mask)
        best, second = self.contenders(evidence)
        leads = similarities * (weights[:, best] - weights[:, second])
        evidence[second] = np.inf
        (action,) = self.decide(evidence[None]).actions.tolist()
        return {
            "action": action,
            "action_name": self.actions.describe(action),
            "contenders": [best, second],
            "margin": float(leads.sum()),
            "prototype": int(leads.argmax()),
        }


@dataclass(frozen=True)
class Vote(Voting):
    """One choice, each of whose values is a group."""

    actions: Choice
    unit = 1.0

    @property
    def group_names(self) -> list[str]:
        return self.names

    def groups(self, actions: np.ndarray) -> np.ndarray:
        return self.actions.index(actions)


@dataclass(frozen=True)
class Votes(Voting):
    """Several choices at once. A value's evidence is fitted to 1 where it is taken, and else 0."""

    actions: Choices
    bands: Bands

    @property
    def unit(self) -> float:  # type: ignore[override]
        return self.bands.unit

    @property
    def group_names(self) -> list[str]:
        near = "near " * (len(self.bands.centres) == COMMONEST)
        return [near + self.actions.describe(list(map(int, c))) for c in self.bands.centres]

    def groups(self, actions: np.ndarray) -> np.ndarray:
        return (actions[:, None] != np.array(self.bands.centres)).sum(axis=2).argmin(axis=1)

    def amounts(self, actions: np.ndarray) -> np.ndarray:
        return (self.actions.targets(actions) / self.unit).astype(np.float32)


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


def bands_for(actions: Actions, taken: np.ndarray) -> Bands | None:
    """Those of an agent that has `taken` these actions in training. One choice needs none."""
    if isinstance(actions, Choices):
        return Bands.of_choices(actions, taken)
    return Bands.of(taken) if isinstance(actions, Quantities) else None


def readout_of(actions: Actions, bands: Bands | None) -> Readout:
    match actions, bands:
        case Choice() as choice, None:
            return Vote(choice)
        case Choices() as choices, Bands() as commonest:
            return Votes(choices, commonest)
        case Quantities() as quantities, Bands() as typical:
            return Sum(quantities, typical)
    raise ValueError("its actions must be one choice, or else have bands")
