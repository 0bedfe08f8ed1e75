"""The same results on any number of workers, whatever befalls them."""

import os
import signal
from collections import Counter
from pathlib import Path

import pytest
import ray

import protox_ray
from protox_ray import ProtoxError
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.distributed.on_demand import OnDemand
from tests.distributed.toys import AGENT, ENV, TOY, TREE, all_cpus_taken, rows, sets, wait_until

pytestmark = pytest.mark.usefixtures("cluster")

# More than one file's worth would take long in the toy task, so files are made small instead.
STEPS, STEPS_PER_PART = 600, 250


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr("protox_ray.rollouts.recording.STEPS_PER_PART", STEPS_PER_PART)


def tree(folder, env=ENV, **compute):
    protox_ray.fit_tree(env, AGENT, out=folder, depth=2, **TREE | compute)
    return (folder / "tree.json").read_text()


def recording(folder, env=ENV, **compute):
    protox_ray.record(env, AGENT, out=folder, steps=STEPS, noise=0.2, frames=True, **compute)
    return rows(folder)


def test_the_tree_is_the_same_on_0_1_and_2_workers(tmp_path):
    none, one, two = (tree(tmp_path / str(count), workers=count) for count in range(3))
    assert none == one == two


def test_the_rows_are_the_same_on_0_1_and_2_workers(tmp_path):
    none, one, two = (recording(tmp_path / str(count), workers=count) for count in range(3))
    assert len(none) == STEPS
    assert len(list((tmp_path / "2").glob("*.parquet"))) == 3
    assert none.equals(one, check_metadata=True)
    assert none.equals(two, check_metadata=True)


@pytest.mark.slow
@pytest.mark.parametrize("make", [tree, recording])
def test_a_worker_killed_mid_stage_changes_nothing(make, tmp_path, log, caplog):
    with log.meanwhile(30, lambda: os.kill(log.held()[0].pid, signal.SIGKILL)):
        survived = make(tmp_path / "killed", log.env)
    assert "A worker died" in caplog.text
    assert survived == make(tmp_path / "calm", workers=0)


@pytest.mark.slow
def test_an_episode_that_keeps_crashing_is_named_after_bounded_retries(protox, log):
    faulty = ("--env-arg", "fault=crash", "--env-arg", "fault_seed=103", *log.flags)
    ended = protox("evaluate", *TOY, *faulty, "--seed", 100, "--episodes", 20)
    assert ended.status == 2
    assert "Gave up on the episode with seed 103: its worker died, 3 times." in ended.err
    # Three times among its batch, and three times alone.
    assert Counter(episode.seed for episode in log.episodes())[103] == 6


@pytest.mark.slow
def test_an_episode_that_hangs_is_named_after_bounded_retries(protox):
    faulty = ("--env-arg", "fault=hang", "--env-arg", "fault_seed=7", "--seed", 7, "--episodes", 1)
    ended = protox("evaluate", *TOY, *faulty, *sets(timeout=30))
    assert ended.status == 2
    assert "the episode with seed 7: its worker gave no answer in 30 s" in ended.err


def test_an_error_in_an_episode_reads_the_same_with_and_without_ray(protox):
    faulty = ("--env-arg", "fault=raise", "--env-arg", "fault_seed=42")
    plain, on_ray = (protox("evaluate", *TOY, *faulty, "--workers", count) for count in (0, 2))
    assert plain.status == on_ray.status == 2
    assert plain.err.splitlines()[-1] == on_ray.err.splitlines()[-1]
    assert "the dot is lost" in on_ray.err
    assert "seed 42" in on_ray.err


class SlowToLoad:
    """As a function is whose libraries take long to import."""

    def __reduce__(self):
        return eval, ("__import__('time').sleep(3) or abs",)


@pytest.mark.slow
def test_neither_a_workers_start_nor_its_loading_counts_against_the_timeout():
    wait_until(lambda: ray.available_resources().get("CPU"))
    with connect(Compute(workers=1, timeout=1)) as backend:
        for _ in range(2):
            with backend.pool() as workers:
                assert list(workers(SlowToLoad(), [-1])) == [1]


def test_waiting_for_a_cpu_ends_with_a_message():
    with (
        all_cpus_taken(),
        pytest.raises(ProtoxError, match="No CPU of the cluster came free in 1 s"),
    ):
        protox_ray.evaluate(ENV, AGENT, timeout=1)


def test_an_actor_goes_on_while_the_caller_deals_with_its_result(tmp_path):
    with connect(Compute(workers=1)) as backend, backend.pool() as workers:
        results = iter(workers(Path.touch, [tmp_path / "first", tmp_path / "second"]))
        next(results)
        assert wait_until((tmp_path / "second").exists)


def test_work_that_moves_to_ray_midway_gives_the_same_results(tmp_path, monkeypatch, log):
    monkeypatch.setattr("protox_ray.distributed.connect.is_remote", lambda _: False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr(OnDemand, "_repays", lambda *_: len(log.episodes()) > 30)
    moved = recording(tmp_path / "moved", log.env)
    here = [episode.pid == os.getpid() for episode in log.episodes()]
    assert here == [True] * 31 + [False] * (len(here) - 31)
    assert len(here) >= 60
    assert moved.equals(recording(tmp_path / "plain", workers=0), check_metadata=True)
