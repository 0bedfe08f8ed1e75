"""A batch of ordinary environments, each with an episode of its own."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import gymnasium
import numpy as np

from protox_ray.envs.batches.batch import EnvBatch, StepOutcome, handed_over
from protox_ray.envs.batches.info import ListedInfos, number_in
from protox_ray.envs.interface import Interface
from protox_ray.envs.masks import checked_mask, mask_source
from protox_ray.envs.observations.flattening import stacked
from protox_ray.envs.observations.frames import render
from protox_ray.errors import FAILURES, raised_by


class SingleEnvs(EnvBatch):
    """Resets one of `envs` with each seed."""

    def __init__(
        self, interface: Interface, envs: Sequence[gymnasium.Env], seeds: Sequence[int]
    ) -> None:
        super().__init__(interface, seeds)
        self._envs = list(envs[: len(seeds)])
        self.observation_space = envs[0].observation_space
        self._takes_int = isinstance(interface.action_space, gymnasium.spaces.Discrete)
        starts = []
        try:
            for env, seed in zip(self._envs, seeds, strict=True):
                observation, info = env.reset(seed=seed)
                info = info or {}
                starts.append((observation, info, mask_source(env, interface.actions, info)))
        except FAILURES as error:
            raise self.failure(len(starts), raised_by("The environment", error)) from error
        self._shown, infos, self._mask_sources = zip(*starts, strict=True)
        self.info = ListedInfos(infos)

    def _step(self, actions: np.ndarray) -> StepOutcome:
        space = self.interface.action_space
        given = actions.tolist() if self._takes_int else handed_over(actions, space)
        taken = []
        try:
            for row, env in enumerate(self._envs):
                observation, reward, terminated, truncated, info = env.step(given[row])
                number = reward if isinstance(reward, float) else number_in(reward)
                taken.append((observation, number, bool(terminated), bool(truncated), info or {}))
                if number is None:
                    break
        except FAILURES as error:
            raise self.failure(row, raised_by("The environment", error)) from error
        if number is None:
            raise self.failure(row, f"The environment's reward, {reward!r:.80}, isn't one number")
        self._shown, rewards, ended, timed_out, infos = zip(*taken, strict=True)
        self.info = ListedInfos(infos)
        return np.array(rewards), np.array(ended), np.array(timed_out)

    def _native(self, rows: np.ndarray | None) -> Any:
        shown = self._shown if rows is None else [self._shown[row] for row in rows]
        return stacked(self.observation_space, shown)

    def _keep(self, going: np.ndarray) -> None:
        self.info = ListedInfos([self.info.of(row) for row in np.flatnonzero(going).tolist()])
        self._envs = list(compress(self._envs, going))
        self._shown = tuple(compress(self._shown, going))
        self._mask_sources = tuple(compress(self._mask_sources, going))

    def masks(self, observations: np.ndarray) -> np.ndarray | None:
        if self._mask_sources[0] is None:
            return None
        masks = []
        for row, source in enumerate(self._mask_sources):
            try:
                given = source(observations[row], self.info.of(row))
                masks.append(checked_mask(given, self.interface.actions))
            except FAILURES as error:
                what = f"The environment gave no action mask ({error!r})"
                raise self.failure(row, what) from error
        return np.array(masks)

    def env(self, row: int) -> gymnasium.Env:
        return self._envs[row]

    def _render(self, row: int) -> np.ndarray | None:
        return render(self._envs[row]) if self._envs[row].render_mode == "rgb_array" else None
