"""Thousands of episodes of a stock task at once, on its compiled dynamics."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from protox_ray.digest import digest_files
from protox_ray.envs.batches.batch import EnvBatch, StepOutcome
from protox_ray.envs.batches.info import BatchedInfos
from protox_ray.envs.closing import closing
from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.compiled.first_draws import first_uniforms
from protox_ray.envs.compiled.trigonometry import sincos
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec

# From this many on, starts are drawn all at once, and not by resetting the environment.
MANY_SEEDS = 2000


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


class CompiledBatch(EnvBatch):
    """The real environment's episodes, up to rounding, which a chaotic task magnifies."""

    def __init__(self, interface: Interface, seeds: Sequence[int]) -> None:
        super().__init__(interface, seeds)
        self._advance, self._states = (
            _stepper(interface.spec.id),
            start_states(interface.spec, seeds),
        )
        self._step(np.empty(0))

    def _step(self, actions: np.ndarray) -> StepOutcome:
        self._shown = np.empty((len(self), len(self.interface.features or ())), np.float32)
        rewards, ended = np.empty(len(actions)), np.empty(len(actions), bool)
        self._advance(self._states, actions.astype(float).ravel(), self._shown, rewards, ended)
        self.info = BatchedInfos({}, self.episodes, len(self.seeds))
        return rewards, ended, np.full(len(ended), self.time + 1 == self.interface.horizon)

    def _native(self, rows: np.ndarray | None) -> np.ndarray:
        return self._shown if rows is None else self._shown[rows]

    def _keep(self, going: np.ndarray) -> None:
        self._states, self._shown = self._states[going], self._shown[going]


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
