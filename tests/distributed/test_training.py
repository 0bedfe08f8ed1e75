"""One training run on a worker."""

import os
import time
from functools import partial

import pytest

from protox_ray import ProtoxError
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.storage import Location

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def train(tmp_path):
    """Runs a training function, and gives its result, its progress and the files that came."""

    def call(function, small=True, **compute):
        progress, root = [], tmp_path / "driver"
        with connect(Compute(**compute)) as backend:
            result = backend.train(function, [root / "a", root / "b"], progress.append, small=small)
        files = {name: (root / name).read_text() for name in Location.of(root).files()}
        return result, sum(progress), files

    return call


@pytest.mark.parametrize("workers", [0, 1])
def test_files_progress_and_the_result_come_back(train, workers):
    def work(device, folders, advance):
        for folder, name in zip(folders, ("deep/model", "curve"), strict=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(device)
            advance(2)
        return os.getpid()

    pid, progress, files = train(work, workers=workers)
    assert (pid == os.getpid()) == (workers == 0)
    assert (progress, files) == (4, {"a/deep/model": "cpu", "b/curve": "cpu"})


@pytest.mark.slow
def test_after_a_death_training_starts_over_and_leaves_nothing_of_the_first_try(train, tmp_path):
    def work(device, folders, advance):
        first = not (tmp_path / "tried").exists()
        (tmp_path / "tried").touch()
        (folders[0] / ("first" if first else "second")).write_text("whole")
        while first and not (tmp_path / "driver" / "a" / "first").exists():
            advance(1)
            time.sleep(0.05)
        if first:
            os._exit(1)
        advance(7)

    assert train(work) == (None, 7, {"a/second": "whole"})


@pytest.mark.slow
def test_a_refusal_on_the_worker_reads_as_it_would_here(train):
    def refuse(message, *_):
        raise ProtoxError(message)

    with pytest.raises(ProtoxError, match=r"^Training failed\.$"):
        train(partial(refuse, "Training failed."))


def test_cuda_is_refused_where_no_node_has_a_gpu(train, monkeypatch):
    monkeypatch.setattr("protox_ray.distributed.cluster.live_nodes", lambda: {"n": {"CPU": 2}})
    with pytest.raises(ProtoxError, match="the cluster has no GPU for training"):
        train(print, small=False, device="cuda")
