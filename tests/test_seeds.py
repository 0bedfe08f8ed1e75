from hypothesis import given
from hypothesis import strategies as st

from protox_ray.seeds import DataSplit, episode_seeds

seeds = st.integers(0, 2**31 - 1)


@given(seeds, seeds)
def test_no_episode_is_in_two_splits_even_across_runs(one, other):
    test = set(episode_seeds(one, DataSplit.TEST, 50))
    learnt = episode_seeds(other, DataSplit.TRAIN, 50) + episode_seeds(other, DataSplit.SELECT, 50)
    assert {seed % 4 for seed in test}.isdisjoint(seed % 4 for seed in learnt)
    assert max(test) < 2**31  # the most that an Atari emulator takes


@given(seeds, st.integers(0, 20))
def test_an_episodes_seed_does_not_depend_on_how_many_are_asked_for(seed, start):
    assert (
        episode_seeds(seed, DataSplit.TRAIN, 5, start)
        == episode_seeds(seed, DataSplit.TRAIN, 25)[start : start + 5]
    )
