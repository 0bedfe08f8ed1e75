"""The `ray up` files, launched by Ray itself on a mocked AWS and mocked SSH."""

import json
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ray.autoscaler.sdk import get_docker_host_mount_location

ROOT = Path(__file__).parents[2]


def read(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


def launch(name, workers, home):
    """What `tests.cluster.launching` saw. It has no credential of the user's, and no `ssh`."""
    (home / ".ssh").mkdir()
    (home / ".ssh" / "protox").touch()
    environment = {
        **dict.fromkeys(("HOME", "RAY_TMPDIR", "PATH"), str(home)),
        "AWS_DEFAULT_REGION": read("aws")["provider"]["region"],
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    file = ROOT / "cluster" / f"{name}.yaml"
    command = [sys.executable, "-m", "tests.cluster.launching", file, str(workers)]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    outcome = json.loads((home / "launch.json").read_text())
    return SimpleNamespace(head=next(iter(outcome["told"])), **outcome)


def in_order(commands, *steps):
    """Whether each step's words were told, and first in this order."""
    times = [[words in command for command in commands].index(True) for words in steps]
    return times == sorted(times)


def test_on_premises_starts_every_listed_machine_with_a_token_that_it_can_read(tmp_path):
    config = read("on-premises")
    listed = config["provider"]["worker_ips"]
    cluster = launch("on-premises", len(listed), tmp_path)
    assert sorted(cluster.workers) == listed
    private = f"chmod 700 {get_docker_host_mount_location(config['cluster_name'])}"
    for commands in cluster.told.values():
        assert in_order(commands, "/.ray/auth_token", private, "chmod g+r", "ray start")


@pytest.mark.parametrize(("readable", "asked"), [(True, ""), (False, "chgrp 100\nchmod g+r\n")])
def test_only_a_token_that_cant_be_read_is_opened_to_the_containers_group(
    tmp_path, readable, asked
):
    if readable:  # root can read any file that exists
        (tmp_path / ".ray").mkdir()
        (tmp_path / ".ray" / "auth_token").touch()
    stubs = 'sudo() { echo "$1 $2"; }; id() { echo 100; }; '
    command = ["bash", "-c", stubs + read("on-premises")["head_start_ray_commands"][0]]
    assert subprocess.check_output(command, env={"HOME": tmp_path}, text=True) == asked


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    return launch("aws", 2, tmp_path_factory.mktemp("home"))


def may(instance, action, resource):
    """Whether a policy written into the machine's role allows it. moto enforces none."""
    return any(
        f'"{action}"' in json.dumps(rule["Action"]) and fnmatch(resource, rule["Resource"])
        for rule in instance["statements"]
        if rule["Effect"] == "Allow"
    )


@pytest.mark.slow
def test_aws_starts_a_worker_of_each_kind_on_an_image_that_we_chose(aws):
    assert {aws.instances[node]["type"] for node in aws.workers} == {"m6i.4xlarge", "g5.xlarge"}
    (image,) = {instance["image"] for instance in aws.instances.values()}
    parameter = "arn:aws:ssm:us-west-2::parameter" + image.removeprefix("resolve:ssm:")
    assert may(aws.instances[aws.head], "ssm:GetParameters", parameter)


@pytest.mark.slow
def test_the_head_may_hand_workers_their_role_and_they_may_not(aws):
    assert aws.workers
    for worker in map(aws.instances.get, aws.workers):
        assert may(aws.instances[aws.head], "iam:PassRole", worker["role"])
        assert not may(worker, "iam:PassRole", worker["role"])


@pytest.mark.slow
def test_every_aws_machine_can_pull_the_image_and_use_the_bucket(aws):
    registry = read("aws")["docker"]["image"].partition("/")[0]
    for node in (aws.head, *aws.workers):
        assert in_order(aws.told[node], f"--password-stdin {registry}", "docker pull")
        instance = aws.instances[node]
        assert may(instance, "ecr:GetAuthorizationToken", "*")
        assert may(instance, "s3:PutObject", "arn:aws:s3:::your-bucket/protox/run")
        assert not may(instance, "s3:PutObject", "arn:aws:s3:::another/protox/run")
