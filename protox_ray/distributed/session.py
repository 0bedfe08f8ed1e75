"""Joining a Ray cluster, or starting a private one that stays on this machine."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader

from protox_ray.distributed.backend import Compute
from protox_ray.errors import ProtoxError, failing_as

_QUIET = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DATA_PARQUET_FOOTER_NUM_ACTORS": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # we write the curves and the table ourselves
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # or Ray reports, once, that it won't report
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and look up no public route
    "no_grpc_proxy": "127.0.0.1,localhost,::1",  # or metrics go by way of the user's `http_proxy`
    # Or each part of a recording is written by a new process, which must import Ray Data first.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
    # Ray's default of 15 leaves workers a thirtieth of a CPU beside any other busy program.
    "RAY_worker_niceness": "0",
}
_OPTIONS = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def session(compute: Compute) -> Iterator[None]:
    """Be connected for the block. A connection that the caller made is used, and left open."""
    address = compute.address or os.environ.get("RAY_ADDRESS")
    with patch.dict(os.environ, _QUIET):
        if ray.is_initialized():
            yield
        elif address and address != "local":
            with _joined(address):
                yield
        else:
            with _private(compute.workers):
                yield


def is_remote(compute: Compute) -> bool:
    """Whether the cluster is one that we don't start ourselves."""
    address = compute.address or os.environ.get("RAY_ADDRESS") or "local"
    return ray.is_initialized() or address != "local"


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise ProtoxError(
            f"Can't join {address}: give the head's host:port from a node of the cluster, or send "
            "the command there with `ray job submit`."
        )
    with failing_as(f"Can't join the Ray cluster at {address}"):
        if address != "auto":  # Ray itself would keep trying for many minutes
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 6379), timeout=10).close()
        ray.init(address, **_OPTIONS)
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def on_loopback() -> Iterator[None]:
    """A cluster started in the block has a token of its own, and talks to this machine alone.

    Even without a dashboard, a head starts the dashboard's server, for usage statistics alone. It
    asks three cloud metadata services where it runs and no setting stops that, so it isn't started.
    """
    with (
        patch.dict(os.environ, _PRIVATE, RAY_AUTH_TOKEN=secrets.token_hex(32)),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # read when Ray was imported
        patch.object(Node, "start_api_server"),
    ):
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield
        finally:
            AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _private(workers: int | None) -> Iterator[None]:
    """A cluster of our own, which ends with the block."""
    before = set(psutil.Process().children())
    daemons: set[psutil.Process] = set()
    with on_loopback():
        try:
            try:
                with failing_as("Can't start Ray; --workers 0 runs without it"):
                    ray.init("local", num_cpus=workers, include_dashboard=False, **_OPTIONS)
            finally:
                daemons = set(psutil.Process().children()) - before
            yield
        finally:
            _shut_down(daemons)


def _shut_down(daemons: set[psutil.Process]) -> None:
    """Ray's own shutdown returns while workers are still leaving; this waits for the last."""
    processes = list(daemons)
    for daemon in daemons:
        with suppress(psutil.Error):
            processes += daemon.children(recursive=True)
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=2)
