"""Looking for rare failures on a stock task's compiled dynamics. Only real episodes are counted."""

from collections.abc import Sequence

import numpy as np

from protox_ray.agents.functions import FunctionPolicy
from protox_ray.agents.policy import Agent
from protox_ray.audits.failures.tally import WORST
from protox_ray.audits.outcomes import Observer, Outcome
from protox_ray.requirements.failure import failed_by_ending, is_told_by_ending
from protox_ray.rollouts.episodes import play_batch, returns_of

# Every suspect is played again, so screening only pays while failures are rarer than this.
RARE = 0.05
# The share of returns that the simulator must reproduce. Chaos magnifies rounding in a few.
FAITHFUL = 0.95


def can_screen(agent: Agent, observer: Observer) -> bool:
    """Whether the task is compiled, and the policy acts on any batch of states in one call."""
    told = [is_told_by_ending(event.condition) for event in observer.events]
    one_by_one = isinstance(agent.policy, FunctionPolicy) and not agent.policy.batched
    is_told = bool(told) and all(told)
    return is_told and agent.interface.has_dynamics and agent.is_askable and not one_by_one


def simulate(agent: Agent, observer: Observer, seeds: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Each episode's return, and whether it failed."""
    from protox_ray.envs.compiled.batched import CompiledBatch

    played = play_batch(CompiledBatch(agent.interface, seeds), agent.policy)
    returns, terminated = returns_of(played), np.array([e.ending == "terminated" for e in played])
    conditions = [event.condition for event in observer.events]
    return returns, failed_by_ending(conditions, returns, terminated)


def is_worth_screening(sample: tuple[Agent, Observer, Sequence[Outcome]]) -> bool:
    """Whether failures are rare in these real episodes, and the simulator has the same ones."""
    agent, observer, real = sample
    failed = [outcome.failed for outcome in real]
    if np.mean(failed) > RARE:
        return False
    returns, simulated = simulate(agent, observer, [outcome.seed for outcome in real])
    alike = np.isclose(returns, [outcome.total for outcome in real], rtol=0.01, atol=0.01)
    return failed == simulated.tolist() and bool(alike.mean() >= FAITHFUL)


def suspects(
    agents: Sequence[Agent], observers: Sequence[Observer], seeds: Sequence[int]
) -> list[int]:
    """The seeds that fail in simulation, and those that may be among the worst."""
    suspected = np.zeros(len(seeds), bool)
    for agent, observer in zip(agents, observers, strict=True):
        returns, failed = simulate(agent, observer, seeds)
        suspected |= failed
        suspected[np.argsort(returns, kind="stable")[:WORST]] = True
    return [seeds[row] for row in np.flatnonzero(suspected).tolist()]
