"""Demonstrations in memory, whatever file they came from."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from protox_ray.data.states import PixelStates, StoredStates
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.observations.parts import Parts
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.errors import ProtoxError
from protox_ray.settings import non_default
from protox_ray.storage import Location


@dataclass(frozen=True)
class Trajectories:
    """A row for each step, ordered by episode and step.

    Attributes:
        source: Where they were read from, for messages.
        episode: (steps,). All zeros when the file marks no episodes.
        action: The agent's choice: (steps, *actions.shape). Data that is read for a finished model
            may lack it, and then has (steps, 0).
        observation: (steps, features), where the agent saw numbers.
        stored: The states of a prototype model, where there are pictures.
        decode: Gives the same steps with `stored`, where the pictures are slow to read.
        scores: (steps, actions), the agent's Q-values or log-probabilities, where they are known.
        mask: (steps, mask_size), the actions that were allowed, where the environment said.
        split: Each row's `DataSplit`, where the file stores one.
        row: Each step's position among the file's, from 0, where that isn't its position here.
        parts: For our own recordings, the files, which hold whole episodes in order.
        columns: (steps,) each, what else a file of arrays says of each step, such as its reward.
        cautions: Sentences on what limits the meaning of figures from these steps.
    """

    source: str
    episode: np.ndarray
    action: np.ndarray
    actions: Actions
    observation: np.ndarray | None = None
    features: tuple[Feature, ...] | None = None
    stored: StoredStates | None = None
    decode: Callable[[], "Trajectories"] | None = None
    scores: np.ndarray | None = None
    mask: np.ndarray | None = None
    split: np.ndarray | None = None
    row: np.ndarray | None = None
    has_episodes: bool = True
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    parts: tuple[Location, ...] = ()
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.episode):
            raise ProtoxError(f"{self.source} holds no steps.")
        if self.observation is not None:
            check_finite(self.observation, "observation", self.source, or_infinite=True)
        check_finite(self.action, "action", self.source)
        if self.scores is not None:  # −∞ is how an agent rules an action out
            check_finite(self.scores.max(axis=1), "best score", self.source)

    def __len__(self) -> int:
        return len(self.episode)

    @property
    def step(self) -> np.ndarray:
        """Each row's position in its episode."""
        return np.arange(len(self)) - np.searchsorted(self.episode, self.episode)

    @property
    def is_numbers(self) -> bool:
        """Whether the agent saw numbers, and no picture that we have beside them."""
        return self.observation is not None and not (self.stored and self.stored.parts.numbers)

    def numbers(self) -> np.ndarray:
        if self.observation is None:
            raise ProtoxError(
                f"{self.source} holds pictures only, and a tree needs numbers. "
                "Explain it with `protox prototypes`."
            )
        if not self.is_numbers:
            raise ProtoxError(
                f"{self.source} holds pictures beside its numbers, and a tree can't read those. "
                "Explain it with `protox prototypes`. From a file of arrays, a tree can take "
                "those that --data-arg 'feature_columns=[A, B]' names."
            )
        return self.observation

    def with_features(self, features: tuple[Feature, ...] | None) -> "Trajectories":
        """With these names for the numbers, beside the pictures too."""
        stored = self.stored
        if stored is not None and stored.parts.numbers:
            stored = replace(stored, parts=stored.parts.replace(numbers=features))
        return replace(self, features=features, stored=stored)

    @property
    def has_pictures(self) -> bool:
        return self.stored is not None or self.decode is not None

    def decoded(self) -> "Trajectories":
        """These steps with their pictures read, and with the cautions that then apply."""
        return self if self.decode is None else replace(self.decode(), actions=self.actions)

    @property
    def pixels(self) -> PixelStates | None:
        """The first camera's pictures, where there are any."""
        return self.states().cameras[0] if self.has_pictures else None

    def states(self, parts: Parts | None = None) -> StoredStates:
        """As they are stored, or as a model with these `parts` sees them."""
        if (stored := self.decoded().stored) is None:
            raise ProtoxError(
                f"{self.source} holds no pictures, and prototypes need them. "
                "Record with --frames, or explain it with `protox tree`."
            )
        return stored if parts is None else stored.seen_by(parts, self.episode, self.source)

    def digest(self) -> str:
        """A hash of everything that a model could learn from."""
        described = non_default(
            (self.features, self.actions, self.preprocessing, self.has_episodes)
        )
        frames = self.stored and self.stored.digest
        combined = hashlib.sha256(json.dumps([described, frames]).encode())
        for array in (
            self.episode,
            self.action,
            self.observation,
            self.scores,
            self.split,
            self.mask,
        ):
            combined.update(b"" if array is None else np.ascontiguousarray(array).data)
        return combined.hexdigest()


def check_finite(values: np.ndarray, name: str, source: str, *, or_infinite: bool = False) -> None:
    """A reading may be infinite, as that of a sensor which sees nothing is."""
    if values.dtype.kind != "f":
        return
    if (faulty := np.isnan(values) if or_infinite else ~np.isfinite(values)).any():
        row, what = int(np.argwhere(faulty)[0, 0]), "NaN" if or_infinite else "NaN or infinite"
        raise ProtoxError(f"{source}: the {name} in row {row} (counting from 0) is {what}.")


def is_alphabetical(actions: Actions) -> bool:
    return isinstance(actions, Choice) and bool(actions.alphabetical)
