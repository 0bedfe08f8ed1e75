"""From an `EnvSpec` to a running environment."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import (
    DtypeObservation,
    FlattenObservation,
    OrderEnforcing,
    PassiveEnvChecker,
    TimeLimit,
    TransformAction,
)

from protox_ray.envs.atari import games as atari
from protox_ray.envs.live import Live
from protox_ray.envs.observations.frames import LastFrames
from protox_ray.envs.observations.spaces import features_of, shows_pictures
from protox_ray.envs.observations.stacking import JoinedObservations
from protox_ray.envs.registry import OLD_GYM, check_registered
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks import mario
from protox_ray.envs.tasks import mujoco as mujoco_tasks
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.imports import import_module, import_object

# A library learns from whole episodes, so one without a time limit gets this.
LEARNING_STEPS = 10_000


def make_for_play(spec: EnvSpec, *, render: bool = False, watched: bool = True) -> gymnasium.Env:
    """The environment as its policy sees it. A game pays its own score.

    Args:
        watched: Whether anything will read its observations. If not, a game may draw none.
    """
    env = make_native(spec, render=render or spec.preprocessing.frames, watched=watched)
    for layer in layers(env):
        atari.restore_score(layer)
    return LastFrames(env) if spec.preprocessing.frames else env


def make_env(spec: EnvSpec) -> gymnasium.Env:
    """The environment with a time limit, showing a picture or a flat vector."""
    env = make_native(spec)
    space = env.observation_space
    flat = isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1
    if not (flat or shows_pictures(space)):
        features_of(space)  # refuses what we can't name, before Gymnasium fails to flatten it
        env = FlattenObservation(env)
    if time_limit(env) is None:
        env = TimeLimit(env, atari.HORIZON if atari.is_atari(spec.id) else LEARNING_STEPS)
    return env


def make_for_learning(spec: EnvSpec) -> gymnasium.Env:
    """`make_env`, with numbers as floats and discrete actions counted from 0.

    A library stores standardised observations in the space's own type, which may be whole numbers.
    """
    env = make_env(spec)
    space = env.observation_space
    if not (shows_pictures(space) or np.issubdtype(space.dtype, np.floating)):
        env = DtypeObservation(env, np.float32)
    actions = env.action_space
    if isinstance(actions, gymnasium.spaces.Discrete) and actions.start != 0:
        from_zero: gymnasium.Space = gymnasium.spaces.Discrete(int(actions.n))
        return TransformAction(env, lambda action: action + actions.start, from_zero)
    return env


def make_native(spec: EnvSpec, *, render: bool = False, watched: bool = True) -> gymnasium.Env:
    """The environment as its agent knows it."""
    with failing_as(f"Can't make the environment {spec.id}"), _naming_old_gym(spec):
        env = _construct(spec, render, watched)
    for wrapper in spec.wrappers:
        with failing_as(f"Can't wrap {spec.id} in {wrapper.name}"):
            env = import_object(wrapper.name)(env, **wrapper.args)
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise ProtoxError(f"{spec.id} has no {name}. Give it one from gymnasium.spaces.")
    _refuse_old_gym(env, spec)
    if atari.is_preprocessed(spec):
        return env
    if spec.preprocessing.stack > 1:
        env = JoinedObservations(env, spec.preprocessing.stack, spec.preprocessing.padding)
    return atari.WholeGames(env) if env.has_wrapper_attr("was_real_done") else env


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """An environment's wrappers from the outside in, and last the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def added_wrappers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """Its wrappers from the outside in, apart from ours and those of `gymnasium.make`."""
    standard = TimeLimit | OrderEnforcing | PassiveEnvChecker
    return [
        layer
        for layer in list(layers(env))[:-1]
        if not (isinstance(layer, standard) or type(layer).__module__.startswith("protox_ray."))
    ]


def time_limit(env: gymnasium.Env) -> int | None:
    """The most steps that an episode can take."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def _construct(spec: EnvSpec, render: bool, watched: bool) -> gymnasium.Env:
    if isinstance(spec.id, Live):
        return _from_factory(spec.id.factory(), spec, render)
    if atari.is_atari(spec.id):
        return atari.make(spec, watched=watched)
    module_name, _, name = spec.id.rpartition(":")
    factory = getattr(import_module(module_name), name, None) if module_name else None
    if callable(factory):
        return _from_factory(factory, spec, render)
    if mario.is_mario(name):
        mario.register_games(name)
    check_registered(name)
    creator = gymnasium.registry[name].entry_point
    creator = import_object(creator) if isinstance(creator, str) else creator
    if _is_from_old_gym(creator):
        raise ProtoxError(f"{spec.id} {OLD_GYM}")
    args = {"disable_env_checker": True} | spec.args
    if render and _takes_render_mode(creator):
        args.setdefault("render_mode", "rgb_array")
    with mujoco_tasks.quiet_loading():
        return (mario.make if mario.is_mario(name) else gymnasium.make)(name, **args)


def _takes_render_mode(creator: Any) -> bool:
    """A class says which modes it has; a function is taken at the word of its signature."""
    parameters = inspect.signature(creator).parameters
    if not hasattr(creator, "metadata"):
        return "render_mode" in parameters
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    modes = creator.metadata.get("render_modes", ())
    return "rgb_array" in modes and ("render_mode" in parameters or passes_on)


def _from_factory(factory: Any, spec: EnvSpec, render: bool) -> gymnasium.Env:
    args = dict(spec.args)
    limit = args.pop("max_episode_steps", None)
    if render and _takes_render_mode(factory):
        args.setdefault("render_mode", "rgb_array")
    env = factory(**args)
    if _is_from_old_gym(type(env)):
        raise ProtoxError(f"{spec.id} {OLD_GYM}")
    if not isinstance(env, gymnasium.Env):
        raise ProtoxError(
            f"{spec.id} gave a {type(env).__name__}, not a gymnasium.Env. "
            "It must return one environment (not a vector of them)."
        )
    return env if limit is None else TimeLimit(env, limit)


def _is_from_old_gym(kind: Any) -> bool:
    packages = {base.__module__.partition(".")[0] for base in getattr(kind, "__mro__", ())}
    return "gym" in packages and "gymnasium" not in packages


def _refuse_old_gym(env: gymnasium.Env, spec: EnvSpec) -> None:
    """A port that changed little but the import has the old spaces or the old `reset`."""
    outermost = [*added_wrappers(env), env.unwrapped][0]
    parameters = inspect.signature(outermost.reset).parameters.values()
    seeded = any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
    kinds = type(env.observation_space), type(env.action_space)
    if not seeded or any(map(_is_from_old_gym, kinds)):
        sign = "spaces are gym's" if seeded else "reset takes no seed"
        raise ProtoxError(f"{spec.id}, whose {sign}, {OLD_GYM}")


@contextmanager
def _naming_old_gym(spec: EnvSpec) -> Iterator[None]:
    """A module that imports gym, which isn't installed, would otherwise be called missing."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ or error
        if isinstance(cause, ModuleNotFoundError) and cause.name == "gym":
            raise ProtoxError(f"{spec.id} {OLD_GYM}") from error
        raise
