"""Which states a tree learns from: the paper's three samplers, and VIPER."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.agents.policy import Agent, Policy, ScoringPolicy, decisions
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import Interface
from protox_ray.envs.masks import mask_columns
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Trace
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.teacher import Teacher, own_policy


def labeller_for(policy: Policy) -> Policy | None:
    """An agent with memory labels states as they are met. Any other is asked afterwards."""
    if not policy.remembers:
        return None
    return policy.labeller if isinstance(policy, Teacher) else policy


def _from_episodes(visited: Trace, count: int, _: Interface, rng: np.random.Generator) -> Trace:
    return visited.draw(count, rng)


def _from_box(met: Trace, count: int, interface: Interface, rng: np.random.Generator) -> Trace:
    """Section II-B: uniform in `[min − 1.5·IQR, max + 1.5·IQR]`, within the observation space.

    An angle is drawn as an angle, so that its cosine and sine lie on the circle.
    """
    visited = made_finite(met.states)
    states = _uniform_around(visited, *interface.bounds(), count, rng)
    for cosine, sine in interface.task.angles if interface.task else ():
        angles = np.arctan2(visited[:, [sine]], visited[:, [cosine]])
        drawn = _uniform_around(angles, -np.pi, np.pi, count, rng)[:, 0]
        states[:, cosine], states[:, sine] = np.cos(drawn), np.sin(drawn)
    # A Discrete part takes one of its values, not a mixture of them.
    features = interface.features or ()
    for path in dict.fromkeys(f.path for f in features if f.equals is not None):
        columns = [index for index, feature in enumerate(features) if feature.path == path]
        drawn = rng.integers(max(len(columns), 2), size=(count, 1))  # a lone column is a flag
        states[:, columns] = np.arange(len(columns)) == drawn
    if met.masks is None:
        return Trace(states.astype(visited.dtype))
    # Only the environment knows a new state's mask, so each borrows that of a state that was met.
    donors, shown = (
        met[rng.integers(len(met), size=count)],
        mask_columns(interface.original.observation_space),
    )
    states[:, shown] = donors.states[:, shown]
    return Trace(states.astype(visited.dtype), donors.masks)


def _uniform_around(
    visited: np.ndarray,
    floor: np.ndarray | float,
    ceiling: np.ndarray | float,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    least, lower, upper, most = np.quantile(visited.astype(float), [0, 0.25, 0.75, 1], axis=0)
    low, high = np.clip(
        [least - 1.5 * (upper - lower), most + 1.5 * (upper - lower)], floor, ceiling
    )
    return rng.uniform(low, high, (count, visited.shape[1]))


def labelled(policy: Policy, met: Trace) -> Samples:
    """Where the agent has scores, an action costs what it scores under the best."""
    actions, scores = met.labels, met.scores
    if actions is None and isinstance(policy, Teacher):
        met = replace(met, states=policy.completed(met.states))
    if actions is None:
        actions, scores = decisions(policy, met.states, met.masks)
    if scores is not None:
        possible = np.isfinite(scores) if met.masks is None else np.isfinite(scores) & met.masks
        scores = np.where(possible, scores, np.nan)
    if isinstance(policy, Teacher):
        actions = policy.merged(actions, met.masks)
        scores = None if scores is None else _merged_scores(scores, policy)
    costs = None if scores is None else np.fmax.reduce(scores, axis=1, keepdims=True) - scores
    return Samples(met.states, actions, met.masks, costs=costs)


def _merged_scores(scores: np.ndarray, teacher: Teacher) -> np.ndarray:
    """Actions that count as one all score as the best of them does."""
    for group in teacher.same_actions:
        assert isinstance(teacher.actions, Choice)
        members = teacher.actions.index(np.array(group))
        scores[:, members] = np.fmax.reduce(scores[:, members], axis=1, keepdims=True)
    return scores


def _labelled_and_weighted(policy: Policy, met: Trace) -> Samples:
    """VIPER (Bastani et al., 2018): a state matters by `max_a Q(s, a) − min_a Q(s, a)`."""
    samples = labelled(policy, met)
    assert samples.costs is not None
    stakes = np.nan_to_num(samples.costs.astype(float)).max(axis=1)
    return replace(samples, importance=stakes, costs=None)


@dataclass(frozen=True)
class Sampler:
    """A way to gather samples.

    Attributes:
        draw: Some states, given those of the agent's own episodes.
        label: Asks the agent about states.
        explores: Whether later rounds add states that trees visit, or else more that it draws.
        follows_best: Whether those come from the best tree so far, or from the latest.
    """

    draw: Callable[[Trace, int, Interface, np.random.Generator], Trace]
    label: Callable[[Policy, Trace], Samples] = labelled
    explores: bool = False
    follows_best: bool = True


SAMPLERS = {
    "episodes": Sampler(_from_episodes),
    "box": Sampler(_from_box),
    "iterative": Sampler(_from_episodes, explores=True),
    "viper": Sampler(_from_episodes, _labelled_and_weighted, explores=True, follows_best=False),
}


class Jitter:
    """Adds a twin of each sample, with noise of this `share` of each number's spread in `first`."""

    def __init__(self, agent: Agent, first: Samples, share: float, seed: int) -> None:
        self._agent, self._rng = agent, generator(seed, Purpose.SAMPLES, 0, 0)
        self._spread = None
        if share and agent.is_askable:
            numbers = [not f.whole and f.equals is None for f in agent.interface.features or ()]
            varied = [len(np.unique(column)) > 2 for column in first.states.T]  # not a flag
            self._spread = share * made_finite(first.states).std(axis=0) * numbers * varied

    def __call__(self, samples: Samples) -> Samples:
        if self._spread is None:
            return samples
        noisy = samples.states + self._spread * self._rng.standard_normal(samples.states.shape)
        states = np.clip(noisy, *self._agent.interface.bounds()).astype(samples.states.dtype)
        try:
            return samples + labelled(self._agent.policy, Trace(states))
        except Exception as error:  # a table or a hand-written rule may know real states only
            log.debug("The agent can't be asked about made-up states: %r", error)
            return samples


def check_sampler(name: str, agent: Agent) -> None:
    if name == "box" and agent.policy.looks_past_view:
        raise ProtoxError(
            "The box sampler makes up states, and the agent can't be asked about one that is only "
            "a view or a history. Use --sampler iterative."
        )
    if name == "box" and agent.policy.remembers:
        raise ProtoxError(
            "The box sampler makes up states, and an agent with memory can't be asked about one "
            "without its past. Use --sampler iterative."
        )
    if name == "viper" and not isinstance(own_policy(agent.policy), ScoringPolicy):
        raise ProtoxError(
            "The viper sampler needs Q-values or log-probabilities of discrete actions, and this "
            "agent gives none. Use --sampler iterative."
        )
