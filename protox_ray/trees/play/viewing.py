"""Giving a tree with a view or a history its features, in an environment or from data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.data.matching import columns_for
from protox_ray.data.roles import column_key
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.history import recalled, with_history, without_history
from protox_ray.envs.observations.nearest import nearest_in, with_nearest
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.errors import ProtoxError


def present_columns(
    wanted: Sequence[Feature], offered: Sequence[Feature], view: str | None, source: str
) -> list[int]:
    """`columns_for`, but a view's features go by name alone: others as many aren't them."""
    names = {column_key(feature.name) for feature in offered}
    if view and (missing := [f.name for f in wanted if column_key(f.name) not in names]):
        raise ProtoxError(
            f"The tree reads the view {view}, and {source} lacks its {', '.join(missing)[:200]}. "
            "A recording of the tree itself has them, if the view hasn't changed since."
        )
    return columns_for(wanted, offered, source)


def states_from(
    data: Trajectories, features: Sequence[Feature], preprocessing: Preprocessing
) -> np.ndarray:
    """Every row of `data` as a tree with these features reads it."""
    view, history = preprocessing.view, preprocessing.history
    if data.preprocessing.view not in (None, view):
        raise ProtoxError(
            f"{data.source} holds the view {data.preprocessing.view}, which the tree doesn't read."
        )
    # Our own recording says whose features it holds: an observation's may be named as a view's.
    unviewed = view and data.parts and data.preprocessing.view is None
    offered = () if unviewed else without_history(data.features or (), data.preprocessing.history)
    if not view:
        data.numbers()  # refuses pictures, ahead of any complaint about columns
    columns = present_columns(without_history(features, history), offered, view, data.source)
    return with_nearest(_recalled(data.numbers()[:, columns], data, history), nearest_in(features))


def with_earlier_steps(data: Trajectories, history: int) -> Trajectories:
    """Demonstrations whose states hold this many earlier steps, however many they held before."""
    present = without_history(data.features or (), data.preprocessing.history)
    features = with_history(present, history)
    return replace(
        data,
        observation=_recalled(data.numbers()[:, : len(present)], data, history),
        features=features,
        preprocessing=data.preprocessing.replace(history=history),
    )


def _recalled(states: np.ndarray, data: Trajectories, history: int) -> np.ndarray:
    if not history:
        return states
    if not data.has_episodes:
        raise ProtoxError(
            f"{data.source} marks no episodes, so there is no telling which steps came before a "
            "row, as a history needs. Give it a column or an array `episode`."
        )
    if (seats := data.columns.get("seat")) is None:
        return recalled(states, data.step, history)
    # In a game, a row's history is that of its own seat.
    names, seat = np.unique(seats, return_inverse=True)
    own = np.unique(data.episode, return_inverse=True)[1] * len(names) + seat
    order = np.argsort(own, kind="stable")
    steps = np.arange(len(own)) - np.searchsorted(own[order], own[order])
    return recalled(states[order], steps, history)[np.argsort(order)]
