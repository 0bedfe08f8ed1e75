import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from protox_ray.prototypes.encoder.quadruplets import WINDOWS, QuadrupletSampler
from tests.prototypes.toys import plain_steps


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 15), st.integers(0, 99))
def test_quadruplets_follow_the_paper_and_never_cross_episodes(lengths, window, seed):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(len(lengths)), lengths)
    labels = rng.integers(3, size=len(group))
    sampler = QuadrupletSampler(plain_steps(range(len(group)), labels, group), window)
    rows = sampler.batch(rng)
    anchor, positive, near, far = rows[sampler.mine(rows, rng)]

    def close(other):
        return (group[other] == group[anchor]) & (abs(other - anchor) <= window)

    assert (group[rows].reshape(-1, WINDOWS) == group[rows[:WINDOWS]]).all()
    assert (close(positive) & (labels[positive] == labels[anchor]) & (positive != anchor)).all()
    assert (close(near) & (labels[near] != labels[anchor])).all()
    assert not close(far).any()


def test_an_anchor_without_a_positive_or_a_near_negative_is_left_out():
    # Row 2 has no positive in its episode, and rows 3 and 4 have no near negative in theirs.
    steps = plain_steps(range(5), [0, 0, 1, 1, 1], group=[0, 0, 0, 1, 1])
    mined = QuadrupletSampler(steps, window=15).mine(np.arange(5), np.random.default_rng(0))
    assert mined[:3].tolist() == [[0, 1], [1, 0], [2, 2]]
    assert set(mined[3]) <= {3, 4}


def test_a_state_that_repeats_is_drawn_no_more_often_than_a_rare_one():
    sampler = QuadrupletSampler(plain_steps([0] * 99 + [1], [0] * 100), window=15)
    rng = np.random.default_rng(0)
    centres = np.concatenate([sampler.batch(rng)[:WINDOWS] for _ in range(50)])
    assert 0.45 < np.mean(centres == 99) < 0.55
