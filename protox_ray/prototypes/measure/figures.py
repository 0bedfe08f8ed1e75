"""How far a prototype model can be trusted, measured on test episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.data.states import PixelStates
from protox_ray.envs.actions import Actions, Choice
from protox_ray.prototypes import losses
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.measure.records import GroupFidelity, PrototypeFigures, Quarter
from protox_ray.prototypes.measure.resemblance import Resemblance, half_size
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
    constant = known[[_typical_row(train)] * len(test)]
    if not actions.discrete:
        constant = np.broadcast_to(known.mean(axis=0), wanted.shape)
    looked_up = known[remembered]
    looked_up[novel] = constant[novel]
    if also_seen is not None and len(also_seen):
        novel = novel & ~np.isin(test.states.hashes(), also_seen)
    scorer = FidelityScorer(actions, test, wanted, novel)
    asked = test.sample_rows(NEIGHBOUR_SAMPLE)
    neighbour, distance = nearest_in_pixels(train.states, test.states.only(asked))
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


def look_up(train: LabelledSteps, test: LabelledSteps) -> tuple[np.ndarray, np.ndarray]:
    """The training row that a lookup table copies for each test state, and whether that is novel.

    The table holds each training state's commonest action, and guesses the commonest of all.
    """
    stacks = np.concatenate([train.states.stacks, test.states.stacks])
    known, asked = np.split(PixelStates(train.states.frames, stacks).identities(), [len(train)])
    votes, rows = np.zeros((2, max(known.max(), asked.max()) + 1, train.action_count), int)
    np.add.at(votes, (known, train.labels), 1)
    rows[known, train.labels] = np.arange(len(train))
    novel = ~votes[asked].any(axis=1)
    return np.where(novel, _typical_row(train), rows[asked, votes[asked].argmax(axis=1)]), novel


def _typical_row(steps: LabelledSteps) -> int:
    """One with the commonest action."""
    return int(np.argmax(steps.labels == np.bincount(steps.labels).argmax()))


def nearest_in_pixels(train: PixelStates, test: PixelStates) -> tuple[np.ndarray, np.ndarray]:
    """Each test state's nearest training row and distance, on the last two frames at half size."""
    frames = train.frames
    known, first = np.unique(train.stacks[:, -2:], axis=0, return_index=True)
    asked, inverse = np.unique(test.stacks[:, -2:], axis=0, return_inverse=True)
    background = half_size(frames[known[:BLOCK]]).mean(axis=0)
    rows, squared = np.zeros(len(asked), int), np.full(len(asked), np.inf)
    for start in range(0, len(asked), 4 * BLOCK):
        part = slice(start, start + 4 * BLOCK)
        queries = half_size(frames[asked[part]]) - background
        lengths = np.square(queries).sum(axis=1)
        for offset in range(0, len(known), BLOCK):
            points = half_size(frames[known[offset : offset + BLOCK]]) - background
            gaps = np.square(points).sum(axis=1) - 2 * (queries @ points.T)
            least = gaps.min(axis=1) + lengths
            rows[part] = np.where(
                least < squared[part], first[offset + gaps.argmin(axis=1)], rows[part]
            )
            squared[part] = np.minimum(squared[part], least)
    return rows[inverse.ravel()], np.sqrt(np.maximum(squared, 0))[inverse.ravel()]
