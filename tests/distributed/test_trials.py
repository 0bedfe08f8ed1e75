"""A trial's checkpoints, without Ray."""

from dataclasses import replace

import pytest

from protox_ray.distributed.backend import Backend, Compute
from protox_ray.formats import NewerFormatError
from protox_ray.workers import Report
from tests.distributed.counting import DIVERGES, computed, experiment, unwatched

BACKEND = Backend(Compute(workers=0, device="cpu"))
WHOLE = [{"score": step, "steps": step} for step in (1, 2, 3, 4)]


def stop_at_the_second_report(number, metrics):
    if metrics["steps"] == 2:
        raise KeyboardInterrupt


@pytest.fixture
def half_done(tmp_path):
    search = experiment(tmp_path, {"grid": [1]})
    with pytest.raises(KeyboardInterrupt):
        BACKEND.search(search, stop_at_the_second_report)
    return search


def test_a_stopped_trial_goes_on_and_reports_its_whole_history(half_done, tmp_path):
    heard = []
    (trial,) = BACKEND.search(half_done, lambda _, metrics: heard.append(metrics))
    assert heard == list(trial.history) == WHOLE
    assert (trial.status, trial.state()) == ("finished", b"4")
    assert [step for _, step in computed(tmp_path / "notes")] == [1, 2, 3, 4]


def test_a_finished_trial_isnt_trained_again(half_done):
    BACKEND.search(half_done, unwatched)
    (trial,) = BACKEND.search(replace(half_done, train=lambda *_: 1 / 0), unwatched)
    assert list(trial.history) == WHOLE


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-1], lambda content: content[:30], lambda content: b""],
    ids=["state", "header", "empty"],
)
def test_a_trial_whose_checkpoint_is_cut_short_starts_again(half_done, tmp_path, damage):
    (file,) = tmp_path.rglob("*.bin")
    file.write_bytes(damage(file.read_bytes()))
    (trial,) = BACKEND.search(half_done, unwatched)
    assert list(trial.history) == WHOLE
    assert [step for _, step in computed(tmp_path / "notes")] == [1, 2, 1, 2, 3, 4]


def test_a_checkpoint_of_a_later_release_is_refused_and_kept(half_done, tmp_path):
    (file,) = tmp_path.rglob("*.bin")
    later = file.read_bytes().replace(b'version": 1', b'version": 99')
    file.write_bytes(later)
    with pytest.raises(NewerFormatError):
        BACKEND.search(half_done, unwatched)
    assert file.read_bytes() == later


def test_a_checkpoint_of_other_settings_isnt_used(half_done):
    (trial,) = BACKEND.search(replace(half_done, defaults={"x": 2.0}), unwatched)
    assert [metrics["score"] for metrics in trial.history] == [2, 4, 6, 8]


def test_a_trial_that_diverged_isnt_tried_again(tmp_path):
    search = replace(experiment(tmp_path, {"grid": [1]}), defaults={"x": DIVERGES})
    for _ in range(2):
        (trial,) = BACKEND.search(search, unwatched)
        assert (trial.status, trial.cause) == ("failed", "The loss is NaN.")
    assert len(computed(tmp_path / "notes")) == 3


def test_a_score_that_isnt_a_number_fails_the_trial(tmp_path):
    def train(*_):
        yield Report({"score": float("nan")}, b"")

    (trial,) = BACKEND.search(experiment(tmp_path, {"grid": [1]}, train=train), unwatched)
    assert trial.status == "failed"
