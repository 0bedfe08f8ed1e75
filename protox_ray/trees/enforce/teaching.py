"""The agent and the candidate trees behind a shield, and what that costs the agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from protox_ray.agents.policy import Agent, Decision, Policy, label
from protox_ray.envs.batches.batch import Seen
from protox_ray.intervals import lead_ci95
from protox_ray.requirements import Steps
from protox_ray.rollouts.episodes import Episode, returns_of, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import DataSplit
from protox_ray.trees.enforce.building import shield_for
from protox_ray.trees.enforce.records import Cost, Costs
from protox_ray.trees.enforce.shield import Shield
from protox_ray.trees.search.samplers import labeller_for
from protox_ray.trees.search.teacher import Teacher

# The agent plays so many episodes unshielded, to show what it does where a rule narrows its choice.
WATCHED_EPISODES = 10


@dataclass(frozen=True)
class ShieldedTeacher(Teacher):
    """Takes its best allowed action, or if it `labels`, says what a guarded leaf should hold."""

    shield: Shield = field(kw_only=True)
    labels: bool = False

    @property
    def labeller(self) -> Policy:
        return replace(self, labels=True)

    def _changed(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> Decision:
        return (self.shield.taught if self.labels else self.shield.corrected)(states, masks, wanted)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.decide(states, masks).actions

    def decide(self, states: np.ndarray, masks: np.ndarray | None = None) -> Decision:
        return self._changed(states, masks, super().decide(states, masks))

    def respond(self, seen: Seen) -> Decision:
        return self._changed(seen.states, seen.masks, super().respond(seen))

    def start_from(self, seeds: Sequence[int]) -> Policy:
        return replace(self, policy=self.policy.start_from(seeds))


def behind(shield: Shield, agent: Agent, *, labels: bool = False) -> Agent:
    policy = agent.policy
    teacher = policy if isinstance(policy, Teacher) else Teacher(policy, agent.interface.actions)
    return replace(agent, policy=ShieldedTeacher(**vars(teacher), shield=shield, labels=labels))


def watch(shield: Shield, agent: Agent, runner: Runner, seed: int) -> None:
    """Have the shield's guards prefer what the agent does."""
    if agent.interface.actions.discrete:
        seeds = agent.interface.episode_seeds(seed, DataSplit.TRAIN, WATCHED_EPISODES)
        met, policy = runner.visits(agent.policy, seeds, labeller_for(agent.policy)), agent.policy
        wanted = (
            policy.decide(met.states, met.masks)
            if met.labels is None
            else Decision(met.labels, met.scores)
        )
        shield.prefer(met.states, met.masks, wanted)


def unshielded_tests(
    shield: Shield, agent: Agent, runner: Runner, shielded: Sequence[Episode]
) -> tuple[list[Episode], Costs]:
    """The agent's own test episodes, and what it loses in them by keeping the rules."""
    seeds, policy = [episode.seed for episode in shielded], agent.policy
    (own,) = runner.play([policy], seeds, traced=True, labeller=labeller_for(policy))
    met, returns = trace_of(own), returns_of(own)
    taken = label(policy, met.states, met.masks) if met.labels is None else met.labels
    episode = np.repeat(np.arange(len(own)), [each.steps for each in own])
    steps = Steps(np.zeros(len(episode), int), met.states, actions=taken)

    def cost(kept: np.ndarray, broken: np.ndarray) -> Cost:
        return Cost(
            episodes=len(own),
            agent_violations=len(np.unique(episode[broken])),
            agent_return=returns.mean(),
            loss=(returns - kept).mean(),
            loss_ci95=lead_ci95(returns, kept, paired=agent.interface.follows_seed),
        )

    broken = [rule.decides(steps) for rule in shield.rules]
    together = cost(returns_of(shielded), np.logical_or.reduce(broken))
    if len(shield.rules) == 1:
        return own, Costs([together], together)
    alone = [behind(shield_for([r], shield.names, shield.errors), agent) for r in shield.rules]
    kept = runner.returns([each.policy for each in alone], seeds)
    return own, Costs(list(map(cost, kept, broken)), together)
