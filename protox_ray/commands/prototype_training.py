"""Training ProtoX on a backend: search encoders, embed every state once, then search the layers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from protox_ray.data.splits import Splits
from protox_ray.data.trajectories import Trajectories
from protox_ray.distributed.backend import Backend
from protox_ray.progress import bar
from protox_ray.prototypes import pretraining
from protox_ray.prototypes.demonstrations import Demonstrations, Steps
from protox_ray.prototypes.encoder import Encoder
from protox_ray.prototypes.fitting import Embedded, fit_layers, load_layers
from protox_ray.prototypes.model import ModelCard, Origin, PrototypeModel, similarities
from protox_ray.prototypes.settings import EncoderSettings, LayerSettings
from protox_ray.rollouts.recording import STEPS_PER_PART
from protox_ray.runs.searches import SearchPlan, search_stage
from protox_ray.runs.workspace import Workspace
from protox_ray.workers import Report

UNFAMILIAR_SHARE = 0.01


@dataclass(frozen=True)
class Trained:
    """A model with what it was made from.

    Attributes:
        splits: The rows that were used.
        embeddings: (steps, width), for every row of the data.
        chosen: The settings that the searches chose.
        trials: Each search's trials.
    """

    model: PrototypeModel
    vae: pretraining.SiameseVAE
    data: Trajectories
    splits: Splits
    embeddings: np.ndarray
    chosen: dict[str, Any]
    trials: dict[str, list[dict[str, Any]]]


def train_model(
    workspace: Workspace,
    data: Trajectories,
    splits: Splits,
    encoders: SearchPlan,
    layers: SearchPlan,
    limit: int,
) -> Trained:
    splits = replace(splits, train=splits.train[:limit], select=splits.select[: limit // 5])
    shown = Demonstrations(
        *(Steps.of(data, rows, splits).compact() for rows in (splits.train, splits.select))
    )
    seed, base = workspace.job.seed, encoders.settings.part(EncoderSettings)
    train = partial(_pretrain, shown, base, seed)
    encoder = search_stage(workspace, encoders, train, pretraining.REPORTS, "Pre-training encoders")
    vae = pretraining.load_vae(
        encoder.checkpoint, base.replace(**encoder.config), len(data.actions)
    )
    embeddings = embed(vae.encoder, data, workspace.backend)
    embedded = Embedded(shown, embeddings[splits.train], embeddings[splits.select])
    wanted = layers.settings.part(LayerSettings)
    train = partial(_fit, embedded, wanted, seed)
    searched = search_stage(workspace, layers, train, wanted.projections, "Training prototypes")
    fitted = load_layers(searched.checkpoint)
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
    trials = {"encoder": encoder.trials, "protox": searched.trials}
    return Trained(model, vae, data, splits, embeddings, encoder.config | searched.config, trials)


def embed(encoder: Encoder, data: Trajectories, backend: Backend) -> np.ndarray:
    """Every state's embedding. Frames pass through a piece at a time."""
    starts = range(0, len(data), STEPS_PER_PART)
    pieces = data.parts or [data.pictures().only(slice(at, at + STEPS_PER_PART)) for at in starts]
    embeddings, done = np.empty((len(data), encoder.width), np.float32), 0
    with bar("Embedding", len(data)) as advance:
        for block in backend.embed(encoder.embed, pieces):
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
