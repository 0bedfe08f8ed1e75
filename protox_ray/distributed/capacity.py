"""What a cluster has now, and what its autoscaler can add."""

from collections.abc import Container, Mapping
from typing import Any, Self

import ray
from pydantic import Field

from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.settings import Settings


class Ceiling(Settings):
    """What the cluster can grow to. Ray doesn't tell a job, so the cluster's file does.

    Attributes:
        cpus: `PROTOX_CLUSTER_CPUS`.
        gpus: `PROTOX_CLUSTER_GPUS`.
    """

    cpus: int = Field(0, ge=0, le=100_000)
    gpus: int = Field(0, ge=0)

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Self:
        names = {key: f"PROTOX_CLUSTER_{key.upper()}" for key in cls.model_fields}
        given = {key: environment[name] for key, name in names.items() if environment.get(name)}
        return cls.parse(given, " or ".join(names.values()))


def live_nodes() -> dict[str, dict[str, Any]]:
    """Each node's resources, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def live_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def starved(wanted: Container[str], timeout: float) -> ProtoxError:
    """The error for resources that were waited for in vain."""
    return ProtoxError(
        f"No {'GPU' if 'GPU' in wanted else 'CPU'} of the cluster came free in {timeout:g} s. "
        "Free one, add a node, or wait longer with --set timeout=SECONDS."
    )


def wait_for_a_cpu(pin: dict[str, float], timeout: float) -> None:
    """Return once a task could run, for Ray Data, which would wait for that without end."""
    probe = _nothing.options(resources=pin).remote()
    if not ray.wait([probe], timeout=timeout)[0]:
        ray.cancel(probe)
        raise starved({"CPU"}, timeout)


@ray.remote(num_cpus=1)
def _nothing() -> None:
    pass


def warn_of_unusable_gpu(where: str) -> None:
    """Ray also counts Apple's GPUs, and those that the installed torch wasn't built for."""
    log.warning(
        "Ray counts a GPU on %s, but torch can't use it through CUDA, so the CPU trains instead. "
        "Install a torch that suits the GPU and its driver, or give --device cpu.",
        where,
    )
