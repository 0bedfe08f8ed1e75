"""What a policy's own states say of its features: their spread, usual values and groups."""

import re
from collections.abc import Sequence
from itertools import groupby
from math import ceil, sqrt

import numpy as np
from pydantic import BaseModel

from protox_ray.data.matching import are_numbered
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.spaces import Feature, shows_pictures

# So few features are frozen one by one, and a part of the observation that has so few is one group.
FEW = 12
MOST_GROUPS = 32
# A feature that moves by less than this share of its spread in a step counts as still.
STILL = 0.01

Group = tuple[int, ...]


class Survey(BaseModel):
    """A policy's features, as they are in its unchanged play.

    Attributes:
        units: What a noise of size 1 is for each feature, or for all pixels. Categories and
            counts have 0, since a fraction of one means nothing.
        usual: The value at which each is frozen.
    """

    units: list[float]
    usual: list[float] = []
    groups: list[Group] = []


def survey(interface: Interface, episodes: Sequence[np.ndarray]) -> Survey:
    """Each episode is (steps, features). There are none of pictures."""
    if not (features := interface.inputs):
        parts = interface.spec.preprocessing.parts
        if not (parts.is_one_camera if parts else shows_pictures(interface.observation_space)):
            return Survey(units=[0])  # no one size of noise suits both pictures and numbers
        low, high = (bound.astype(float) for bound in interface.bounds())
        brightness = 255.0 if parts else high.max() - low.min()
        return Survey(units=[brightness if np.isfinite(brightness) else 1])
    episodes = [episode[:, : len(features)] for episode in episodes]
    states = np.ma.masked_invalid(np.concatenate(episodes).astype(float))
    spread, usual = states.std(axis=0).filled(0), states.mean(axis=0).filled(0)
    exact = np.array([bool(f.whole) or f.equals is not None for f in features])
    shares, usual = usual, np.where(exact, usual.round(), usual)
    choices = _choices(features)
    for columns in choices.values():
        if len(columns) > 1:
            usual[list(columns)] = np.arange(len(columns)) == shares[list(columns)].argmax()
    with np.errstate(invalid="ignore"):
        moves = np.concatenate([np.diff(e, axis=0, prepend=e[:1]) for e in episodes])
    scale = np.where(spread > 0, spread, 1e-9)
    roughness = np.ma.masked_invalid(moves).std(axis=0).filled(0) / scale
    traits = np.log(np.column_stack([scale, roughness + STILL]))
    return Survey(
        units=np.where(exact, 0, spread).tolist(),
        usual=usual.tolist(),
        groups=groups_of(features, traits),
    )


def groups_of(features: Sequence[Feature], traits: np.ndarray) -> list[Group]:
    """Neighbours that belong together: by their names, else their part, else their `traits`."""
    choices = _choices(features)
    singles = list(dict.fromkeys(choices.get(c, (c,)) for c in range(len(features))))
    if len(singles) <= FEW:
        return singles
    parts = [list(part) for _, part in groupby(singles, lambda s: features[s[0]].path[:-1])]
    groups = []
    for part in parts:
        names = [features[single[0]].name for single in part]
        runs = _runs_by_name(part, names)
        if len(parts) > 1 and len(part) <= FEW and features[part[0][0]].path[:-1]:
            groups.append(sum(part, ()))
        elif are_numbered(names) or len(runs) == 1:
            groups += _merged(part, traits, 1 + ceil(sqrt(len(part))))
        else:
            groups += runs
    return _merged(groups, traits, MOST_GROUPS)


def _choices(features: Sequence[Feature]) -> dict[int, Group]:
    """For each column that marks a category's value, all of that category's columns."""
    return {
        column: tuple(c for c in category.labels if c is not None)
        for column, category in categories_of(features).items()
    }


def _runs_by_name(singles: Sequence[Group], names: Sequence[str]) -> list[Group]:
    """The longest runs whose names begin with the same word, or end with it."""
    words = [re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name) or [name] for name in names]
    runs, start = [], 0
    while start < len(names):
        length = max(len(list(next(groupby(w[end] for w in words[start:]))[1])) for end in (0, -1))
        runs.append(sum(singles[start : start + length], ()))
        start += length
    return runs


def _merged(groups: Sequence[Group], traits: np.ndarray, most: int) -> list[Group]:
    """Joins the neighbours that move most alike, by Ward's criterion, until `most` are left."""
    if len(groups) <= most:
        return list(groups)
    from scipy.sparse import eye
    from sklearn.cluster import AgglomerativeClustering

    points = [traits[list(group)].mean(axis=0) for group in groups]
    labels = AgglomerativeClustering(most, connectivity=eye(len(groups), k=1)).fit_predict(points)
    runs = groupby(zip(labels, groups, strict=True), lambda pair: pair[0])
    return [sum((group for _, group in run), ()) for _, run in runs]
