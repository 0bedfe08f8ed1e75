"""The tests keep their error however often they are looked at."""

import numpy as np
import pytest
from scipy.stats import binom

from protox_ray.audits.checks.sequential import baseline_status, mean_status, rate_status


def chance_of_ever(status, true_rate, allowed, episodes):
    """Exactly, with a look after every episode: the chance of each count that has yet to stop."""
    going, stopped = np.ones(1), 0.0
    for played in range(1, episodes + 1):
        going = np.convolve(going, [1 - true_rate, true_rate])
        likely = np.flatnonzero(going > 1e-9)
        for count in likely if status == "held" else likely[::-1]:
            if rate_status(int(count), played, allowed) != status:
                break
            stopped, going[count] = stopped + going[count], 0
    return stopped


@pytest.mark.parametrize("status", ["held", "broken"])
@pytest.mark.parametrize("allowed", [0.01, 0.1, 0.5])
def test_an_agent_at_the_very_limit_is_seldom_called_either(status, allowed):
    assert 0.01 < chance_of_ever(status, allowed, allowed, 3000) < 0.05


def test_an_agent_that_is_clearly_on_one_side_is_soon_called_so():
    assert chance_of_ever("held", 0.02, 0.1, 200) > 0.95
    assert chance_of_ever("broken", 0.3, 0.1, 100) > 0.95


def test_a_count_that_was_fixed_beforehand_takes_the_exact_test():
    assert [rate_status(0, n, 0.01, fixed=True) for n in (298, 299)] == ["undecided", "held"]
    held = [k for k in range(201) if rate_status(k, 200, 0.1, fixed=True) == "held"]
    assert binom.cdf(max(held), 200, 0.1) <= 0.05 < binom.cdf(max(held) + 1, 200, 0.1)


def test_a_rule_with_no_share_is_broken_by_one_episode_and_held_by_a_thousand():
    assert rate_status(1, 10**6, 0) == "broken"
    assert [rate_status(0, n, 0) for n in (0, 999, 1000)] == ["undecided", "undecided", "held"]


def test_episodes_that_were_cut_speak_for_neither_side():
    assert rate_status(0, 5000, 0, cut=1) == rate_status(0, 5000, 0.1, cut=2500) == "undecided"


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng: rng.normal(70, 20, 1000), 70),
        (lambda rng: 500.0 * (rng.random(1000) > 0.01), 495),  # long runs with no spread at all
        (lambda rng: -rng.lognormal(0, 1, 1000), -np.exp(0.5)),
    ],
)
def test_a_mean_at_the_very_limit_seldom_holds(draw, mean):
    def ever_holds(returns):
        return any(mean_status(returns[:n], mean) == "held" for n in (100, 160, 250, 500, 1000))

    assert sum(ever_holds(draw(np.random.default_rng(seed))) for seed in range(200)) <= 10


def test_a_mean_on_either_side_or_just_at_the_mark_is_decided():
    returns = np.random.default_rng(0).normal(74, 20, 600)
    assert [mean_status(returns, least) for least in (70, 78)] == ["held", "broken"]
    perfect = np.full(1000, 500.0)
    assert [mean_status(perfect, 500, strict=s) for s in (False, True)] == ["held", "broken"]


def test_a_baseline_is_matched_by_its_equal_but_not_by_one_that_is_steadily_a_little_worse():
    baseline = np.random.default_rng(0).normal(1000, 20, 3000)
    assert baseline_status(baseline[:300], baseline[:300]) == "held"
    assert baseline_status(baseline[:600] - 5, baseline[:600]) == "undecided"
    assert baseline_status(baseline - 5, baseline) == "broken"
