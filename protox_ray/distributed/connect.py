"""Choosing the backend. Ray is imported only if it is used."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from protox_ray.distributed.backend import Backend, Compute, is_remote, local_device
from protox_ray.distributed.on_demand import OnDemand
from protox_ray.errors import ProtoxError
from protox_ray.imports import clear_abandoned_code
from protox_ray.workers import TimedMap


@contextmanager
def connect(compute: Compute, env_id: str | None = None) -> Iterator[Backend]:
    """A backend for the block. Ray starts on first use, so a finished run never waits for it."""
    if compute.workers == 0 and compute.address:
        raise ProtoxError("--workers 0 runs without Ray, so it can't be used with --address.")
    if compute.workers == 0 and compute.is_timed and not TimedMap.is_possible():
        raise ProtoxError(
            "An episode in this process can't be interrupted here, so the timeout setting can't "
            "be used with --workers 0. Give --workers 1."
        )
    if compute.device == "cuda" and (compute.workers == 0 or not is_remote(compute)):
        local_device(compute)  # refuses, unless this machine has a GPU
    clear_abandoned_code()

    def cluster() -> Backend:
        from protox_ray.distributed.cluster import ClientCluster, Cluster
        from protox_ray.distributed.session import is_client

        return (ClientCluster if is_client() else Cluster)(compute, env_id, resources)

    with ExitStack() as resources:
        if compute.workers == 0:
            yield Backend(compute)
        elif _asks_for_ray(compute):
            yield cluster()
        else:
            yield OnDemand(compute, cluster)


def _asks_for_ray(compute: Compute) -> bool:
    """A `timeout` does too: only in another process can an episode be stopped for certain."""
    return bool(
        compute.workers or compute.cluster_address or compute.is_timed or is_remote(compute)
    )
