"""Running a command again: what is kept, what is redone, and who may write."""

import shutil
import signal
import sys

import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.runs.lock import lock
from protox_ray.storage import Location
from tests.distributed.toys import (
    ENV,
    agent_file,
    pipeline_config,
    rows,
    written_at,
)
from tests.distributed.watched import Watched

AFTER_THE_ENCODER = {"tune/best-protox", "tune/tutored", "prototypes"}
STAGES = {"trajectories", "tree", "tune/best-encoder", *AFTER_THE_ENCODER}
RESULTS = ("tree/tree.json", "prototypes/model.safetensors", "prototypes/trials.csv")

# The command line, which is killed as it is about to write the file named by its first argument.
KILLED_AT = """
import os, signal, sys
from protox_ray.cli.main import main
from protox_ray.storage import Location

def write(file, content, write=Location.write):
    if file.path.endswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    write(file, content)

Location.write = write
main(sys.argv[2:])
"""

pytestmark = pytest.mark.usefixtures("beside_the_users_code")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    config = pipeline_config(folder, agent=agent_file(folder))
    protox_ray.run(config, out=folder / "run", workers=0)
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original / "run", tmp_path / "run")


def finished(run):
    """When each stage finished."""
    times = written_at(run, "*/**/_manifest.json")
    stages = {path.parent.relative_to(run).as_posix(): time for path, time in times.items()}
    return {stage: time for stage, time in stages.items() if "_replaced" not in stage}


@pytest.fixture
def redone(original, run):
    """Runs the command again with some changes, and gives the stages that it made anew."""

    def again(**changes):
        before = finished(run)
        assert before.keys() == STAGES
        protox_ray.run(original / "run.yaml", out=run, workers=0, **changes)
        return {stage for stage, time in finished(run).items() if time != before[stage]}

    return again


def results(run):
    return [rows(run / "trajectories"), *((run / name).read_bytes() for name in RESULTS)]


def test_the_same_command_redoes_nothing(redone):
    assert redone() == set()


@pytest.mark.parametrize(
    ("changes", "stages"),
    [
        ({"tree": {"depth": 2}}, {"tree"}),
        ({"prototypes": {"play_episodes": 3}}, {"prototypes"}),
        ({"prototypes": {"per_action": 3}}, AFTER_THE_ENCODER),
        ({"prototypes": {"agent_steps": 3}}, {"tune/tutored", "prototypes"}),
        pytest.param({"record": {"steps": 150}}, STAGES - {"tree"}, marks=pytest.mark.slow),
    ],
    ids=["depth", "play_episodes", "per_action", "agent_steps", "steps"],
)
def test_a_changed_setting_redoes_only_the_stages_that_it_affects(redone, changes, stages):
    assert redone(**changes) == stages


def test_a_changed_agent_file_is_explained_anew(protox, tmp_path):
    def recorded(slope):
        subject = ("--env", ENV, "--agent", agent_file(tmp_path, slope), "--steps", 100)
        ended = protox("record", *subject, "--out", tmp_path / "out", "--workers", 0)
        assert ended.status == 0, ended.err
        return "Keeping" in ended.err, rows(tmp_path / "out")

    (_, first), same, (kept, changed) = recorded(0.3), recorded(0.3), recorded(-3)
    assert same == (True, first)
    assert not kept
    assert changed["action"] != first["action"]


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("trajectories/part-000000.parquet", "trajectories"),
        ("tree/tree.json", "tree"),
        ("tree/_manifest.json", "tree"),
        pytest.param("prototypes/model.safetensors", "prototypes", marks=pytest.mark.slow),
    ],
)
def test_a_damaged_file_is_made_again_with_its_stage_alone(redone, original, run, name, stage):
    (run / name).write_bytes((run / name).read_bytes()[:-20])
    assert redone() == {stage}
    assert results(run) == results(original / "run")


def test_a_damaged_file_is_refused_by_those_that_read_it(run):
    (part,) = (run / "trajectories").glob("*.parquet")
    tree = run / "tree" / "tree.json"
    tree.write_bytes(tree.read_bytes() + b" ")  # still good JSON
    part.unlink()
    with pytest.raises(ProtoxError, match=r"part-000000\.parquet is missing or damaged"):
        protox_ray.load_trajectories(run)
    with pytest.raises(ProtoxError, match="damaged"):
        protox_ray.load_policy(run / "tree")


def test_a_second_run_in_one_folder_is_refused_and_writes_nothing(protox, original, run):
    with lock(Location.of(run)):
        before = written_at(run, "*/**/*")
        ended = protox("run", original / "run.yaml", "--out", run, "--workers", 0, "--seed", 1)
        assert written_at(run, "*/**/*") == before
    assert ended.status == 2
    assert f"Another run is writing to {run}" in ended.err


def test_another_commands_folder_is_refused(protox, original, run):
    ended = protox("record", "--env", ENV, "--agent", original / "agent.json", "--out", run)
    assert ended.status == 2
    assert "holds the results of `protox run`" in ended.err


@pytest.mark.slow
def test_a_driver_killed_in_every_stage_in_turn_ends_with_the_same_results(tmp_path):
    config, run = pipeline_config(tmp_path), tmp_path / "killed"
    command = ["run", config, "--out", run, "--workers", 0]
    kills = {
        "agent/_next/agent.zip": set(),
        "trajectories/_manifest.json": {"agent"},
        "tree/_next/result.json": {"agent", "trajectories"},
        "best-encoder/_next/search.json": {"agent", "trajectories", "tree"},
        "prototypes/_manifest.json": STAGES - {"prototypes"} | {"agent"},
    }
    kept = {}
    for file, stages in kills.items():
        with Watched([sys.executable, "-c", KILLED_AT, file, *command]) as driver:
            status, _, err = driver.wait()
        assert status == -signal.SIGKILL, err
        assert finished(run).keys() == stages
        now = written_at(run, "*/**/_manifest.json") | written_at(run, "tune/*/checkpoints/*")
        assert kept.items() <= now.items()
        kept = now
    with pytest.raises(ProtoxError, match="finish"):
        protox_ray.load_policy(run / "prototypes")

    resumed = protox_ray.run(config, out=run, workers=0)
    assert kept.items() <= written_at(run).items()
    calm = protox_ray.run(config, out=tmp_path / "calm", workers=0)
    assert results(run) == results(tmp_path / "calm")
    assert resumed["tree"] == calm["tree"]
