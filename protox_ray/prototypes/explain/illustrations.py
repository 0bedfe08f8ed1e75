"""A trained model on its test episodes: its gallery, a replay, flip points and the embedding."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from protox_ray.agents.policy import Policy
from protox_ray.data.recording.pictures import data_uri
from protox_ray.envs.observations.parts import ATARI, States
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.explain.importance import importance_maps
from protox_ray.prototypes.explain.montage import Montage
from protox_ray.prototypes.layers.medoids import pairwise_distances
from protox_ray.prototypes.layers.readouts import Voting
from protox_ray.prototypes.measure.blanking import blanking_test
from protox_ray.prototypes.measure.figures import measure
from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.prototypes.training import Trained

OVERLAID = 60
REPLAY_STEPS = 300
CLIP_FRAMES = 4
# Maps and shares are measured on this many test states, or fewer where each costs more.
TESTED_STATES, FEWEST_STATES = 200, 40
PASSES_ON_ATARI, RESNET_COST = 169, 60
FLIP_POINTS = 6
MAPPED_STATES = 1000
# This many prototypes are pictured, those that cover most, so that the pictures stay a few MB.
PICTURED = 64


def assess(
    trained: Trained, agent: Policy | None, device: str
) -> tuple[PrototypeFigures, dict[str, Any]]:
    """The model's figures on the test episodes, and the pictures and numbers that illustrate it.

    Args:
        agent: Takes `States`. With it the maps are checked, and its own are drawn too.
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
    mappers: dict[str, Policy] = {"model": model} | ({"agent": agent} if agent else {})
    reasons = _reasons(model, mappers, test)
    illustrations = {
        "actions": readout.group_names,
        "weighed": readout.names,
        "layout": Montage(model.parts).layout(),
        "parts": [{"name": name, "share": s} for name, s in reasons.get("shares", {}).items()],
        "quantities": None if data.actions.discrete else list(data.actions.names),
        "prototypes": _gallery(trained, train, test, similar),
        "confusion": confusion.tolist(),
        "replay": _replay(trained, test, similar, acted, mappers),
        "flip_points": _flip_points(trained, test, similar, acted),
        "embedding": _embedding(trained, test),
        "familiar_similarity": model.card.familiar_similarity,
    }
    taken = data.action[splits.train], data.action[splits.test]
    figures = measure(model, similar, train, test, taken, trained.also_seen)
    return figures.replace(**reasons), illustrations


def _affordable(model: PrototypeModel, most: int) -> int:
    """How many states can be mapped in the time that the `most` take on Atari."""
    size = sum(prod(camera.shape) for camera in model.parts.cameras)
    cost = model.attribution.passes / PASSES_ON_ATARI * size / prod(ATARI.cameras[0].shape)
    cost *= RESNET_COST if model.card.encoder.encoder == "resnet18" else 1
    return min(most, max(FEWEST_STATES, round(most / cost)))


def _reasons(
    model: PrototypeModel, mappers: dict[str, Policy], test: LabelledSteps
) -> dict[str, Any]:
    """The figures that say what the actions rest on: `maps`, `shares` and `agent_shares`."""
    attribution, rows = model.attribution, test.sample_rows(_affordable(model, TESTED_STATES))
    states, figures = [test.states[row] for row in rows], dict[str, Any](maps=None)
    if agent := mappers.get("agent"):
        figures["maps"] = blanking_test(attribution, model, agent, states, test.group[rows])
    if len(attribution.names) > 1:
        for key, policy in zip(("shares", "agent_shares"), mappers.values(), strict=False):
            total = np.sum([attribution.shares(policy, state) for state in states], axis=0)
            shares = (total / (total.sum() or 1)).tolist()
            figures[key] = dict(zip(attribution.names, shares, strict=True))
    return figures


def _values(model: PrototypeModel, state: States) -> list[float | str | None]:
    """One for each of the `parts`, which a lone camera isn't listed in."""
    return [] if model.parts.is_one_camera else model.attribution.values(state)


