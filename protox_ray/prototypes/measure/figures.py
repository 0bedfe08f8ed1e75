"""How far a prototype model can be trusted, measured on test episodes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from protox_ray.data.states import StoredStates
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.prototypes import losses
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.measure.records import GroupFidelity, PrototypeFigures, Quarter
from protox_ray.prototypes.measure.resemblance import Resemblance, thumbnails_at
from protox_ray.prototypes.model import PrototypeModel

BLOCK = 2048
# The nearest training state is found for at most this many test states: each meets all of them.
NEIGHBOUR_SAMPLE = 10_000


@dataclass(frozen=True)
class FidelityScorer:
    """Gives the fidelity of anything that acts in the `test` steps, where the agent has `taken`.

    Attributes:
        novel: Which of those steps show a state that training never did.
    """

    actions: Actions
    test: LabelledSteps
    taken: np.ndarray
    novel: np.ndarray

    def fidelity(
        self, name: str, acted: np.ndarray, among: np.ndarray | slice = slice(None)
    ) -> dict[str, Any]:
        pair, group = (acted[among], self.taken[among]), self.test.group[among]
        if not len(group):
            return {name: None, f"{name}_ci95": None}
        interval = self.actions.fidelity_ci95(*pair, group)
        return {name: self.actions.fidelity(*pair), f"{name}_ci95": interval}

    def fidelities(
        self, name: str, acted: np.ndarray, among: np.ndarray | bool = True
    ) -> dict[str, Any]:
        """On all steps, on flip points and on novel states."""
        return (
            self.fidelity(name, acted, np.full(len(acted), among))
            | self.fidelity(f"{name}_flip", acted, self.test.flips() & among)
            | self.fidelity(f"{name}_novel", acted, self.novel & among)
        )


def measure(
    model: PrototypeModel,
    similar: np.ndarray,
    train: LabelledSteps,
    test: LabelledSteps,
    taken: tuple[np.ndarray, np.ndarray],
    also_seen: np.ndarray | None = None,
) -> PrototypeFigures:
    """The `prototypes` section of `result.json`, given the test states' similarities.

    Args:
        taken: The agent's actions in the training steps, and in the test steps.
        also_seen: The hashes of any other states that the model learnt from. They aren't novel.
    """
    (known, wanted), actions, readout = taken, model.actions, model.readout
    acted = readout.decide(similar @ model.weights).actions
    remembered, novel = look_up(train, test)
    looked_up = known[remembered]
    looked_up[novel] = _best_constant(actions, known)
    # The test's own: against training's, a constant model could pass for an account by luck.
    constant = np.broadcast_to(_best_constant(actions, wanted), wanted.shape)
    if also_seen is not None and len(also_seen):
        novel = novel & ~np.isin(test.states.hashes(), also_seen)
    scorer = FidelityScorer(actions, test, wanted, novel)
    asked = test.sample_rows(NEIGHBOUR_SAMPLE)
    neighbour, distance = nearest_states(train.states, test.states.only(asked))
    is_asked, copied = np.isin(np.arange(len(test)), asked), constant.copy()
    copied[asked] = known[neighbour]
    resemblance, sources = Resemblance(train, test), model.layers.sources.numpy()
    quartiles = np.array_split(np.argsort(distance, kind="stable"), min(4, len(asked)))
    # Within a band of quantities there is little variance to explain, so there it is the band.
    by_group = FidelityScorer(Choice.among(range(test.action_count)), test, test.labels, novel)
    return PrototypeFigures(
        count=len(model.layers),
        discrete=actions.discrete,
        **scorer.fidelities("fidelity", acted),
        novel_share=float(novel.mean()),
        **scorer.fidelity("lookup_fidelity", looked_up),
        **scorer.fidelities("neighbour_fidelity", copied, is_asked),
        **scorer.fidelity("constant_fidelity", constant),
        resemblance=resemblance.of(sources[similar.argmax(axis=1)][resemblance.rows]),
        medoid_resemblance=resemblance.of_medoids(len(sources)),
        isometry_error=losses.isometry_error(model.layers.isometry),
        test_episodes=len(np.unique(test.group)),
        test_steps=len(test),
        flip_points=int(test.flips().sum()),
        by_action=[
            GroupFidelity(
                action=name,
                share=float(np.mean(test.labels == index)),
                **by_group.fidelity("fidelity", readout.groups(acted), test.labels == index),
            )
            for index, name in enumerate(readout.group_names)
        ],
        by_distance=[
            Quarter(
                distance=float(distance[rows].mean()),
                **scorer.fidelity("fidelity", acted, asked[rows]),
                **scorer.fidelity("neighbour_fidelity", copied, asked[rows]),
            )
            for rows in quartiles
        ],
    )


def _best_constant(actions: Actions, taken: np.ndarray) -> np.ndarray:
    values, counts = np.unique(taken, axis=0, return_counts=True)
    return values[counts.argmax()] if actions.discrete else taken.mean(axis=0, dtype=float)


def look_up(train: LabelledSteps, test: LabelledSteps) -> tuple[np.ndarray, np.ndarray]:
    """The training row that a lookup table copies for each test state, and whether that is novel.

    The table holds each training state's commonest action, and guesses the commonest of all.
    """
    pairs = zip(train.states.cameras, test.states.cameras, strict=True)  # they share their frames
    cameras = (replace(a, stacks=np.concatenate([a.stacks, b.stacks])) for a, b in pairs)
    numbers = np.concatenate([train.states.numbers, test.states.numbers])
    identities = StoredStates.of(train.states.parts, cameras, numbers).identities()
    known, asked = np.split(identities, [len(train)])
    votes, rows = np.zeros((2, max(known.max(), asked.max()) + 1, train.action_count), int)
    np.add.at(votes, (known, train.labels), 1)
    rows[known, train.labels] = np.arange(len(train))
    novel = ~votes[asked].any(axis=1)
    typical = np.argmax(train.labels == np.bincount(train.labels).argmax())
    return np.where(novel, typical, rows[asked, votes[asked].argmax(axis=1)]), novel


def nearest_states(train: StoredStates, test: StoredStates) -> tuple[np.ndarray, np.ndarray]:
    """Each test state's nearest training row, and its distance.

    That is between the thumbnails of the last two frames, and the numbers. Each number has the
    same spread, and together they have as much as the pictures.
    """
    numbers = made_finite(np.concatenate([train.numbers, test.numbers]))
    train, test = (
        replace(train, numbers=numbers[: len(train)]),
        replace(test, numbers=numbers[len(train) :]),
    )
    known = np.sort(np.unique(train.identities(), return_index=True)[1])
    _, asked, inverse = np.unique(test.identities(), return_index=True, return_inverse=True)
    ages = range(min(2, max(camera.stack for camera in train.parts.cameras)))
    sample = np.hstack(
        [thumbnails_at(train, known[:: 1 + len(known) // BLOCK], age) for age in ages]
    )
    centre = np.append(sample.mean(axis=0), train.numbers.mean(axis=0))
    spread, variance = train.numbers.std(axis=0), max(float(sample.var(axis=0).sum()), 1)
    scale = (variance / max(int((spread > 0).sum()), 1)) ** 0.5 / np.where(spread, spread, np.inf)

    def points(states: StoredStates, rows: np.ndarray) -> np.ndarray:
        looks = (thumbnails_at(states, rows, age) for age in ages)
        found = np.hstack([*looks, states.numbers[rows]], dtype=np.float32)
        found -= centre
        found[:, sample.shape[1] :] *= scale
        return found

    rows, squared = np.zeros(len(asked), int), np.full(len(asked), np.inf)
    for start in range(0, len(asked), 4 * BLOCK):
        part = slice(start, start + 4 * BLOCK)
        queries = points(test, asked[part])
        lengths = np.square(queries).sum(axis=1)
        for block in np.split(known, range(BLOCK, len(known), BLOCK)):
            others = points(train, block)
            gaps = np.square(others).sum(axis=1) - 2 * (queries @ others.T)
            least = gaps.min(axis=1) + lengths
            rows[part] = np.where(least < squared[part], block[gaps.argmin(axis=1)], rows[part])
            squared[part] = np.minimum(squared[part], least)
    return rows[inverse], np.sqrt(np.maximum(squared, 0))[inverse]
