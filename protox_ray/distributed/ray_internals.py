"""The only module that touches Ray's private parts, which may change with any release."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ray

from protox_ray.errors import ProtoxError

# The releases whose source was read. To add one, run `tests/distributed/test_local_run.py` on it.
KNOWN_RELEASES = ("2.61",)
SCHEDULER_PAUSE_SECONDS = 0.005


@contextmanager
def confined() -> Iterator[None]:
    """A head that starts in the block keeps to this machine, in ways that no setting offers.

    It listens on loopback, although Ray was imported before its environment said so, and takes its
    token from the environment as it is now. It does without the dashboard's server, which starts
    even with no dashboard, and asks three cloud metadata services where it runs. Nor does it start
    an autoscaler or a forwarder of logs, which would have nothing to do but take the workers' time.
    """
    if ".".join(ray.__version__.split(".")[:2]) not in KNOWN_RELEASES:
        raise ProtoxError(
            f"Ray {ray.__version__} is installed, and protox knows how to keep a cluster on this "
            f"machine only with Ray {' or '.join(KNOWN_RELEASES)}. Run pip install "
            f"'ray=={KNOWN_RELEASES[-1]}.*', join a cluster with --address, or use --workers 0."
        )
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._raylet import AuthenticationTokenLoader

    with (
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_monitor"),
        patch.object(Node, "start_log_monitor"),
    ):
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield
        finally:
            AuthenticationTokenLoader.instance().reset_cache()


def pausing_callback() -> type:
    """A callback that makes Ray Data's scheduler pause after each of its steps.

    While its reader is behind, the scheduler has no task to wait for, and its thread spins. The
    reader must then win back the interpreter's lock after each hash or write, which is very slow.
    """
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class Pause(ExecutionCallback):
        def on_execution_step(self, executor: object) -> None:
            time.sleep(SCHEDULER_PAUSE_SECONDS)

    return Pause
