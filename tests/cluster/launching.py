"""Ray's own `ray up` and autoscalers, on a mocked AWS and on machines that only take notes.

`python -m tests.cluster.launching FILE WORKERS` leaves what happened in `~/launch.json`. It is a
program of its own because the autoscalers' threads can't be stopped, and must never outlive the
mocks: these are never undone.
"""

import json
import os
import re
import socket
import sys
import time
import traceback
from collections import defaultdict
from pathlib import Path
from unittest.mock import Mock

import boto3
from moto import mock_aws
from ray.autoscaler._private import commands, providers
from ray.autoscaler._private.autoscaler import StandardAutoscaler
from ray.autoscaler._private.command_runner import SSHCommandRunner
from ray.autoscaler._private.load_metrics import LoadMetrics
from ray.autoscaler.v2.autoscaler import Autoscaler
from ray.autoscaler.v2.instance_manager.config import FileConfigReader
from ray.core.generated.autoscaler_pb2 import GetClusterResourceStateReply, NodeStatus

PATIENCE = 60
# What the tasks that wait on the new cluster ask for.
WANTED = ({"CPU": 16}, {"CPU": 1, "GPU": 1})
# What a machine answers to the commands whose output Ray reads.
ANSWERS = {
    "command -v docker": "/usr/bin/docker",
    "printenv HOME": "/home/ray",
    ".Config.Env": '["HOME=/home/ray"]',
    "/proc/meminfo": "MemAvailable: 16000000 kB",
}

# Each machine's commands, by its id. The head comes first.
told = defaultdict(list)


def run_over_ssh(runner, command, *_, **__):
    """The home folder stands for the head's too, and so gets the files that are sent there."""
    line = " ".join(command)
    told[runner.node_id].append(line)
    if command[0] == "rsync" and "ray_bootstrap" in command[-1] and len(told) == 1:
        (Path.home() / Path(command[-1]).name).write_bytes(Path(command[-2]).read_bytes())
    return next((text for key, text in ANSWERS.items() if key in line), "").encode()


def started_workers():
    return [node for node in list(told) if any("ray start --address" in c for c in told[node])]


def heads_autoscaler():
    """One round of the autoscaler that the head was told to start."""
    ((head, lines),) = told.items()
    (start,) = (line for line in lines if "ray start --head" in line)
    config = str(Path.home() / "ray_bootstrap_config.yaml")
    if re.findall(r"RAY_enable_autoscaler_v2=(\d)", start)[-1] == "0":
        return StandardAutoscaler(config, LoadMetrics(), Mock(), update_interval_s=0).update
    reply = GetClusterResourceStateReply()
    state = reply.cluster_resource_state
    state.node_states.add(
        node_id=b"head",
        instance_id=head,
        ray_node_type_name=re.search(r"RAY_NODE_TYPE_NAME=([\w.]+)", start)[1],
        status=NodeStatus.RUNNING,
        total_resources={"node:__internal_head__": 1},
    )
    for resources in WANTED:
        state.pending_resource_requests.add(request={"resources_bundle": resources}, count=1)
    gcs = Mock(address="127.0.0.1:6379", get_cluster_resource_state=reply.SerializeToString)
    return Autoscaler("test", FileConfigReader(config), gcs).update_autoscaling_state


def describe(instance):
    """An EC2 instance's type and image, its role, and the statements written into that role."""
    iam = boto3.client("iam")
    name = instance["IamInstanceProfile"]["Arn"].rpartition("/")[2]
    (role,) = iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]
    policies = (
        iam.get_role_policy(RoleName=role["RoleName"], PolicyName=policy)["PolicyDocument"]
        for policy in iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
    )
    statements = [statement for policy in policies for statement in policy["Statement"]]
    kind, image = instance["InstanceType"], instance["ImageId"]
    return {"type": kind, "image": image, "role": role["Arn"], "statements": statements}


def launch(file, workers):
    on_aws = file.stem == "aws"
    if on_aws:
        boto3.client("cloudformation").create_stack(
            StackName="protox",
            TemplateBody=file.with_stem("aws-roles").read_text(),
            Parameters=[{"ParameterKey": "Bucket", "ParameterValue": "your-bucket"}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
    commands.create_or_update_cluster(str(file), None, None, False, False, True, None, True)

    providers._clear_provider_cache()  # the head knows only what it was sent
    os.environ["RAY_TMPDIR"] = str(Path.home() / "head")
    update, deadline = heads_autoscaler(), time.monotonic() + PATIENCE
    while len(started_workers()) < workers and time.monotonic() < deadline:
        update()
        time.sleep(0.1)
    groups = boto3.client("ec2").describe_instances()["Reservations"] if on_aws else ()
    instances = {i["InstanceId"]: describe(i) for group in groups for i in group["Instances"]}
    return {"told": told, "workers": started_workers(), "instances": instances}


if __name__ == "__main__":
    try:
        socket.socket.connect = socket.getaddrinfo = Mock(side_effect=AssertionError("network"))
        SSHCommandRunner._run_helper = run_over_ssh
        mock_aws().start()
        outcome = launch(Path(sys.argv[1]), int(sys.argv[2]))
        (Path.home() / "launch.json").write_text(json.dumps(outcome))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
