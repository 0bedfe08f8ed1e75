"""From an `EnvSpec` to a running environment."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import (
    DtypeObservation,
    FlattenObservation,
    TimeLimit,
    TransformAction,
)

from protox_ray.envs.atari import games as atari
from protox_ray.envs.layers import added_wrappers, layers
from protox_ray.envs.live import Live
from protox_ray.envs.observations.reading import ShownParts
from protox_ray.envs.observations.spaces import features_of, shows_pictures
from protox_ray.envs.observations.stacking import JoinedObservations
from protox_ray.envs.registry import OLD_GYM, check_registered
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks import mario
from protox_ray.envs.tasks import mujoco as mujoco_tasks
from protox_ray.envs.teams.libraries import Game, kind_of_game
from protox_ray.envs.teams.seating import take_seats
from protox_ray.envs.vector.adapter import VectorAdapter
from protox_ray.envs.vector.libraries import EnvPool, adapted, is_vector
from protox_ray.errors import ProtoxError, failing_as, require
from protox_ray.imports import import_module, import_object

# A library learns from whole episodes, so one without a time limit gets this.
LEARNING_STEPS = 10_000
# For an id that is a vector environment, unless `num_envs` is given.
COPIES = 8


def make_for_play(spec: EnvSpec, *, render: bool = False, watched: bool = True) -> gymnasium.Env:
    """The environment as its policy sees it. A game pays its own score.

    Args:
        watched: Whether anything will read its observations. If not, a game may draw none.
    """
    env = make_native(spec, render=render or bool(spec.preprocessing.frames), watched=watched)
    for layer in layers(env):
        atari.restore_score(layer)
    return ShownParts(env, parts) if (parts := spec.preprocessing.parts) else env


def make_env(spec: EnvSpec) -> gymnasium.Env:
    """The environment with a time limit, showing a picture or a flat vector."""
    env = make_native(spec)
    if isinstance(env, Game):
        raise ProtoxError(
            f"{spec.id} has several agents, and we train only one. Train them with RLlib or a "
            "library of your choice, and give the result as --agent."
        )
    space = env.observation_space
    flat = isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1
    if not (flat or shows_pictures(space)):
        features_of(space)  # refuses what we can't name, before Gymnasium fails to flatten it
        env = FlattenObservation(env)
    if time_limit(env) is None:
        env = TimeLimit(env, atari.HORIZON if atari.is_atari(spec.id) else LEARNING_STEPS)
    return ShownParts(env, parts) if (parts := spec.preprocessing.parts) else env


def make_for_learning(spec: EnvSpec) -> gymnasium.Env:
    """`make_env`, with numbers as floats and discrete actions counted from 0.

    A library stores standardised observations in the space's own type, which may be whole numbers.
    """
    if isinstance(spec.id, Live) and spec.id.is_borrowed:
        raise ProtoxError(
            f"Training needs several environments of its own, and {spec.id} is one object. "
            "Give a function that makes a new one each time it is called."
        )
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
    env = _wrapped(spec, render, watched)
    if isinstance(env, Game):
        return _seated(env, spec)
    if spec.seats is not None or spec.others is not None:
        raise ProtoxError(f"{spec.id} has one agent, so --seats and --others don't apply to it.")
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise ProtoxError(f"{spec.id} has no {name}. Give it one from gymnasium.spaces.")
    _refuse_old_gym(env, spec)
    if atari.is_preprocessed(spec):
        return env
    if spec.preprocessing.stack > 1:
        env = JoinedObservations(env, spec.preprocessing.stack, spec.preprocessing.padding)
    return atari.WholeGames(env) if env.has_wrapper_attr("was_real_done") else env


def make_game(spec: EnvSpec) -> Game:
    """An environment that is known to have seats, before any is taken."""
    game = _wrapped(spec, render=False, watched=True)
    assert isinstance(game, Game)
    return game


def _wrapped(spec: EnvSpec, render: bool, watched: bool) -> gymnasium.Env:
    with failing_as(f"Can't make the environment {spec.id}"), _naming_old_gym(spec):
        env = _construct(spec, render, watched)
    for wrapper in spec.wrappers:
        with failing_as(f"Can't wrap {spec.id} in {wrapper.name}"):
            wrap = import_object(wrapper.name)
            if isinstance(wrap, type) and issubclass(wrap, gymnasium.Wrapper):
                if kind_of_game(env):
                    raise ProtoxError(
                        f"{wrapper.name} is for one agent, and {spec.id} has several. Give one of "
                        "PettingZoo's wrappers, or of SuperSuit's."
                    )
                env = _as_one_env(env, spec)
            env = wrap(env, **wrapper.args)
    with failing_as(f"Can't make the environment {spec.id}"):
        return _as_one_env(env, spec)


def _seated(game: Game, spec: EnvSpec) -> Game:
    if spec.preprocessing.stack > 1 or spec.preprocessing.frames:
        raise ProtoxError(
            f"This policy reads a stack of observations, and we stack none in a game such as "
            f"{spec.id}. Have the environment stack them, as SuperSuit's frame_stack does."
        )
    with failing_as(f"Can't tell the spaces of the seats of {spec.id}"):
        take_seats(game, spec.seats, spec.id)
    return game


def _as_one_env(env: Any, spec: EnvSpec) -> gymnasium.Env:
    if kind := kind_of_game(env):
        game = kind(env)
        game.limit = spec.args.get("max_episode_steps")
        return game
    if not is_vector(env):
        return env
    vector = adapted(env)
    vector.borrowed = isinstance(spec.id, Live) and spec.id.is_borrowed
    inner = getattr(env.unwrapped, "envs", None)  # Gymnasium's and SB3's lists of single ones
    if inner and all(isinstance(one, gymnasium.Env) for one in inner):
        limits = [time_limit(one) or 0 for one in inner]
        vector.limit = max(limits) if all(limits) else None
    if given := spec.args.get("max_episode_steps"):
        vector.limit = min(given, vector.limit or given)
    return vector


def vector_layers(env: gymnasium.Env) -> Iterator[Any]:
    """If it is a vector environment or a game, that with its own wrappers, and any inside it."""
    layer = env.unwrapped.vector if isinstance(env.unwrapped, VectorAdapter) else None
    layer = env.native if isinstance(env, Game) else layer
    while layer is not None:
        yield layer
        held = vars(layer)
        inner = (held[name] for name in ("env", "venv", "aec_env", "par_env") if name in held)
        layer = next(inner, next(iter(held.get("envs", ())), None))


def time_limit(env: gymnasium.Env) -> int | None:
    """The most steps that an episode can take."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    if isinstance(env.unwrapped, VectorAdapter) and env.unwrapped.limit:
        limits.append(env.unwrapped.limit)
    return min(limits, default=None)


