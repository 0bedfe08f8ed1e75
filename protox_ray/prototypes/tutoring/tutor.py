"""The agent as a source of answers: about any state, and in play."""

from dataclasses import dataclass

import numpy as np
from gymnasium import Space

from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.envs.observations.reading import as_observations, misfit
from protox_ray.errors import failing_as
from protox_ray.workers import chunks

CHECKED_STATES, BATCH = 256, 64


@dataclass(frozen=True)
class OnStates(Policy):
    """An agent that is asked with a model's states, in whatever layout its `space` has them."""

    policy: Policy
    parts: Parts
    space: Space

    def decide(self, states: States | np.ndarray, masks: np.ndarray | None = None) -> Decision:
        seen = as_observations(self.parts.states(states), self.parts, self.space)
        with failing_as("The agent failed when asked about a stored or altered state"):
            return self.policy.decide(seen)

    def act(self, states: States | np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.decide(states).actions


@dataclass(frozen=True)
class Tutor:
    """The agent behind some demonstrations, whose states have these `parts`.

    Attributes:
        plays: Whether its environment is a real one, in which it can be played.
    """

    agent: Agent
    parts: Parts
    plays: bool

    @property
    def obstacle(self) -> str | None:
        """Why it can't be asked about a state, if so."""
        space = self.agent.interface.observation_space
        return misfit(self.parts, space) or self.agent.why_not_askable

    @property
    def on_states(self) -> Policy | None:
        space = self.agent.interface.observation_space
        return None if self.obstacle else OnStates(self.agent.policy, self.parts, space)

    def fidelity_on(self, data: Trajectories) -> float | None:
        """How closely its answers on stored states follow the recorded actions, if it has any."""
        if (agent := self.on_states) is None:
            return None
        rows = np.sort(np.random.default_rng(0).permutation(len(data))[:CHECKED_STATES])
        acted = [agent.act(data.states()[batch]) for batch in chunks(rows.tolist(), BATCH)]
        return data.actions.fidelity(np.concatenate(acted), data.action[rows])
