"""The files in `cluster/`, checked without launching anything."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from protox_ray.distributed.capacity import Ceiling

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DOCKERFILE = (ROOT / "cluster" / "Dockerfile").read_text()
launchers = pytest.mark.parametrize("name", ["aws", "on-premises"])

# No Python package holds KubeRay's schema. These fields are from its types in `apis/ray/v1`.
KUBERAY_FIELDS = {
    "job": "entrypoint runtimeEnvYAML submissionMode backoffLimit activeDeadlineSeconds "
    "shutdownAfterJobFinishes ttlSecondsAfterFinished submitterPodTemplate rayClusterSpec",
    "cluster": "rayVersion authOptions enableInTreeAutoscaling autoscalerOptions headGroupSpec "
    "workerGroupSpecs",
    "autoscaler": "idleTimeoutSeconds upscalingMode version resources",
    "head": "serviceType enableIngress rayStartParams template",
    "workers": "groupName replicas minReplicas maxReplicas rayStartParams template",
}


def read(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


def launcher(name):
    """A `ray up` file with Ray's defaults filled in."""
    return prepare_config(read(name))


def start_options(config, role):
    """The options of `ray start`, as Ray's own parser reads them."""
    (command,) = (c for c in config[f"{role}_start_ray_commands"] if "ray start" in c)
    return start.make_context("start", shlex.split(command.partition("ray start")[2])).params


def environment(config):
    options = config["docker"]["run_options"]
    return dict(o.removeprefix("--env ").split("=", 1) for o in options if o.startswith("--env "))


@pytest.fixture
def rayjob():
    return read("rayjob")


def pods(rayjob):
    cluster = rayjob["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [group["template"]["spec"] for group in groups]


def containers(rayjob):
    return [container for pod in pods(rayjob) for container in pod["containers"]]


def check_roles(node_types, head, variables):
    """The head computes nothing, workers scale from zero, and jobs are told how far they can."""
    assert node_types.pop(head)["resources"].get("CPU", 0) == 0
    assert {node["min_workers"] for node in node_types.values()} == {0}
    rollouts, trainers = node_types["rollouts"], node_types["trainers"]
    assert "GPU" not in rollouts["resources"]
    assert Ceiling.read(variables) == Ceiling(
        cpus=rollouts["max_workers"] * rollouts["resources"]["CPU"],
        gpus=trainers["max_workers"] * trainers["resources"]["GPU"],
    )


@launchers
def test_a_launcher_file_fits_rays_schema(name):
    validate_config(launcher(name))


@launchers
def test_a_launched_cluster_wants_a_token_and_keeps_its_dashboard_private(name):
    config = launcher(name)
    assert config["auth_mode"] == "token"
    assert start_options(config, "head")["dashboard_host"] == "127.0.0.1"
    assert start_options(config, "worker")["address"] == "$RAY_HEAD_IP:6379"


@launchers
def test_none_of_rays_default_installs_is_inherited(name):
    config = launcher(name)
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []


def test_aws_scales_from_zero():
    config = launcher("aws")
    workers = [node for name, node in config["available_node_types"].items() if name != "head"]
    assert config["max_workers"] == sum(node["max_workers"] for node in workers)
    assert environment(config)["PROTOX_STORAGE"].startswith("s3://")
    check_roles(config["available_node_types"], config["head_node_type"], environment(config))


def test_on_premises_runs_are_stored_on_the_shared_mount():
    config = launcher("on-premises")
    (volume,) = (o for o in config["docker"]["run_options"] if o.startswith("--volume"))
    assert volume.rpartition(":")[2] == environment(config)["PROTOX_STORAGE"]
    assert start_options(config, "head")["num_cpus"] == 0


def test_the_rayjob_has_only_fields_that_kuberay_knows(rayjob):
    assert (rayjob["apiVersion"], rayjob["kind"]) == ("ray.io/v1", "RayJob")
    cluster = rayjob["spec"]["rayClusterSpec"]
    sections = [
        ("job", rayjob["spec"]),
        ("cluster", cluster),
        ("autoscaler", cluster["autoscalerOptions"]),
        ("head", cluster["headGroupSpec"]),
        *(("workers", group) for group in cluster["workerGroupSpecs"]),
    ]
    for kind, section in sections:
        assert section.keys() <= set(KUBERAY_FIELDS[kind].split())


def test_rays_autoscaler_reads_the_rayjob_and_scales_it_from_zero(rayjob):
    spec = rayjob["spec"]["rayClusterSpec"]
    assert spec["enableInTreeAutoscaling"]
    config = _derive_autoscaling_config_from_ray_cr(
        {"metadata": {"name": "protox", "namespace": "default"}, "spec": spec}
    )
    head, *workers = ({v["name"]: v["value"] for v in c["env"]} for c in containers(rayjob))
    assert workers == [head, head]
    assert head["PROTOX_STORAGE"].startswith("s3://")
    check_roles(config["available_node_types"], config["head_node_type"], head)


def test_the_rayjob_wants_a_token_and_keeps_its_dashboard_private(rayjob):
    cluster = rayjob["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    head = cluster["headGroupSpec"]
    assert (head["serviceType"], head["enableIngress"]) == ("ClusterIP", False)


def test_every_pod_of_the_rayjob_can_log_in_to_the_registry(rayjob):
    for pod in (rayjob["spec"]["submitterPodTemplate"]["spec"], *pods(rayjob)):
        assert pod["imagePullSecrets"] == [{"name": "protox-registry"}]


def test_every_file_names_one_image_with_a_version_of_ray_that_we_support(rayjob):
    images = {read(name)["docker"]["image"] for name in ("aws", "on-premises")}
    images |= {container["image"] for container in containers(rayjob)}
    assert {image.rpartition("/")[2] for image in images} == {f"protox-ray:{PROJECT['version']}"}
    (version,) = {
        re.search(r"FROM rayproject/ray:([\d.]+)", DOCKERFILE)[1],
        re.search(r"ray==([\d.]+)", DOCKERFILE)[1],
        rayjob["spec"]["rayClusterSpec"]["rayVersion"],
    }
    (ray,) = (r for r in map(Requirement, PROJECT["dependencies"]) if r.name == "ray")
    assert version in ray.specifier


def test_the_image_holds_what_the_build_and_the_rayjob_need(rayjob):
    lines = re.findall(r"^COPY --chown=ray (.+) \S+$", DOCKERFILE, re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    assert {"pyproject.toml", PROJECT["readme"], "protox_ray"} <= copied
    assert all((ROOT / name).exists() for name in copied)
    folder = re.search(r"^WORKDIR (.+)$", DOCKERFILE, re.MULTILINE)[1]
    script = Path(rayjob["spec"]["entrypoint"].split()[1]).relative_to(folder)
    assert script.parts[0] in copied
    assert (ROOT / script).is_file()
