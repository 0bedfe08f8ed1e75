"""What a mean hides: a tree's worst episodes, and the failures that are its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.intervals import upper_bound95
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import Split, many_seeds
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.settings import TreeSettings

LISTED = 5
MOST_CONFIRMED = 40


def tail_of(
    seeds: Sequence[int],
    returns: np.ndarray,
    agent_returns: np.ndarray,
    mark: float,
    paired: bool = True,
) -> dict[str, Any]:
    """The tail of episodes that both played. One fails if its return is under `mark`.

    A failure is the tree's own where the agent doesn't fail, and `own_loss` is what those take
    from its mean return. Where episodes aren't `paired` by their starts, they are matched by rank,
    so that its own failures are those that it has more than the agent.
    """
    if not paired:
        agent_returns = np.sort(agent_returns)[returns.argsort(kind="stable").argsort()]
    failed, agent_failed = returns < mark, agent_returns < mark
    order, own = np.argsort(returns, kind="stable"), failed & ~agent_failed

    def listed(rows: np.ndarray) -> list[dict[str, Any]]:
        return [
            {"seed": seeds[row], "return": returns[row], "agent_return": agent_returns[row]}
            for row in rows[:LISTED]
        ]

    return {
        "episodes": len(seeds),
        "failures": int(failed.sum()),
        "failure_rate_upper95": upper_bound95(int(failed.sum()), len(seeds)),
        "agent_failures": int(agent_failed.sum()),
        "own_failures": int(own.sum()),
        "own_loss": float((agent_returns - returns)[own].sum() / len(seeds)),
        "worst": listed(order),
        "worst_own": listed(order[own[order]]),
    }


def most_confirmed(settings: TreeSettings) -> int:
    """How many starts of a stress test may be played again, by the tree and by the agent."""
    return min(MOST_CONFIRMED, max(1, (settings.test_episodes or 10**6) // 4))


def stress_test(
    tree: Tree, agent: Policy, runner: Runner, settings: TreeSettings, seed: int, mark: float
) -> dict[str, Any]:
    """Play very many test starts in the compiled loop, and the worst in the real environment.

    Returns:
        The counts over all `starts`, and under `confirmed` the tail of those played again.
    """
    seeds = many_seeds(seed, Split.TEST, settings.stress_starts)
    (returns,) = Simulator(runner).returns([tree], seeds)
    failures = int((returns < mark).sum())
    count = min(max(failures, LISTED), most_confirmed(settings))
    worst = [seeds[row] for row in np.argsort(returns, kind="stable")[:count]]
    real, agent_real = runner.returns([tree, agent], worst)
    confirmed = tail_of(worst, real, agent_real, mark)
    return {
        "starts": len(seeds),
        "failures": failures,
        "failure_rate_upper95": upper_bound95(failures, len(seeds)),
        # The starts that were played again stand for all that failed.
        "own_loss": confirmed["own_loss"] * max(failures, count) / len(seeds),
        "confirmed": confirmed,
    }
