"""Frames passing through Ray Data."""

import gc
import logging
import os
import time
import warnings
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

import protox_ray
from protox_ray import ProtoxError
from protox_ray.distributed import datasets
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.distributed.ray_internals import SCHEDULER_PAUSE_SECONDS
from protox_ray.storage import Location
from tests.distributed.toys import AGENT, ENV, all_cpus_taken, rows

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr("protox_ray.rollouts.recording.STEPS_PER_PART", 50)
    folder = protox_ray.record(ENV, AGENT, out=tmp_path / "data", steps=220, frames=True, workers=0)
    return protox_ray.load_trajectories(folder)


@pytest.fixture
def backend():
    with connect(Compute(workers=1)) as backend:
        yield backend


@pytest.fixture
def brightest():
    """An encoder that notes each call, and dies in those whose numbers it is given."""

    def encode(notes, deaths, states):
        with notes.open("a") as file:
            file.write(f"{len(states)}\n")
        if len(notes.read_text().split()) in deaths:
            os._exit(1)
        return states[:].pictures[0].reshape(len(states), 4, -1).argmax(axis=2)

    return encode


def test_states_and_embeddings_travel_as_arrays_of_any_length(backend, data):
    def encode(states):
        return states[:].pictures[0].mean(axis=(2, 3), dtype=np.float32)

    pieces = [data.states().only(part) for part in (slice(7), slice(7, 8), slice(8, 220))]
    blocks = list(backend.embed(encode, pieces))
    four_colour_frames = [((n, 4 * 3), "f4") for n in (7, 1, 212)]
    assert [(block.shape, block.dtype) for block in blocks] == four_colour_frames
    assert np.array_equal(np.concatenate(blocks), encode(data.states()))


def test_parts_come_back_as_written_and_the_callers_settings_are_kept(backend, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ray.data")
    context = ray.data.DataContext.get_current()
    before = context.copy(), list(warnings.filters)
    tables = [pa.table({"step": [number, 5]}) for number in range(3)]
    files = [Location.of(tmp_path / f"{number}.parquet") for number in range(3)]

    backend.write_parts(zip(tables, files, strict=True))
    read = pa.concat_tables(backend.read_parts(files))
    assert sorted(read["step"].to_pylist()) == [0, 1, 2, 5, 5, 5]
    assert ray.data.DataContext.get_current() is context
    assert (repr(context), warnings.filters) == (repr(before[0]), before[1])
    assert logging.getLogger("ray.data").level == logging.INFO


def test_a_large_part_leaves_the_object_store_once_it_is_written(backend, tmp_path):
    def references():
        return ray._private.worker.global_worker.core_worker.get_all_reference_counts().keys()

    table = pa.table({"step": np.zeros(datasets.COLLECTED_BYTES, np.uint8)})
    gc.disable()
    try:
        before = references()
        backend.write_parts((table, Location.of(tmp_path / f"{n}.parquet")) for n in range(3))
        held = references() - before
    finally:
        gc.enable()
    assert not held


def test_the_scheduler_doesnt_spin_while_its_reader_is_behind(backend, data, monkeypatch):
    steps = []

    class Count(ExecutionCallback):
        def on_execution_step(self, executor):
            steps.append(time.monotonic())

    monkeypatch.setattr(datasets, "BUFFER_BYTES", 1)
    context = ray.data.DataContext.get_current()
    monkeypatch.setattr(context, "custom_execution_callback_classes", [Count])
    for _ in backend.read_parts(data.parts):
        time.sleep(0.1)
    assert np.diff(steps).min() >= SCHEDULER_PAUSE_SECONDS


def test_reading_and_embedding_wait_for_a_cpu_no_longer_than_the_timeout(data):
    with all_cpus_taken(), connect(Compute(timeout=0.2)) as backend:
        with pytest.raises(ProtoxError, match=r"No CPU of the cluster came free in 0\.2 s"):
            list(backend.read_parts(data.parts))
        with pytest.raises(ProtoxError, match=r"No CPU of the cluster came free in 0\.2 s"):
            list(backend.embed(len, data.parts))


@pytest.mark.slow
def test_embedding_goes_by_parts_and_outlives_its_actor(backend, data, brightest, tmp_path):
    notes = tmp_path / "notes"
    embedded = np.concatenate(list(backend.embed(partial(brightest, notes, {3}), data.parts)))
    assert max(map(int, notes.read_text().split())) == 50
    assert np.array_equal(embedded, brightest(notes, (), data.states()))


@pytest.mark.slow
def test_embedding_that_keeps_dying_ends_with_a_message(backend, data, brightest, tmp_path):
    with pytest.raises(ProtoxError, match="its worker died, 3 times"):
        list(backend.embed(partial(brightest, tmp_path / "notes", range(99)), data.parts))


@pytest.mark.slow
def test_an_encoders_error_is_named(backend, data):
    with pytest.raises(ProtoxError, match=r"Embedding failed \(ZeroDivisionError"):
        list(backend.embed(lambda _: 1 / 0, data.parts))


def test_a_part_that_cant_be_written_is_named(backend, data, tmp_path):
    (tmp_path / "file").touch()
    file = Location.of(tmp_path / "file" / "part.parquet")
    with pytest.raises(ProtoxError, match=r"Can't write .*part\.parquet .*Not a directory"):
        backend.write_parts([(rows(tmp_path / "data"), file)])
