"""A trained model on its test episodes: its gallery, a replay, flip points and the embedding."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from protox_ray.agents.policy import Policy
from protox_ray.data.recording.pictures import data_uri, pictures_at
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.explain.importance import highlighted, importance_map
from protox_ray.prototypes.explain.maps import marked_cells, state_map
from protox_ray.prototypes.layers.medoids import pairwise_distances
from protox_ray.prototypes.measure.blanking import blanking_test
from protox_ray.prototypes.measure.figures import measure
from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.prototypes.training import Trained

OVERLAID = 60
REPLAY_STEPS = 300
# How many of those get a map. It takes 170 passes through the network.
MAPPED_STEPS = {"compact": REPLAY_STEPS, "resnet18": 30}
FLIP_POINTS = 6
MAPPED_STATES = 1000
# This many prototypes are pictured, those that cover most, so that the pictures stay a few MB.
PICTURED = 64


def assess(
    trained: Trained, agent: Policy | None, device: str
) -> tuple[PrototypeFigures, dict[str, Any]]:
    """The model's figures on the test episodes, and the pictures and numbers that illustrate it.

    Args:
        agent: Takes stacks of frames. With it the maps are checked, and its own are drawn too.
    """
    model = replace(trained.model, encoder=trained.model.encoder.on(device))
    trained = replace(trained, model=model)
    data, splits, readout = trained.data, trained.splits, model.readout
    train, test = trained.steps(splits.train), trained.steps(splits.test)
    similar = trained.similarities(splits.test)
    acted = readout.decide(similar @ model.weights).actions
    chosen = readout.groups(acted)
    confusion = np.zeros((test.action_count,) * 2, int)
    np.add.at(confusion, (test.labels, chosen), 1)
    illustrations = {
        "actions": readout.group_names,
        "quantities": None if data.actions.discrete else list(data.actions.names),
        "prototypes": _gallery(trained, train, test, similar),
        "confusion": confusion.tolist(),
        "replay": _replay(trained, test, similar, acted, agent),
        "flip_points": _flip_points(trained, test, similar, chosen),
        "embedding": _embedding(trained, test),
        "familiar_similarity": model.card.familiar_similarity,
    }
    taken = data.action[splits.train], data.action[splits.test]
    figures = measure(model, similar, train, test, taken, trained.also_seen)
    return figures.replace(maps=agent and blanking_test(model, agent, test)), illustrations


def _gallery(
    trained: Trained, train: LabelledSteps, test: LabelledSteps, similar: np.ndarray
) -> list[dict[str, Any]]:
    model, data, rows = trained.model, trained.data, trained.splits.train
    sources, nearest = model.layers.sources.numpy(), similar.argmax(axis=1)
    coverage = np.bincount(nearest, minlength=len(sources)) / len(nearest)
    gallery: list[dict[str, Any]] = [
        origin.model_dump(mode="json")
        | {"owner": int(owner), "weights": weights.tolist(), "coverage": float(share)}
        for origin, owner, weights, share in zip(
            model.card.prototypes, model.layers.owners, model.weights, coverage, strict=True
        )
    ]
    distinct = rows[np.unique(train.states.identities(), return_index=True)[1]]
    known = trained.embeddings[distinct]
    before = pairwise_distances(known, trained.embeddings[rows[sources]]).argsort(axis=0)[:OVERLAID]
    after = (-trained.similarities(distinct)).argsort(axis=0)[:OVERLAID]
    pictured = np.argsort(-coverage, kind="stable")[:PICTURED]
    first = np.searchsorted(data.episode, data.episode[rows[sources]])
    clips = np.maximum(rows[sources, None] + np.arange(-3, 1), first[:, None])
    picture = pictures_at(
        data, np.vstack([clips.T, distinct[before], distinct[after]])[:, pictured]
    )
    for index in pictured:
        # The map needs a state to compare with: the median one of those that the prototype covers.
        covered = np.flatnonzero(nearest == index)
        if not len(covered):
            covered = similar[:, [index]].argmax(axis=0)
        typical = covered[np.argsort(similar[covered, index])[[len(covered) // 2]]]
        importance = importance_map(model, index, test.states[typical][0])
        gallery[index] |= {
            "frames": [data_uri(picture[row]) for row in clips[index]],
            "importance": data_uri(highlighted(picture[clips[index, -1]], importance)),
        } | {
            name: data_uri(np.mean([picture[row] for row in distinct[order[:, index]]], axis=0))
            for name, order in (("overlay_before", before), ("overlay", after))
        }
    return gallery


def _replay(
    trained: Trained,
    test: LabelledSteps,
    similar: np.ndarray,
    acted: np.ndarray,
    agent: Policy | None,
) -> dict[str, Any]:
    """The start of the first test episode."""
    shown, model = np.flatnonzero(test.group == test.group[0])[:REPLAY_STEPS], trained.model
    rows, actions = trained.splits.test[shown], model.actions
    picture, taken = pictures_at(trained.data, rows), trained.data.action[rows]
    mapped = test.states[shown[: MAPPED_STEPS[model.card.encoder.encoder]]]
    mappers = {"model": model} | ({"agent": agent} if agent else {})
    amounts = {"agent": taken.round(5).tolist(), "model": acted[shown].round(5).tolist()}
    return {
        "first_row": int(rows[0]),
        "frames": [data_uri(picture[row]) for row in rows],
        "agent": test.labels[shown].tolist(),
        "model": model.readout.groups(acted[shown]).tolist(),
        "amounts": None if actions.discrete else amounts,
        "similarities": similar[shown].round(5).tolist(),
        "maps": {
            name: [marked_cells(state_map(policy, actions, s, model.background)) for s in mapped]
            for name, policy in mappers.items()
        },
    }


def _flip_points(
    trained: Trained, test: LabelledSteps, similar: np.ndarray, chosen: np.ndarray
) -> list[dict[str, Any]]:
    """Figure 6: both sides of the agent's commonest changes of action.

    Each is shown at its first occurrence, whether or not the model follows it there.
    """
    flips = np.flatnonzero(test.flips())
    changes = test.labels[flips - 1] * test.action_count + test.labels[flips]
    _, first, counts = np.unique(changes, return_index=True, return_counts=True)
    shown = flips[first[np.argsort(-counts, kind="stable")[:FLIP_POINTS]]]
    rows = trained.splits.test
    picture = pictures_at(trained.data, rows[np.concatenate([shown - 1, shown])])

    def side(at: int) -> dict[str, Any]:
        return {
            "row": int(rows[at]),
            "frame": data_uri(picture[rows[at]]),
            "agent": int(test.labels[at]),
            "model": int(chosen[at]),
            "prototype": int(similar[at].argmax()),
            "similarity": float(similar[at].max()),
        }

    return [{"before": side(at - 1), "after": side(at)} for at in shown]


def _embedding(trained: Trained, test: LabelledSteps) -> dict[str, Any]:
    """Test states and prototypes on their first two principal axes, before and after A."""
    layers, splits, shown = trained.model.layers, trained.splits, test.sample_rows(MAPPED_STATES)
    rows = np.concatenate([splits.test[shown], splits.train[layers.sources.numpy()]])
    before = trained.embeddings[rows]
    after = before @ layers.isometry.detach().numpy().T
    labels = trained.model.readout.groups(trained.data.action[rows])
    return {"labels": labels.tolist(), "states": len(shown)} | {
        name: PCA(2, random_state=0).fit_transform(points).astype(float).round(2).tolist()
        for name, points in (("before", before), ("after", after))
    }
