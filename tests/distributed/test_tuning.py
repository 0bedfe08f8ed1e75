"""Searches on Ray Tune."""

import enum
import logging
import signal
from collections import Counter

import pytest
import ray

from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.distributed.tuning import _signal_handlers_kept
from protox_ray.errors import ProtoxError
from tests.distributed.counting import (
    ALWAYS_DIES,
    DIES_ONCE,
    DIVERGES,
    REPORTS,
    computed,
    experiment,
    unwatched,
)
from tests.distributed.toys import all_cpus_taken, wait_until

pytestmark = pytest.mark.usefixtures("cluster")


def search(wanted, watch=unwatched, **compute):
    with connect(Compute(**compute)) as backend:
        return backend.search(wanted, watch)


@pytest.mark.slow
def test_a_killed_trial_continues_and_one_that_diverges_or_keeps_dying_fails_alone(tmp_path):
    trials = search(experiment(tmp_path, {"grid": [1, DIES_ONCE, DIVERGES, ALWAYS_DIES]}))
    assert [(trial.status, trial.cause) for trial in trials] == [
        ("finished", ""),
        ("finished", ""),
        ("failed", "The loss is NaN."),
        ("failed", "It died 3 times."),
    ]
    assert [metrics["steps"] for metrics in trials[1].history] == [1, 2, 3, 4]
    repeated = {key: n for key, n in Counter(computed(tmp_path / "notes")).items() if n > 1}
    assert repeated == {(DIES_ONCE, 3): 2, (ALWAYS_DIES, 3): 3}


def test_asha_stops_the_weaker_trials_early(tmp_path, caplog):
    caplog.set_level(logging.INFO, "ray.tune")
    trials = search(experiment(tmp_path, {"grid": [3, 1, 4, 2]}, scheduler="asha"), workers=1)
    assert [(trial.status, len(trial.history)) for trial in trials] == [
        ("finished", REPORTS),
        ("stopped early", 1),
    ] * 2
    assert logging.getLogger("ray.tune").level == logging.INFO  # as the caller had it


def test_ctrl_c_after_a_search_interrupts_as_it_did_before(tmp_path):
    handlers = [signal.getsignal(number) for number in signal.Signals]
    search(experiment(tmp_path, {"grid": [1]}), workers=1)
    assert [signal.getsignal(number) for number in signal.Signals] == handlers
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.slow
def test_after_ctrl_c_the_same_draws_go_on_and_no_step_is_computed_twice(tmp_path):
    def interrupt(number, metrics):
        if (number, metrics["steps"]) == (2, 2):
            signal.raise_signal(signal.SIGINT)

    wanted = experiment(tmp_path, {"loguniform": [1e-6, 1]}, samples=12)
    with pytest.raises(KeyboardInterrupt):
        search(wanted, interrupt, workers=1)
    wait_until(lambda: ray.available_resources().get("CPU") == 2)
    earlier = computed(tmp_path / "notes")
    assert 2 * REPORTS < len(earlier) < 4 * REPORTS

    trials = search(wanted)
    values = [trial.config["x"] for trial in trials]
    assert {trial.status for trial in trials} == {"finished"}
    later = computed(tmp_path / "notes")[len(earlier) :]
    assert not set(earlier[: 2 * REPORTS + 2]) & set(later)
    assert {x for x, _ in earlier + later} == set(values)
    assert values[0] == wanted.defaults["x"]
    assert sum(value < 0.01 for value in values) >= 4  # uniform draws would hardly ever be


@pytest.mark.slow
def test_trials_that_get_no_cpu_end_with_a_message(tmp_path):
    with (
        all_cpus_taken(),
        pytest.raises(ProtoxError, match="No CPU of the cluster came free in 1 s"),
    ):
        search(experiment(tmp_path, {"grid": [1]}), timeout=1)


def test_a_gpu_that_torch_cant_use_costs_a_trial_no_thread(tmp_path, monkeypatch, caplog):
    """As on an Apple laptop, whose GPU Ray counts."""
    nodes = {ray.get_runtime_context().get_node_id(): {"CPU": 2, "GPU": 1}}
    monkeypatch.setattr("protox_ray.distributed.cluster.live_nodes", lambda: nodes)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("protox_ray.distributed.tuning.search", lambda *arguments: arguments[2])
    assert search(experiment(tmp_path, {"grid": [1]}, gpus_per_trial=1)) == {"CPU": 2}
    assert "Ray counts a GPU on this machine, but torch can't use it" in caplog.text


def test_a_tree_sweep_asks_for_no_gpu(tmp_path, monkeypatch):
    nodes = {"another": {"CPU": 2, "GPU": 1}}
    monkeypatch.setattr("protox_ray.distributed.cluster.live_nodes", lambda: nodes)
    monkeypatch.setattr("protox_ray.distributed.cluster.Cluster._pin", lambda *_: {})
    monkeypatch.setattr("protox_ray.distributed.tuning.search", lambda *arguments: arguments[2])
    assert search(experiment(tmp_path, {"grid": [1]})) == {"CPU": 1, "GPU": 1}
    trees = experiment(tmp_path, {"grid": [1]}, target="tree")
    assert search(trees) == {"CPU": 2}
    assert trees.search_space.without({"x"}).target == "tree"
    with pytest.raises(ProtoxError, match="use no GPU"):
        experiment(tmp_path, {"grid": [1]}, target="tree", gpus_per_trial=0.5)


def test_handlers_are_kept_where_a_signals_name_has_no_valid_number(monkeypatch):
    """Windows lists CTRL_C_EVENT, which is 0, among its signals."""
    monkeypatch.setattr(signal, "Signals", enum.IntEnum("Signals", {"CTRL_C_EVENT": 0}))
    before = signal.getsignal(signal.SIGINT)
    with _signal_handlers_kept():
        signal.signal(signal.SIGINT, lambda *_: None)
    assert signal.getsignal(signal.SIGINT) is before
