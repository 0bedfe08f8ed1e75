"""Training ProtoX: search encoders, embed every state once, then search the layers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from protox_ray.data.splits import Splits
from protox_ray.data.states import PixelStates
from protox_ray.data.trajectories import Trajectories
from protox_ray.progress import bar
from protox_ray.prototypes import pretraining
from protox_ray.prototypes.demonstrations import Demonstrations, Steps
from protox_ray.prototypes.encoder import Encoder
from protox_ray.prototypes.fitting import Embedded, fit_layers, load_layers
from protox_ray.prototypes.model import ModelCard, Origin, PrototypeModel, similarities
from protox_ray.prototypes.settings import EncoderSettings, LayerSettings, ModelSettings
from protox_ray.rollouts.recording import STEPS_PER_PART
from protox_ray.workers import Report

UNFAMILIAR_SHARE = 0.01

# Trains with some settings changed, on a device, perhaps from a checkpoint.
Train = Callable[[dict[str, Any], str, bytes | None], Iterator[Report]]
# Runs the trials of a search, given its name and about how many reports each makes. It gives the
# best trial's changes to the settings, and its checkpoint.
Search = Callable[[str, Train, int], tuple[dict[str, Any], bytes]]
# Applies an encoder to each piece of the demonstrations, and gives the embeddings in order.
Spread = Callable[[Callable[[PixelStates], np.ndarray], Sequence[Any]], Iterable[np.ndarray]]


@dataclass(frozen=True)
class Trained:
    """A model with what it was made from.

    Attributes:
        splits: The rows that were used.
        embeddings: (steps, width), for every row of the data.
        chosen: The settings that the searches chose.
    """

    model: PrototypeModel
    vae: pretraining.SiameseVAE
    data: Trajectories
    splits: Splits
    embeddings: np.ndarray
    chosen: dict[str, Any]

    def reconstructions(self) -> np.ndarray:
        """What the VAE makes of each prototype's newest frame: uint8 (prototypes, 84, 84)."""
        return self.vae.reconstruct(torch.tensor(self.model.frames)).byte().numpy()


def train_model(
    data: Trajectories,
    splits: Splits,
    settings: ModelSettings,
    seed: int,
    search: Search,
    spread: Spread,
) -> Trained:
    limit = settings.max_train_steps
    splits = replace(splits, train=splits.train[:limit], select=splits.select[: limit // 5])
    shown = Demonstrations(
        *(Steps.of(data, rows, splits).compact() for rows in (splits.train, splits.select))
    )
    base = settings.part(EncoderSettings)
    train = partial(_pretrain, shown, base, seed)
    encoder_choices, checkpoint = search("encoder", train, pretraining.REPORTS)
    vae = pretraining.load_vae(checkpoint, base.replace(**encoder_choices), len(data.actions))
    embeddings = embed(vae.encoder, data, spread)
    embedded = Embedded(shown, embeddings[splits.train], embeddings[splits.select])
    train = partial(_fit, embedded, settings.part(LayerSettings), seed)
    layer_choices, checkpoint = search("protox", train, settings.projections)
    fitted = load_layers(checkpoint)
    rows, steps = splits.train[fitted.sources.numpy()], data.step
    nearest = similarities(fitted, embedded.select).max(axis=1)
    card = ModelCard(
        encoder=vae.encoder.settings,
        actions=data.actions,
        preprocessing=data.preprocessing,
        prototypes=tuple(
            Origin(episode=data.episode[r], step=steps[r], action=data.action[r]) for r in rows
        ),
        familiar_similarity=float(np.quantile(nearest, UNFAMILIAR_SHARE)),
    )
    model = PrototypeModel(vae.encoder, fitted, data.pictures()[rows], card)
    return Trained(model, vae, data, splits, embeddings, encoder_choices | layer_choices)


def embed(encoder: Encoder, data: Trajectories, spread: Spread) -> np.ndarray:
    """Every state's embedding. Frames pass through a piece at a time."""
    starts = range(0, len(data), STEPS_PER_PART)
    pieces = data.parts or [data.pictures().only(slice(at, at + STEPS_PER_PART)) for at in starts]
    embeddings, done = np.empty((len(data), encoder.width), np.float32), 0
    with bar("Embedding", len(data)) as advance:
        for block in spread(encoder.embed, pieces):
            embeddings[done : done + len(block)] = block
            done += len(block)
            advance(len(block))
    return embeddings


def _pretrain(
    data: Demonstrations,
    settings: EncoderSettings,
    seed: int,
    changes: dict[str, Any],
    device: str,
    resume: bytes | None,
) -> Iterator[Report]:
    return pretraining.pretrain(data, settings.replace(**changes), seed, device, resume)


def _fit(
    embedded: Embedded,
    settings: LayerSettings,
    seed: int,
    changes: dict[str, Any],
    device: str,
    resume: bytes | None,
) -> Iterator[Report]:
    return fit_layers(embedded, settings.replace(**changes), seed, device, resume)
