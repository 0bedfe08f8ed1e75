"""Training a finished model further on the agent's answers, through its own prototypes.

Which states are prototypes stays as it is, and so does A. The encoder and W learn to give the
agent's scores as evidence, on real and on altered states, while each state's most similar
prototype is held to the one that looks most like it among those of its action.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.observations.parts import States
from protox_ray.progress import Advance
from protox_ray.prototypes import checkpoints, losses
from protox_ray.prototypes.encoder.appearance import thumbnails
from protox_ray.prototypes.encoder.pretraining import warm_cosine
from protox_ray.prototypes.encoder.soft_labels import temperature_for
from protox_ray.prototypes.layers.medoids import pairwise_distances
from protox_ray.prototypes.layers.readouts import Readout, Vote
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.prototypes.tutoring.alterations import altered
from protox_ray.prototypes.tutoring.fresh import Answered
from protox_ray.seeds import Purpose, generator

BATCH = 64
ALTERED = 32
LEARNING_RATES = {"encoder": 2e-3, "prototypes": 0.03, "weights": 0.03}
WEIGHT_DECAY = 0.05
TERM_WEIGHTS = {"answers": 1.0, "direct": 1.0, "resemblance": 0.05, "tether": 0.01}
# The agent's scores are matched at their own temperature, and at one this many times lower, which
# stresses the close calls.
SHARPENING = 4.0
# Embedding every prototype at each step would cost half as much again. So each is a free point,
# tethered to its state's embedding a few at a time, until the last steps put it exactly there.
TETHERED, EXACT_SHARE = 6, 0.1
# A prototype that is this much farther than another is e times less likely to count as nearest.
NEARNESS = 2.0
CHECK_EVERY = 200


class _Batch(NamedTuple):
    """The real states come first, and the altered ones last.

    Attributes:
        groups: The group of the agent's action, or −1 for one that the model doesn't have.
        wanted: The evidence to give, if the agent's answers say more than the group.
        likest: For each real state, the prototype of its group that looks most like it, or −1.
    """

    states: States
    groups: Tensor
    wanted: Tensor | None
    likest: Tensor

    def to(self, device: str) -> "_Batch":
        wanted = None if self.wanted is None else self.wanted.to(device)
        return _Batch(self.states, self.groups.to(device), wanted, self.likest.to(device))


class _Batches:
    """Draws among the distinct states, and puts the agent's answers as evidence.

    Each source's states are drawn in proportion to its number in `rates`.
    """

    def __init__(
        self,
        sources: Sequence[Answered],
        rates: Sequence[float],
        agent: Policy | None,
        model: PrototypeModel,
    ) -> None:
        self._sources, self._agent = sources, agent
        self._readout, self._parts, self._background = model.readout, model.parts, model.background
        self._rows = [np.unique(s.states.identities(), return_index=True)[1] for s in sources]
        weights = np.multiply(rates, [len(rows) for rows in self._rows])
        self._shares = weights / weights.sum()
        self._looks, self._owners = (
            thumbnails(model.states, model.parts),
            model.layers.owners.numpy(),
        )
        scores = [source.scores for source in sources]
        self._temperature = None
        if isinstance(self._readout, Vote) and all(part is not None for part in scores):
            self._temperature = temperature_for(self._own_columns(scores[0]))

    def draw(self, rng: np.random.Generator) -> _Batch:
        parts = []
        counts = rng.multinomial(BATCH, self._shares)
        for source, distinct, count in zip(self._sources, self._rows, counts, strict=True):
            rows = distinct[rng.integers(len(distinct), size=count)]
            scores = None if source.scores is None else source.scores[rows]
            parts.append(
                (source.states[rows], *self._targets(Decision(source.actions[rows], scores)))
            )
        order = rng.permutation(BATCH)
        drawn, *answers = zip(*parts, strict=True)
        states = States.joined(drawn)[order]
        groups, wanted = (np.concatenate(part)[order] for part in answers)
        real = BATCH
        if agent := self._agent:
            real -= ALTERED
            changed = altered(states[real:], self._parts, self._background, rng)
            groups[real:], wanted[real:] = self._targets(agent.decide(changed))
            states = States.joined([states[:real], changed])
        likest = torch.from_numpy(self._likest(states[:real], groups[:real]))
        targets = torch.from_numpy(wanted) if wanted.size else None
        return _Batch(states, torch.from_numpy(groups), targets, likest)

    def _likest(self, states: States, groups: np.ndarray) -> np.ndarray:
        own = groups[:, None] == self._owners
        apart = pairwise_distances(thumbnails(states, self._parts), self._looks)
        return np.where(own.any(axis=1), np.where(own, apart, np.inf).argmin(axis=1), -1)

    def _targets(self, answer: Decision) -> tuple[np.ndarray, np.ndarray]:
        readout = self._readout
        groups, amounts = readout.groups(answer.actions), readout.amounts(answer.actions)
        if amounts is not None:
            return groups, amounts
        groups = np.where(np.isin(answer.actions, self._values), groups, -1)
        if self._temperature is None:
            return groups, np.empty((len(groups), 0), np.float32)
        return groups, (self._own_columns(answer.scores) / self._temperature).astype(np.float32)

    @property
    def _values(self) -> tuple[int, ...]:
        assert isinstance(self._readout, Vote)
        return self._readout.actions.values

    def _own_columns(self, scores: np.ndarray | None) -> np.ndarray:
        """A file's actions end at the highest that it shows, and the agent may have more."""
        assert scores is not None
        return scores[:, : len(self._values)]


