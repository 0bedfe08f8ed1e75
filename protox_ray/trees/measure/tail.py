"""What a mean hides: a tree's worst episodes, and the failures that are its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import Interface
from protox_ray.intervals import upper_bound95
from protox_ray.requirements.failure import Failure, failed_by_ending, own_failure
from protox_ray.rollouts.episodes import Episode, returns_of
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import DataSplit, many_seeds
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.settings import TreeSettings

LISTED = 5
MOST_CONFIRMED = 40


def failure_for(interface: Interface, episodes: Sequence[Episode], mark: float) -> Failure:
    """The task's own, as in an audit. Where it has none, a tree is still held to its agent."""
    keys = {key for episode in episodes for key in episode.info}
    return own_failure(interface, keys) or Failure((f"return<{mark:.6g}",), "outliers")


def tail_of(
    played: Sequence[Episode], agent_played: Sequence[Episode], interface: Interface, mark: float
) -> dict[str, Any]:
    """The tail of episodes that both played. A failure is the tree's own if the agent has none.

    `own_loss` is what the mean return loses where only the tree is under the `mark` for outliers.
    Where episodes can't be paired by their starts, they are matched by rank, so that its own
    failures are those that it has more than the agent.
    """
    returns, seeds = returns_of(played), [episode.seed for episode in played]
    order = np.argsort(returns, kind="stable")
    if not interface.follows_seed:
        ranked = sorted(agent_played, key=lambda episode: episode.total)
        agent_played = [ranked[rank] for rank in order.argsort()]
    failure = failure_for(interface, [*played, *agent_played], mark)
    failed, agent_failed = failure.among(played), failure.among(agent_played)
    own, agent_returns = failed & ~agent_failed, returns_of(agent_played)
    outlying = (returns < mark) & (agent_returns >= mark)

    def listed(rows: np.ndarray) -> list[dict[str, Any]]:
        return [
            {"seed": seeds[row], "return": returns[row], "agent_return": agent_returns[row]}
            for row in rows[:LISTED]
        ]

    return {
        "fail": str(failure),
        "fail_from": failure.origin,
        "episodes": len(seeds),
        "failures": int(failed.sum()),
        "failure_rate_upper95": upper_bound95(int(failed.sum()), len(seeds)),
        "agent_failures": int(agent_failed.sum()),
        "own_failures": int(own.sum()),
        "own_loss": float((agent_returns - returns)[outlying].sum() / len(seeds)),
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
    seeds = many_seeds(seed, DataSplit.TEST, settings.stress_starts)
    (returns,) = Simulator.of(runner).returns([tree], seeds)
    conditions = failure_for(runner.interface, (), mark).read(runner.interface)
    failures = int(failed_by_ending(conditions, returns, np.zeros(len(seeds), bool)).sum())
    outliers = int((returns < mark).sum())
    count = min(max(outliers, LISTED), most_confirmed(settings))
    worst = [seeds[row] for row in np.argsort(returns, kind="stable")[:count]]
    real, agent_real = runner.play([tree, agent], worst)
    confirmed = tail_of(real, agent_real, runner.interface, mark)
    return {
        "starts": len(seeds),
        "failures": failures,
        "failure_rate_upper95": upper_bound95(failures, len(seeds)),
        # The starts that were played again stand for all the outliers.
        "own_loss": confirmed["own_loss"] * max(outliers, count) / len(seeds),
        "confirmed": confirmed,
    }
