"""Ways in which an environment's wrappers may not be doing what they did at home."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

import gymnasium
from gymnasium.utils.env_checker import data_equivalence

from protox_ray.envs.atari import games as atari
from protox_ray.envs.make import added_wrappers, layers
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks import mario

_FREEZE = (
    "Give a function, as module:name, that makes the environment with the statistics from "
    "training and sets update_running_mean = False."
)


def cautions_about(spec: EnvSpec, env: gymnasium.Env) -> tuple[str, ...]:
    """Sentences for the user. Finding them may disturb `env`, so don't play in it afterwards."""
    found = list(_running_statistics(env))
    # An environment that fails here fails again in its first episode, which reports it in full.
    with suppress(Exception):
        if atari.is_preprocessed(spec) or mario.is_mario(spec.id):
            found += _skipping_twice(spec, env)
        elif not (found or atari.is_atari(spec.id)):
            found += _memory_of_episodes(env)
    return tuple(found)


def _running_statistics(env: gymnasium.Env) -> Iterator[str]:
    """Gymnasium's normalisers, and the many copies of them, keep a mean, a variance and a count."""
    for layer in layers(env):
        held = [
            name
            for name, value in vars(layer).items()
            if all(hasattr(value, figure) for figure in ("mean", "var", "count"))
            and not callable(value.count)  # as a table's is
        ]
        if held and getattr(layer, "update_running_mean", True):
            effect = (
                "the returns are in units that drift"
                if any("ret" in name or "rew" in name for name in held)
                else "the agent doesn't see what it saw in training, and a rule's units drift"
            )
            yield (
                f"{type(layer).__name__} keeps running statistics. Here they start afresh in each "
                f"copy of the environment and change at each step, so {effect}. {_FREEZE}"
            )


def _memory_of_episodes(env: gymnasium.Env) -> Iterator[str]:
    """Any other wrapper that learns as it goes shows one start differently the second time."""
    wrappers = added_wrappers(env)
    if wrappers and not _repeats(env) and _repeats(env.unwrapped):
        culprit = next((wrapper for wrapper in reversed(wrappers) if not _repeats(wrapper)), env)
        yield (
            f"{type(culprit).__name__} shows the same start differently each time, so it keeps "
            "running statistics or draws numbers without a seed. Here it starts afresh in each "
            "copy of the environment, and the agent may not see what it saw in training. Have it "
            "load what it learnt, and stop learning."
        )


def _repeats(env: gymnasium.Env) -> bool:
    first, _, again = (deepcopy(env.reset(seed=seed)[0]) for seed in (0, 1, 0))
    return data_equivalence(first, again)


def _skipping_twice(spec: EnvSpec, env: gymnasium.Env) -> Iterator[str]:
    """Count the console's frames in one step, where something besides us may repeat an action."""
    if not spec.wrappers and spec.args.get("frameskip", 1) == 1:
        return
    ours = spec.preprocessing.atari_args.get("frame_skip", mario.REPEAT)
    frames = _frames_in_a_step(env)
    if frames > ours > 1:
        yield (
            f"A step of {spec.id} takes {frames} frames: we already repeat each action {ours} "
            "times, and a wrapper or the frameskip argument repeats it again. Unless the agent was "
            "trained so, leave that out. A game that your own module:function makes is played as "
            "it is."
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