def _ahead(batches: Iterator[_Batch]) -> Iterator[_Batch]:
    """Each is drawn during the step before it. Asking the agent takes as long as a GPU's step."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield batch


class _Student(nn.Module):
    """The model's parts that learn, and a head that reads the answers directly off the features.

    That head is thrown away. It gives the network a plainer gradient than the similarities do.
    """

    def __init__(self, model: PrototypeModel) -> None:
        super().__init__()
        self.encoder, self.layers = deepcopy(model.encoder), deepcopy(model.layers)
        self.direct = nn.Linear(self.encoder.feature_width, len(model.readout.names))
        self.readout: Readout = model.readout
        self.states = model.states

    def optimiser(self) -> torch.optim.Optimizer:
        """Its groups are those of `LEARNING_RATES`."""
        network = [*self.encoder.parameters(), *self.direct.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": network, "weight_decay": WEIGHT_DECAY},
            *({"params": [part]} for part in (self.layers.prototypes, self.layers.weights)),
        ]
        return torch.optim.AdamW(groups, weight_decay=0, fused=True)

    def terms(self, batch: _Batch, tethered: np.ndarray | None) -> dict[str, Tensor]:
        """With no prototypes `tethered`, each is exactly its state's embedding."""
        layers, count = self.layers, len(batch.states)
        own = self.states if tethered is None else self.states[tethered]
        # Picked before the network runs: sending the rows to a GPU later would wait for it.
        free = None if tethered is None else layers.prototypes[tethered]
        embeddings, features = self.encoder.with_features(States.joined([batch.states, own]))
        points, anchors = (embeddings @ layers.isometry.detach().T).tensor_split([count])
        distances = torch.cdist(points, anchors if tethered is None else layers.prototypes)
        nearness = -distances[: len(batch.likest)] / NEARNESS
        terms = {
            "answers": self._imitation_loss(losses.evidence(distances, layers.weights), batch),
            "direct": self._imitation_loss(self.direct(features[:count]), batch),
            "resemblance": _mean_cross_entropy(nearness, batch.likest),
        }
        if free is not None:
            terms["tether"] = (anchors - free).square().sum(dim=1).mean()
        return terms

    def _imitation_loss(self, evidence: Tensor, batch: _Batch) -> Tensor:
        if batch.wanted is None:
            return _mean_cross_entropy(evidence, batch.groups)
        if not isinstance(self.readout, Vote):
            return losses.squared_error(evidence, batch.wanted)
        soft, sharp = (
            F.cross_entropy(factor * evidence, (factor * batch.wanted).softmax(dim=1))
            for factor in (1, SHARPENING)
        )
        return soft + sharp

    @torch.no_grad()
    def rescale(self, batch: _Batch) -> None:
        """W was fitted to choices alone: bring its evidence to the scale of the agent's scores."""
        if batch.wanted is not None and isinstance(self.readout, Vote):
            evidence = self.layers(self.encoder.eval()(batch.states))
            factors = torch.logspace(-3, 1, 41)
            errors = torch.stack(
                [self._imitation_loss(factor * evidence, batch) for factor in factors]
            )
            self.layers.weights.mul_(factors[int(errors.argmin())])


def _mean_cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    """Rows of class −1 count as 0, even where they are all that there is."""
    return F.cross_entropy(logits, classes, ignore_index=-1, reduction="sum") / len(classes)


class Tutoring:
    """A training of `steps` steps, in rounds. Between two, it is on the CPU and can be pickled."""

    def __init__(self, model: PrototypeModel, steps: int, seed: int) -> None:
        torch.manual_seed(seed)
        self._start, self._student, self._steps = model, _Student(model), steps
        self._rng = generator(seed, Purpose.REFINEMENT)
        self._moments: dict[str, Tensor] = {}

    def train(
        self,
        sources: Sequence[Answered],
        rates: Sequence[float],
        agent: Policy | None,
        steps: range,
        device: str,
        advance: Advance,
    ) -> Self:
        """Take these of its `steps`, whose numbers decide the learning rates.

        Args:
            rates: How often each source's states are drawn, relative to the others'.
            agent: Takes a model's states. Without it, no state is altered.
        """
        batches = _Batches(sources, rates, agent, self._start)
        student = self._student.to(device)
        if 0 in steps:
            student.rescale(batches.draw(self._rng).to(device))
        optimiser = student.optimiser()
        checkpoints.restore_optimiser(optimiser, self._moments)
        draws = (batches.draw(self._rng) for _ in steps)
        for step, batch in zip(steps, draws if device == "cpu" else _ahead(draws), strict=True):
            for group, rate in zip(optimiser.param_groups, LEARNING_RATES.values(), strict=True):
                group["lr"] = rate * warm_cosine(step, self._steps)
            exact = step >= (1 - EXACT_SHARE) * self._steps
            student.train(not exact)  # the last steps also fix the batch statistics
            turn = np.arange(step * TETHERED, (step + 1) * TETHERED)
            tethered = None if exact else turn % len(student.layers)
            terms = student.terms(batch.to(device), tethered)
            optimiser.zero_grad()
            torch.stack([TERM_WEIGHTS[n] * term for n, term in terms.items()]).sum().backward()
            optimiser.step()
            if step % CHECK_EVERY == 0 or step == steps[-1]:
                checkpoints.mean_losses([{name: term.detach() for name, term in terms.items()}])
            advance(1)
        self._moments = {n: t.cpu() for n, t in checkpoints.optimiser_tensors(optimiser).items()}
        self._student = student.cpu()
        return self

    @property
    def model(self) -> PrototypeModel:
        """As it now stands, with each prototype exactly on its state."""
        encoder, layers = deepcopy(self._student.encoder), self._student.layers
        points = torch.tensor(encoder.embed(self._start.states)) @ layers.isometry.T
        return replace(self._start, encoder=encoder, layers=layers.replace(prototypes=points))
