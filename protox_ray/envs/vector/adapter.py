"""What we need of a vector environment, whichever library it is written for.

Each copy plays one episode after a reset of the whole, so short episodes count no more than long
ones, and what a library does with a copy that has ended only decides where its last state is.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from protox_ray.envs.actions import DiscreteActions, Quantities, actions_of
from protox_ray.envs.batches.info import Infos
from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.flattening import as_arrays, rows_of


class VectorAdapter(gymnasium.Env, ABC):
    """A vector environment, with the spaces of one copy.

    The episode with seed `s` is that of copy `s % copies` after `reset(seed=s - s % copies)`. Where
    a library seeds copy `i` with `seed + i`, that is the episode of a single environment.

    `VectorBatch` plays many copies at once. As a `gymnasium.Env`, for wrappers and for training,
    this plays one, while the others wait.

    Attributes:
        limit: The most steps that an episode takes, if that is known. We truncate there.
        borrowed: Whether it is the user's own object, which we leave open.
        device: That of its observations, if they are torch tensors. Actions then go there too.
        rewards, terminated, truncated: Of the latest step. Index them with `rows`.
        resets_at_once: Whether a copy that ends shows the next episode's start in that same step.
    """

    resets_at_once = False
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def __init__(
        self, vector: Any, copies: int, sees: gymnasium.Space, takes: gymnasium.Space
    ) -> None:
        self.vector, self.copies = vector, copies
        self.observation_space, self.action_space = sees, takes
        self.render_mode = getattr(vector, "render_mode", None)
        self.limit: int | None = None
        self.borrowed = False
        self.device: Any = None
        self._kind = actions_of(takes)
        self._chosen: list[tuple[np.ndarray, np.ndarray]] = []
        self._time = 0

    @abstractmethod
    def _reset(self, seed: int | None) -> Any:
        """Reset every copy, and give what they show."""

    @abstractmethod
    def _step(self, actions: Any) -> tuple[Any, Any, Any, Any]:
        """Step every copy, and give what they show, their rewards, terminations and truncations."""

    @abstractmethod
    def infos(self, copies: np.ndarray) -> Infos:
        """Of these copies' episodes, even those that have just ended."""

    @abstractmethod
    def _asked_for_masks(self) -> Any:
        """What its `action_masks()` gives, or that of each copy, if there is such a method."""

    def last_observations(self, copies: np.ndarray) -> Any:
        """Of copies that have just ended, stacked. None if the environment doesn't hand them on."""
        return rows_of(self.shown, self.rows(copies))

    def rendered(self, copy: int) -> Any:
        return self.vector.render()[copy]

    def rows(self, copies: np.ndarray) -> np.ndarray:
        """Where these copies are in what the latest step gave."""
        return copies

    def start(self, seeds: Sequence[int]) -> np.ndarray:
        """Begin the episodes of some seeds of one batch, and say which copy has each."""
        self.restart(seeds[0] - seeds[0] % self.copies)
        return np.array(seeds) % self.copies

    def restart(self, seed: int | None) -> None:
        self._chosen, self._time = [], 0
        self._show(self._reset(seed))
        self._is_masked = True  # until it has been asked
        self._is_masked = self.masks(np.arange(1)) is not None

    def _show(self, observations: Any) -> None:
        part = observations
        while not isinstance(part, np.ndarray) and isinstance(part, Mapping | tuple):
            part = next(iter(part.values() if isinstance(part, Mapping) else part))
        self.device = part.device if hasattr(part, "detach") else None
        self.shown = as_arrays(observations)

    def choose(self, copies: np.ndarray, actions: np.ndarray) -> None:
        """Set these copies' actions for the next step."""
        self._chosen.append((copies, actions))

    def advance(self) -> None:
        """Take that step."""
        actions: Any = self._all_actions()
        if self.device is not None:
            actions = _torch().as_tensor(actions, device=self.device)
        observations, rewards, terminated, truncated = self._step(actions)
        self._show(observations)
        self._chosen, self._time = [], self._time + 1
        self.rewards = as_arrays(rewards).astype(float).ravel()
        self.terminated = as_arrays(terminated).astype(bool).ravel()
        self.truncated = as_arrays(truncated).astype(bool).ravel()
        if self._time == self.limit:
            self.truncated[:] = True

    def _all_actions(self) -> np.ndarray:
        """A copy that nobody plays takes the first action that is allowed, or the smallest."""
        example = self._chosen[0][1]
        actions = np.empty((self.copies, *example.shape[1:]), example.dtype)
        if sum(len(copies) for copies, _ in self._chosen) < self.copies:
            actions.reshape(self.copies, -1)[:] = self._idle_actions()
        for copies, chosen in self._chosen:
            actions[copies] = chosen
        return actions

    def _idle_actions(self) -> np.ndarray:
        masks = self.masks(np.arange(self.copies))
        if masks is None:
            return self._smallest_action
        assert isinstance(self._kind, DiscreteActions)
        parts = self._kind.by_part(masks)
        return np.transpose([np.take(part.values, flags.argmax(axis=1)) for part, flags in parts])

    @cached_property
    def _smallest_action(self) -> np.ndarray:
        if isinstance(self._kind, Quantities):
            return np.clip(0, *self._kind.bounds())
        assert isinstance(self._kind, DiscreteActions)
        return np.array([part.values[0] for part in self._kind.parts])

    def masks(self, copies: np.ndarray) -> np.ndarray | None:
        """As the environment gives them: by a method, in its info, or in its Dict observation."""
        if not (self._is_masked and self._kind.discrete):
            return None
        if (given := self._asked_for_masks()) is not None:
            return as_arrays(given).reshape(self.copies, -1)[copies]
        for key in MASK_KEYS:
            if (given := self._in_next_info(key, copies)) is not None:
                return given.reshape(len(copies), -1)
            if isinstance(self.shown, dict) and key in self.shown:
                return self.shown[key][self.rows(copies)].reshape(len(copies), -1)
        return None

    @abstractmethod
    def _in_next_info(self, key: str, copies: np.ndarray) -> np.ndarray | None:
        """What the info has under `key` about the states that these copies now show."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._copy = self.start([int(self.np_random.integers(2**30)) if seed is None else seed])
        return self._one(rows_of(self.shown, self.rows(self._copy)), ended=False)

    def step(self, action: Any) -> Any:
        self.choose(self._copy, np.array([action]))
        self.advance()
        (row,) = self.rows(self._copy)
        ended = self.terminated[row] or self.truncated[row]
        last = self.last_observations(self._copy) if ended else None
        observation, info = self._one(rows_of(self.shown, [row]) if last is None else last, ended)
        return observation, self.rewards[row], self.terminated[row], self.truncated[row], info

    def _one(self, shown: Any, ended: bool) -> tuple[Any, dict[str, Any]]:
        masks, info = None if ended else self.masks(self._copy), self.infos(self._copy).of(0)
        return rows_of(shown, 0), dict(info) | ({} if masks is None else {MASK_KEYS[0]: masks[0]})

    def render(self) -> Any:
        return as_arrays(self.rendered(int(self._copy[0])))

    def close(self) -> None:
        if not self.borrowed:
            self.vector.close()


def _torch() -> Any:
    """It is loaded, since the environment has shown a tensor."""
    return sys.modules["torch"]
