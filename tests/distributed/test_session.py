"""Starting and ending Ray, and not starting it."""

import logging
import os
import signal
import socket
import subprocess
import sys

import pytest
import ray

from protox_ray.distributed.backend import Compute
from protox_ray.distributed.session import session
from tests.distributed.toys import AGENT, ENV, TOY, pipeline_config, wait_until
from tests.distributed.watched import Watched


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tree", "--env", ENV, "--agent", "missing.zip"), "missing.zip doesn't exist"),
        (("record", "--env", "CartPol-v1", "--agent", AGENT), "Did you mean 'CartPole-v1'?"),
        (("tree", *TOY, "--set", "dept=3"), "Did you mean 'depth'?"),
        (("run", "--set", "prototypes.isometri=1"), "Did you mean 'isometry'?"),
        (("tree", "--env", "Pendulum-v1", "--agent", "builtins:tuple"), "must be a function"),
        (("record", "--env", "Pendulum-v1", "--agent", "copy:copy"), "seed 0"),
        (("prototypes", "--data", "missing.npz"), "missing.npz doesn't exist"),
        (("sweep", "missing.yaml", *TOY), "missing.yaml"),
        (("record", *TOY, "--workers", 0, "--address", "auto"), "can't be used with --address"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(protox, no_ray, tmp_path, arguments, message):
    on_ray = () if "--workers" in arguments else ("--workers", 1)
    ended = protox(*arguments, *on_ray, "--out", tmp_path / "out")
    assert (ended.status, ended.out) == (2, "")
    assert message in ended.err
    assert list(tmp_path.iterdir()) == []


def test_someone_elses_folder_is_refused_before_ray_starts(protox, no_ray, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    ended = protox("record", *TOY, "--workers", 1, "--out", tmp_path)
    assert ended.status == 2
    assert "thesis.tex" in ended.err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_an_address_where_nothing_listens_is_refused_at_once(protox, no_ray):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        ended = protox("evaluate", *TOY, "--address", address)
        dashboard = protox("evaluate", *TOY, "--address", f"http://{address}")
    assert ended.status == dashboard.status == 2
    assert f"Can't join the Ray cluster at {address}" in ended.err
    assert "ray job submit" in dashboard.err


def test_an_unknown_release_of_ray_is_refused_by_name(protox, no_ray, monkeypatch):
    monkeypatch.setattr(ray, "__version__", "2.610.0")
    ended = protox("evaluate", *TOY, "--workers", 1)
    assert ended.status == 2
    assert "Ray 2.610.0 is installed" in ended.err
    assert "pip install 'ray==2.61.*'" in ended.err


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "protox_ray", *map(str, arguments)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def test_help_imports_no_heavy_library():
    imported = imported_by("--help")
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numba"}


def test_a_small_run_never_imports_ray(tmp_path):
    config = pipeline_config(tmp_path, agent=AGENT, prototypes=False)
    imported = imported_by("run", config, "--out", tmp_path / "out")
    assert "protox_ray.distributed.on_demand" in imported
    assert "ray" not in imported


def test_ctrl_c_waits_for_ray_to_have_started_and_the_callers_logger_is_kept(monkeypatch, caplog):
    """An interrupt inside `ray.init` could land between a daemon's fork and its exec."""
    steps = []

    def init(*_, logging_level, **__):
        logging.getLogger("ray").setLevel(logging_level)
        signal.raise_signal(signal.SIGINT)
        steps.append("started")

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: steps.append("shut down"))
    caplog.set_level(logging.DEBUG, "ray")
    with pytest.raises(KeyboardInterrupt), session(Compute(workers=1)):
        steps.append("used")
    assert steps == ["started", "shut down"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert logging.getLogger("ray").level == logging.DEBUG


@pytest.mark.parametrize(
    "ending",
    [
        signal.SIGINT,
        pytest.param(signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, marks=pytest.mark.slow),
    ],
    ids=lambda ending: ending.name,
)
def test_a_run_ended_mid_stage_leaves_no_process(program, log, ending):
    log.hold(after=0)
    with Watched([*program, "evaluate", *TOY, *log.flags, "--seed", 1, "--workers", 1]) as run:
        wait_until(lambda: log.held() or run.process.poll() is not None)
        assert len(run.processes()) > 3
        assert os.getpriority(os.PRIO_PROCESS, log.held()[0].pid) == os.nice(0)
        run.signal(ending)
        status, _, err = run.wait()
        if ending == signal.SIGKILL:  # nothing of ours runs, and Ray's processes notice in a while
            wait_until(lambda: not run.processes())
        assert run.processes() == []
    assert "Traceback" not in err
    assert status == 130 if ending == signal.SIGINT else status != 0


@pytest.mark.slow
def test_ctrl_c_while_ray_starts_leaves_no_process(program):
    with Watched([*program, "evaluate", *TOY, "--workers", 1]) as run:
        wait_until(lambda: len(run.processes()) > 2)
        run.signal(signal.SIGINT)
        status, _, err = run.wait()
        assert run.processes() == []
    assert status == 130
    assert "Traceback" not in err


def test_only_our_own_variables_are_taken_out_of_the_environment(no_ray, monkeypatch):
    """The caller's Ray is still running, and its threads read the environment."""
    unset, removed = os.unsetenv, []
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    monkeypatch.setenv("RAY_AIR_NEW_OUTPUT", "1")
    monkeypatch.delenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", raising=False)
    monkeypatch.setattr(os, "unsetenv", lambda name: (removed.append(name.decode()), unset(name)))
    before = dict(os.environ)
    with session(Compute()):
        assert os.environ["RAY_AIR_NEW_OUTPUT"] == "0"
    assert os.environ == before
    assert "RAY_ENABLE_UV_RUN_RUNTIME_ENV" in removed
    assert not before.keys() & removed
