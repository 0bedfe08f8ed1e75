"""Refusing wrappers that wouldn't do here what they did where the agent was trained."""

from contextlib import suppress
from typing import Any

import gymnasium

from protox_ray.envs.atari import games as atari
from protox_ray.envs.layers import layers
from protox_ray.envs.make import vector_layers
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks import mario
from protox_ray.errors import ProtoxError


def check_wrappers(spec: EnvSpec, env: gymnasium.Env) -> None:
    """This may disturb `env`, so don't play in it afterwards."""
    for layer in (*layers(env), *vector_layers(env)):
        _refuse_empty_statistics(layer)
    if atari.is_preprocessed(spec) or mario.is_mario(spec.id):
        _refuse_skipping_twice(spec, env)


def _refuse_empty_statistics(layer: Any) -> None:
    """Gymnasium's normalisers, and the many copies of them, keep a mean, a variance and a count."""
    empty = [
        name
        for name, value in vars(layer).items()
        if all(hasattr(value, figure) for figure in ("mean", "var", "count"))
        and isinstance(value.count, int | float)  # a table's is a method
        and value.count <= 1
        and not (name == "ret_rms" and hasattr(layer, "venv"))  # we read past SB3's
    ]
    if not (empty and getattr(layer, "update_running_mean", True)):
        return
    cause = f"{type(layer).__name__} keeps running statistics, and here they would start afresh"
    if any("ret" in name or "rew" in name for name in empty):
        raise ProtoxError(
            f"{cause}, so the returns would be in units that drift. Leave it out: only training "
            "needs it."
        )
    raise ProtoxError(
        f"{cause}, so the agent wouldn't see what it saw in training. Give --env a function, as "
        "module:name, that makes the environment with the statistics from training and sets "
        "update_running_mean = False."
    )


def _refuse_skipping_twice(spec: EnvSpec, env: gymnasium.Env) -> None:
    """Count the console's frames in one step, where something besides us may repeat an action."""
    if not spec.wrappers and spec.args.get("frameskip", 1) == 1:
        return
    ours, frames = spec.preprocessing.atari_args.get("frame_skip", mario.REPEAT), 0
    # An environment that fails here fails again in its first episode, which reports it in full.
    with suppress(Exception):
        frames = _frames_in_a_step(env)
    if frames > ours > 1:
        raise ProtoxError(
            f"A step of {spec.id} would take {frames} frames: we already repeat each action {ours} "
            "times, and a wrapper or the frameskip argument repeats it again. Leave that out. If "
            "the agent was trained so, give --env a module:function that makes the game, which is "
            "then played as it is."
        )


def _frames_in_a_step(env: gymnasium.Env) -> int:
    from unittest.mock import patch

    env.reset(seed=0)
    if env.has_wrapper_attr("ale"):
        console = env.get_wrapper_attr("ale")
        before = console.getFrameNumber()
        env.step(0)
        return int(console.getFrameNumber() - before)
    with patch.object(env.unwrapped, "step", wraps=env.unwrapped.step) as step:
        env.step(0)
    return step.call_count
