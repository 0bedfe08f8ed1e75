"""Tables in several files, and as other libraries write them."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from protox_ray import ProtoxError, load_trajectories
from protox_ray.data import limits
from tests.data.demonstrations import numbers

SHOWN = numbers()


def check(source):
    data = load_trajectories(source)
    for column in ("observation", "action", "episode"):
        np.testing.assert_array_equal(getattr(data, column), getattr(SHOWN, column))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_is_one_table_without_what_macos_leaves_in_it(tmp_path, suffix):
    table = SHOWN.table()
    for number, start in enumerate(range(0, len(table), 20)):
        part = table.iloc[start : start + 20, :: -1 if number else 1]
        getattr(part, f"to_{suffix}")(tmp_path / f"log_{number}.{suffix}", index=False)
    for name in (".DS_Store", f"._log_0.{suffix}"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    check(tmp_path)
    getattr(table.assign(more=1), f"to_{suffix}")(tmp_path / f"log_99.{suffix}", index=False)
    with pytest.raises(ProtoxError, match=r"log_99.*differ in the column 'more'"):
        load_trajectories(tmp_path)


def test_a_partitioned_dataset_has_columns_in_its_folders_names(tmp_path):
    SHOWN.table().to_parquet(tmp_path, partition_cols=["episode"])
    check(tmp_path)


def test_pictures_that_are_left_out_do_not_count_towards_the_limit(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    pictures = [{"bytes": rng.bytes(1000), "path": "a.png"} for _ in SHOWN.episode]
    SHOWN.table().assign(camera=pictures).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(limits, "MAX_INFLATED_BYTES", 50_000)
    check(tmp_path / "a.parquet")


def test_imitations_episode_to_a_row_is_read_step_by_step(tmp_path):
    acted = np.split(SHOWN.action, np.flatnonzero(SHOWN.starts)[1:])
    seen = [each.tolist() for each in SHOWN.with_last_observations()]
    pq.write_table(
        pa.table({"obs": seen, "acts": acted, "terminal": [True] * 12}), tmp_path / "a.pq"
    )
    check(tmp_path / "a.pq")


@pytest.mark.slow
@pytest.mark.parametrize("compressed", [[], ["obs", "new_obs"]])
def test_the_rows_that_rllib_writes_are_read(tmp_path, compressed):
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode
    from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

    acted = np.split(SHOWN.action, np.flatnonzero(SHOWN.starts)[1:])
    episodes = [
        SingleAgentEpisode(
            observations=list(seen),
            actions=actions.tolist(),
            rewards=[1.0] * len(actions),
            extra_model_outputs={"weights_seq_no": [len(seen)] * len(actions)},
            len_lookback_buffer=0,
        )
        for seen, actions in zip(SHOWN.with_last_observations(), acted, strict=True)
    ]
    runner = SimpleNamespace(output_compress_columns=compressed, _samples=[])
    OfflineSingleAgentEnvRunner._map_episodes_to_data(runner, episodes)
    (folder := tmp_path / "cartpole-v1/run-000001-00001").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(runner._samples), folder / "0.parquet")
    check(tmp_path)


def test_rllibs_packed_episodes_are_refused_with_the_setting_that_gives_rows(tmp_path):
    pq.write_table(pa.table({"item": [b"\x80"]}), tmp_path / "0.parquet")
    with pytest.raises(ProtoxError, match="output_write_episodes=False"):
        load_trajectories(tmp_path)
