"""What all tests share. Nothing here lets a test write outside its folder or leave loopback."""

import logging
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from protox_ray.cli.main import main
from protox_ray.progress import log

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Or torch's idle threads spin, and take the cores from the tests that run beside them.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ.pop("RAY_ADDRESS", None)
# A shell's background jobs ignore Ctrl-C, and pass that on to the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _storage(tmp_path_factory):
    os.environ["PROTOX_STORAGE"] = str(tmp_path_factory.mktemp("storage"))


@pytest.fixture(autouse=True)
def _log_level():
    """The command line raises it for good, whichever test or fixture ran that before."""
    log.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def shared():
    """The folder of public agents and demonstrations, which a clone doesn't have."""
    folder = Path(os.environ.get("PROTOX_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("set PROTOX_SHARED to the folder of public agents and demonstrations")
    return folder


@pytest.fixture(scope="module")
def cluster():
    """One private Ray cluster of two CPUs for a module's tests. Commands join it."""
    from protox_ray.distributed.backend import Compute
    from protox_ray.distributed.session import session

    with session(Compute(workers=2)):
        yield


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def protox(capsys):
    """Runs the command line in this process: `protox("evaluate", "--env", "CartPole-v1", …)`."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def program():
    """The command line as a program of its own, for `subprocess`."""
    return [sys.executable, "-m", "protox_ray"]
