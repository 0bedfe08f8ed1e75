"""A finished tree on tables that aren't the one that it was fitted to."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest

import protox_ray
from protox_ray import ProtoxError

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"episode": np.arange(200) // 20, "inside": RANDOM.choice([17, 23], 200), "outside": 5.0}
).assign(action=lambda table: (table.inside < 20) * 1)


def saved(table, file):
    table.to_csv(file, index=False)
    return file


def fit(table, folder, **settings):
    data = {"source": saved(table, folder / "fit.csv")} | settings
    return protox_ray.fit_tree(data=data, out=folder / "tree", depth=1, workers=0).folder


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return fit(TABLE, tmp_path_factory.mktemp("fitted"))


@pytest.mark.parametrize(
    "table",
    [
        TABLE.drop(columns="action"),
        TABLE.assign(action=""),
        TABLE[["inside"]],
        TABLE.assign(note="fine", timestamp="2024-01-01 10:00:00", spare=np.nan),
        TABLE.iloc[:, ::-1],
        TABLE.rename(columns={"inside": "x[0]", "outside": "x[1]"}).iloc[:, ::-1],
    ],
)
def test_only_the_columns_that_the_tree_reads_matter(tree, tmp_path, table):
    predicted = protox_ray.predict(tree, saved(table, tmp_path / "new.csv"))
    np.testing.assert_array_equal(predicted, TABLE.action)


def test_an_archive_needs_no_actions(tree, tmp_path):
    np.savez(tmp_path / "new.npz", obs=TABLE[["inside", "outside"]])
    np.testing.assert_array_equal(protox_ray.predict(tree, tmp_path / "new.npz"), TABLE.action)


def test_a_column_that_the_tree_reads_must_be_there(tree, tmp_path):
    table = TABLE.rename(columns={"inside": "reward"})
    with pytest.raises(ProtoxError, match="needs the 2 features inside, outside"):
        protox_ray.predict(tree, saved(table, tmp_path / "new.csv"))


def test_numbered_headers_are_followed(tmp_path):
    table = TABLE.rename(columns={"inside": "x[0]", "outside": "x[1]"})
    swapped = saved(table.iloc[:, ::-1], tmp_path / "new.csv")
    np.testing.assert_array_equal(protox_ray.predict(fit(table, tmp_path), swapped), TABLE.action)


@pytest.mark.parametrize("names", [None, ["a", "b"]])
def test_a_tree_that_reads_a_column_which_is_usually_left_out_works(tmp_path, names):
    table = TABLE.rename(columns={"inside": "Reward (total)"})
    chosen = {"feature_columns": ["Reward (total)", "outside"], "feature_names": names}
    data = {"source": tmp_path / "fit.csv"} | (chosen if names else {})
    predicted = protox_ray.predict(fit(table, tmp_path, **chosen), data)
    np.testing.assert_array_equal(predicted, TABLE.action)


def test_a_csv_of_actions_joins_the_rows_of_a_shuffled_table(tree, tmp_path, caplog):
    table = TABLE.sample(frac=1, random_state=0).reset_index(drop=True)
    file = saved(table, tmp_path / "shuffled.csv")
    by_episode = table.sort_values("episode", kind="stable").action
    np.testing.assert_array_equal(protox_ray.predict(tree, file), by_episode)
    assert "--out FILE.csv" in caplog.text
    protox_ray.predict(tree, file, out=tmp_path / "actions.csv")
    joined = pd.read_csv(tmp_path / "actions.csv", index_col="row")
    assert joined[["episode", "action"]].equals(table[["episode", "action"]])
    assert joined.step.equals(table.groupby("episode").cumcount())


def test_the_actions_never_replace_the_input(tree, tmp_path):
    file = saved(TABLE, tmp_path / "new.csv")
    before = file.read_bytes()
    (tmp_path / "link.csv").symlink_to(file)
    for out in (file, tmp_path / "link.csv"):
        with pytest.raises(ProtoxError, match="input"):
            protox_ray.predict(tree, file, out=out)
    assert file.read_bytes() == before


def test_a_file_in_the_way_of_the_actions_is_kept_with_a_word(tree, tmp_path, caplog):
    (tmp_path / "notes.csv").write_text("mine")
    protox_ray.predict(tree, saved(TABLE, tmp_path / "new.csv"), out=tmp_path / "notes.csv")
    assert (tmp_path / "notes.replaced.csv").read_text() == "mine"
    assert "notes.replaced.csv" in caplog.text


def test_a_tree_from_masked_demonstrations_keeps_to_a_new_mask(tmp_path):
    tree = fit(TABLE.assign(action_mask="[1 1]"), tmp_path)
    forbidden = saved(TABLE.assign(action_mask="[1 0]"), tmp_path / "new.csv")
    assert not protox_ray.predict(tree, forbidden).any()


class Rangefinder(gymnasium.Env):
    """Reads infinity where nothing is in range."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        seen = self.np_random.uniform(0, 2, 2).astype(np.float32)
        return np.where(seen < 1, seen, np.inf), 0.0, False, False, {}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_recording_with_infinite_readings_is_fitted_predicted_and_explained(protox, tmp_path):
    def brakes(seen):
        return int(seen[0] < 0.5)

    env = {"id": Rangefinder, "args": {"max_episode_steps": 20}}
    data = protox_ray.record(env, brakes, steps=400, out=tmp_path / "steps", workers=0)
    tree = protox_ray.fit_tree(data=data, out=tmp_path / "tree", depth=1, workers=0).folder
    steps = protox_ray.load_trajectories(data)
    assert (protox_ray.predict(tree, data) == steps.action).mean() > 0.99
    row = int(np.isinf(steps.observation).all(axis=1).argmax())
    there = protox_ray.explain(tree, data, row, agent=brakes, env=env)["counterfactual"]
    assert there["changes"] == [
        {"feature": "x[0]", "from": np.inf, "to": pytest.approx(0.5, abs=0.02)}
    ]
    assert (there["state"]["x[1]"], there["action"]) == (np.inf, 1)
    printed = protox("explain", tree, "--data", tmp_path / "steps", "--step", row, "--json").out
    assert json.loads(printed, parse_constant=pytest.fail)["state"] == {"x[0]": None, "x[1]": None}
