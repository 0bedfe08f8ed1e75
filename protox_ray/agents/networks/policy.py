"""From a network's output to actions."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from protox_ray.agents.made_up import made_up_states
from protox_ray.agents.masking import implied_masks, refuse_forbidden
from protox_ray.agents.native import from_unit
from protox_ray.agents.networks.fitting import Fitter, holds_scores
from protox_ray.agents.networks.network import Network
from protox_ray.agents.networks.wiring import Memory, Wiring
from protox_ray.agents.policy import Policy, ScoringPolicy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Choice, Choices, DiscreteActions, Quantities
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import log

TRIED_STATES = 32
# An output of this size isn't one in −1..1 that overshoots a little.
FAR_OUTSIDE = 1.5


@dataclass(eq=False)
class NetworkPolicy(Policy):
    """What all networks do, whatever their output means.

    Attributes:
        masked: Whether it keeps to masks. One that never knew of them doesn't, as at home.
        memories: One for each episode, once a network that remembers has been started.
    """

    wiring: Wiring
    interface: Interface
    masked: bool = False
    memories: list[Memory] | None = None

    @property
    def remembers(self) -> bool:
        return self.wiring.remembers

    def start(self, episodes: int) -> Self:
        if not self.remembers:
            return self
        return replace(self, memories=[self.wiring.new_memory() for _ in range(episodes)])

    def keep(self, going: np.ndarray) -> None:
        if self.memories is not None:
            self.memories = [self.memories[row] for row in np.flatnonzero(going)]

    def _masks(self, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray | None:
        if not self.masked:
            return None
        return implied_masks(self.interface, states) if masks is None else masks


class ValuesPolicy(NetworkPolicy):
    """The output is the action."""

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        masks, actions = self._masks(states, masks), self.interface.actions
        chosen = actions.checked(self.wiring.run(states, masks, self.memories), len(states))
        refuse_forbidden(actions, chosen, masks)
        return chosen


@dataclass(eq=False)
class UnitPolicy(NetworkPolicy):
    """The output lies in −1..1, or does so after a tanh, and is stretched to the bounds.

    Attributes:
        strays: The first output far outside. All episodes share the list, so we warn once.
    """

    tanh: bool = False
    strays: list[float] = field(default_factory=list)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions, output = self.interface.actions, self.wiring.run(states, None, self.memories)
        assert isinstance(actions, Quantities)
        if self.tanh:
            output = np.tanh(output)
        elif not self.strays and abs(output).max() > FAR_OUTSIDE:
            self.strays.append(output.flat[abs(output).argmax()])
            log.warning(
                "The agent can give %.3g, far outside -1..1, which is clipped. If it was exported "
                "before its tanh, pass --agent-arg action_scale=tanh. If its actions are in the "
                "environment's units and were clipped at home too, pass action_scale=environment.",
                self.strays[0],
            )
        return actions.checked(
            output if _is_unit(actions) else from_unit(actions, output), len(states)
        )


@dataclass(eq=False)
class LogitsPolicy(NetworkPolicy):
    """The output has a score for each value of each part of the action, end to end.

    Attributes:
        switch_at: Set where each part is a switch with one number, which is on above this: 0 for
            a logit, and 0.5 for a probability.
    """

    switch_at: float | None = None

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions = self.interface.actions
        assert isinstance(actions, DiscreteActions)
        by_part = actions.by_part(self._scores(states, masks))
        return np.stack([part.best(scores) for part, scores in by_part], axis=1)

    def _scores(self, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        masks = self._masks(states, masks)
        scores = self.wiring.run(states, masks, self.memories)
        if np.isnan(scores).any():
            raise ProtoxError("The agent gave NaN as a score.")
        if self.switch_at is not None:
            off = np.full_like(scores, self.switch_at)
            scores = np.stack([off, scores], axis=2).reshape(len(scores), -1)
        if masks is None:
            return scores
        return np.where(masks, np.maximum(scores, np.finfo(scores.dtype).min), -np.inf)


class ScoresPolicy(ScoringPolicy, LogitsPolicy):
    """Those of one choice are scores that a learner can use."""

    @property
    def actions(self) -> Choice:
        assert isinstance(self.interface.actions, Choice)
        return self.interface.actions

    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self._scores(states, masks)


def network_policy(network: Network, interface: Interface, agent: AgentSpec, path: Path) -> Policy:
    """Connect a network to an environment, or refuse it."""
    states = made_up_states(interface.observation_space, TRIED_STATES)
    masks, actions = implied_masks(interface, states), interface.actions
    wiring = Fitter(network, interface, agent, path, states, masks).wiring()
    output, masked = wiring.run(states, masks), wiring.takes_mask or agent.masked
    if holds_scores(output, actions):
        kind = ScoresPolicy if isinstance(actions, Choice) else LogitsPolicy
        return kind(wiring, interface, masked)
    switches = isinstance(actions, Choices) and set(actions.options) == {(0, 1)}
    if switches and output.dtype.kind == "f":
        probabilities = ((output >= 0) & (output <= 1)).all()
        return LogitsPolicy(wiring, interface, masked, switch_at=0.5 if probabilities else 0)
    if agent.masked and not wiring.takes_mask:
        raise ProtoxError(f"The setting masked needs scores, and {path} gives the action itself.")
    if isinstance(actions, Quantities):
        scale = _action_scale(actions, agent, path)
        if scale != "environment":
            return UnitPolicy(wiring, interface, tanh=scale == "tanh")
    return ValuesPolicy(wiring, interface, masked)


def _is_unit(actions: Quantities) -> bool:
    return set(actions.low) == {-1} and set(actions.high) == {1}


def _action_scale(actions: Quantities, agent: AgentSpec, path: Path) -> str:
    if not np.isfinite(actions.bounds()).all():
        if agent.action_scale == "tanh":
            raise ProtoxError("action_scale=tanh needs an environment whose actions have bounds.")
        return "environment"
    if agent.action_scale is None and not _is_unit(actions):
        raise ProtoxError(
            f"{path} doesn't say whether its actions are in the environment's units, or lie in "
            "-1..1 as a SAC or TD3 actor's do. "
            "Pass --agent-arg action_scale=environment or action_scale=unit."
        )
    return agent.action_scale or "unit"
