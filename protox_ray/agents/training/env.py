"""An environment as a library learns in it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction

from protox_ray.agents.native import has_mask, lowest_choice
from protox_ray.agents.policy import Agent
from protox_ray.agents.sb3.policy import SB3Policy
from protox_ray.envs.actions import Choices, actions_of
from protox_ray.envs.make import make_for_learning
from protox_ray.envs.masks import checked_mask, mask_source
from protox_ray.envs.spec import EnvSpec


def training_env(spec: EnvSpec) -> gymnasium.Env:
    """Several choices become a flat MultiDiscrete from 0, which every library takes."""
    env = make_for_learning(spec)
    actions = actions_of(env.action_space)
    if not isinstance(actions, Choices):
        return env
    lowest, own = lowest_choice(actions), env.action_space
    flat: gymnasium.Space = spaces.MultiDiscrete([len(part) for part in actions.parts])
    return TransformAction(env, lambda action: actions.for_env(action + lowest, own), flat)


def mask_cautions(trained: Agent) -> tuple[str, ...]:
    """Some masks are only advice, as Taxi's is, so training that ignores one isn't refused."""
    policy = trained.policy
    if (isinstance(policy, SB3Policy) and policy.network.masked) or not has_mask(trained.interface):
        return ()
    return (
        "The environment has an action mask, which this training ignores, so the agent may choose "
        "what it rules out. To keep to it, use --algo ppo, --library sb3 and the contrib extra.",
    )


class OffersMask(gymnasium.Wrapper):
    """Has the method that MaskablePPO calls, wherever the environment keeps its mask."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._actions = actions_of(env.action_space)

    def reset(self, **kwargs: Any) -> Any:
        self._observation, self._info = self.env.reset(**kwargs)
        return self._observation, self._info

    def step(self, action: Any) -> Any:
        self._observation, *outcome, self._info = self.env.step(action)
        return self._observation, *outcome, self._info

    def action_masks(self) -> np.ndarray:
        source = mask_source(self.env, self._actions, self._info)
        assert source is not None
        return checked_mask(source(self._observation, self._info), self._actions)
