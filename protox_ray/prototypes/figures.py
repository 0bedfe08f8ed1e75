"""How far a prototype model can be trusted, measured on test episodes."""

from functools import partial
from typing import Any

import numpy as np

from protox_ray.data.states import PixelStates
from protox_ray.intervals import share_ci95
from protox_ray.prototypes import losses
from protox_ray.prototypes.demonstrations import Steps
from protox_ray.prototypes.evidence import choices
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.prototypes.resemblance import Resemblance, half_size

BLOCK = 2048
# The nearest training state is found for at most this many test states: each meets all of them.
NEIGHBOUR_SAMPLE = 10_000


def measure(
    model: PrototypeModel, similar: np.ndarray, train: Steps, test: Steps
) -> dict[str, Any]:
    """The `prototypes` section of `result.json`, given the test states' similarities."""
    agrees = choices(similar, model.weights) == test.labels
    remembered, novel = look_up(train, test)
    asked = test.spread(NEIGHBOUR_SAMPLE)
    neighbour, distance = nearest_in_pixels(train.states, test.states.only(asked))
    is_asked, neighbour_agrees = np.zeros((2, len(test)), bool)
    is_asked[asked], neighbour_agrees[asked] = True, train.labels[neighbour] == test.labels[asked]
    resemblance = Resemblance(train, test)
    sources = model.layers.sources.numpy()
    share = partial(_share, test)
    quartiles = np.array_split(np.argsort(distance, kind="stable"), min(4, len(asked)))
    return {
        "count": len(model.layers),
        **fidelities("fidelity", agrees, test, novel),
        "novel_share": float(novel.mean()),
        **share("lookup_fidelity", remembered == test.labels),
        **fidelities("neighbour_fidelity", neighbour_agrees, test, novel, is_asked),
        **share("constant_fidelity", test.labels == np.bincount(train.labels).argmax()),
        "resemblance": resemblance.of(sources[similar.argmax(axis=1)][resemblance.rows]),
        "medoid_resemblance": resemblance.of_medoids(len(sources)),
        "isometry_error": losses.isometry_error(model.layers.isometry),
        "test_episodes": len(np.unique(test.group)),
        "test_steps": len(test),
        "flip_points": int(test.flips().sum()),
        "by_action": [
            {"action": name, "share": float(np.mean(test.labels == index))}
            | share("fidelity", agrees, test.labels == index)
            for index, name in enumerate(model.card.actions.names)
        ],
        "by_distance": [
            {"distance": float(distance[rows].mean())}
            | share("fidelity", agrees, asked[rows])
            | share("neighbour_fidelity", neighbour_agrees, asked[rows])
            for rows in quartiles
        ],
    }


def fidelities(
    name: str, agrees: np.ndarray, test: Steps, novel: np.ndarray, among: np.ndarray | bool = True
) -> dict[str, Any]:
    """The share of agreement on all steps, on flip points and on novel states, with intervals."""
    return (
        _share(test, name, agrees, np.full(len(test), among))
        | _share(test, f"{name}_flip", agrees, test.flips() & among)
        | _share(test, f"{name}_novel", agrees, novel & among)
    )


def _share(
    test: Steps, name: str, hits: np.ndarray, among: np.ndarray | slice = slice(None)
) -> dict[str, Any]:
    hits, group = hits[among], test.group[among]
    if not len(hits):
        return {name: None, f"{name}_ci95": None}
    return {name: float(hits.mean()), f"{name}_ci95": share_ci95(hits, group)}


def look_up(train: Steps, test: Steps) -> tuple[np.ndarray, np.ndarray]:
    """A lookup table's action for each test state, and whether the state is novel.

    The table holds each training state's commonest action, and guesses the commonest of all.
    """
    stacks = np.concatenate([train.states.stacks, test.states.stacks])
    known, asked = np.split(PixelStates(train.states.frames, stacks).identities(), [len(train)])
    votes = np.zeros((max(known.max(), asked.max()) + 1, train.action_count), int)
    np.add.at(votes, (known, train.labels), 1)
    novel = ~votes[asked].any(axis=1)
    return np.where(novel, votes.sum(axis=0).argmax(), votes[asked].argmax(axis=1)), novel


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
