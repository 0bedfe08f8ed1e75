"""Outliers, the order of the search, handing over, and screening."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import protox_ray
from protox_ray.agents.policy import Policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.criterion import Criterion, outliers
from protox_ray.audits.failures import counting as census
from protox_ray.audits.failures import screening
from protox_ray.audits.failures.replays import Change, changed
from protox_ray.audits.failures.rescue import steps_to_try
from protox_ray.audits.outcomes import Observer, Outcome
from protox_ray.commands import audit as command
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.report.audit.verdict import rate
from tests.audits.roads import reckless, road


def test_ordinary_spread_and_clusters_have_no_outliers_but_a_hang_is_one():
    rng = np.random.default_rng(0)
    normal = rng.normal(100, 10, 500)
    assert 40 < outliers(normal).limit < normal.min()
    swings = -120 * rng.choice(4, 500, p=[0.15, 0.65, 0.15, 0.05]) + rng.normal(0, 3, 500)
    assert -1500 < outliers(swings).limit < swings.min()


def test_returns_that_are_all_alike_have_a_margin():
    assert outliers([500.0] * 50).limit == 475
    assert outliers([0.0] * 50).limit == 0


def test_failures_too_common_for_the_quartiles_show_by_the_gap_above_them():
    returns = np.random.default_rng(0).normal(20, 1, 200) - 37 * (np.arange(200) < 70)
    assert returns[:70].max() < outliers(returns).limit < returns[70:].min()


def test_a_crash_is_no_cure_for_a_time_out():
    hovering, late = Outcome(0, 100, 1000, "truncated"), Criterion("truncated")
    assert not late.saves(hovering, Outcome(0, -100, 300, "terminated"))
    assert late.saves(hovering, Outcome(0, 250, 300, "terminated"))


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
    player = changed([agent, replace(agent, policy=Counting())], np.ones(20, int), Change(5))
    (played,) = Observer(agent.interface, None).traces(player.policy, [0])
    assert played.actions[:10].tolist() == [1, 1, 1, 1, 1, 0, 0, 2, 0, 0]


def careless(states):
    """Balances the pole, unless it leans over early."""
    position, velocity, angle, spin = states.T
    return (0.1 * position + 0.3 * velocity + 3 * angle + spin > 0) & (angle < 0.047)


@pytest.fixture
def cart_pole(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)
    monkeypatch.setattr(census, "SAMPLE", 20)
    monkeypatch.setattr(census, "SCREENED_PER_TASK", 200)
    monkeypatch.setattr(census.Effort, "episodes", lambda effort, length: 20)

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
    real, falls = (
        Observer(agent.interface, None).outcomes(agent.policy, [0, 1]),
        Criterion("terminated"),
    )
    assert screening.is_worth_screening(falls, (agent, real))
    assert not screening.is_worth_screening(falls, (agent, [real[0], real[1]._replace(total=400)]))


def test_a_rare_rate_keeps_its_digits_and_a_bound_is_never_rounded_down():
    assert [rate(value) for value in (0, 0.00093, 0.25, 0.996, 1)] == [
        *("0%", "0.093%", "25%", "99.6%", "100%")
    ]
    assert rate(0.01412, up=True) == "1.5%"
