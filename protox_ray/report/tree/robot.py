"""A tree with many parts to its action, in sentences: what each limb follows and each leaf does."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from protox_ray.envs.observations.nearest import inputs_read
from protox_ray.report.common.action_table import part_names
from protox_ray.report.common.wording import NAME_LENGTH, rough, shortened
from protox_ray.report.tree.diagram import leaf_numbers, path_to
from protox_ray.report.tree.limbs import BODY, Limbs, in_short, limbs_of
from protox_ray.text import in_prose
from protox_ray.trees.model.named import NamedTree

# A mean is called high or low from this many standard deviations off the usual.
NOTABLE = 0.3
NAMED, MOST_UNREAD = 2, 20


class LeafSentence(NamedTuple):
    number: int
    share: float
    when: str
    does: str


class Drivers(NamedTuple):
    """What a limb's `actions` follow: `shares` by group of features, and the `most` of all."""

    limb: str
    actions: list[str]
    shares: dict[str, float]
    most: list[str]


@dataclass(frozen=True)
class Robot:
    """`unread` has a phrase for each feature, or kind of them, that the tree doesn't read."""

    drivers: list[Drivers]
    read: int
    features: int
    unread: str
    leaves: list[LeafSentence]
    other_leaves: int


def robot_of(named: NamedTree, profiles: dict[str, Any] | None) -> Robot | None:
    if profiles is None:
        return None
    actions, features = list(named.actions.names), [feature.name for feature in named.features]
    limbs, numbers = limbs_of(actions, features), leaf_numbers(named)
    unread = list(compress(features, ~inputs_read(named.features, named.tree.reads)))
    phrases = in_short(unread, features, actions)
    if len(phrases) > MOST_UNREAD + 1:
        phrases[MOST_UNREAD:] = [f"{len(phrases) - MOST_UNREAD:,} more"]
    linear = named.tree.kind.reads_state
    return Robot(
        drivers=_drivers(named, profiles, limbs) if limbs and linear else [],
        read=len(features) - len(unread),
        features=len(features),
        unread=in_prose(phrases, "or"),
        leaves=[
            LeafSentence(
                numbers[leaf["node"]],
                leaf["share"],
                _when(named, leaf, profiles["all"]),
                _does(named, leaf, profiles["all"], limbs),
            )
            for leaf in profiles["leaves"]
        ],
        other_leaves=len(numbers) - len(profiles["leaves"]),
    )


def _feature(named: NamedTree, column: int) -> str:
    return shortened(named.features[column].name, NAME_LENGTH)


def _swings(named: NamedTree, leaf: dict[str, Any]) -> np.ndarray:
    """How far each term (actions, features) moves its action, among a leaf's own states."""
    gains = named.tree.kind.controllers(named.tree.values[leaf["node"]])[:, :-1]
    return gains * leaf["features"][1]


def _drivers(named: NamedTree, profiles: dict[str, Any], limbs: Limbs) -> list[Drivers]:
    swings = sum(leaf["share"] * abs(_swings(named, leaf)) for leaf in profiles["leaves"])
    names, groups = np.array(part_names(named.actions)), np.array(limbs.features)
    drivers = []
    for limb in dict.fromkeys(limbs.actions):
        rows = np.array(limbs.actions) == limb
        weights = np.asarray(swings)[rows].sum(axis=0)
        own, body = groups == limb, (groups == BODY) & (limb != BODY)
        parts = {"own": own, "others": ~(own | body), "body": body}
        shares = {name: weights[part].sum() / (weights.sum() or 1) for name, part in parts.items()}
        most = [_feature(named, column) for column in _largest(weights, 0)]
        drivers.append(
            Drivers("body" if limb == BODY else limb, names[rows].tolist(), shares, most)
        )
    return drivers


def _largest(sizes: np.ndarray, least: float) -> list[int]:
    order = np.argsort(-abs(sizes), kind="stable")[:NAMED].tolist()
    return [place for place in order if abs(sizes[place]) > least]


def _departures(leaf: list[list[float]], everywhere: list[list[float]]) -> np.ndarray:
    """Of a leaf's means from the usual ones, in standard deviations."""
    mean, spread = np.array(everywhere)
    return (leaf[0] - mean) / np.where(spread > 0, spread, np.inf)


def _level(departure: float, mean: float) -> str:
    return f"{'high' if departure > 0 else 'low'} (about {rough(mean)})"


def _when(named: NamedTree, leaf: dict[str, Any], everywhere: dict[str, Any]) -> str:
    splits = [split for split, _ in path_to(named, leaf["node"])]
    if not splits:
        return "Always"
    asked = named.tree.weights[splits].any(axis=0)
    departures = _departures(leaf["features"], everywhere["features"]) * asked
    levels = [
        f"{_feature(named, column)} is {_level(departures[column], leaf['features'][0][column])}"
        for column in _largest(departures, NOTABLE)
    ]
    return f"When {in_prose(levels)}" if levels else "In the usual states"


def _does(
    named: NamedTree, leaf: dict[str, Any], everywhere: dict[str, Any], limbs: Limbs | None
) -> str:
    names, means = part_names(named.actions), leaf["actions"][0]
    departures = _departures(leaf["actions"], everywhere["actions"])
    parts = _largest(departures, NOTABLE)
    levels = [f"{names[part]} {_level(departures[part], means[part])}" for part in parts]
    sentences = [f"it sets {in_prose(levels)}." if levels else "it acts near the average."]
    if limbs and parts:
        squares = departures**2
        held = {limb: squares[np.array(limbs.actions) == limb].sum() for limb in limbs.actions}
        limb = max(held, key=held.__getitem__)
        if held[limb] > squares.sum() / 2:
            sentences.append(f"It mainly moves the {'body' if limb == BODY else limb}.")
    if named.tree.kind.reads_state and (swings := _swings(named, leaf)).any():
        part, column = map(int, np.unravel_index(abs(swings).argmax(), swings.shape))
        way = "rises" if swings[part, column] > 0 else "falls"
        sentences.append(f"Its strongest term: {names[part]} {way} with {_feature(named, column)}.")
    return " ".join(sentences)
