"""The search for a failure that the random episodes didn't meet."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray import ProtoxError
from protox_ray.commands import audit as command
from protox_ray.envs.actions import Choice
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.requirements import Names, Steps, read_condition
from tests.audits.roads import reckless, road

LEDGE = "tests.audits.failures.test_rare:Ledge"


class Ledge(gymnasium.Env):
    """Falls from 1 start in 1,250, where two of its six features add up to more than 1.96.

    Args:
        sign: What shows how near it came: the `reward`, the next `state`, or only the `info`.
    """

    observation_space = spaces.Box(0, 2, (6,))
    action_space = spaces.Discrete(2)

    def __init__(self, sign):
        self._sign = sign

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._start, self._time = self.np_random.random(6).astype(np.float32), 0
        return self._start, {}

    def step(self, action):
        lean, self._time = float(self._start[1] + self._start[4]), self._time + 1
        state = np.full(6, max(lean, 1) ** 4 * (self._sign == "state"), np.float32)
        reward, over = -lean * (self._sign == "reward"), self._time == 2
        return state, reward, over and lean > 1.96, over, {"lean": lean}


def falls(seed):
    return np.random.default_rng(seed).random(6)[[1, 4]].sum() > 1.96


@pytest.fixture
def audit(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)

    def run(sign="reward", env=None, **settings):
        settings = {"episodes": 100, "fail": "terminated", "rescues": 0, "workers": 0} | settings
        env = env or {"id": LEDGE, "args": {"sign": sign}}
        return protox_ray.audit(env, reckless, out=tmp_path / "out", **settings)["audit"]

    return run


@pytest.mark.parametrize(
    ("sign", "fail"),
    [("reward", "terminated"), ("state", "terminated"), ("info", "info.lean > 1.96")],
)
def test_it_finds_what_the_count_missed_and_leaves_the_rate_alone(audit, sign, fail):
    found = audit(sign, fail=fail)
    assert (found["failures"], found["episodes"]) == (0, 100)
    assert found["failure_rate_upper95"] == pytest.approx(1 - 0.05 ** (1 / 100))
    seeds = [episode["seed"] for episode in found["search"]["failures"]]
    assert seeds
    assert all(seed >= 100 and falls(seed) for seed in seeds)


def test_what_it_found_is_replayed_and_heads_the_page(tmp_path):
    env = {"id": LEDGE, "args": {"sign": "reward"}, "feature_names": list("abcdef")}
    settings = {"episodes": 100, "fail": "terminated", "rescues": 1, "workers": 0}
    found = protox_ray.audit(env, "tests.audits.roads:reckless", out=tmp_path, **settings)["audit"]
    (case,), page = found["decisive"], (tmp_path / "report.html").read_text()
    assert (case["seed"], case["replay"]) == (found["search"]["failures"][0]["seed"], "replays")
    assert "A search found" in page
    assert f"--seeds={case['seed']}" in page


def test_it_keeps_to_the_limit_on_steps(audit):
    found = audit(fail="reward < -5", search=500, max_env_steps=400)
    assert 0 < found["search"]["episodes"] < 100
    assert found["env_steps"] <= 400


def test_there_is_none_where_the_count_met_a_failure_or_the_user_says_so(audit):
    assert audit(fail="reward < -1")["search"] is None
    assert audit(search=0)["search"] is None


def test_it_is_refused_where_starts_are_pictures(audit):
    with pytest.raises(ProtoxError, match="pictures"):
        audit(env=road("Camera"), search=50, episodes=5)


@pytest.mark.parametrize(
    ("text", "nearness"),
    [
        ("abs(a) > 3", [-2, 1]),
        ("a > 0 and b < 1", [-1, -4]),
        ("not (a < 2 or b < 1)", [-1, -6]),
        ("terminated or b > 5", [-3, np.inf]),
    ],
)
def test_nearness_is_the_gap_that_is_left_to_a_condition(text, nearness):
    names = Names(plain_features(["a", "b"]), Choice.among([0, 1]))
    ended = np.array([False, True])
    steps = Steps(np.arange(2), np.array([[1.0, 2], [-4, 0]]), terminated=ended)
    assert read_condition(text, names).nearness(steps).tolist() == nearness
