"""Dividing demonstrations for training, selection and testing."""

from dataclasses import replace

import numpy as np
import pytest

from protox_ray import load_trajectories
from protox_ray.data.splits import split_for_learning
from tests.data.demonstrations import as_npz, numbers, save_npz


@pytest.mark.parametrize(("episodes", "counts"), [(3, [1, 1, 1]), (20, [14, 2, 4])])
def test_whole_episodes_are_shared_out(tmp_path, episodes, counts):
    data = load_trajectories(as_npz(numbers(episodes=episodes), tmp_path))
    splits = split_for_learning(data)
    parts = splits.train, splits.select, splits.test
    assert [len(set(data.episode[rows])) for rows in parts] == counts
    assert sorted(np.concatenate(parts)) == list(range(len(data)))
    assert not data.cautions


def test_data_with_no_episodes_is_split_by_contiguous_blocks_with_a_caution(tmp_path):
    source = save_npz(tmp_path, obs=np.arange(100.0), acts=np.arange(100) % 2)
    splits = split_for_learning(load_trajectories(source))
    assert splits.test.tolist() == [*range(10, 20), *range(60, 70)]
    assert splits.select.tolist() == list(range(20, 30))
    assert "10 contiguous blocks" in load_trajectories(source).cautions[0]


@pytest.mark.parametrize(
    ("shown", "message"),
    [
        (numbers(episodes=2), "demos.npz has 2 episode(s), too few to split"),
        (replace(numbers(), action=0 * numbers().action), "The action is 0 throughout"),
    ],
)
def test_data_with_nothing_to_learn_gets_one_message(protox, tmp_path, shown, message):
    source = as_npz(shown, tmp_path)
    outcome = protox("tree", "--data", source, "--out", tmp_path / "out", "--workers", 0)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
