"""The layouts, markers and kinds of action that other tools store in arrays."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray import ProtoxError, load_trajectories
from tests.data import demonstrations as d

# Five episodes of four steps, and a last observation. Each number tells where it is.
SEEN = 1.0 + np.arange(5 * 5 * 3).reshape(5, 5, 3)
ACTED = SEEN[:, :4, :1] / 1000
LAST = np.tile(np.arange(4) == 3, (5, 1))


@pytest.fixture
def load(tmp_path):
    def call(settings=None, **arrays):
        return load_trajectories({"source": d.save_npz(tmp_path, **arrays)} | (settings or {}))

    return call


def by_time(values):
    return values.swapaxes(0, 1)


@pytest.mark.parametrize(
    ("settings", "arrays"),
    [
        ({}, {"obs": SEEN, "acts": ACTED}),
        ({}, {"obs": SEEN, "acts": ACTED[..., 0], "dones": LAST}),
        ({}, {"obs": SEEN[:, :4], "acts": ACTED, "dones": LAST}),
        ({}, {"obs": by_time(SEEN), "acts": by_time(ACTED)}),
        ({"layout": "episodes"}, {"obs": SEEN, "acts": ACTED[..., 0]}),
        ({"layout": "environments"}, {"obs": by_time(SEEN[:, :4]), "acts": by_time(ACTED)}),
    ],
)
def test_an_axis_for_episodes_or_environments_is_unfolded(load, settings, arrays):
    data = load(settings, **arrays)
    np.testing.assert_array_equal(data.observation, SEEN[:, :4].reshape(20, 3))
    np.testing.assert_array_equal(data.action, ACTED.reshape(20, 1))
    np.testing.assert_array_equal(data.episode, np.arange(20) // 4)


@pytest.mark.parametrize(
    "arrays", [{"obs": SEEN, "acts": ACTED[..., 0]}, {"obs": SEEN[:, :4], "acts": ACTED}]
)
def test_axes_that_could_count_either_need_the_setting(load, arrays):
    with pytest.raises(ProtoxError, match=r"layout=episodes.*layout=environments.*layout=steps"):
        load(**arrays)
    assert len(load({"layout": "steps"}, **arrays)) == 5


def test_a_stack_of_four_beside_three_quantities_is_one_step(load):
    assert len(load(obs=np.zeros((6, 4, 20, 20), np.uint8), acts=np.full((6, 3), 0.5))) == 6
    assert len(load(obs=SEEN, acts=ACTED[..., 0], dones=[0, 1, 0, 0, 1])) == 5


def test_each_parallel_environment_has_its_own_episodes(load):
    starts = np.array([[1, 1], [0, 0], [1, 0]])
    seen = np.arange(6.0).reshape(3, 2, 1)
    data = load({"layout": "environments"}, obs=seen, acts=starts, episode_starts=starts)
    assert data.observation.ravel().tolist() == data.row.tolist() == [0, 2, 4, 1, 3, 5]
    assert data.episode.tolist() == [0, 0, 1, 2, 2, 2]


@pytest.mark.parametrize("marker", ["lengths", "dones", "held", "nothing"])
def test_the_padding_of_short_episodes_is_left_out(load, marker):
    lengths, step = np.array([4, 1, 2, 4, 3]), np.arange(4)
    real = step < lengths[:, None]
    marks = {
        "lengths": {"lengths": lengths},
        "dones": {"dones": step == lengths[:, None] - 1},
        "held": {"dones": step >= lengths[:, None] - 1},
    }.get(marker, {})
    data = load({"layout": "episodes"}, obs=SEEN[:, :4] * real[..., None], acts=ACTED, **marks)
    np.testing.assert_array_equal(data.observation, SEEN[:, :4][real])
    np.testing.assert_array_equal(np.bincount(data.episode), lengths)
    assert "6 steps were left out" in data.cautions[-1]


STEP = np.arange(60) % 20
ROWS = {"obs": np.arange(60.0), "acts": 1 + np.arange(60) % 7 % 2}


@pytest.mark.parametrize(
    "marks",
    [{"terminals": STEP >= 14}, {"terminals": (STEP > 5) & (STEP < 12), "timeouts": STEP == 19}],
)
def test_a_terminal_that_stays_true_does_not_end_an_episode_at_each_step(load, marks):
    data = load(**ROWS, **marks)
    assert np.bincount(data.episode).tolist() == [20, 20, 20]
    assert "terminals stays true" in data.cautions[0]
    literal = load({"episode_column": "terminals"}, **ROWS, **marks)
    assert literal.episode[-1] >= 17


@pytest.mark.parametrize("share", [0.7, 1])
def test_many_episodes_of_one_step_are_believed(load, share):
    dones = np.random.default_rng(0).random(60) < share
    data = load(**ROWS, dones=dones)
    assert (data.episode[-1], data.cautions) == (dones[:-1].sum(), ())


@pytest.mark.parametrize("terminals", [STEP < 0, np.arange(60) == 59])
def test_a_marker_that_parts_no_episodes_is_like_none(load, terminals):
    assert load(**ROWS, terminals=terminals).digest() == load(**ROWS).digest()


@pytest.mark.parametrize("filler", [0, -1, np.nan, np.roll(ROWS["acts"], 1)])
def test_the_filler_action_of_rlds_is_not_learnt(load, filler):
    arrays = ROWS | {"acts": np.where(STEP == 19, filler, ROWS["acts"])}
    data = load(**arrays, is_first=STEP == 0, is_last=STEP == 19)
    np.testing.assert_array_equal(data.action, ROWS["acts"][STEP < 19])
    np.testing.assert_array_equal(data.row, data.observation.ravel())
    assert "3 rows marked is_last were left out" in data.cautions[0]


def test_real_actions_marked_is_last_are_kept(load):
    assert len(load(**ROWS, is_last=STEP == 19)) == 60
    rlds = {"is_last": STEP == 19, "is_terminal": STEP == 19}
    assert len(load(**ROWS, **rlds)) == 57
    assert len(load({"episode_column": "is_last"}, **ROWS, **rlds)) == 60


PAIRS = np.array([[0, 1], [2, 1], [1, 0]])


def test_several_whole_numbers_are_several_choices(load):
    data = load(obs=np.eye(3), acts=PAIRS.astype(np.float32))
    assert (data.actions.options, data.action.tolist()) == (((0, 1, 2), (0, 1)), PAIRS.tolist())


@pytest.mark.parametrize(
    ("acts", "kind", "read"),
    [
        (np.eye(3)[[2, 0, 2]], "one-hot", [2, 0, 2]),
        (np.eye(3), "discrete", np.eye(3).tolist()),
        (PAIRS - 1, "continuous", (PAIRS - 1).tolist()),
        (PAIRS * 50, "discrete", (PAIRS * 50).tolist()),
    ],
)
def test_whole_numbers_of_an_unclear_kind_need_the_setting(load, acts, kind, read):
    with pytest.raises(ProtoxError, match=f"actions={kind}"):
        load(obs=np.eye(3), acts=acts)
    data = load({"actions": kind}, obs=np.eye(3), acts=acts)
    assert (data.action.tolist(), data.actions.discrete) == (read, kind != "continuous")


def test_minari_gives_its_own_choices_and_the_mask_in_its_observation(tmp_path):
    shown = d.numbers()
    shown = replace(shown, action=np.c_[shown.action, shown.step % 2])
    gears = spaces.MultiDiscrete([2, 2])
    space = spaces.Dict(action_mask=spaces.MultiBinary(6), gears=gears)
    parts = [
        {"action_mask": np.tile([1, 1, 1, 0, 1, 1], (len(seen), 1)), "gears": (seen[:, :2] > 0) * 1}
        for seen in shown.with_last_observations()
    ]
    source = d.as_minari(shown, tmp_path, space, parts, spaces.MultiDiscrete([4, 2]))
    assert load_trajectories({"source": source, "leave_out": "action_mask"}).mask is None
    data = load_trajectories(source)
    assert data.actions.options == ((0, 1, 2, 3), (0, 1))
    np.testing.assert_array_equal(data.action, shown.action)
    np.testing.assert_array_equal(data.mask, data.observation[:, :6])
    np.testing.assert_array_equal(data.observation[:, [7, 9]], shown.observation[:, :2] > 0)


MASK = np.array([[1, 0, 0, 1], [1, 1, 0, 0], [0, 1, 1, 1]])


def test_a_stored_mask_is_read_and_counts_the_actions(load, tmp_path):
    (tmp_path / "cells.csv").write_text(
        "x,action,action_mask\n" + "".join(f"0,{a},{row > 0}\n" for a, row in enumerate(MASK))
    )
    (tmp_path / "columns.csv").write_text(
        "x action action_mask_0 action_mask_1 action_mask_2 action_mask_3\n"
        + "".join(f"0 {a} {str(row)[1:-1]}\n" for a, row in enumerate(MASK))
    )
    tables = [load_trajectories(tmp_path / name) for name in ("cells.csv", "columns.csv")]
    for data in (load(obs=np.zeros(3), acts=[0, 1, 2], action_masks=MASK), *tables):
        np.testing.assert_array_equal(data.mask, MASK > 0)
        assert (data.actions.values, len(data.features)) == ((0, 1, 2, 3), 1)


@pytest.mark.parametrize(
    ("mask", "why"),
    [
        (1 - MASK, "forbids the action"),
        (MASK[:, :2], "2 flags for 3"),
        (MASK - 1, "true and false"),
    ],
)
def test_a_mask_that_the_agent_cannot_have_obeyed_is_refused(load, mask, why):
    arrays = {"obs": np.eye(3), "acts": [0, 1, 2], "action_mask": mask}
    with pytest.raises(ProtoxError, match=f"{why}.*leave_out"):
        load(**arrays)
    assert load({"leave_out": "action_mask"}, **arrays).mask is None


def test_one_step_that_breaks_its_mask_does_not_cost_the_mask(load):
    acts, mask = np.tile([0, 1, 2], 100), np.tile(MASK, (100, 1))
    acts[0] = 1
    data = load(obs=np.zeros(300), acts=acts, action_mask=mask)
    assert np.argwhere(data.mask != mask).tolist() == [[0, 1]]
    assert "forbids the action taken in 1 of 300 steps" in data.cautions[0]


def test_the_arrays_of_an_hdf5_group_are_named_features(tmp_path):
    arrays = {"obs/at": np.eye(2), "obs/speed": [5, 6], "obs/camera": np.zeros((2, 20, 20))}
    source = d.save_hdf5(tmp_path, arrays | {"actions": [1, 0], "discrete_action": False})
    with pytest.raises(ProtoxError, match=r"pictures beside its numbers.*feature_columns"):
        load_trajectories(source).numbers()
    data = load_trajectories({"source": source, "feature_columns": ["obs/at", "obs/speed"]})
    assert [feature.name for feature in data.features] == ["at[0]", "at[1]", "speed"]
    assert (data.observation.tolist(), data.actions.discrete) == ([[1, 0, 5], [0, 1, 6]], False)


def test_an_hdf5_file_cannot_have_another_file_read(tmp_path):
    source = d.save_hdf5(tmp_path, {"actions": [1, 0]})
    (tmp_path / "other").write_bytes(b"ab")
    with pytest.importorskip("h5py").File(source, "a") as file:
        file.create_dataset("obs", (2,), "u1", external=[(str(tmp_path / "other"), 0, 2)])
    with pytest.raises(ProtoxError, match="keeps /obs in other files"):
        load_trajectories(source)
