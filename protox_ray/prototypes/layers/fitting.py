"""Training the layers on cached embeddings (Sections 3.3 and 3.4)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from protox_ray.prototypes import checkpoints, losses
from protox_ray.prototypes.demonstrations import Demonstrations
from protox_ray.prototypes.encoder.encoder import COMPONENTS
from protox_ray.prototypes.layers.layers import PrototypeLayers
from protox_ray.prototypes.layers.medoids import (
    by_action,
    drop_least_useful,
    medoids,
    pairwise_distances,
)
from protox_ray.prototypes.layers.whitening import Whitening
from protox_ray.prototypes.measure.resemblance import Resemblance
from protox_ray.prototypes.ranking import PROTOTYPE_PRICE, default_count, limit_penalty
from protox_ray.prototypes.settings import WIDEST_ISOMETRY, LayerSettings
from protox_ray.seeds import Purpose, generator
from protox_ray.workers import Report

EPOCHS_PER_PROJECTION = 25
BATCHES_PER_EPOCH = 16
# An epoch draws at most this many states, so that a trial stays brief however many there are.
STATES_PER_EPOCH = 8000
STARTING_SAMPLE = 600
LEARNING_RATES = {"isometry": 1e-3, "prototypes": 0.1, "weights": 0.1}
# Keeps the weights readable: on training states that are all told apart, they would grow forever.
WEIGHT_DECAY = 2e-6


@dataclass(frozen=True)
class Embedded:
    """Demonstrations with the frozen encoder's embedding of each training and selection state."""

    data: Demonstrations
    train: np.ndarray
    select: np.ndarray


class _Examples(NamedTuple):
    """The training states, on the device."""

    embeddings: Tensor
    labels: Tensor
    amounts: Tensor | None

    def only(self, rows: Tensor | slice) -> "_Examples":
        amounts = None if self.amounts is None else self.amounts[rows]
        return _Examples(self.embeddings[rows], self.labels[rows], amounts)


def load_layers(checkpoint: bytes) -> PrototypeLayers:
    return PrototypeLayers(**checkpoints.under("layers", safetensors.torch.load(checkpoint)))


