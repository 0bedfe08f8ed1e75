"""LeRobot data sets with their cameras."""

import json
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks.lerobot_files import write_data_set, write_video
from protox_ray import ProtoxError, load_trajectories
from protox_ray.data.frame_store import FrameFile

EPISODE = np.repeat(range(3), [7, 4, 9])
ROWS = np.arange(len(EPISODE))
STATE, ACTION = np.random.default_rng(0).random((2, len(ROWS), 2), np.float32)
TOP, WRIST = "observation.images.top", "observation.images.wrist"
FORK_AFTER_READING = """
import multiprocessing, sys, threading, protox_ray

protox_ray.load_trajectories(sys.argv[1]).decoded()
child = multiprocessing.get_context("fork").Process(daemon=True)
thread = threading.Thread(target=child.start)
thread.start()
thread.join()
child.join(30)
print(child.exitcode)
"""


def top(row):
    """Its red tells the row."""
    return np.full((64, 80, 3), (20 + 10 * row, 200, 50), np.uint8)


def wrist(row):
    return np.full((64, 64, 3), 20 + 10 * row, np.uint8)


def robot(folder, version=3, state=True, **options):
    columns = {"action": ACTION} | ({"observation.state": STATE} if state else {})
    cameras = {"videos": {TOP: top, WRIST: wrist}} | options
    return write_data_set(folder, version, EPISODE, columns, **cameras)


def rows_shown(pictures, colour):
    return np.rint((pictures[:, colour].mean(axis=(1, 2)) - 20) / 10)


@pytest.mark.parametrize(
    "options",
    [
        {"version": 2, "names": {"motors": ["elbow", "grip"]}},
        {"version": 3, "names": ["elbow", "grip"], "g": "250"},
        {"version": 3, "names": ["elbow", "grip"], "codec": "libsvtav1", "preset": "12"},
        {"names": ["elbow", "grip"], "videos": {TOP: top}, "images": {WRIST: wrist}},
    ],
)
def test_each_step_has_its_own_frame_of_each_camera_beside_its_numbers(tmp_path, options):
    data = load_trajectories(robot(tmp_path, **options)).decoded()
    assert str(data.states().parts) == (
        f"{TOP} (a colour frame of 64×80), {WRIST} (a colour frame of 64×64), elbow, grip"
    )
    states = data.states()[:]
    np.testing.assert_array_equal(rows_shown(states.pictures[0], 0), ROWS)
    np.testing.assert_array_equal(rows_shown(states.pictures[1], 2), ROWS)
    np.testing.assert_array_equal([states.numbers, data.action], [STATE, ACTION])
    assert not data.cautions


def test_frames_follow_their_steps_where_rows_are_shuffled_or_dropped(tmp_path):
    for file in robot(tmp_path).glob("data/*/*"):
        table = pd.read_parquet(file)
        table[table["index"] % 5 != 3].sample(frac=1, random_state=0).to_parquet(file, index=False)
    shown = rows_shown(load_trajectories(tmp_path).pixels[:], 0)
    np.testing.assert_array_equal(shown, ROWS[ROWS % 5 != 3])


def test_another_thread_can_fork_after_videos_were_read_as_ray_does_to_start(tmp_path):
    program = [sys.executable, "-c", FORK_AFTER_READING, robot(tmp_path)]
    assert subprocess.check_output(program, text=True) == "0\n"


def test_a_tree_reads_the_table_without_any_video_and_is_told_so(tmp_path):
    for file in robot(tmp_path).glob("videos/*/*/*"):
        file.write_bytes(b"no video")
    data = load_trajectories(tmp_path)
    np.testing.assert_array_equal(data.numbers(), STATE)
    assert TOP in data.cautions[0]
    assert data.digest()
    with pytest.raises(ProtoxError, match=r"file-000.mp4 isn't a whole video"):
        data.states()


@pytest.mark.parametrize(
    ("state", "settings", "parts"),
    [
        (True, {"feature_columns": [WRIST]}, f"{WRIST} (a colour frame of 64×64)"),
        (False, {"leave_out": [WRIST], "stack": 2}, f"{TOP} (2 colour frames of 64×80)"),
        (
            True,
            {"leave_out": [WRIST], "longest_side": 20},
            f"{TOP} (a colour frame of 16×20), observation.state[0], observation.state[1]",
        ),
    ],
)
def test_settings_choose_the_parts(tmp_path, state, settings, parts):
    states = load_trajectories({"source": robot(tmp_path, state=state)} | settings).states()
    assert str(states.parts) == parts
    assert states[:].pictures[0].shape[1:] == states.parts.cameras[0].shape


def test_several_tasks_take_a_caution(tmp_path):
    file = robot(tmp_path) / "meta/info.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"total_tasks": 2}))
    assert "several tasks" in load_trajectories(tmp_path).decoded().cautions[0]


def test_videos_that_would_fill_the_disk_are_refused_before_they_are_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(ProtoxError, match=r"once decoded.*longest_side"):
        load_trajectories(robot(tmp_path)).states()
    assert load_trajectories({"source": tmp_path, "longest_side": 16}).states()


def lead_outside(folder):
    info = json.loads((folder / "meta/info.json").read_text())
    info["video_path"] = "../" + info["video_path"]
    (folder / "meta/info.json").write_text(json.dumps(info))


LAST = f"videos/{TOP}/chunk-000/file-001.mp4"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / LAST).unlink(), "file-001.mp4 is missing.*leave_out"),
        (lambda folder: write_video(folder / LAST, map(top, range(8))), "no frame at 0.267 s"),
        (lambda folder: shutil.rmtree(folder / "meta/episodes"), "isn't a whole LeRobot"),
        (lead_outside, "lies outside it"),
    ],
)
def test_videos_that_do_not_fit_the_table_are_refused(tmp_path, spoil, message):
    spoil(robot(tmp_path))
    with pytest.raises(ProtoxError, match=message):
        load_trajectories(tmp_path).states()


def test_pictures_too_many_to_hold_stay_on_disk_and_give_the_same_states(tmp_path, monkeypatch):
    held = load_trajectories(robot(tmp_path)).states()
    monkeypatch.setattr("protox_ray.data.frame_store.MAPPED_BYTES", 20_000)
    on_disk = load_trajectories(tmp_path).states()
    assert isinstance(on_disk.cameras[0].frames, FrameFile)
    sent, rows = pickle.dumps(on_disk.compact(room=0)), np.array([19, 3, 3, 8])
    assert len(sent) < held.cameras[0].frames.nbytes / 10
    np.testing.assert_equal(vars(pickle.loads(sent)[rows]), vars(held[rows]))
    np.testing.assert_array_equal(on_disk.hashes(), held.hashes())
    del on_disk
    with pytest.raises(ProtoxError, match="TMPDIR"):
        pickle.loads(sent)[rows]
