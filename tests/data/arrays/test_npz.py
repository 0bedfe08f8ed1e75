"""`.npz` files under the key names that people use."""

import io
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

from protox_ray import ProtoxError, load_trajectories
from tests.data.demonstrations import save_npz

SEEN = np.arange(12.0).reshape(6, 2)
ACTIONS = np.array([0, 1, 1, 0, 1, 0])


def load(folder, settings=None, **arrays):
    arrays = {"obs": SEEN, "acts": ACTIONS} | arrays
    source = save_npz(folder, **{key: value for key, value in arrays.items() if value is not None})
    return load_trajectories({"source": source} | (settings or {}))


@pytest.mark.parametrize(
    "marks",
    [
        {"dones": [0, 1, 0, 0, 1, 0]},
        {"Dones": np.array([[0.0], [1], [0], [0], [1], [1]])},
        {"terminals": [0, 1, 0, 0, 0, 0], "timeouts": [0, 0, 0, 0, 1, 0]},
        {"episode_starts": [True, False, True, False, False, True]},
        {"episode_id": [7, 7, 3, 3, 3, 9]},
        {"indices": [2, 5]},
        {"traj_id": ["b", "b", "a", "a", "a", "c"]},
        {"is_terminal": [0, 1, 0, 0, 1, 0]},
        {"episode_starts": [0, 2, 5]},
        {"episode_ends": [2, 5, 6]},
        {"episode_ends": [1, 4, 5]},
        {"episode_lengths": [2, 3, 1]},
    ],
)
def test_every_way_to_mark_episodes_gives_the_same_ones(tmp_path, marks):
    assert load(tmp_path, **marks).episode.tolist() == [0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize(("seen", "done"), [("observations", "actions"), ("states", "action")])
def test_the_usual_key_names_are_read_and_other_keys_left_alone(tmp_path, seen, done):
    others = {"next_obs": SEEN + 1, "infos": np.array([{}] * 6), "obs": None, "acts": None}
    others |= {"trajectory": SEEN, "env": ["Toy-v0"], "lengths": [9, 9], "timeout": 200}
    data = load(tmp_path, **others | {seen: SEEN, done: ACTIONS})
    np.testing.assert_array_equal(data.observation, SEEN)
    assert not data.has_episodes


@pytest.mark.parametrize(
    ("actions", "settings", "values"),
    [
        (ACTIONS[:, None].astype(float), {}, (0, 1)),
        (ACTIONS * 2, {}, (0, 1, 2)),
        (ACTIONS * 2 - 1, {}, (-1, 1)),
        (ACTIONS / 2, {}, None),
        (ACTIONS, {"actions": "continuous"}, None),
    ],
)
def test_whole_numbers_are_choices_unless_the_user_says_otherwise(
    tmp_path, actions, settings, values
):
    data = load(tmp_path, settings, acts=actions)
    assert getattr(data.actions, "values", None) == values
    np.testing.assert_array_equal(data.action.ravel(), actions.ravel())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"acts": ACTIONS[:4]}, "6 obs but 4 acts"),
        ({"acts": None}, "exactly one of actions.*it holds obs"),
        ({"states": SEEN}, "exactly one of observations"),
        ({"dones": [0, 1]}, r"dones of shape \(2,\) but 6 actions"),
        ({"dones": [0, 2, 0, 0, 0, 0]}, "only true and false"),
        ({"episode": [0, 1, 0, 1, 0, 1]}, "interleaved"),
        ({"indices": [4, 2]}, "rows at which episodes begin"),
        ({"obs": SEEN[:0], "acts": ACTIONS[:0]}, "holds no steps"),
        ({"obs": np.array([{}] * 6)}, "pickled Python objects"),
        ({"obs": SEEN.astype(str)}, "not numbers"),
        ({"obs": np.zeros((6, 7056))}, "Pictures must keep their height and width"),
        ({"episode_starts": [1, 0, 0]}, "rows at which episodes begin"),
        ({"acts": [0, 1, 0, np.inf, 1, 0]}, "action in row 3"),
        ({"obs": np.zeros((6, 4, 3)), "acts": np.full((6, 4, 2), 0.5)}, "parallel environments"),
        ({"obs": np.zeros((6, 4, 3)), "acts": np.full((6, 4, 1), 0.5)}, "parallel environments"),
    ],
)
def test_arrays_that_cannot_be_demonstrations_are_refused_by_name(tmp_path, arrays, message):
    with pytest.raises(ProtoxError, match=f"demos.npz.*{message}"):
        load(tmp_path, **arrays)


def test_a_small_archive_that_claims_terabytes_is_refused_from_its_headers(tmp_path):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**40,)})
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        for key in ("obs", "acts"):
            archive.writestr(f"{key}.npy", header.getvalue())
    with pytest.raises(ProtoxError, match="16,384 GiB, past the limit of 16 GiB"):
        load_trajectories(tmp_path / "bomb.npz")
