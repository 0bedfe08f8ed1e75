"""A tree's tail counts what an audit would call a failure."""

import pytest

from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import Episode
from protox_ray.trees.measure.tail import tail_of


def episodes(returns, successes=()):
    return [
        Episode(
            seed, total, 9, "truncated", {"is_success": 1.0} if seed in successes else {}, 0, None
        )
        for seed, total in enumerate(returns)
    ]


@pytest.mark.parametrize(
    ("env", "successes", "origin", "counts"),
    [
        ("CartPole-v1", (), "reward_threshold", (3, 2, 1)),
        ("CartPole-v1", (0, 1, 2), "is_success", (1, 1, 0)),
        ("Pendulum-v1", (), "outliers", (1, 0, 1)),
    ],
)
def test_failures_are_the_tasks_own_and_only_outliers_cost_the_verdict(
    env, successes, origin, counts
):
    tree, agent = episodes([40, 42, 5, 480], successes), episodes([41, 43, 485, 490], successes)
    tail = tail_of(tree, agent, inspect_env(EnvSpec(id=env)), mark=20)
    assert tail["fail_from"] == origin
    assert (tail["failures"], tail["agent_failures"], tail["own_failures"]) == counts
    assert tail["own_loss"] == 480 / 4
