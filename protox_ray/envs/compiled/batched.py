"""Thousands of episodes of a stock task at once, on its compiled dynamics."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from protox_ray.digest import digest_files
from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.compiled.first_draws import first_uniforms
from protox_ray.envs.compiled.trigonometry import sincos
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec

# From this many on, starts are drawn all at once, and not by resetting the environment.
MANY_SEEDS = 2000


class Outcomes(NamedTuple):
    """A value for each episode. One that wasn't `terminated` met the time limit."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray


def has_dynamics(interface: Interface) -> bool:
    """Whether this is exactly a stock task whose dynamics we have compiled, seen as it is."""
    return interface.task is not None and interface.view is None and interface.spec.id in DYNAMICS


def start_states(spec: EnvSpec, seeds: Sequence[int]) -> np.ndarray:
    """The state (seeds, 4) in which the real environment starts with each seed."""
    ranges = DYNAMICS[spec.id].starts
    if ranges and len(seeds) >= MANY_SEEDS and max(seeds) < 2**32:
        low, high = np.transpose(ranges)
        drawn = _padded(low + (high - low) * first_uniforms(seeds, len(ranges)))
        if np.allclose(drawn[:3], start_states(spec, seeds[:3])):  # Gymnasium may have changed
            return drawn
    with closing(make_env(spec)) as env:
        task: Any = env.unwrapped
        states = []
        for seed in seeds:
            task.reset(seed=seed)
            states.append(task.state)
    return _padded(np.array(states, np.float64))


def _padded(states: np.ndarray) -> np.ndarray:
    return np.pad(states, [(0, 0), (0, 4 - states.shape[1])])


def play_batched(
    interface: Interface, act: Callable[[np.ndarray], np.ndarray], seeds: Sequence[int]
) -> Outcomes:
    """Play each seed's episode, calling `act` once a step on all that are still going.

    They are the real environment's episodes up to rounding, which a chaotic task magnifies.
    """
    count, advance = len(seeds), _stepper(interface.spec.id)
    outcomes = Outcomes(np.zeros(count), np.full(count, interface.horizon), np.zeros(count, bool))
    states, going = start_states(interface.spec, seeds), np.arange(count)
    observations = np.empty((count, len(interface.features or ())), np.float32)
    actions = np.empty(0)
    advance(states, actions, observations, np.empty(0), np.empty(0, bool))
    for time in range(interface.horizon):
        actions = np.array(act(observations), np.float64).reshape(len(going))
        rewards, ended = np.empty(len(going)), np.empty(len(going), bool)
        advance(states, actions, observations, rewards, ended)
        outcomes.returns[going] += rewards
        if ended.any():
            outcomes.lengths[going[ended]], outcomes.terminated[going[ended]] = time + 1, True
            states, observations, going = states[~ended], observations[~ended], going[~ended]
        if not len(going):
            break
    return outcomes


def source_stamp(*functions: Callable[..., Any]) -> int:
    """A number for a kernel to close over, which changes when code compiled into it does.

    numba's cache notices edits to the kernel's own file alone, but it does key on such values.
    """
    return int(digest_files(Path(inspect.getfile(f)) for f in (sincos, *functions))[:15], 16)


@cache
def _stepper(env_id: str) -> Callable[..., None]:
    step, observe, _ = DYNAMICS[env_id]
    stamp = source_stamp(step)

    @njit(cache=True, error_model="numpy")
    def advance(
        states: np.ndarray,
        actions: np.ndarray,
        observations: np.ndarray,
        rewards: np.ndarray,
        ended: np.ndarray,
    ) -> None:
        """Step each state that has an action, and then observe them all."""
        _ = stamp
        for i in range(len(states)):
            state = states[i, 0], states[i, 1], states[i, 2], states[i, 3]
            if i < len(actions):
                state, rewards[i], ended[i] = step(state, actions[i])
                states[i, 0], states[i, 1], states[i, 2], states[i, 3] = state
            observe(state, observations[i])

    return advance