def fit_layers(
    embedded: Embedded, settings: LayerSettings, seed: int, device: str, resume: bytes | None
) -> Iterator[Report]:
    """Train, project, merge, prune and fit W again; report after each such cycle."""
    train, select = embedded.data.train, embedded.data.select
    raw, labels, identities, held_out = (
        torch.tensor(array, device=device)
        for array in (embedded.train, train.labels, train.states.identities(), embedded.select)
    )
    torch.manual_seed(seed)
    whitening = Whitening.of(raw) if raw.shape[1] > WIDEST_ISOMETRY + COMPONENTS else None
    embeddings = whitening.whitened(raw) if whitening else raw
    amounts = None if train.amounts is None else torch.tensor(train.amounts, device=device)
    examples = _Examples(embeddings, labels, amounts)
    if resume:
        layers, done = load_layers(resume).to(device), int(safetensors.torch.load(resume)["cycles"])
        layers = whitening.to_whitened(layers) if whitening else layers
    else:
        rows = torch.tensor(_starting_rows(embedded, settings.per_action, seed), device=device)
        matrix = whitening.start(raw) if whitening else None
        layers, done = PrototypeLayers.start(embeddings, labels, rows, train.outputs, matrix), 0
        _fit_weights(layers, examples.only(slice(None, None, 1 + len(labels) // STATES_PER_EPOCH)))
    limit = settings.max_prototypes or default_count(train.action_count)
    resemblance = Resemblance(train, select)
    for cycle in range(done + 1, settings.projections + 1):
        rng = generator(seed, Purpose.FIT, cycle)
        metrics = _train(layers, examples, settings, rng)
        layers = layers.projected(embeddings, labels if settings.own_action else None)
        layers = layers.merged(identities)
        # Prune by equal ratios, and be done a cycle early so that the survivors can settle.
        cuts = max(1, settings.projections - cycle)
        layers = _pruned(layers, examples, round(len(layers) * (limit / len(layers)) ** (1 / cuts)))
        _fit_weights(layers, examples)
        if whitening:  # so free an A lets prototypes stray far from any state, and projection hurts
            _train(layers, examples, settings, rng, pinned=embeddings[layers.sources])
            layers = layers.placed_at(layers.sources, embeddings)
        stored = whitening.from_whitened(layers) if whitening else layers
        tensors = checkpoints.prefixed("layers", stored.state_dict())
        metrics |= _score(stored, held_out, resemblance) | {"steps": cycle * EPOCHS_PER_PROJECTION}
        checkpoint = checkpoints.dump_tensors(tensors | {"cycles": torch.tensor(cycle)})
        yield Report(metrics, checkpoint, last=cycle == settings.projections)


def _starting_rows(embedded: Embedded, per_action: int, seed: int) -> np.ndarray:
    """Each action's medoids in the embedding."""
    rng, labels = generator(seed, Purpose.FIT), embedded.data.train.labels
    chosen = []
    for action in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == action))[: max(STARTING_SAMPLE, per_action)]
        points = embedded.train[rows]
        chosen.append(rows[medoids(pairwise_distances(points, points), per_action)])
    return np.concatenate(chosen)


def _train(
    layers: PrototypeLayers,
    examples: _Examples,
    settings: LayerSettings,
    rng: np.random.Generator,
    pinned: Tensor | None = None,
) -> dict[str, float]:
    """Minimise equation 7 from one projection to the next, with a rate that falls to zero."""
    layers.isometry.requires_grad_(settings.isometry_layer)
    groups = [{"params": [p], "lr": LEARNING_RATES[name]} for name, p in layers.named_parameters()]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS_PER_PROJECTION)
    lambdas = dict(settings) | {"cross_entropy": 1.0, "squared_error": 1.0}
    labels, history = examples.labels, []
    for _ in range(EPOCHS_PER_PROJECTION):
        order = torch.tensor(rng.permutation(len(labels))[:STATES_PER_EPOCH], device=labels.device)
        for rows in order.split(max(64, len(order) // BATCHES_PER_EPOCH + 1)):
            terms = layers.terms(*examples.only(rows), settings.representability_power, pinned)
            loss = torch.stack([lambdas[name] * term for name, term in terms.items()]).sum()
            optimiser.zero_grad()
            (loss + WEIGHT_DECAY * layers.weights.square().sum()).backward()
            optimiser.step()
            history.append({name: term.detach() for name, term in terms.items()})
        schedule.step()
    return checkpoints.mean_losses(history)


@torch.no_grad()
def _pruned(layers: PrototypeLayers, examples: _Examples, count: int) -> PrototypeLayers:
    """Drop the prototypes whose states have another of their action nearby."""
    parts = (layers.distances(examples.embeddings), examples.labels, layers.owners)
    kept = drop_least_useful(by_action(*(part.cpu().numpy() for part in parts)), count)
    return layers.only(torch.tensor(kept, device=layers.owners.device))


def _fit_weights(layers: PrototypeLayers, examples: _Examples) -> None:
    """Train W alone, which is logistic or linear regression on the similarities."""
    embeddings, labels, amounts = examples
    # States come last: a softmax along a short last axis vectorises badly.
    similarities = losses.similarity(layers.distances(embeddings)).detach().T.contiguous()
    optimiser = torch.optim.LBFGS(
        [layers.weights], max_iter=150, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        evidence = layers.weights.T @ similarities
        if amounts is None:
            value = F.cross_entropy(evidence[None], labels[None])
        else:
            value = losses.squared_error(evidence.T, amounts)
        value = value + WEIGHT_DECAY * layers.weights.square().sum()
        value.backward()
        return value

    optimiser.step(loss)


@torch.no_grad()
def _score(layers: PrototypeLayers, held_out: Tensor, resemblance: Resemblance) -> dict[str, float]:
    evidence = layers(held_out).cpu().numpy()
    fidelity = resemblance.held_out.fidelity(evidence.argmax(axis=1), evidence)
    nearest = layers.sources[layers.distances(held_out).argmin(dim=1)].cpu().numpy()
    likeness, error = (
        resemblance.of(nearest[resemblance.rows]),
        losses.isometry_error(layers.isometry),
    )
    penalty = limit_penalty(likeness, resemblance.of_medoids(len(layers)), error)
    return {
        "fidelity": fidelity,
        "count": len(layers),
        "resemblance": likeness,
        "isometry_error": error,
        "score": fidelity - PROTOTYPE_PRICE * len(layers) - penalty,
    }
