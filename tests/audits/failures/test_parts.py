"""The order of the search, handing over, and screening."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import protox_ray
from protox_ray.agents.policy import Policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.failures import counting, screening
from protox_ray.audits.failures.counting import Effort
from protox_ray.audits.failures.replays import Intervention, Player, changed
from protox_ray.audits.failures.rescue import is_rescue, steps_to_try
from protox_ray.audits.outcomes import Observer, Outcome
from protox_ray.commands import audit as command
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.report.audit.verdict import rate
from protox_ray.requirements.failure import Failure
from tests.audits.roads import reckless, road


def test_a_crash_is_no_cure_for_a_time_out():
    hovering = Outcome(0, 100, 1000, "truncated", (999,))
    assert not is_rescue(hovering, Outcome(0, -100, 300, "terminated"))
    assert not is_rescue(hovering, Outcome(0, 250, 2000, "cut"))
    assert is_rescue(hovering, Outcome(0, 250, 300, "terminated"))


def search(moment, saving):
    saved, vain, order = set(), set(), []
    for step in steps_to_try(moment, saved, vain):
        (saved if step in saving else vain).add(step)
        order.append(step)
    return max(saved, default=None), order


@given(st.integers(1, 60), st.sets(st.integers(0, 59)))
def test_the_search_ends_on_the_last_saving_step_and_tries_none_twice(moment, saving):
    best, order = search(moment, saving)
    assert best == max((step for step in saving if step < moment), default=None)
    assert len(order) == len(set(order))


def test_a_point_of_no_return_is_reached_in_few_tries():
    _, order = search(1000, set(range(438)))
    assert order.index(437) < 25


class Counting(Policy):
    """Brakes at the eighth state that it sees."""

    remembers = True

    def __init__(self):
        self.seen = 0

    def start(self, episodes):
        return Counting()

    def act(self, states, masks=None):
        self.seen += 1
        return np.full(len(states), 2 * (self.seen == 8))


def test_a_policy_with_memory_takes_over_knowing_the_steps_before():
    agent = open_agent(AgentSpec(source=reckless), EnvSpec.parse(road()))
    players = [Player(policy, Observer(agent.interface)) for policy in (agent.policy, Counting())]
    played = changed(players, np.ones(20, int), Intervention(5)).replay(0, 20)
    assert played.actions[:10].tolist() == [1, 1, 1, 1, 1, 0, 0, 2, 0, 0]


def careless(states):
    """Balances the pole, unless it leans over early."""
    position, velocity, angle, spin = states.T
    return (0.1 * position + 0.3 * velocity + 3 * angle + spin > 0) & (angle < 0.047)


@pytest.fixture
def cart_pole(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)
    monkeypatch.setattr(counting, "SAMPLE", 20)
    monkeypatch.setattr(counting, "SCREENED_PER_TASK", 200)
    monkeypatch.setattr(counting.Effort, "episodes", lambda effort, length: 20)

    def run(**settings):
        agent = {"source": careless, "batched": True}
        settings |= {"episodes": 200, "fail": "terminated", "rescues": 0, "workers": 0}
        return protox_ray.audit("CartPole-v1", agent, out=tmp_path, **settings)

    return run


@pytest.mark.slow
def test_screening_finds_the_failures_of_the_real_environment_and_says_how(cart_pole):
    screened, real = cart_pole(), cart_pole(simulate=False)
    for key in ("episodes", "failures", "failure_rate_upper95", "worst"):
        assert screened["audit"][key] == real["audit"][key]
    assert real["audit"]["failures"] > 0
    assert screened["audit"]["real_episodes"] < 60 < real["audit"]["real_episodes"]
    assert "compiled copy" in screened["cautions"][0]
    assert real["cautions"] == []


def test_a_simulator_that_disagrees_with_the_real_episodes_is_not_used():
    agent = open_agent(AgentSpec(source=careless, batched=True), EnvSpec(id="CartPole-v1"))
    (falls,) = counting.observers_for([agent], [Failure(("terminated",))])
    real = [played.outcome for played in falls.play(agent.policy, [0, 1])]
    assert screening.is_worth_screening((agent, falls, real))
    assert not screening.is_worth_screening((agent, falls, [real[0], real[1]._replace(total=400)]))


@pytest.mark.parametrize(
    ("fail", "told"),
    [("return<9 or truncated", True), ("not terminated", False), ("spin>1", False)],
)
def test_only_what_an_ending_tells_is_screened(fail, told):
    agent = open_agent(AgentSpec(source=careless, batched=True), EnvSpec(id="CartPole-v1"))
    assert screening.can_screen(agent, *counting.observers_for([agent], [Failure((fail,))])) == told


def test_a_rare_rate_keeps_its_digits_and_a_bound_is_never_rounded_down():
    assert [rate(value) for value in (0, 0.00093, 0.25, 0.996, 1)] == [
        *("0%", "0.093%", "25%", "99.6%", "100%")
    ]
    assert rate(0.01412, up=True) == "1.5%"


class Orders(gymnasium.Env):
    """Pays for each whole item of one order."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(0, 1001, (1,), np.int32)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), len(range(action[0])) % 1001, True, False, {}


def test_a_rescue_in_a_box_of_integers_is_a_whole_number(tmp_path):
    settings = {"fail": "return < 1", "episodes": 2, "rescues": 1, "workers": 0}
    result = protox_ray.audit(Orders, lambda seen: np.int32([0]), out=tmp_path, **settings)
    assert result["audit"]["decisive"][0]["rescue"]["action"] == [500]


def test_a_clock_sizes_no_audit_that_was_given_a_limit_and_otherwise_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("protox_ray.audits.failures.counting.SLOW", -1)
    monkeypatch.setattr("protox_ray.audits.failures.counting.WHERE_SLOW", Effort(30, 30, 30))
    audit = partial(protox_ray.audit, Orders, lambda seen: np.int32([1]), workers=0)
    slow, limited = audit(out=tmp_path / "slow"), audit(out=tmp_path / "limit", max_env_steps=150)
    assert (slow["audit"]["episodes"], limited["audit"]["episodes"]) == (30, 100)
    assert ["--episodes 30" in str(each["cautions"]) for each in (slow, limited)] == [True, False]
