"""What the policy gradient aims at: the return, and for a tree that falls, staying up too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from protox_ray.agents.policy import Agent, Policy
from protox_ray.rollouts.episodes import Trace
from protox_ray.rollouts.runner import Runner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.refine.critic import Critic, Transitions
from protox_ray.trees.refine.noisy_tree import Draws, NoisyTree
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.selection import Selection

# An agent stays up if its episodes last this share of the time limit. Any other may end them by
# winning, and pay for each step would teach its tree to put that off.
STAYING_UP = 0.9
# Full agreement pays this many times the agent's lead over random play in a step.
AGREEMENT_PAY = 2.0
# Disagreement gives early warning, so the critic needn't look far ahead.
DISCOUNT, TRACE = 0.97, 0.8
# The critic reads it this many times over, so that its random features weigh it.
COPIES = 6
# Episodes last twice as long as it takes for this share of the falls, and at least this share of
# the time limit. A robot that falls as it sets off then sets off more often.
MOST_FALLS, SHORTEST = 0.75, 0.25


class Aim:
    """The environment's own rewards, in whole episodes.

    Attributes:
        divergences: How far an update moves the noisy tree, as a KL divergence: in the first
            stage, and in the last.
    """

    divergences = 0.02, 0.004

    def episodes(self, runner: Runner, length: float) -> tuple[Runner, float]:
        """Where to play, and how long an episode is there, given the length of a whole one."""
        return runner, length

    def paid(self, noisy: NoisyTree, met: Trace, draws: Draws, steps: Transitions) -> Transitions:
        """What the critic learns from."""
        return steps

    def critic(self, states: np.ndarray, first: Transitions, rng: np.random.Generator) -> Critic:
        """A new one, given the tree's usual `states` and the `first` steps that it will assess."""
        return Critic(states, rng)


@dataclass(frozen=True)
class Steadying(Aim):
    """Rewards for agreeing with the `agent`, in episodes that are cut at `horizon`.

    A fall is rare and comes late, so it teaches little. But the tree disagrees with its agent more
    and more on the way there, and that shows in every step. So agreement is paid for too, which
    steers the tree back to the states in which it knows what to do.

    Attributes:
        variance: The mean of those of the agent's quantities.
        pay: For a step of full agreement.
    """

    agent: Policy
    variance: float
    pay: float
    horizon: int

    divergences = 0.06, 0.01  # a clearer signal bears longer steps

    @classmethod
    def of(cls, agent: Agent, taught: Samples, origin: Scored, selection: Selection) -> Self | None:
        """None unless the `origin` falls in more selection episodes than its agent fails in."""
        reference, evaluator = selection.reference, selection.evaluator
        horizon = evaluator.interface.horizon
        if not agent.is_askable or reference.length < STAYING_UP * horizon:
            return None
        if not selection.are_too_many(failing := selection.failures(origin)):
            return None
        (played,) = evaluator.play([origin.tree], failing)
        if not (falls := [each.steps for each in played if each.ending == "terminated"]):
            return None
        cut = np.clip(2 * np.quantile(falls, MOST_FALLS), SHORTEST * horizon, horizon)
        lead = abs(reference.lead) / reference.length
        variance = float(taught.actions.var(axis=0, dtype=float).mean()) or 1.0
        return cls(agent.policy, variance, AGREEMENT_PAY * lead, int(np.ceil(cut)))

    def episodes(self, runner: Runner, length: float) -> tuple[Runner, float]:
        return runner.cutting_at(self.horizon), min(length, self.horizon)

    def paid(self, noisy: NoisyTree, met: Trace, draws: Draws, steps: Transitions) -> Transitions:
        """With pay for the actions that were taken, and the tree's own disagreement as a feature.

        So the gradient leads both to states that the tree knows, and to the agent's actions there.
        """
        wanted = labelled(self.agent, met).actions
        own, taken = (
            np.sqrt(np.square(actions - wanted).mean(axis=1) / self.variance)
            for actions in (noisy.tree.act(met.states), noisy.chosen(met.states, None, draws))
        )
        return steps._replace(
            states=np.column_stack([steps.states, *[own] * COPIES]),
            rewards=steps.rewards + self.pay * np.maximum(1 - taken, 0),
        )

    def critic(self, states: np.ndarray, first: Transitions, rng: np.random.Generator) -> Critic:
        return Critic(first.states, rng, DISCOUNT, TRACE)
