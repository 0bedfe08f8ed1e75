"""When work moves to Ray, on a clock that the tasks themselves set forward."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from protox_ray.distributed import on_demand
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.distributed.on_demand import OnDemand


class Machine:
    """A task is a number of seconds. Ray is played by a backend that notes what it is given."""

    def __init__(self, monkeypatch, cpus):
        self.now, self.on_ray = 0.0, []
        monkeypatch.setattr(on_demand, "time", SimpleNamespace(perf_counter=lambda: self.now))
        monkeypatch.setattr("joblib.cpu_count", lambda: cpus)
        self.backend = OnDemand(Compute(), lambda: self)

    def work(self, seconds):
        self.now += seconds
        return seconds

    def noting(self, function, tasks):
        for task in tasks:
            self.on_ray.append(task)
            yield function(task)

    @contextmanager
    def pool(self):
        yield self.noting

    embed = noting

    def run(self, *maps):
        """How many tasks ran in this process."""
        with self.backend.pool() as workers:
            for tasks in maps:
                assert list(workers(self.work, tasks)) == list(tasks)
        return sum(map(len, maps)) - len(self.on_ray)


@pytest.mark.parametrize(
    ("cpus", "maps", "here"),
    [
        pytest.param(2, [[0.125] * 100], 100, id="12 s would save only 6"),
        pytest.param(2, [[0.5] * 100], 3, id="50 s are foreseen after 1"),
        pytest.param(16, [[0.5] * 30], 3, id="more CPUs repay sooner"),
        pytest.param(1, [[5] * 100], 100, id="one CPU never repays"),
        pytest.param(16, [[9] + [0.01] * 500], 501, id="compiling is no work"),
        pytest.param(16, [[9, 0.01, 0.01]] * 5, 15, id="nor in each of several maps"),
        pytest.param(16, [[0.01, 0.3, 0.3] + [0.01] * 500], 503, id="a hiccup foretells nothing"),
        pytest.param(16, [[60] * 10], 1, id="a minute is more than compiling"),
        pytest.param(16, [[0.001] * 30_000], 30_000, id="tasks cheaper than sending them"),
        pytest.param(16, [[60]] * 5, 5, id="single tasks can't be shared"),
        pytest.param(2, [[1] * 4] * 10, 28, id="seven maps of 3 s to share add up"),
    ],
)
def test_ray_starts_only_once_the_work_repays_it(monkeypatch, cpus, maps, here):
    assert Machine(monkeypatch, cpus).run(*maps) == here


class Episodes(list):
    """Far more episodes of one second than are needed to fill `seconds`."""

    def __init__(self, seconds):
        super().__init__([1] * 10_000)
        self.share = lambda result: result / seconds


@pytest.mark.parametrize(("seconds", "moved"), [(15, 0), (100, 98)])
def test_open_ended_work_is_judged_by_how_much_is_needed(monkeypatch, seconds, moved):
    machine = Machine(monkeypatch, 2)
    with machine.backend.pool() as workers:
        for _ in zip(range(seconds), workers(machine.work, Episodes(seconds)), strict=False):
            pass
    assert len(machine.on_ray) == moved


def test_embedding_moves_to_ray_in_order(monkeypatch):
    machine, pieces = Machine(monkeypatch, 2), list(range(4, 14))
    assert list(machine.backend.embed(machine.work, pieces)) == pieces
    assert machine.on_ray == pieces[2:]


def test_counting_cpus_starts_nothing(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    assert OnDemand(Compute(), lambda: pytest.fail("Ray was started")).cpus() == 6


@pytest.mark.parametrize(
    ("asked", "address", "waits"),
    [
        ({}, "", True),
        ({"device": "cpu"}, "", True),
        ({"workers": 1}, "", False),
        ({"address": "local"}, "", False),
        ({"timeout": 5}, "", False),
        ({}, "auto", False),
    ],
)
def test_asking_for_workers_a_cluster_or_a_timeout_asks_for_ray(monkeypatch, asked, address, waits):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with connect(Compute(**asked)) as backend:
        assert isinstance(backend, OnDemand) == waits
