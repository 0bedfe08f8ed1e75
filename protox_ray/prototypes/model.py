"""A finished ProtoX model: enough to act and to explain, without the training data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from pydantic import model_validator

from protox_ray.agents.model import Model
from protox_ray.agents.policy import Agent, Decision
from protox_ray.data.matching import interface_for_frames
from protox_ray.data.states import StoredStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions, StoredActions
from protox_ray.envs.observations.parts import ATARI, Parts, States
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format
from protox_ray.prototypes import checkpoints, losses
from protox_ray.prototypes.encoder.encoder import Encoder, Shown, upgraded
from protox_ray.prototypes.explain.attribution import Attribution
from protox_ray.prototypes.layers.layers import PrototypeLayers
from protox_ray.prototypes.layers.medoids import pairwise_distances
from protox_ray.prototypes.layers.readouts import Bands, Readout, readout_of
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.settings import Settings
from protox_ray.storage import Location


def _name_the_quadruplet_weight(card: dict[str, Any]) -> dict[str, Any]:
    """In version 1, an unset weight stood for 0.05 in the `supervised` recipe."""
    encoder = card["encoder"]
    if encoder["recipe"] == "supervised" and encoder["quadruplet"] is None:
        return card | {"encoder": encoder | {"quadruplet": 0.05}}
    return card


def _name_the_parts(card: dict[str, Any]) -> dict[str, Any]:
    """Up to version 2, every model saw what an Atari agent does."""
    return card | {"parts": ATARI.model_dump(mode="json")}


MODEL_FORMAT = Format("protox-prototypes", 3, {1: _name_the_quadruplet_weight, 2: _name_the_parts})
WEIGHTS_FILE = "model.safetensors"
CARD_FILE = "model.json"
DONORS = 16


class SourceStep(Settings):
    """Where in the demonstrations a prototype comes from, and what the agent did there."""

    episode: int
    step: int
    action: int | tuple[float, ...]


class ModelCard(Settings):
    """`model.json`.

    Attributes:
        familiar_similarity: 99% of selection states are at least this similar to some prototype.
        bands: Set for any actions but a single choice.
    """

    encoder: EncoderSettings
    parts: Parts
    actions: StoredActions
    preprocessing: Preprocessing
    prototypes: tuple[SourceStep, ...]
    familiar_similarity: float
    bands: Bands | None = None

    @model_validator(mode="after")
    def _choice_or_bands(self) -> Self:
        readout_of(self.actions, self.bands)
        return self


@dataclass(frozen=True)
class PrototypeModel(Model):
    """`states` are the real ones that the prototypes stand on."""

    encoder: Encoder
    layers: PrototypeLayers
    states: States
    card: ModelCard

    @property
    def actions(self) -> Actions:
        return self.card.actions

    @property
    def parts(self) -> Parts:
        return self.card.parts

    @property
    def readout(self) -> Readout:
        return readout_of(self.actions, self.card.bands)

    @property
    def weights(self) -> np.ndarray:
        """W, in the units of the actions."""
        return self.layers.weights.detach().double().numpy() * self.readout.unit

    @property
    def background(self) -> States:
        """One state, the training states' mean, which stands in for whatever a map covers."""
        means = (part.background.round().cpu().numpy() for part in self.encoder.cameras)
        pictures = (m.astype(own.dtype) for m, own in zip(means, self.states.pictures, strict=True))
        numbers = self.states.numbers[:1].copy()
        for part in self.encoder.numbers:
            numbers[0] = part.mean.cpu().numpy()
        return States(tuple(pictures), numbers)

    def similarities(self, states: Shown) -> np.ndarray:
        """(states, prototypes)."""
        return similarities(self.layers, self.encoder.embed(states))

    def scores(self, states: Shown, masks: np.ndarray | None = None) -> np.ndarray:
        """The evidence, (states, len(readout.names))."""
        return self.similarities(states) @ self.weights

    def decide(self, states: Shown, masks: np.ndarray | None = None) -> Decision:
        return self.readout.decide(self.readout.allowed(self.scores(states), masks))

    def act(self, states: Shown, masks: np.ndarray | None = None) -> np.ndarray:
        return self.decide(states, masks).actions

    @cached_property
    def attribution(self) -> Attribution:
        """Prototypes of every action lend the numbers that stand in for a state's own."""
        by_action = np.argsort(self.layers.owners.numpy(), kind="stable")
        rows = by_action[np.unique(np.linspace(0, len(by_action) - 1, DONORS).astype(int))]
        return Attribution(self.parts, self.actions, self.background, donors=self.states[rows])

    def states_in(self, data: Trajectories) -> StoredStates:
        return data.states(self.parts)

    def as_agent(self, env: EnvSpec, source: str, digest: str) -> Agent:
        interface = interface_for_frames(
            env, self.card.preprocessing, self.actions, source, self.parts
        )
        return Agent(self, interface, digest)

    def explain(self, state: States, mask: np.ndarray | None = None) -> dict[str, Any]:
        """Figure 1 as data: similarity times weight, summed over prototypes, is the evidence."""
        (similar,), actions = self.similarities(state), self.actions
        evidence = similar @ self.weights
        (action,) = self.readout.decide(self.readout.allowed(evidence, mask)[None]).actions.tolist()
        return {
            "action": action,
            "action_name": actions.describe(action),
            "action_names": self.readout.names,
            "evidence": evidence.tolist(),
            "runner_up": self.readout.runner_up(similar, self.weights, mask),
            **self.attribution.explain(self, state),
            "familiar": bool(similar.max() >= self.card.familiar_similarity),
            "prototypes": [
                origin.model_dump(mode="json")
                | {"similarity": float(similarity), "weights": weights.tolist()}
                for origin, similarity, weights in zip(
                    self.card.prototypes, similar, self.weights, strict=True
                )
            ],
        }

    def files(self) -> dict[str, bytes]:
        tensors = checkpoints.prefixed("encoder", self.encoder.state_dict())
        tensors |= checkpoints.prefixed("layers", self.layers.state_dict())
        arrays = zip(
            _state_names(self.parts), (*self.states.pictures, self.states.numbers), strict=True
        )
        tensors |= {name: torch.tensor(array) for name, array in arrays}
        return {
            WEIGHTS_FILE: checkpoints.dump_tensors(tensors),
            CARD_FILE: MODEL_FORMAT.dumps(self.card.model_dump(mode="json")),
        }

    @classmethod
    def load(cls, card_file: Location) -> Self:
        folder, source = card_file.parent, str(card_file)
        card = ModelCard.parse(MODEL_FORMAT.loads(card_file.read(), source), source)
        with failing_as(f"{folder / WEIGHTS_FILE} is damaged"):
            tensors = upgraded(safetensors.torch.load((folder / WEIGHTS_FILE).read()))
            encoder = Encoder(card.encoder, card.parts)
            encoder.load_state_dict(checkpoints.under("encoder", tensors))
            layers = PrototypeLayers(**checkpoints.under("layers", tensors))
            tensors.setdefault("numbers", torch.empty(len(layers), 0))  # new in version 3
            *pictures, numbers = (tensors[name].numpy() for name in _state_names(card.parts))
        model = cls(encoder.eval(), layers, States(tuple(pictures), numbers), card)
        if layers.weights.shape != (len(card.prototypes), len(model.readout.names)):
            raise ProtoxError(f"{source} and {WEIGHTS_FILE} belong to different models.")
        return model


def _state_names(parts: Parts) -> list[str]:
    """The tensors that hold the prototypes' own states."""
    return ["frames", *(f"frames.{index}" for index in range(1, len(parts.cameras))), "numbers"]


def similarities(layers: PrototypeLayers, embeddings: np.ndarray) -> np.ndarray:
    """Equation 3 in float64, so that an explanation's numbers add up to the last digit shown."""
    isometry, prototypes = (
        p.detach().double().numpy() for p in (layers.isometry, layers.prototypes)
    )
    blocks = np.array_split(embeddings, 1 + embeddings.size // 10**7)
    distances = [pairwise_distances(block @ isometry.T, prototypes) for block in blocks]
    return losses.similarity(torch.from_numpy(np.concatenate(distances))).numpy()
