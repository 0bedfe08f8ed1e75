"""The agent as a source of answers: about any stack of frames, and in play."""

from dataclasses import dataclass
from math import prod

import numpy as np
from gymnasium.spaces import Box

from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.frames import SIDE, STACK

CHECKED_STATES = 256
_LAYOUTS = {
    *((count, SIDE, SIDE, *grey) for count in range(1, STACK + 1) for grey in ((), (1,))),
    *((SIDE, SIDE, count) for count in range(1, STACK + 1)),
    (SIDE, SIDE),
}


@dataclass(frozen=True)
class OnStacks(Policy):
    """A pixel agent that is asked with our stacks of frames, whichever way round it takes them."""

    policy: Policy
    space: Box

    def decide(self, states: np.ndarray, masks: np.ndarray | None = None) -> Decision:
        shape = self.space.shape
        seen = states[:, -(prod(shape) // SIDE**2) :]
        seen = np.moveaxis(seen, 1, -1) if shape[0] == SIDE else seen
        if np.issubdtype(self.space.dtype, np.floating) and self.space.high.max() <= 1:
            seen = seen / 255
        return self.policy.decide(np.ascontiguousarray(seen, self.space.dtype).reshape(-1, *shape))

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.decide(states).actions


@dataclass(frozen=True)
class Tutor:
    """The agent behind some demonstrations.

    Attributes:
        plays: Whether its environment is a real one, in which it can be played.
    """

    agent: Agent
    plays: bool

    @property
    def obstacle(self) -> str | None:
        """Why it can't be asked about a stack of frames, if so."""
        if self.agent.interface.features is not None:
            return "it sees numbers, not pictures"
        if self.agent.interface.observation_space.shape not in _LAYOUTS:
            return "it sees other pictures than our grey 84×84 frames"
        return self.agent.why_not_askable

    @property
    def on_stacks(self) -> Policy | None:
        space = self.agent.interface.observation_space
        return (
            OnStacks(self.agent.policy, space)
            if isinstance(space, Box) and not self.obstacle
            else None
        )

    def fidelity_on(self, data: Trajectories) -> float | None:
        """How closely its answers on stored frames follow the recorded actions, if it has any."""
        if self.on_stacks is None:
            return None
        rows = np.sort(np.random.default_rng(0).permutation(len(data))[:CHECKED_STATES])
        return data.actions.fidelity(self.on_stacks.act(data.pictures()[rows]), data.action[rows])
