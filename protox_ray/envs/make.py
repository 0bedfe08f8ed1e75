"""From an `EnvSpec` to a running environment."""

import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from gymnasium.wrappers import DtypeObservation, FlattenObservation, TimeLimit, TransformAction

from protox_ray.envs import atari, mario
from protox_ray.envs.frames import LastFrames
from protox_ray.envs.spaces import features_of, shows_pictures
from protox_ray.envs.spec import DEFAULT_STEP_CAP, EnvSpec
from protox_ray.envs.stacking import JoinedObservations
from protox_ray.errors import ProtoxError, failing_as, require, suggest
from protox_ray.imports import import_module, import_object


def make_env(spec: EnvSpec, *, render: bool = False) -> gymnasium.Env:
    """The environment as we play it: with a time limit, showing a picture or a flat vector."""
    env = make_native(spec, render=render or spec.preprocessing.frames)
    space = env.observation_space
    flat = isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1
    if not (flat or shows_pictures(space)):
        features_of(space)  # refuses what we can't name, before Gymnasium fails to flatten it
        env = FlattenObservation(env)
    if time_limit(env) is None:
        env = TimeLimit(env, atari.HORIZON if atari.is_atari(spec.id) else DEFAULT_STEP_CAP)
    return LastFrames(env) if spec.preprocessing.frames else env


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


def make_native(spec: EnvSpec, *, render: bool = False) -> gymnasium.Env:
    """The environment as its agent knows it."""
    with failing_as(f"Can't make the environment {spec.id}"):
        env = _construct(spec, render)
        console_pixels = atari.is_atari(spec.id) and shows_pictures(env.observation_space)
        if console_pixels:
            env = atari.preprocess(env, spec.preprocessing)
    for wrapper in spec.wrappers:
        with failing_as(f"Can't wrap {spec.id} in {wrapper.name}"):
            env = import_object(wrapper.name)(env, **wrapper.args)
    if spec.preprocessing.stack > 1 and not console_pixels:
        env = JoinedObservations(env, spec.preprocessing.stack, spec.preprocessing.padding)
    return env


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """An environment's wrappers from the outside in, and last the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def time_limit(env: gymnasium.Env) -> int | None:
    """The most steps that an episode can take."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min(limits, default=None)


def _construct(spec: EnvSpec, render: bool) -> gymnasium.Env:
    module_name, _, name = spec.id.rpartition(":")
    factory = getattr(import_module(module_name), name, None) if module_name else None
    if callable(factory):
        return _from_factory(factory, spec, render)
    args = dict(spec.args)
    if atari.is_atari(name):
        atari.register_games(name)
        if args.get("obs_type") != "ram":
            args.setdefault("frameskip", 1)
    if mario.is_mario(name):
        mario.register_games(name)
    _check_registered(name)
    creator = gymnasium.registry[name].entry_point
    if render and _takes_render_mode(
        import_object(creator) if isinstance(creator, str) else creator
    ):
        args.setdefault("render_mode", "rgb_array")
    make = mario.make if mario.is_mario(name) else gymnasium.make
    return make(name, **{"disable_env_checker": True} | args)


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
    if not isinstance(env, gymnasium.Env):
        raise ProtoxError(f"{spec.id} gave a {type(env).__name__}, not a gymnasium.Env.")
    return env if limit is None else TimeLimit(env, limit)


def _check_registered(env_id: str) -> None:
    registered = gymnasium.registry.get(env_id)
    if registered is not None:
        if str(registered.entry_point).startswith("gymnasium.envs.box2d"):
            require("Box2D", "box2d", env_id)
        return
    namespace, name, version = parse_env_id(env_id)
    newest = find_highest_version(namespace, name)
    if newest is not None and version is not None and version < newest:
        successor = get_env_id(namespace, name, newest)
        raise ProtoxError(f"The environment {env_id} is retired. Use its successor, {successor}.")
    hint = suggest(
        env_id,
        gymnasium.registry,
        otherwise="Give a Gymnasium id, or your own as module:id or module:function.",
    )
    raise ProtoxError(f"Unknown environment {env_id!r}. {hint}")
