"""Runs in a bucket, on an S3 server that the test starts on loopback."""

import os
import socket

import boto3
import pytest
from moto.server import ThreadedMotoServer
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

import protox_ray
from protox_ray import ProtoxError
from protox_ray.runs.lock import LOCK, lock
from protox_ray.storage import Location
from tests.distributed.toys import BESIDE_DRIVER, TOY, pipeline_config

SECRET = "opensesame"


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    variables = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        for name, value in variables.items():
            patch.setenv(name, value)
        client = boto3.session.Session().client("s3")
        client.create_bucket(Bucket="runs")
        yield client
    server.stop()


@pytest.fixture(autouse=True)
def _short_lease(monkeypatch):
    monkeypatch.setattr("protox_ray.runs.lock.LEASE_SECONDS", 2)


def objects(s3, prefix):
    """Each object's content hash, by its name under `prefix`."""
    listed = s3.list_objects_v2(Bucket="runs", Prefix=prefix).get("Contents", ())
    return {entry["Key"].removeprefix(prefix): entry["ETag"] for entry in listed}


@pytest.mark.slow
def test_a_whole_run_on_one_cpu_goes_to_the_bucket_and_resumes_there(
    s3, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("PROTOX_STORAGE", "s3://runs/whole")
    config = pipeline_config(tmp_path)
    result = protox_ray.run(config, workers=1)

    assert result.folder.startswith("s3://runs/whole/run-")
    prefix = result.folder.removeprefix("s3://runs/") + "/"
    stored = objects(s3, prefix)
    assert {"report.html", "tree/policy.py", "prototypes/model.safetensors"} <= stored.keys()
    assert [name for name in stored if "_next/" in name or name == LOCK] == []
    actions = protox_ray.predict(f"{result.folder}/prototypes", result.folder)
    assert len(actions) == 200
    with (Location.of(result.folder) / "tensorboard").reading_locally() as events:
        curves = EventMultiplexer().AddRunsFromDirectory(str(events))
        curves.Reload()
    drawn = {run.partition("/")[0] for run in curves.PluginRunToTagToContent("scalars")}
    assert drawn == {"agent", "tree", "encoder", "protox"}

    caplog.set_level("INFO", "protox_ray")
    again = protox_ray.run(config, out=result.folder, workers=0, prototypes=False)
    assert again["tree"] == result["tree"]
    assert caplog.text.count("Keeping the finished results") == 2  # the agent and the tree


@pytest.fixture
def private_store(s3, monkeypatch):
    """A URI that names the server and logs in. The defaults lead to a port that refuses."""
    endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        options = f"endpoint_override={endpoint}&scheme=http&region=us-east-1"
        yield lambda path: f"s3://minio:{SECRET}@runs/{path}?{options}"


def test_a_place_that_went_through_text_keeps_its_server_and_its_login(s3, private_store):
    file = Location.of(private_store("my%20run")) / "50% done?.txt"
    assert SECRET not in f"{file} {file!r}"
    again = Location.of(str(file))
    assert again == file
    assert again.filesystem.equals(file.filesystem)
    again.write(b"here")
    assert list(objects(s3, "my run/")) == ["50% done?.txt"]


@pytest.mark.slow
def test_a_run_stays_on_the_server_that_its_uri_names_and_shows_no_secret(
    s3, private_store, protox, tmp_path, monkeypatch
):
    monkeypatch.chdir(BESIDE_DRIVER)
    monkeypatch.setenv("PROTOX_STORAGE", private_store("private"))
    whole = ("run", pipeline_config(tmp_path), "--out", private_store("private/run"))
    data, agent = (private_store(f"private/run/{name}") for name in ("trajectories", "agent"))
    for command in (
        (*whole, "--workers", 1),
        (*whole, "--set", "prototypes=false", "--set", "tree.depth=2", "--workers", 0),
        ("tree", "--data", data, "--depth", 1, "--workers", 0),
        ("record", "--env", TOY[1], "--agent", agent, "--steps", 1, "--workers", 0),
    ):
        ended = protox(*command)
        assert ended.status == 0, ended.err
        assert SECRET not in ended.out + ended.err
    stored = Location.of(private_store("private"))
    assert "run/tree/_replaced/1/tree.json" in stored.files()
    assert [n for n in stored.files() if SECRET.encode() in n.encode() + (stored / n).read()] == []


def test_a_bucket_that_doesnt_exist_is_named(s3, protox):
    ended = protox("record", *TOY, "--out", "s3://no-such-bucket/run", "--workers", 0)
    assert ended.status == 2
    assert "s3://no-such-bucket/run" in ended.err


def test_a_second_run_is_refused_until_the_first_ends(s3):
    folder = Location.of("s3://runs/contested")
    with lock(folder):
        with pytest.raises(ProtoxError, match="Another run is writing to s3://runs/contested"):
            lock(folder).__enter__()
        assert list(objects(s3, "contested/")) == [LOCK]
    assert LOCK not in objects(s3, "contested/")


def test_the_lock_of_a_killed_run_is_taken_over(s3):
    folder = Location.of("s3://runs/abandoned")
    (folder / LOCK).write(b"never renewed")
    with lock(folder):
        assert (folder / LOCK).read() != b"never renewed"
