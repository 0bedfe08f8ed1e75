"""Looking for rare failures on a stock task's compiled dynamics. Only real episodes are counted."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from protox_ray.agents.functions import FunctionPolicy
from protox_ray.agents.policy import Agent, label
from protox_ray.audits.criterion import Criterion
from protox_ray.audits.failures.tally import WORST
from protox_ray.audits.outcomes import Outcome

# Every suspect is played again, so screening only pays while failures are rarer than this.
RARE = 0.05
# The share of returns that the simulator must reproduce. Chaos magnifies rounding in a few.
FAITHFUL = 0.95


def can_screen(agents: Sequence[Agent], criterion: Criterion) -> bool:
    """Whether the task is compiled, and each policy acts on any batch of states in one call."""
    if criterion.kind == "info" or not all(agent.interface.task for agent in agents):
        return False
    from protox_ray.envs.compiled.batched import has_dynamics

    return all(
        has_dynamics(agent.interface)
        and agent.is_askable
        and not (isinstance(agent.policy, FunctionPolicy) and not agent.policy.batched)
        for agent in agents
    )


def simulate(agent: Agent, seeds: Sequence[int]) -> list[Outcome]:
    from protox_ray.envs.compiled.batched import play_batched

    played = play_batched(agent.interface, partial(label, agent.policy), seeds)
    rows = zip(seeds, *(column.tolist() for column in played), strict=True)
    return [
        Outcome(seed, total, steps, "terminated" if ended else "truncated")
        for seed, total, steps, ended in rows
    ]


def is_worth_screening(criterion: Criterion, sample: tuple[Agent, Sequence[Outcome]]) -> bool:
    """Whether failures are rare in these real episodes, and the simulator has the same ones."""
    agent, real = sample
    failed = list(map(criterion.fails, real))
    if np.mean(failed) > RARE:
        return False
    simulated = simulate(agent, [outcome.seed for outcome in real])
    returns = ([outcome.total for outcome in outcomes] for outcomes in (simulated, real))
    alike = np.isclose(next(returns), next(returns), rtol=0.01, atol=0.01)
    return failed == list(map(criterion.fails, simulated)) and bool(alike.mean() >= FAITHFUL)


def suspects(agents: Sequence[Agent], criterion: Criterion, seeds: Sequence[int]) -> list[int]:
    """The seeds that fail in simulation, and those that may be among the worst."""
    found: set[int] = set()
    for agent in agents:
        outcomes = sorted(simulate(agent, seeds), key=lambda outcome: outcome.total)
        found.update(o.seed for o in (*outcomes[:WORST], *filter(criterion.fails, outcomes)))
    return sorted(found)
