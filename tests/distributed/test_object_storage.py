"""Runs in a bucket, on an S3 server that the test starts on loopback."""

import boto3
import pytest
from moto.server import ThreadedMotoServer
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

import protox_ray
from protox_ray import ProtoxError
from protox_ray.runs.lock import LOCK, lock
from protox_ray.storage import Location
from tests.distributed.toys import TOY, pipeline_config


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
