"""A batch that is some of the copies of a vector environment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from protox_ray.envs.batches.batch import EnvBatch, StepOutcome, handed_over
from protox_ray.envs.interface import Interface
from protox_ray.envs.masks import checked_masks
from protox_ray.envs.observations.flattening import as_arrays, rows_of
from protox_ray.envs.vector.adapter import VectorAdapter
from protox_ray.errors import FAILURES, ProtoxError, raised_by


class VectorBatch(EnvBatch):
    """The episodes of these seeds, which are of one batch of `env`.

    Args:
        copies: Those that have the episodes, if they have begun already.
    """

    def __init__(
        self,
        interface: Interface,
        env: VectorAdapter,
        seeds: Sequence[int],
        copies: np.ndarray | None = None,
    ) -> None:
        super().__init__(interface, seeds)
        self._env, self._others = env, iter(())
        try:
            self._copies = self._start() if copies is None else copies
        except FAILURES as error:
            raise self.failure(0, raised_by("The environment", error)) from error
        self.info, self._ended = env.infos(self._copies), np.zeros(len(seeds), bool)

    def _start(self) -> np.ndarray:
        if self.interface.follows_seed:
            return self._env.start(self.seeds)
        self._env.restart(self.seeds[0])  # a seed names no copy, so none need be left out
        return np.arange(len(self.seeds))

    def play_others(self, roll_out: Callable[[EnvBatch], Iterator[Any]]) -> None:
        wanted = self.interface.plays_every_copy and self.interface.follows_seed
        if wanted and len(self) < self._env.copies:
            rest = np.setdiff1d(np.arange(self._env.copies), self._copies)
            seeds = (self.seeds[0] - self._copies[0] + rest).tolist()
            alone = replace(self.interface, plays_every_copy=False)
            self._others = roll_out(VectorBatch(alone, self._env, seeds, rest))

    def _step(self, actions: np.ndarray) -> StepOutcome:
        env = self._env
        env.choose(self._copies, handed_over(actions, env.action_space))
        try:
            # While others play, the last of them to choose takes the step for all.
            if next(self._others, None) is None:
                env.advance()
            rows = env.rows(self._copies)
            outcome = env.rewards[rows], env.terminated[rows], env.truncated[rows]
        except ProtoxError:
            raise
        except FAILURES as error:
            raise self.failure(0, raised_by("The environment", error)) from error
        self.info, self._ended = env.infos(self._copies), outcome[1] | outcome[2]
        return outcome

    def _native(self, rows: np.ndarray | None) -> Any:
        copies = self._copies if rows is None else self._copies[rows]
        if rows is not None and self._ended[rows].all():
            return self._env.last_observations(copies)
        return rows_of(self._env.shown, self._env.rows(copies))

    def shows_last_state(self, row: int) -> bool:
        return self._native(np.array([row])) is not None

    def _keep(self, going: np.ndarray) -> None:
        self._copies, self._ended = self._copies[going], self._ended[going]
        self.info = self._env.infos(self._copies)

    def masks(self, observations: np.ndarray) -> np.ndarray | None:
        try:
            given = self._env.masks(self._copies)
            return None if given is None else checked_masks(given, self.interface.actions)
        except FAILURES as error:
            raise self.failure(0, f"The environment gave no action mask ({error!r})") from error

    def env(self, row: int) -> VectorAdapter:
        return self._env

    def _render(self, row: int) -> np.ndarray | None:
        if self._env.render_mode != "rgb_array":
            return None
        return as_arrays(self._env.rendered(int(self._copies[row]))).astype(np.uint8)[..., :3]

    def can_be_pictured(self, row: int) -> bool:
        return not (self._ended[row] and self._env.resets_at_once)
