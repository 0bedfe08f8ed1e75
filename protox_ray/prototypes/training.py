"""Training ProtoX: search encoders, embed every state once, search the layers, ask the agent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from protox_ray.data.splits import Splits
from protox_ray.data.trajectories import Trajectories
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.prototypes.encoder import pretraining
from protox_ray.prototypes.encoder.embeddings import Embedder, Embeddings
from protox_ray.prototypes.layers.fitting import Embedded, fit_layers, load_layers
from protox_ray.prototypes.layers.layers import PrototypeLayers
from protox_ray.prototypes.layers.readouts import bands_for, readout_of
from protox_ray.prototypes.model import ModelCard, PrototypeModel, SourceStep, similarities
from protox_ray.prototypes.settings import (
    WIDEST_ISOMETRY,
    EncoderSettings,
    LayerSettings,
    ModelSettings,
)
from protox_ray.workers import Report, Train

UNFAMILIAR_SHARE = 0.01

# Runs the trials of a search, given its name and about how many reports each makes. It gives the
# best trial's changes to the settings, and its checkpoint.
RunSearch = Callable[[str, Train, int], tuple[dict[str, Any], bytes]]


@dataclass(frozen=True)
class Trained:
    """A model with what it was made from.

    Attributes:
        splits: The rows that were used.
        chosen: The settings that the searches chose.
        also_seen: The `hashes` of the states that it learnt from beyond the data.
    """

    model: PrototypeModel
    vae: pretraining.SiameseVAE
    data: Trajectories
    splits: Splits
    embeddings: Embeddings
    chosen: dict[str, Any]
    also_seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def steps(self, rows: np.ndarray) -> LabelledSteps:
        return LabelledSteps.of(self.data, rows, self.splits, self.model.readout)

    def similarities(self, rows: np.ndarray) -> np.ndarray:
        return _similarities(self.model.layers, self.embeddings, rows)

    def with_model(
        self, model: PrototypeModel, also_seen: np.ndarray, embed: Embedder
    ) -> "Trained":
        """After more training, which has changed the encoder."""
        embeddings = embed(model.encoder, self.data)
        familiar = _familiar_similarity(model.layers, embeddings, self.splits)
        model = replace(model, card=model.card.replace(familiar_similarity=familiar))
        return replace(self, model=model, embeddings=embeddings, also_seen=also_seen)

    def reconstructions(self) -> np.ndarray:
        """What the VAE makes of each prototype's first camera, as a person is shown it."""
        return self.model.parts.cameras[0].shown(self.vae.reconstruct(self.model.states))


def train_model(
    data: Trajectories,
    splits: Splits,
    settings: ModelSettings,
    seed: int,
    search: RunSearch,
    embed: Embedder,
) -> Trained:
    limit = settings.max_train_steps
    splits = replace(splits, train=splits.train[:limit], select=splits.select[: limit // 5])
    bands = bands_for(data.actions, data.action[splits.train])
    readout = readout_of(data.actions, bands)
    shown = Demonstrations(
        *(
            LabelledSteps.of(data, rows, splits, readout).compact()
            for rows in (splits.train, splits.select)
        )
    )
    base = settings.part(EncoderSettings)
    train = partial(_trial, pretraining.pretrain, shown, base, seed)
    encoder_choices, checkpoint = search("encoder", train, pretraining.REPORTS)
    vae = pretraining.load_vae(checkpoint, base.replace(**encoder_choices), shown.train)
    embeddings = embed(vae.encoder, data)
    used = np.arange(len(splits.train))
    if vae.encoder.learnt_width > WIDEST_ISOMETRY:  # too wide to hold, or train on, twice
        used = np.sort(np.unique(shown.train.states.identities(), return_index=True)[1])
        shown = replace(shown, train=shown.train.only(used))
    embedded = Embedded(shown, embeddings[splits.train[used]], embeddings[splits.select])
    train = partial(_trial, fit_layers, embedded, settings.part(LayerSettings), seed)
    layer_choices, checkpoint = search("protox", train, settings.projections)
    fitted = load_layers(checkpoint)
    fitted.sources = torch.tensor(used)[fitted.sources]
    rows, steps = splits.train[fitted.sources.numpy()], data.step
    card = ModelCard(
        encoder=vae.encoder.settings,
        parts=vae.encoder.parts,
        actions=data.actions,
        preprocessing=data.preprocessing,
        prototypes=tuple(
            SourceStep(episode=data.episode[r], step=steps[r], action=data.action[r].tolist())
            for r in rows
        ),
        familiar_similarity=_familiar_similarity(fitted, embeddings, splits),
        bands=bands,
    )
    model = PrototypeModel(vae.encoder, fitted, data.states()[rows], card)
    return Trained(model, vae, data, splits, embeddings, encoder_choices | layer_choices)


def _similarities(layers: PrototypeLayers, embeddings: Embeddings, rows: np.ndarray) -> np.ndarray:
    distinct, inverse = np.unique(embeddings.index[rows], return_inverse=True)
    return similarities(layers, embeddings.table[distinct])[inverse]


def _familiar_similarity(layers: PrototypeLayers, embeddings: Embeddings, splits: Splits) -> float:
    nearest = _similarities(layers, embeddings, splits.select).max(axis=1)
    return float(np.quantile(nearest, UNFAMILIAR_SHARE))


def _trial(
    train: Callable[..., Iterator[Report]],
    data: Demonstrations | Embedded,
    settings: EncoderSettings | LayerSettings,
    seed: int,
    changes: dict[str, Any],
    device: str,
    resume: bytes | None,
) -> Iterator[Report]:
    return train(data, settings.replace(**changes), seed, device, resume)
