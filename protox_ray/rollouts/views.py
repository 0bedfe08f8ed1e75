"""Views: what a tree reads, where that isn't just what its agent sees."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.agents.native import native_batch, one_of
from protox_ray.envs.atari import games as atari
from protox_ray.envs.atari.objects import GAMES, OBJECTS, Objects
from protox_ray.envs.interface import Interface, View
from protox_ray.envs.make import make_env
from protox_ray.envs.observations.history import with_history
from protox_ray.envs.observations.spaces import Feature, plain_features, shows_pictures
from protox_ray.envs.observations.view_functions import (
    Layout,
    ViewFunction,
    features_in,
    layout_of,
    numbers_in,
)
from protox_ray.errors import ProtoxError, raised_by
from protox_ray.rollouts.game import Game

# Gives the features of a game's current state. One is made for each episode.
Reader = Callable[[Game], np.ndarray]


def viewed(interface: Interface, view: str | None, history: int) -> Interface:
    """The environment as a tree with this view reads it, or a refusal."""
    if view is None and not history:
        return interface
    layout = None
    if view == OBJECTS:
        features = plain_features(list(objects_of(interface).readings))
    elif view is not None:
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


def objects_of(interface: Interface) -> Objects:
    game = atari.game_of(interface.spec.id)
    if game not in GAMES:
        raise ProtoxError(
            f"--view {OBJECTS} knows the Atari games {' and '.join(GAMES)}, and not "
            f"{interface.spec.id}. Write a view of your own, and give --view module:name."
        )
    return GAMES[game]


def _first_look(interface: Interface, view: str) -> tuple[tuple[Feature, ...], Layout]:
    """A function's names are found by asking it about an episode's first state."""
    with closing(make_env(interface.spec)) as env:
        game = Game(env, interface.actions, seed=0)
        shown = _started(view, interface)(game)
        try:
            numbers_in(shown, layout := layout_of(shown))
            return features_in(shown), layout
        except ValueError as error:
            raise game.failure(f"Can't use what the view {view} gave ({error})") from error


def _started(view: str, original: Interface) -> Callable[[Game], Any]:
    """A user's view, ready for a new episode. It gets the environment's own observation."""
    assert isinstance(view, ViewFunction)
    space, pictures = original.observation_space, shows_pictures(original.observation_space)

    def ask(game: Game) -> Any:
        seen = np.array(game.observation)  # a copy, which the view may write to
        seen = seen if pictures else one_of(native_batch(space, seen[None]), 0)
        try:
            if not game.steps and hasattr(view.function, "reset"):
                view.function.reset()
            return view(seen, game.info, game.env)
        except Exception as error:
            raise game.failure(raised_by(f"The view {view}", error)) from error

    return ask


def _function_reader(view: str, setup: View) -> Reader:
    ask, layout = _started(view, setup.original), setup.layout
    assert layout is not None

    def read(game: Game) -> np.ndarray:
        shown = ask(game)
        try:
            return numbers_in(shown, layout)
        except ValueError as error:
            raise game.failure(f"Can't use what the view {view} gave ({error})") from error

    return read


def _object_reader(objects: Objects, env: gymnasium.Env) -> Reader:
    readings, console = objects.readings.values(), env.get_wrapper_attr("ale")
    ram = console.getRAM().tobytes()

    def read(game: Game) -> np.ndarray:
        nonlocal ram
        before, ram = ram, console.getRAM().tobytes()
        return np.array([reading.of(ram, before) for reading in readings], float)

    return read


class ViewedGame(Game):
    """A game that keeps its `view` up to date beside its observation."""

    view: np.ndarray

    def __init__(self, env: gymnasium.Env, interface: Interface, seed: int, noise: float) -> None:
        super().__init__(env, interface.actions, seed, noise)
        assert interface.view is not None
        view, history = interface.spec.preprocessing.view, interface.spec.preprocessing.history
        self._read: Reader = lambda game: game.observation
        if view == OBJECTS:
            self._read = _object_reader(objects_of(interface), env)
        elif view is not None:
            self._read = _function_reader(view, interface.view)
        self.view = np.tile(self._read(self), history + 1)

    def step(self, action: Any) -> tuple[Any, float]:
        outcome = super().step(action)
        if not self.over:
            latest = self._read(self)
            self.view = np.concatenate([latest, self.view[: -len(latest)]])
        return outcome
