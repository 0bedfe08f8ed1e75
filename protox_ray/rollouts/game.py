"""One episode in progress."""

from math import isfinite
from typing import Any, Literal

import gymnasium
import numpy as np

from protox_ray.envs.actions import Actions, DiscreteActions
from protox_ray.envs.masks import checked_mask, mask_source
from protox_ray.envs.observations.frames import current_frame, render
from protox_ray.errors import ProtoxError, raised_by
from protox_ray.seeds import Purpose, generator

Ending = Literal["terminated", "truncated"]


class Game:
    """An episode of `env`. Whatever goes wrong in it is reported with its seed and step.

    Args:
        noise: The share of actions that are replaced by random ones.

    Attributes:
        observation, info: What the environment shows now.
        mask: The actions that it allows now, if it says.
        view: What a tree reads now, where that isn't the observation.
    """

    view: np.ndarray | None = None

    def __init__(self, env: gymnasium.Env, actions: Actions, seed: int, noise: float = 0.0) -> None:
        self.env = env
        self.seed = seed
        self.steps = 0
        self.total = 0.0
        self.terminated = self.truncated = self.over = False
        self.shape = env.observation_space.shape
        self._actions, self._space, self._noise = actions, env.action_space, noise
        if noise:
            self._random = generator(seed, Purpose.NOISE)
            self._space.seed(seed)
        self.observation: Any
        try:
            self.observation, self.info = env.reset(seed=seed)
        except Exception as error:
            raise self.failure(raised_by("The environment", error)) from error
        self._mask_source = mask_source(env, actions, self.info)
        self.mask = self._read_mask() if self._mask_source else None

    @property
    def ending(self) -> Ending:
        """An episode that the task ended at the very time limit counts as terminated."""
        return "terminated" if self.terminated else "truncated"

    def step(self, action: Any) -> tuple[Any, float]:
        """Act, and give the action that was executed and its reward."""
        if self._noise and self._random.random() < self._noise:
            action = self._random_action()
        action = self._actions.for_env(action, self._space)
        try:
            outcome = self.env.step(action)
            self.observation, reward, self.terminated, self.truncated, self.info = outcome
            reward = float(reward)
        except Exception as error:
            raise self.failure(raised_by("The environment", error)) from error
        if not isfinite(reward):
            raise self.failure(f"The environment gave the reward {reward}")
        self.steps += 1
        self.total += reward
        self.over = bool(self.terminated or self.truncated)
        if self._mask_source and not self.over:
            self.mask = self._read_mask()
        return action, reward

    def _random_action(self) -> Any:
        if self.mask is None:
            return self._space.sample()
        assert isinstance(self._actions, DiscreteActions)
        return self._actions.sample(self.mask, self._random)

    def _read_mask(self) -> np.ndarray:
        assert self._mask_source is not None
        try:
            return checked_mask(self._mask_source(self.observation, self.info), self._actions)
        except Exception as error:
            raise self.failure(f"The environment gave no action mask ({error!r})") from error

    def pictures(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The current state's grey frame, and what the environment renders, if it does."""
        try:
            rendered = render(self.env) if self.env.render_mode == "rgb_array" else None
            return current_frame(self.env, self.observation, rendered), rendered
        except Exception as error:
            raise self.failure(f"The environment gave no picture ({error!r})") from error

    def failure(self, what: str) -> ProtoxError:
        return ProtoxError(f"{what} at step {self.steps} of the episode with seed {self.seed}.")
