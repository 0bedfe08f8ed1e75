"""Views: what a tree reads, where that isn't just what its agent sees."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from protox_ray.envs.atari.objects import BUILT_IN_VIEWS
from protox_ray.envs.batches.batch import EnvBatch, Seen
from protox_ray.envs.batches.starting import first_batches
from protox_ray.envs.interface import Interface, View
from protox_ray.envs.observations.history import with_history
from protox_ray.envs.observations.nearest import NearestFeature, nearest_in, with_nearest
from protox_ray.envs.observations.spaces import Feature, plain_features
from protox_ray.envs.observations.view_functions import (
    Layout,
    ViewFunction,
    features_in,
    layout_of,
    numbers_in,
)
from protox_ray.envs.teams.libraries import Game
from protox_ray.envs.vector.adapter import VectorAdapter
from protox_ray.errors import FAILURES, ProtoxError, raised_by

# Gives the features of one row's current state.
RowReader = Callable[[int], Any]


def viewed(interface: Interface, view: str | None, history: int) -> Interface:
    """The environment as a tree with this view reads it, or a refusal."""
    if view is None and not history:
        return interface
    layout = None
    if built_in := BUILT_IN_VIEWS.get(view):
        features = plain_features(list(built_in.of_game(interface.spec.id).readings))
    elif view is not None:
        if interface.is_team and _remembers(view):
            raise ProtoxError(
                f"The view {view} has one memory, which several seats would share. Give it none, "
                "and use --history, which each seat has to itself."
            )
        features, layout = _first_look(interface, view)
    elif interface.features is None:
        raise ProtoxError(
            f"The agent sees pictures of {interface.spec.id}, so --history needs a --view as well."
        )
    else:
        features = interface.features
    features = with_history(features, history)
    preprocessing = interface.spec.preprocessing.replace(view=view, history=history)
    return replace(
        interface,
        spec=interface.spec.replace(preprocessing=preprocessing),
        observation_space=spaces.Box(-np.inf, np.inf, (len(features),), np.float64),
        features=features,
        task=None if view else interface.task,
        digest=interface.digest + (view.digest() if isinstance(view, ViewFunction) else ""),
        view=View(interface, layout),
    )


def extended(interface: Interface, nearest: Sequence[NearestFeature]) -> Interface:
    """The environment with these features of a list of objects after its own."""
    if not nearest:
        return interface
    low, high = (
        np.append(bounds.astype(float), [end] * len(nearest))
        for bounds, end in zip(interface.bounds(), (-np.inf, np.inf), strict=True)
    )
    return replace(
        interface,
        observation_space=spaces.Box(low, high, dtype=np.float64),
        features=(*(interface.features or ()), *nearest),
        view=interface.view or View(interface, None),
    )


def needs_observations(interface: Interface) -> bool:
    """Whether a tree's states are made from them. A game of objects need draw no pictures."""
    return interface.view is None or interface.spec.preprocessing.view not in BUILT_IN_VIEWS


def view_remembers(interface: Interface) -> bool:
    """Whether it is a function with a memory, which can follow one episode at a time."""
    return _remembers(interface.spec.preprocessing.view)


def _remembers(view: str | None) -> bool:
    return isinstance(view, ViewFunction) and hasattr(view.function, "reset")


def _first_look(interface: Interface, view: str) -> tuple[tuple[Feature, ...], Layout]:
    """A function's names are found by asking it about an episode's first state."""
    with first_batches(interface) as batches:
        batch = next(batches)
        shown = _ask(view, batch, 0)
        try:
            features, layout = features_in(shown), layout_of(shown)
            numbers_in(shown, layout)
        except ValueError as error:
            raise batch.failure(0, f"Can't use what the view {view} gave ({error})") from error
    return features, layout


def _ask(view: str, batch: EnvBatch, row: int) -> Any:
    """A user's view gets the environment's own observation, in a copy that it may write to."""
    assert isinstance(view, ViewFunction)
    try:
        if not batch.time and hasattr(view.function, "reset"):
            view.function.reset()
        env = batch.env(row)
        own = env.vector if isinstance(env, VectorAdapter) else env
        own = env.native if isinstance(env, Game) else own
        return view(batch.observation(row), dict(batch.info.of(row)), own)
    except FAILURES as error:
        raise batch.failure(row, raised_by(f"The view {view}", error)) from error


def _function_reader(view: str, layout: Layout, batch: EnvBatch) -> RowReader:
    def read(row: int) -> np.ndarray:
        shown = _ask(view, batch, row)
        try:
            return numbers_in(shown, layout)
        except ValueError as error:
            raise batch.failure(row, f"Can't use what the view {view} gave ({error})") from error

    return read


class Viewer:
    """Looks at a batch once a step, and keeps the earlier steps that its states hold."""

    def __init__(self, batch: EnvBatch) -> None:
        self._batch, interface = batch, batch.interface
        self._action_type = np.dtype(interface.action_space.dtype)
        self._read: RowReader | None = None
        self._states: np.ndarray | None = None
        self._history, self._nearest = 0, nearest_in(interface.features or ())
        self._seats: dict[EnvBatch, Viewer] = {}
        if interface.view is not None:
            view, layout = interface.spec.preprocessing.view, interface.view.layout
            self._history = interface.spec.preprocessing.history
            if view is not None and layout is not None:
                self._read = _function_reader(view, layout, batch)
            elif view is not None:
                start = partial(BUILT_IN_VIEWS[view].reader, interface.spec.id)
                readers = [start(batch.env(row)) for row in range(len(batch))]
                self._read = lambda row: readers[batch.episodes[row]]()

    def of(self, seat: EnvBatch) -> "Viewer":
        """In a game, each seat has a history of its own."""
        if seat not in self._seats:
            self._seats[seat] = Viewer(seat)
        return self._seats[seat]

    def look(self) -> Seen:
        if (seat := self._batch.acting) is not None:
            return self.of(seat).look()._replace(seat=seat.name)
        native, observations = self._batch.observe()
        states = self._viewed(None, observations)
        return Seen(
            native, observations, states, self._batch.masks(observations), self._action_type
        )

    def last_states(self, rows: np.ndarray, before: Seen) -> tuple[np.ndarray, np.ndarray]:
        """Of rows that are over. Nobody acts on those, so an environment may show anything."""
        readable = len(rows) and self._batch.shows_last_state(rows[0])
        if readable:
            with suppress(ProtoxError):
                _, observations = self._batch.observe(rows)
                return self._viewed(rows, observations), observations
        if readable and len(rows) > 1:
            states, shown = zip(*(self.last_states(row[None], before) for row in rows), strict=True)
            return np.concatenate(states), np.concatenate(shown)
        unknown = np.float32("nan")
        return before.states[rows] * unknown, before.observations[rows] * unknown

    def _viewed(self, rows: np.ndarray | None, observations: np.ndarray) -> np.ndarray:
        latest, batch = observations, self._batch
        if self._read is not None:
            every = range(len(batch)) if rows is None else rows.tolist()
            latest = np.array([self._read(row) for row in every], float)
        if not self._history:
            return with_nearest(latest, self._nearest)
        if self._states is None:
            self._states = np.tile(latest, self._history + 1)
            return with_nearest(self._states.copy(), self._nearest)
        episodes = batch.episodes if rows is None else batch.episodes[rows]
        states = np.hstack([latest, self._states[episodes, : -latest.shape[1]]])
        self._states = self._states.astype(states.dtype, copy=False)
        self._states[episodes] = states
        return with_nearest(states, self._nearest)
