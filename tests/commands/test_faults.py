"""Writes that fail. The system refuses them for real, through a limit on the size of files."""

import resource
import sys
from contextlib import contextmanager

import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.distributed.toys import BESIDE_DRIVER, ENV, TREE, agent_file, rows, sets


@pytest.fixture(autouse=True)
def _beside_the_users_code(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a .pyc would be cut short for good
    monkeypatch.chdir(BESIDE_DRIVER)


@pytest.fixture
def subject(tmp_path):
    return "--env", ENV, "--agent", agent_file(tmp_path), "--out", tmp_path / "out", "--workers", 0


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_refused(ended):
    assert (ended.status, ended.out) == (2, "")
    assert "Can't write" in ended.err
    assert "File too large" in ended.err


def test_a_recording_that_couldnt_be_written_isnt_taken_as_whole(protox, subject, tmp_path):
    with room_for(2000):
        assert_refused(protox("record", *subject, "--steps", 500))
    with pytest.raises(ProtoxError, match="didn't finish"):
        protox_ray.load_trajectories(tmp_path / "out")
    assert protox("record", *subject, "--steps", 500).status == 0
    assert len(rows(tmp_path / "out")) == 500
    assert list(tmp_path.rglob("*.partial")) == []


def test_an_earlier_result_outlives_a_rerun_that_couldnt_write(protox, subject, tmp_path):
    assert protox("record", *subject, "--steps", 100).status == 0
    with room_for(2000):
        assert_refused(protox("record", *subject, "--steps", 500))
    assert len(protox_ray.load_trajectories(tmp_path / "out")) == 100


def test_a_tree_is_finished_as_room_comes_free(protox, subject, tmp_path):
    """The folder's marker, TensorBoard's events, the tree's files and the page fail in turn."""
    command = ("tree", *subject, "--depth", 1, *sets(**TREE))
    calm = [tmp_path / "calm" if word == tmp_path / "out" else word for word in command]
    assert protox(*calm).status == 0
    page = (tmp_path / "calm" / "report.html").stat().st_size
    for size in (10, 100, 1000):
        with room_for(size):
            assert_refused(protox(*command))
        with pytest.raises(ProtoxError):
            protox_ray.load_policy(tmp_path / "out")
    with room_for(page // 2):
        assert_refused(protox(*command))
    assert not (tmp_path / "out" / "report.html").exists()
    assert protox(*command).status == 0
    tree, calm = ((tmp_path / name / "tree.json").read_bytes() for name in ("out", "calm"))
    assert tree == calm
