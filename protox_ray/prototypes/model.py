"""A finished ProtoX model: enough to act and to explain, without the training data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from pydantic import model_validator

from protox_ray.agents.model import Model
from protox_ray.agents.policy import Agent, Decision
from protox_ray.data.matching import interface_for_frames
from protox_ray.data.states import PixelStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Actions, Choice, Quantities, StoredActions
from protox_ray.envs.observations.frames import SIDE, STACK
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format
from protox_ray.prototypes import checkpoints, losses
from protox_ray.prototypes.encoder.encoder import Encoder
from protox_ray.prototypes.explain.maps import as_explained, state_map
from protox_ray.prototypes.layers.layers import PrototypeLayers
from protox_ray.prototypes.layers.medoids import pairwise_distances
from protox_ray.prototypes.layers.readouts import Bands, Readout, Sum, Vote
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.settings import Settings
from protox_ray.storage import Location


def _name_the_quadruplet_weight(card: dict[str, Any]) -> dict[str, Any]:
    """In version 1, an unset weight stood for 0.05 in the `supervised` recipe."""
    encoder = card["encoder"]
    if encoder["recipe"] == "supervised" and encoder["quadruplet"] is None:
        return card | {"encoder": encoder | {"quadruplet": 0.05}}
    return card


MODEL_FORMAT = Format("protox-prototypes", 2, {1: _name_the_quadruplet_weight})
WEIGHTS_FILE = "model.safetensors"
CARD_FILE = "model.json"


class SourceStep(Settings):
    """Where in the demonstrations a prototype comes from, and what the agent did there."""

    episode: int
    step: int
    action: int | tuple[float, ...]


class ModelCard(Settings):
    """`model.json`.

    Attributes:
        familiar_similarity: 99% of selection states are at least this similar to some prototype.
        bands: Set for continuous actions.
    """

    encoder: EncoderSettings
    actions: StoredActions
    preprocessing: Preprocessing
    prototypes: tuple[SourceStep, ...]
    familiar_similarity: float
    bands: Bands | None = None

    @model_validator(mode="after")
    def _choice_or_bands(self) -> Self:
        if not isinstance(self.actions, Quantities if self.bands else Choice):
            raise ValueError("its actions must be one choice, or else quantities with bands")
        return self


@dataclass(frozen=True)
class PrototypeModel(Model):
    """`frames` (prototypes, 4, 84, 84) are the real states that the prototypes stand on."""

    encoder: Encoder
    layers: PrototypeLayers
    frames: np.ndarray
    card: ModelCard

    @property
    def actions(self) -> Actions:
        return self.card.actions

    @property
    def readout(self) -> Readout:
        actions, bands = self.actions, self.card.bands
        if isinstance(actions, Choice):
            return Vote(actions)
        assert isinstance(actions, Quantities)
        assert bands is not None
        return Sum(actions, bands)

    @property
    def weights(self) -> np.ndarray:
        """W, in the units of the actions."""
        return self.layers.weights.detach().double().numpy() * self.readout.unit

    @property
    def background(self) -> np.ndarray:
        """The training frames' mean, which stands in for whatever a map covers."""
        return self.encoder.mean_frame.round().byte().cpu().numpy()

    def similarities(self, states: PixelStates | np.ndarray) -> np.ndarray:
        """(states, prototypes)."""
        if isinstance(states, np.ndarray) and (
            states.dtype != np.uint8 or states.shape[1:] != (STACK, SIDE, SIDE)
        ):
            raise ProtoxError(
                f"A prototype model takes uint8 (batch, {STACK}, {SIDE}, {SIDE}), "
                f"not {states.dtype} {states.shape}."
            )
        return similarities(self.layers, self.encoder.embed(states))

    def scores(
        self, states: PixelStates | np.ndarray, masks: np.ndarray | None = None
    ) -> np.ndarray:
        """Each action's evidence, (states, actions)."""
        return self.similarities(states) @ self.weights

    def decide(self, states: PixelStates | np.ndarray, masks: np.ndarray | None = None) -> Decision:
        return self.readout.decide(self.scores(states))

    def act(self, states: PixelStates | np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.decide(states).actions

    def state_map(self, state: np.ndarray) -> np.ndarray:
        """(84, 84): the pixels of the state that its action rests on."""
        return state_map(self, self.actions, state, self.background)

    def states_in(self, data: Trajectories) -> PixelStates:
        return data.pictures()

    def as_agent(self, env: EnvSpec, source: str, digest: str) -> Agent:
        interface = interface_for_frames(env, self.card.preprocessing, self.actions, source)
        return Agent(self, interface, digest)

    def explain(self, state: np.ndarray, mask: np.ndarray | None = None) -> dict[str, Any]:
        """Figure 1 as data: similarity times weight, summed over prototypes, is the evidence."""
        (similar,), actions = self.similarities(state[None]), self.actions
        evidence = similar @ self.weights
        (action,) = self.readout.decide(evidence[None]).actions.tolist()
        return {
            "action": action,
            "action_name": actions.describe(action),
            "action_names": list(actions.names),
            "evidence": evidence.tolist(),
            "runner_up": self.readout.runner_up(similar, self.weights),
            **as_explained(self.state_map(state)),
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
        return {
            WEIGHTS_FILE: checkpoints.dump_tensors(tensors | {"frames": torch.tensor(self.frames)}),
            CARD_FILE: MODEL_FORMAT.dumps(self.card.model_dump(mode="json")),
        }

    @classmethod
    def load(cls, card_file: Location) -> Self:
        folder, source = card_file.parent, str(card_file)
        card = ModelCard.parse(MODEL_FORMAT.loads(card_file.read(), source), source)
        with failing_as(f"{folder / WEIGHTS_FILE} is damaged"):
            tensors = safetensors.torch.load((folder / WEIGHTS_FILE).read())
            encoder = Encoder(card.encoder)
            encoder.load_state_dict(checkpoints.under("encoder", tensors))
            layers = PrototypeLayers(**checkpoints.under("layers", tensors))
            frames = tensors["frames"].numpy()
        if layers.weights.shape != (len(card.prototypes), len(card.actions)):
            raise ProtoxError(f"{source} and {WEIGHTS_FILE} belong to different models.")
        return cls(encoder.eval(), layers, frames, card)


def similarities(layers: PrototypeLayers, embeddings: np.ndarray) -> np.ndarray:
    """Equation 3 in float64, so that an explanation's numbers add up to the last digit shown."""
    isometry, prototypes = (
        p.detach().double().numpy() for p in (layers.isometry, layers.prototypes)
    )
    blocks = np.array_split(embeddings, 1 + embeddings.size // 10**7)
    distances = [pairwise_distances(block @ isometry.T, prototypes) for block in blocks]
    return losses.similarity(torch.from_numpy(np.concatenate(distances))).numpy()
