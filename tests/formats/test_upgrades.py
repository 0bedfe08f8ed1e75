"""A format's chain of upgrades."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from protox_ray import ProtoxError, load_policy, load_trajectories
from protox_ray.audits.checks import counting
from protox_ray.audits.diagnosis.worlds import DiagnosisProgress
from protox_ray.audits.failures.audit import AuditProgress
from protox_ray.audits.limits.trials import StressProgress
from protox_ray.commands import check, diagnose, stress
from protox_ray.commands.audit import PROGRESS_FORMAT
from protox_ray.formats import Format, NewerFormatError
from protox_ray.loading.models import load_model
from protox_ray.storage import Location
from tests.audits.roads import doomed

LENGTH = Format(
    "length",
    3,
    upgrades={
        1: lambda content: {"centimetres": content["metres"] * 100},
        2: lambda content: {"millimetres": content["centimetres"] * 10},
    },
)


def stored(version, **content):
    return json.dumps({"format": "length", "format_version": version} | content).encode()


@pytest.mark.parametrize(
    "text", [stored(1, metres=2), stored(2, centimetres=200), LENGTH.dumps({"millimetres": 2000})]
)
def test_every_version_is_read_as_the_latest(text):
    assert LENGTH.loads(text, "file") == {"millimetres": 2000}


def test_only_a_later_version_asks_for_an_upgrade():
    with pytest.raises(NewerFormatError, match=r"file has format version 4.*Upgrade protox-ray"):
        LENGTH.loads(stored(4), "file")


@pytest.mark.parametrize("text", [stored(0), stored("1"), stored(None), stored(1, yards=2), b"{"])
def test_what_no_release_wrote_is_called_damaged(text):
    with pytest.raises(ProtoxError, match="file is damaged"):
        LENGTH.loads(text, "file")


def test_a_version_cant_be_raised_without_its_upgrade():
    with pytest.raises(ValueError, match="needs an upgrade"):
        Format("length", 3, upgrades={2: dict})


def test_an_audits_progress_of_version_2_is_read():
    text = Path(__file__).with_name("audit_progress_2.json").read_bytes()
    progress = AuditProgress.model_validate(PROGRESS_FORMAT.loads(text, "")["progress"])
    assert progress.count.tally.policies[0].failures.seeds == doomed(range(8))
    assert progress.cases[0].rescue.change.step == 9


def test_a_checks_progress_of_version_1_is_read():
    text = Path(__file__).with_name("check_progress_1.json").read_bytes()
    progress = counting.CheckProgress.model_validate(
        check.PROGRESS_FORMAT.loads(text, "")["progress"]
    )
    (rule,) = progress.policies[0].rules
    assert (progress.episodes, rule.violations) == (8, len(doomed(range(8))))
    assert (rule.example.seed, rule.example.total) == (doomed(range(8))[0], -17)


def test_a_tree_of_version_4_keeps_what_a_leaf_never_takes():
    tree = load_policy(Path(__file__).with_name("tree_4.json"))
    only_the_last = [[False, False, True]] * 2
    assert tree.act([[0.2], [0.8]], only_the_last).tolist() == [1, 2]


def test_a_stress_tests_progress_of_version_1_is_read():
    text = Path(__file__).with_name("stress_progress_1.json").read_bytes()
    progress = StressProgress.model_validate(stress.PROGRESS_FORMAT.loads(text, "")["progress"])
    assert [outcome.total for outcome in progress.samples[0].outcomes] == [50] * 20


def test_a_diagnosis_progress_of_version_1_is_read():
    text = Path(__file__).with_name("diagnosis_progress_1.json").read_bytes()
    stored = diagnose.PROGRESS_FORMAT.loads(text, "")["progress"]
    assert [*DiagnosisProgress.model_validate(stored).played.values()] == [([50] * 3, 150)] * 2


def test_trajectories_of_version_3_are_read():
    """Two frames of each part are joined, after zeros. Those of step n show n + 1."""
    states = load_trajectories(Path(__file__).with_name("trajectories_3.parquet")).states()
    assert str(states.parts) == (
        "depth (2 grey frames of 16×16), top (2 colour frames of 16×20), speed[0], speed[1]"
    )
    depth, top = (pictures[:, :, 5, 5].tolist() for pictures in states[:].pictures)
    assert depth == [pytest.approx([42.5 * step, 42.5 * (step + 1)]) for step in range(3)]
    assert top == [[0, 0, 0, 1, 10, 50], [1, 10, 50, 2, 20, 100], [2, 20, 100, 3, 30, 150]]
    assert states.numbers.tolist() == [[0, 1], [1, 2], [2, 3]]


def test_a_prototype_model_of_version_3_reads_its_cameras_and_numbers_as_it_did(tmp_path):
    with tarfile.open(Path(__file__).parent / "models" / "prototypes_3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected, model = (
        json.loads((tmp_path / "expected.json").read_text()),
        load_model(Location.of(tmp_path)),
    )
    assert [camera.name for camera in model.parts.cameras] == ["front", "rear"]
    np.testing.assert_allclose(model.scores(model.states), expected["evidence"], atol=1e-3)
    seen = {key: np.array(*stored) for key, stored in expected["observations"].items()}
    assert load_policy(tmp_path).act(seen).tolist() == expected["actions"]