def _construct(spec: EnvSpec, render: bool, watched: bool) -> Any:
    if isinstance(spec.id, Live):
        return _from_factory(spec.id.factory(), spec, render)
    if atari.is_atari(spec.id):
        return atari.make(spec, watched=watched)
    module_name, _, name = spec.id.rpartition(":")
    if module_name in ("envpool", "pettingzoo"):
        require(module_name, module_name, spec.id)
    if module_name == "pettingzoo":
        return _from_factory(import_module(module_name).spec("aec", name).make, spec, render)
    factory = getattr(import_module(module_name), name, None) if module_name else None
    if callable(factory):
        return _from_factory(factory, spec, render)
    as_vector: dict[str, Any] = {"num_envs": COPIES} | spec.args
    if module_name == "envpool":
        make = partial(import_module(module_name).make_gymnasium, name, **as_vector)
        if spec.wrappers:
            return make()
        # Each batch gets a pool of its own, so the one that they are modelled on needs one copy.
        return EnvPool(make(num_envs=1, batch_size=0), as_vector["num_envs"])
    if mario.is_mario(name):
        mario.register_games(name)
    check_registered(name)
    creator = gymnasium.registry[name].entry_point
    if creator is None:  # it is registered as a vector environment alone
        return gymnasium.make_vec(name, **as_vector)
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


def _from_factory(factory: Any, spec: EnvSpec, render: bool) -> Any:
    args = dict(spec.args)
    limit = args.pop("max_episode_steps", None)
    if limit and _makes_limited_vector(factory):
        args["max_episode_steps"] = limit
    if render and _takes_render_mode(factory):
        args.setdefault("render_mode", "rgb_array")
    env = factory(args) if _takes_config(factory, args) else factory(**args)
    if kind_of_game(env):
        return _rendering(env, factory, args) if render else env
    if _is_from_old_gym(type(env)):
        raise ProtoxError(f"{spec.id} {OLD_GYM}")
    if is_vector(env):
        return env
    if not isinstance(env, gymnasium.Env):
        raise ProtoxError(
            f"{spec.id} gave a {type(env).__name__}, not a gymnasium.Env, a vector of them, or a "
            "game of PettingZoo's or RLlib's."
        )
    return env if limit is None else TimeLimit(env, limit)


def _takes_config(factory: Any, args: dict[str, Any]) -> bool:
    """RLlib's environments take their arguments in one dict."""
    first, *more = *inspect.signature(factory).parameters.values(), None
    if first is None or first.name not in ("config", "env_config") or first.name in args:
        return False
    return more == [None] and bool(args or first.default is first.empty)


def _rendering(game: Any, factory: Any, args: dict[str, Any]) -> Any:
    """PettingZoo's factories take any keywords, so only what they make tells if it can render."""
    parameters = inspect.signature(factory).parameters.values()
    passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    modes = getattr(game, "metadata", {}).get("render_modes", ())
    if "render_mode" in args or not (passes_on and "rgb_array" in modes):
        return game
    game.close()
    return factory(**args, render_mode="rgb_array")


def _makes_limited_vector(factory: Any) -> bool:
    """Its own time limit would otherwise end an episode before a longer one of the user's."""
    if isinstance(factory, type) and issubclass(factory, gymnasium.vector.VectorEnv):
        return "max_episode_steps" in inspect.signature(factory).parameters
    return factory is gymnasium.make_vec or getattr(factory, "__module__", "").startswith("envpool")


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
