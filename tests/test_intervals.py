import numpy as np
import pytest

from protox_ray.intervals import ci95, share_ci95, upper_bound95


def test_the_interval_is_students():
    # The deviation of 1, 2, 3 is 1, and t with two degrees of freedom is 4.303.
    assert ci95(np.array([1.0, 2, 3])) == pytest.approx(4.303 / np.sqrt(3), abs=1e-3)
    assert ci95(np.array([1.0])) is None


def test_over_episodes_of_one_length_a_share_has_the_interval_of_their_means():
    hits = np.array([[1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 0, 0]], bool)
    episodes = np.repeat([7, 2, 9], 4)
    assert share_ci95(hits.ravel(), episodes) == pytest.approx(ci95(hits.mean(axis=1)))


def test_repeating_every_step_adds_no_confidence():
    hits, episodes = np.array([1, 0, 1, 1, 0, 1], bool), np.array([0, 0, 0, 1, 2, 2])
    longer = share_ci95(hits.repeat(100), episodes.repeat(100))
    assert longer == pytest.approx(share_ci95(hits, episodes))


@pytest.mark.parametrize("hit", [True, False])
def test_a_few_steps_that_all_agree_leave_a_wide_interval(hit):
    # Four hits in a row have a chance of 2.5% when the share is 0.398.
    assert share_ci95(np.full(4, hit), np.array([0, 0, 1, 1])) == pytest.approx(0.602, abs=1e-3)


def test_the_bound_on_a_failure_rate_is_the_rate_at_which_so_few_have_a_chance_of_one_in_twenty():
    assert (1 - upper_bound95(0, 200)) ** 200 == pytest.approx(0.05)
    rate = upper_bound95(1, 3)  # the chance of none or one in three
    assert (1 - rate) ** 3 + 3 * rate * (1 - rate) ** 2 == pytest.approx(0.05)
    assert upper_bound95(4, 4) == 1
