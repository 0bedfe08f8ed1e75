"""Rules are found where they were planted, and not in noise."""

import numpy as np
import pytest

from protox_ray.audits.failures.findings import find
from protox_ray.audits.failures.patterns import fit_pattern

NAMES = ["a", "b", "c", "d"]


def uniform(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 4))


def found(rows, marked, episodes=None):
    return find(
        "start", NAMES, rows, marked, np.arange(len(rows)) if episodes is None else episodes
    )


@pytest.mark.parametrize(
    ("planted", "features", "terms"),
    [
        (lambda a, b, c, d: c > 0.6, {2}, 1),
        (lambda a, b, c, d: (abs(b - 0.3) < 0.1) & (d < -0.2), {1, 3}, 2),
        (lambda a, b, c, d: abs(a) > 0.9, {0}, 2),
        (lambda a, b, c, d: abs(a + 0.5 * d) < 0.03, {0, 3}, 1),
    ],
)
def test_a_planted_rule_comes_back_with_no_term_to_spare(planted, features, terms):
    rows, fresh = uniform(3000), uniform(20_000, seed=1)
    rule = fit_pattern(rows, planted(*rows.T))
    holds, truth = rule.holds(fresh), planted(*fresh.T)
    assert (set(rule.features), sum(map(len, rule.clauses))) == (features, terms)
    assert (holds & truth).sum() / (holds | truth).sum() > 0.85


def test_whole_numbers_keep_their_bounds():
    rows = np.random.default_rng(0).integers(0, 6, (2000, 4)).astype(float)
    rule = fit_pattern(rows, (rows[:, 1] == 3) & (rows[:, 2] >= 4))
    assert rule.text(NAMES) == "b = 3 and c ≥ 4"


def test_one_stray_failure_does_not_stretch_a_bound_over_a_crowd_of_others():
    rows, marked = np.zeros((114, 4)), np.arange(114) < 14
    rows[:, 0] = np.where(marked, -2.7, 0.08) + uniform(114)[:, 0] / 1000
    rows[0, 0] = 0.06
    assert fit_pattern(rows, marked).holds(rows).tolist() == marked.tolist()


def test_the_printed_rule_is_the_one_that_was_tested():
    rows = uniform(2000)
    marked = (abs(rows[:, 0] - 0.4 * rows[:, 1]) < 0.1) & (rows[:, 2] > 0)
    rule = fit_pattern(rows, marked)
    code = rule.text(NAMES).translate({ord("≤"): "<=", ord("≥"): ">=", ord("·"): "*"})
    said = [eval(code.replace(",", ""), dict(zip(NAMES, row, strict=True))) for row in rows]
    assert said == rule.holds(rows).tolist()


def test_a_dozen_failures_among_thousands_are_mostly_enough():
    def finds(seed):
        rows = uniform(5000, seed)
        marked = (abs(rows[:, 0] - 0.5) < 0.025) & (abs(rows[:, 1]) < 0.1)  # 1 in 400
        return found(rows, marked).rule is not None

    assert sum(map(finds, range(10))) >= 8


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_noise_has_no_rule(rate):
    for seed in range(30):
        marked = np.random.default_rng([seed, 1]).random(600) < rate
        assert found(uniform(600, seed), marked).rule is None


def test_the_many_steps_of_a_few_episodes_do_not_make_luck_look_like_a_rule():
    episodes = np.repeat(np.arange(16), 100)
    for seed in range(30):
        rows = uniform(16, seed)[episodes] + uniform(1600, seed) / 100
        assert found(rows, episodes < 8, episodes).rule is None


def test_a_rule_is_judged_only_on_episodes_that_it_was_not_fitted_to():
    rows = uniform(1000)
    marked = np.arange(1000) < 100
    rows[:100:2, 0] = 5  # the fitted half alone is told apart
    assert fit_pattern(rows[::2], marked[::2]) is not None
    assert found(rows, marked).reason == "none_held"
