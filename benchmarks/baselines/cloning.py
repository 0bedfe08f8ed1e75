"""Behaviour cloning: ProtoX's encoder as a plain classifier, which shows what prototypes cost."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.baselines.budget import TOLERANCE, Round
from benchmarks.baselines.fidelity import agreement
from protox_ray.agents.policy import Policy
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.prototypes.encoder.encoder import Encoder
from protox_ray.prototypes.encoder.soft_labels import soft_labels
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.seeds import Purpose, generator

BATCH = 64
SAMPLE = 2000
SOFT_SHARE = 0.7
# Batch normalisation's running statistics need about this many batches to catch up.
LEAST_BATCHES = 20


@dataclass(frozen=True)
class Clone(Policy):
    """An encoder whose outputs are the actions' logits. Actions count from 0."""

    encoder: Encoder

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.encoder.embed(states).argmax(axis=1)


def clone(
    data: Demonstrations, network: str, seed: int, device: str = "cpu", soft: bool = False
) -> Iterator[Round]:
    """A round is an epoch over the distinct training states. With `resnet18`, this is ResNet-BC.

    Args:
        soft: Whether to learn from the agent's scores too, where they are known, as ProtoX does.
    """
    train = data.train
    rows, targets = _distinct(train)
    if soft and train.scores is not None:
        chosen = np.eye(train.action_count, dtype=np.float32)[targets]
        targets = (1 - SOFT_SHARE) * chosen + SOFT_SHARE * soft_labels(train.scores[rows])
    torch.manual_seed(seed)
    settings = {"recipe": "paper", "encoder": network, "dimensions": train.action_count}
    encoder = Encoder(EncoderSettings.parse(settings), train.states.parts).to(device)
    encoder.observe(train.states.only(train.sample_rows(SAMPLE)))
    optimiser = torch.optim.AdamW(encoder.parameters(), 1e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, "max", factor=0.3, patience=1, threshold=TOLERANCE, threshold_mode="abs"
    )
    rng, batches = generator(seed, Purpose.FIT), max(LEAST_BATCHES, len(rows) // BATCH)
    for epoch in count(1):
        encoder.train()
        for batch in np.resize(rng.permutation(len(rows)), (batches, BATCH)):
            logits = encoder(train.states[rows[batch]])
            wanted = torch.tensor(targets[batch], device=device)
            optimiser.zero_grad()
            F.cross_entropy(logits, wanted, label_smoothing=0.05).backward()
            optimiser.step()
        policy = Clone(deepcopy(encoder))
        fidelity = float(agreement(policy, data.select).mean())
        schedule.step(fidelity)
        yield Round(policy, fidelity, epoch * batches * BATCH)


def _distinct(steps: LabelledSteps) -> tuple[np.ndarray, np.ndarray]:
    """A row for each distinct state, and the commonest action there."""
    _, rows, inverse = np.unique(steps.states.identities(), return_index=True, return_inverse=True)
    votes = np.zeros((len(rows), steps.action_count), int)
    np.add.at(votes, (inverse, steps.labels), 1)
    return rows, votes.argmax(axis=1)
