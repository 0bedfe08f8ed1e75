"""What earlier releases stored still opens, and means the same."""

import json
import re
import tarfile
from html import unescape
from pathlib import Path

import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.audits.failures.audit import AuditProgress
from protox_ray.commands.audit import PROGRESS_FORMAT
from protox_ray.commands.tree import JOURNAL_FORMAT
from protox_ray.distributed.search_space import SearchSpace
from protox_ray.distributed.trials import Trial
from protox_ray.loading.models import load_model
from protox_ray.prototypes.layers.fitting import load_layers
from protox_ray.runs.searches import SEARCH_FORMAT
from protox_ray.storage import Location
from tests.report.runs import name_corner

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name, autouse=True)
def expected(request, tmp_path, monkeypatch):
    """Works inside an unpacked fixture, and gives what its release computed from it."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def test_trajectories_hold_what_the_agent_saw_and_did():
    steps = protox_ray.load_trajectories("steps")
    assert steps.step.tolist() == [*range(30)] * 3
    assert steps.action.tolist() == [name_corner(place) for place in steps.observation]
    left, top = (30 * (steps.observation[40] + 1)).astype(int)
    newest = np.split(steps.pixels[np.array([40])][0], 4)[-1]  # one grey plane, or three colours
    assert np.argwhere(newest.any(axis=0))[0].tolist() == [top, left]


def test_a_recordings_scores_are_its_agents():
    steps = protox_ray.load_trajectories("scored")
    scores = load_model(Location.of("prototypes")).scores(steps.states())
    np.testing.assert_allclose(steps.scores, scores, atol=1e-3)


def test_models_act_as_they_did(expected):
    for model, actions in expected["actions"].items():
        assert protox_ray.predict(model, "steps").tolist() == actions
    for model, actions in expected.get("others", {}).items():
        assert protox_ray.predict(model, f"{model}-steps").tolist() == actions
    evidence = protox_ray.explain("prototypes", "steps", 40)["evidence"]
    assert evidence == pytest.approx(expected["evidence"], abs=1e-3)


@pytest.mark.parametrize("run", ["tree", "prototypes"])
def test_a_runs_report_is_drawn_from_its_stored_figures(run):
    fidelity = json.loads(Path(run, "result.json").read_text())[run]["fidelity"]
    assert f"{fidelity:.1%}" in Path(protox_ray.draw_report(run)).read_text()


def test_a_search_and_its_trial_can_be_taken_up_again():
    search = SEARCH_FORMAT.loads(Path("prototypes/tune/best-protox/search.json").read_bytes(), "")
    (folder,) = Path("prototypes/tune").glob("protox-*")
    trial, state = Trial.load(Location.of(folder), 0, search["config"])
    assert trial.status == "finished"
    assert len(load_layers(state)) == search["trials"][0]["metrics"]["count"]


def test_an_audit_is_drawn_again_and_a_stopped_ones_progress_is_read(expected):
    if "others" not in expected:
        pytest.skip("the first release had no audits")
    finished = json.loads(Path("audit/result.json").read_text())["audit"]
    page = Path(protox_ray.draw_report("audit")).read_text()
    assert f"fails in {finished['failures']} of 30 episodes" in page
    stored = PROGRESS_FORMAT.loads(Path("stopped-audit/_progress.json").read_bytes(), "")
    tally = AuditProgress.model_validate(stored["progress"]).count.tally
    assert (tally.episodes, tally.policies[0].failures.count) == (30, finished["failures"])


def test_checks_stress_tests_and_diagnoses_are_drawn_again():
    if not Path("check").exists():
        pytest.skip("that release had none")
    pages = {
        run: unescape(Path(protox_ray.draw_report(run)).read_text())
        for run in ("guarded", "check", "stress", "diagnosis")
    }
    (cause, *_) = json.loads(Path("diagnosis/result.json").read_text())["diagnosis"]["causes"]
    assert cause["sentence"] in pages["diagnosis"]
    assert all("never ice > 0.8 and action != 2" in pages[run] for run in ("guarded", "check"))
    assert "brakes" in pages["stress"]


def test_a_stopped_refinements_journal_is_read(expected):
    if "linear" not in expected.get("others", {}):
        pytest.skip("refinement kept no journal then")
    stored = JOURNAL_FORMAT.loads(Path("stopped-tree/journal.json").read_bytes(), "")
    assert stored["entries"]
    for steps, returns in stored["entries"].values():
        assert steps == 10 * np.size(returns)


def test_configs_still_run():
    assert protox_ray.run("run.yaml", out="run", workers=0)["tree"]["depth"] == 1
    assert SearchSpace.read(Path("space.yaml")).trials == 6


def test_a_folder_still_belongs_to_its_command():
    with pytest.raises(ProtoxError, match="holds the results of `protox record`"):
        protox_ray.fit_tree(data="steps", out="steps", workers=0)


def test_a_later_releases_file_asks_for_an_upgrade():
    tree = json.loads(Path("tree/tree.json").read_text())
    Path("later.json").write_text(json.dumps(tree | {"format_version": 999}))
    with pytest.raises(ProtoxError, match=r"format version 999.*Upgrade"):
        protox_ray.load_policy("later.json")


def test_every_format_is_in_the_reference_and_in_a_fixture():
    package = Path(protox_ray.__file__).parent
    source = "".join(path.read_text() for path in package.rglob("*.py"))
    formats = re.findall(r'Format\("([\w-]+)", (\d+)[,)]', source)
    reference = (package.parent / "docs" / "reference.md").read_text()
    single = (f for f in Path(__file__).parent.iterdir() if f.suffix in (".json", ".parquet"))
    stored = b"".join(path.read_bytes() for path in single)
    for path in (*ARCHIVES, *Path(__file__).parent.glob("models/*.tar.xz")):
        with tarfile.open(path) as archive:
            stored += b"".join(archive.extractfile(m).read() for m in archive if m.isfile())
    assert formats
    for name, version in formats:
        assert f"`{name}` {version}" in reference
        assert re.search(rf'"{name}",\s*"format_version": {version}\b'.encode(), stored), name
