"""From a network's output to actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from protox_ray.agents.made_up import made_up_states
from protox_ray.agents.masking import implied_masks, refuse_forbidden
from protox_ray.agents.native import from_unit
from protox_ray.agents.networks.fitting import Fitter, holds_scores
from protox_ray.agents.networks.network import Network
from protox_ray.agents.networks.roles import HOW_TO_JOIN
from protox_ray.agents.networks.scaling import scaling_for
from protox_ray.agents.networks.wiring import NetworkMemory, Wiring
from protox_ray.agents.policy import Agent, Policy, ScoringPolicy
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.trained_range import TrainedRange
from protox_ray.digest import digest_files
from protox_ray.envs.actions import Choice, Choices, DiscreteActions, Quantities
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.spaces import name_of
from protox_ray.errors import ProtoxError

TRIED_STATES = 32
# No rounding takes an output that is held to −1..1 as far as this.
PAST_UNIT = 1.01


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
    memories: list[NetworkMemory] | None = None
    trained_on: TrainedRange | None = None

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
    """The output lies in −1..1, or gets there as `scale` says, and is stretched to the bounds."""

    scale: str = "unit"

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions, output = self.interface.actions, self.wiring.run(states, None, self.memories)
        assert isinstance(actions, Quantities)
        if self.scale == "unit":
            _check_unit(output)
        output = np.tanh(output) if self.scale == "tanh" else output.clip(-1, 1)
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


def network_agent(
    network: Network, interface: Interface, agent: AgentSpec, files: Sequence[Path]
) -> Agent:
    """Connect a network to an environment, or refuse it."""
    states = made_up_states(interface.observation_space, TRIED_STATES)
    fitter = Fitter(network, interface, agent, files[0], states, implied_masks(interface, states))
    scaling = scaling_for(files[0], agent, interface.observation_space)
    wiring = replace(fitter.wiring(), scaling=scaling)
    statistics = scaling.file if scaling else None
    digest = digest_files([*files, statistics] if statistics else files)
    cautions = () if agent.inputs else _join_cautions(wiring, files[0])
    policy = _policy(fitter, wiring)
    policy.trained_on = _trained_range(wiring, len(interface.features or ()))
    return Agent(policy, interface, digest, statistics=statistics, cautions=cautions)


def _trained_range(wiring: Wiring, features: int) -> TrainedRange | None:
    """From its statistics, or else the normaliser of each input that takes features as they are."""
    mean, deviation = np.zeros(features), np.full(features, np.inf)
    for span, scaler in wiring.scaling.scalers if features and wiring.scaling else ():
        mean[span], deviation[span] = scaler.mean.ravel(), scaler.deviation.ravel()
    for feed in wiring.feeds if features and not wiring.scaling else ():
        columns = [c for part in feed.parts for c in range(features)[part.columns]]
        as_they_are = len(columns) == np.prod(feed.shape) and not feed.axes and feed.divisor == 1
        if as_they_are and (found := wiring.network.normaliser(feed.name, len(columns))):
            mean[columns], deviation[columns] = found
    is_known = np.isfinite(deviation)
    return TrainedRange(mean, deviation, is_known) if is_known.any() else None


def _join_cautions(wiring: Wiring, path: Path) -> tuple[str, ...]:
    """Gymnasium, and the libraries on top of it, join a Dict's parts in the space's order.

    rsl_rl joins them as its config's `obs_groups` lists them, which the exported file doesn't keep.
    """
    for feed in wiring.feeds:
        keys = [key for part in feed.parts for key in part.keys if isinstance(key, str)]
        if len(set(keys)) < 2 or len(feed.parts) < 2:
            continue
        names = ", ".join(name_of(part.keys) for part in feed.parts)
        if {"policy", "critic"} & set(keys) or (feed.name, wiring.output) == ("obs", "actions"):
            raise ProtoxError(
                f"{path} takes {names} as one input, and doesn't say in which order. In rsl_rl it "
                f"is that of the config's obs_groups. {HOW_TO_JOIN}"
            )
        return (f"The network is given {names} joined in that order, as Gymnasium flattens them.",)
    return ()


def _policy(fitter: Fitter, wiring: Wiring) -> NetworkPolicy:
    interface, agent, path = fitter.interface, fitter.agent, fitter.path
    actions = interface.actions
    output, masked = wiring.run(fitter.states, fitter.masks), wiring.takes_mask or agent.masked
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
        scale = _action_scale(actions, agent.action_scale, wiring, path)
        if scale == "unit":
            _check_unit(output)
        if scale != "environment":
            return UnitPolicy(wiring, interface, scale=scale)
    return ValuesPolicy(wiring, interface, masked)


def _is_unit(actions: Quantities) -> bool:
    return set(actions.low) == {-1} and set(actions.high) == {1}


def _action_scale(actions: Quantities, stated: str | None, wiring: Wiring, path: Path) -> str:
    if not np.isfinite(actions.bounds()).all():
        if stated in ("tanh", "clip"):
            raise ProtoxError(f"action_scale={stated} needs an environment with bounded actions.")
        return "environment"
    if stated in (None, "unit") and wiring.network.lacks_tanh(wiring.output):
        return "tanh"
    if stated is None and not _is_unit(actions):
        raise ProtoxError(
            f"{path} doesn't say whether its actions are in the environment's units, or lie in "
            "-1..1 as a SAC or TD3 actor's do. "
            "Pass --agent-arg action_scale=environment or action_scale=unit."
        )
    if stated in (None, "unit"):
        return "clip" if wiring.means_only else "unit"  # RLlib clips a Gaussian's mean
    return stated


def _check_unit(output: np.ndarray) -> None:
    if abs(output).max() > PAST_UNIT:
        raise ProtoxError(
            f"The agent can give {output.flat[abs(output).argmax()]:.3g}, outside -1..1, and its "
            "file doesn't say what became of that in training. Pass --agent-arg action_scale=tanh "
            "if it was exported before its tanh, as a SAC actor's mean is, or action_scale=clip if "
            "its actions were clipped, as PPO's are."
        )
