"""A finished ProtoX model: enough to act and to explain, without the training data."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import safetensors.torch
import torch
from pydantic import BeforeValidator

from protox_ray.agents.model import Model
from protox_ray.agents.policy import Agent, ScoringPolicy
from protox_ray.data.matching import interface_for_frames
from protox_ray.data.states import PixelStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import (
    Choice,
    of_stored_kind,
)
from protox_ray.envs.frames import SIDE, STACK
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format
from protox_ray.prototypes import checkpoints, losses
from protox_ray.prototypes.encoder import Encoder
from protox_ray.prototypes.evidence import contenders, evidence_for
from protox_ray.prototypes.layers import PrototypeLayers
from protox_ray.prototypes.medoids import pairwise_distances
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.settings import Settings
from protox_ray.storage import Location

MODEL_FORMAT = Format("protox-prototypes", 1)
WEIGHTS_FILE = "model.safetensors"
CARD_FILE = "model.json"


class Origin(Settings):
    """Where in the demonstrations a prototype comes from, and what the agent did there."""

    episode: int
    step: int
    action: int


class ModelCard(Settings):
    """`model.json`.

    Attributes:
        familiar_similarity: 99% of selection states are at least this similar to some prototype.
    """

    encoder: EncoderSettings
    actions: Annotated[Choice, BeforeValidator(of_stored_kind)]
    preprocessing: Preprocessing
    prototypes: tuple[Origin, ...]
    familiar_similarity: float


@dataclass(frozen=True)
class PrototypeModel(ScoringPolicy, Model):
    """`frames` (prototypes, 4, 84, 84) are the real states that the prototypes stand on."""

    encoder: Encoder
    layers: PrototypeLayers
    frames: np.ndarray
    card: ModelCard

    @property
    def actions(self) -> Choice:
        return self.card.actions

    @property
    def weights(self) -> np.ndarray:
        return self.layers.weights.detach().double().numpy()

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
        return evidence_for(self.similarities(states), self.weights)

    def states_in(self, data: Trajectories) -> PixelStates:
        return data.pictures()

    def as_agent(self, env: EnvSpec, source: str, digest: str) -> Agent:
        interface = interface_for_frames(env, self.card.preprocessing, self.actions, source)
        return Agent(self, interface, digest)

    def explain(self, state: np.ndarray, mask: np.ndarray | None = None) -> dict[str, Any]:
        """Figure 1 as data: similarity times weight, summed over prototypes, is the evidence.

        The runner-up lost by `margin`, and `prototype` gave the largest part of that.
        """
        (similar,), actions = self.similarities(state[None]), self.actions
        evidence = evidence_for(similar, self.weights)
        best, second = contenders(evidence)
        leads = similar * (self.weights[:, best] - self.weights[:, second])
        return {
            "action": np.array(actions.values)[best].item(),
            "action_name": actions.names[best],
            "action_names": list(actions.names),
            "evidence": evidence.tolist(),
            "runner_up": {
                "action": np.array(actions.values)[second].item(),
                "action_name": actions.names[second],
                "margin": float(evidence[best] - evidence[second]),
                "prototype": int(leads.argmax()),
            },
            "familiar": bool(similar.max() >= self.card.familiar_similarity),
            "prototypes": [
                dict(origin) | {"similarity": float(similarity), "weights": weights.tolist()}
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
    distances = pairwise_distances(embeddings @ isometry.T, prototypes)
    return losses.similarity(torch.from_numpy(distances)).numpy()
