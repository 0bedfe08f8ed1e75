"""Joining a Ray cluster, or starting a private one that stays on this machine."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import ray
import ray.util.client

from protox_ray.distributed.backend import Compute
from protox_ray.distributed.ray_internals import confined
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
    # There is no dashboard to show these, and gathering them takes the workers' time.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
_OPTIONS = {"logging_level": logging.ERROR, "logging_format": None, "log_to_driver": False}


@contextmanager
def session(compute: Compute) -> Iterator[None]:
    """Be connected for the block. A connection that the caller made is used, and left open."""
    address = compute.cluster_address
    with _environment(_QUIET):
        if ray.is_initialized():
            yield
        elif address and address != "local":
            with only_logging("ray", logging.ERROR), _joined(address):
                yield
        else:
            with only_logging("ray", logging.ERROR), _private(compute.workers):
                yield


def is_client() -> bool:
    """Whether the caller connected with `ray.init("ray://…")`, and so isn't on any node."""
    return ray.util.client.ray.is_connected()


@contextmanager
def only_logging(name: str, level: int) -> Iterator[None]:
    """Hold one of Ray's loggers at `level` for the block, and then give the caller's level back."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set these for the block.

    `patch.dict` ends by emptying and refilling the environment, which can crash a thread of Ray's
    that is reading it.
    """
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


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
    """A cluster started in the block has a token of its own, and talks to this machine alone."""
    with _environment(_PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}), confined():
        yield


@contextmanager
def _private(workers: int | None) -> Iterator[None]:
    """A cluster of our own, which ends with the block."""
    before = set(psutil.Process().children())
    daemons: set[psutil.Process] = set()
    with on_loopback():
        try:
            try:
                with _ctrl_c_put_off(), failing_as("Can't start Ray; --workers 0 runs without it"):
                    ray.init("local", num_cpus=workers, include_dashboard=False, **_OPTIONS)
            finally:
                daemons = set(psutil.Process().children()) - before
            yield
        finally:
            _shut_down(daemons)


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """A first Ctrl-C takes effect when the block ends, and a second at once.

    Ray runs Python between forking a daemon and executing it. An interrupt there is printed as a
    traceback by the child, or swallowed by the parent's fork hooks.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pressed = False

    def note(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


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
