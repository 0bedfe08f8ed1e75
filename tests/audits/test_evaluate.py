"""What `evaluate` says of each episode, beside its return."""

import gymnasium

import protox_ray
from tests.audits.roads import doomed, reckless, road


class Arrival(gymnasium.Wrapper):
    """Like many tasks, it speaks of success only when there is one."""

    def step(self, action):
        *outcome, truncated, info = self.env.step(action)
        return *outcome, truncated, info | ({"is_success": True} if truncated else {})


def test_it_gives_lengths_endings_and_successes():
    env = road() | {"wrappers": [f"{__name__}:Arrival"]}
    played = protox_ray.evaluate(env, reckless, episodes=20, workers=0)
    crashed = [seed in doomed(range(20)) for seed in range(20)]
    assert played["lengths"] == [13 if crash else 20 for crash in crashed]
    assert played["endings"] == ["terminated" if crash else "truncated" for crash in crashed]
    assert played["is_success"] == [not crash for crash in crashed]
    assert played["success_rate"] == crashed.count(False) / 20 < 1


def test_a_task_that_knows_no_success_is_given_none():
    assert "is_success" not in protox_ray.evaluate(road(), reckless, episodes=2, workers=0)
