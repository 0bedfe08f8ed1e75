"""Tiny runs of the toy task, and ways to watch and interrupt them."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import ray
import yaml

from tests.toys import named, stump

BESIDE_DRIVER = Path(__file__).parent / "beside_driver"
# It only ends a test that hangs, so it leaves room for a machine that is busy with other work.
PATIENCE = 900

ENV, AGENT = "toy_task:Dot-v0", "toy_task:act"
TOY = ("--env", ENV, "--agent", AGENT)
TREE = {
    "samples": 300,
    "rounds": 2,
    "round_samples": 50,
    "candidates": 3,
    "attempts": 1,
    "select_episodes": 4,
    "test_episodes": 30,
}
TRAIN = {
    "steps": 512,
    "checkpoints": 1,
    "hyperparameters": {"n_steps": 32, "batch_size": 32, "n_epochs": 2},
}
PROTOTYPES = {"encoder_steps": 2, "projections": 1, "per_action": 2, "play_episodes": 2}


def sets(**settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def write_yaml(path, **content):
    path.write_text(yaml.safe_dump(content))
    return path


def agent_file(folder, slope=0.3):
    """The toy agent as a file. Unlike a function, a file can be seen not to have changed."""
    file = folder / "agent.json"
    file.write_bytes(named(stump([1.0, -slope], 0, 0, 1), ("x0", "x1"), ("0", "1")).dumps())
    return str(file)


def pipeline_config(folder, **changes):
    """Every stage, with two trials in each search. Without an `agent`, one is trained."""
    spaces = {
        "encoder": {"margin_near": {"uniform": [1, 3]}},
        "protox": {"separation": {"loguniform": [1e-4, 1e-2]}},
    }
    files = {
        f"{target}_space": str(
            write_yaml(folder / f"{target}.yaml", target=target, samples=2, space=space)
        )
        for target, space in spaces.items()
    }
    config = {"env": ENV, "record": {"steps": 200}, "tree": TREE | {"depth": 1}}
    if "agent" not in changes:
        config["train"] = TRAIN
    return write_yaml(folder / "run.yaml", **config | {"prototypes": PROTOTYPES | files} | changes)


def rows(folder):
    """A recording as it is stored."""
    return pa.concat_tables(pq.read_table(part) for part in sorted(folder.glob("*.parquet")))


def written_at(folder, pattern="**/*"):
    """When each file was last written."""
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern) if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return found


@contextmanager
def all_cpus_taken():
    """Another job holds both CPUs of the `cluster` fixture."""
    hog = ray.util.placement_group([{"CPU": 2}])
    ray.get(hog.ready())
    try:
        yield
    finally:
        ray.util.remove_placement_group(hog)
        wait_until(lambda: ray.available_resources().get("CPU") == 2)


@contextmanager
def meanwhile(condition, act):
    """While the block runs, wait for `condition` and then call `act`."""

    def wait_and_act():
        wait_until(lambda: condition() or ended)
        assert not ended, "the block ended before the condition came true"
        act()

    ended = False
    with ThreadPoolExecutor(1) as thread:
        acting = thread.submit(wait_and_act)
        try:
            yield
        finally:
            ended = True
        acting.result()


class Noted(NamedTuple):
    pid: int
    node: str
    seed: int


class EpisodeLog:
    """The other end of the toy environment's `log`."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self.env = {"id": ENV, "args": {"log": str(folder)}}
        self.flags = ("--env-arg", f"log={folder}")

    def episodes(self, name="episodes"):
        file = self._folder / name
        lines = file.read_text().splitlines() if file.exists() else ()
        return [Noted(int(pid), node, int(seed)) for pid, node, seed in map(str.split, lines)]

    def held(self):
        return self.episodes("held")

    def hold(self, after):
        (self._folder / "hold").write_text(str(after))

    def release(self):
        (self._folder / "hold").unlink(missing_ok=True)

    @contextmanager
    def meanwhile(self, after, interfere):
        """Hold the block's episodes after so many, call `interfere`, and let them go on."""

        def act():
            try:
                interfere()
            finally:
                self.release()

        (self._folder / "held").unlink(missing_ok=True)
        self.hold(after)
        with meanwhile(self.held, act):
            yield