def _gallery(
    trained: Trained, train: LabelledSteps, test: LabelledSteps, similar: np.ndarray
) -> list[dict[str, Any]]:
    model, data, rows = trained.model, trained.data, trained.splits.train
    sources, nearest = model.layers.sources.numpy(), similar.argmax(axis=1)
    coverage = np.bincount(nearest, minlength=len(sources)) / len(nearest)
    gallery: list[dict[str, Any]] = [
        origin.model_dump(mode="json")
        | {"owner": int(owner), "weights": weights.tolist(), "coverage": float(share)}
        | {"values": _values(model, model.states[index])}
        for index, (origin, owner, weights, share) in enumerate(
            zip(model.card.prototypes, model.layers.owners, model.weights, coverage, strict=True)
        )
    ]
    distinct = rows[np.unique(train.states.identities(), return_index=True)[1]]
    known = trained.embeddings[distinct]
    before = pairwise_distances(known, trained.embeddings[rows[sources]]).argsort(axis=0)[:OVERLAID]
    after = (-trained.similarities(distinct)).argsort(axis=0)[:OVERLAID]
    pictured = np.argsort(-coverage, kind="stable")[:PICTURED]
    first = np.searchsorted(data.episode, data.episode[rows[sources]])
    frames = min(CLIP_FRAMES, max(camera.stack for camera in model.parts.cameras))
    clips = np.maximum(rows[sources, None] + np.arange(1 - frames, 1), first[:, None])
    montage = Montage(model.parts)
    picture = montage.pictures(
        data, np.vstack([clips.T, distinct[before], distinct[after]])[:, pictured]
    )
    for index in pictured:
        # The map needs a state to compare with: the median one of those that the prototype covers.
        covered = np.flatnonzero(nearest == index)
        if not len(covered):
            covered = similar[:, [index]].argmax(axis=0)
        typical = covered[np.argsort(similar[covered, index])[[len(covered) // 2]]]
        importance = importance_maps(model, index, test.states[typical])
        gallery[index] |= {
            "frames": [data_uri(picture(row)) for row in clips[index]],
            "importance": data_uri(montage.outlined(picture(clips[index, -1]), importance)),
        } | {
            name: data_uri(np.mean([picture(row) for row in distinct[order[:, index]]], axis=0))
            for name, order in (("overlay_before", before), ("overlay", after))
        }
    return gallery


def _replay(
    trained: Trained,
    test: LabelledSteps,
    similar: np.ndarray,
    acted: np.ndarray,
    mappers: dict[str, Policy],
) -> dict[str, Any]:
    """The start of the first test episode."""
    shown, model = np.flatnonzero(test.group == test.group[0])[:REPLAY_STEPS], trained.model
    rows, montage, attribution = trained.splits.test[shown], Montage(model.parts), model.attribution
    picture, readout = montage.pictures(trained.data, rows), model.readout
    states = [test.states[row] for row in shown]
    mapped = states[: _affordable(model, REPLAY_STEPS)]
    taken = {"agent": trained.data.action[rows], "model": acted[shown]}
    replay: dict[str, Any] = {
        "first_row": int(rows[0]),
        "frames": [data_uri(picture(row)) for row in rows],
        "values": [_values(model, state) for state in states],
        "similarities": similar[shown].round(5).tolist(),
        "maps": {
            who: [montage.cells(attribution.maps(policy, state)) for state in mapped]
            for who, policy in mappers.items()
        },
    } | {who: readout.groups(actions).tolist() for who, actions in taken.items()}
    if not model.parts.is_one_camera:
        replay["shares"] = {
            who: [attribution.shares(policy, state).round(4).tolist() for state in mapped]
            for who, policy in mappers.items()
        }
    if isinstance(readout, Voting):
        replay["contenders"] = list(map(readout.contenders, similar[shown] @ model.weights))
        replay["named"] = {
            who: list(map(model.actions.describe, a.tolist())) for who, a in taken.items()
        }
    else:
        replay["amounts"] = {who: actions.round(5).tolist() for who, actions in taken.items()}
    return replay


def _flip_points(
    trained: Trained, test: LabelledSteps, similar: np.ndarray, acted: np.ndarray
) -> list[dict[str, Any]]:
    """Figure 6: both sides of the agent's commonest changes of action.

    Each is shown at its first occurrence, whether or not the model follows it there.
    """
    flips = np.flatnonzero(test.flips())
    changes = test.labels[flips - 1] * test.action_count + test.labels[flips]
    _, first, counts = np.unique(changes, return_index=True, return_counts=True)
    shown = flips[first[np.argsort(-counts, kind="stable")[:FLIP_POINTS]]]
    rows, model = trained.splits.test, trained.model
    picture = Montage(model.parts).pictures(trained.data, rows[np.append(shown - 1, shown)])
    chosen = model.readout.groups(acted)
    # A band holds several actions. Only quantities agree by being in the same one.
    pair = (acted, trained.data.action[rows]) if model.actions.discrete else (chosen, test.labels)

    def side(at: int) -> dict[str, Any]:
        return {
            "row": int(rows[at]),
            "frame": data_uri(picture(rows[at])),
            "values": _values(model, test.states[at]),
            "agrees": np.array_equal(pair[0][at], pair[1][at]),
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
