"""Whatever a command replaces, its user is told and can have it back."""

import json
import logging
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.formats import Format
from protox_ray.runs.fingerprint import fingerprint
from protox_ray.runs.replaced import find_journal, write_output
from protox_ray.runs.stage import UNFINISHED, Stage
from protox_ray.storage import Location
from tests.distributed.toys import BESIDE_DRIVER, ENV, TREE, agent_file, rows, written_at


@pytest.fixture(autouse=True)
def _in_a_users_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(BESIDE_DRIVER)
    monkeypatch.setenv("PROTOX_STORAGE", str(tmp_path / "storage"))
    monkeypatch.setattr("protox_ray.report.page.render", lambda _: "")  # slow, and not at issue


@pytest.fixture
def warned(caplog):
    return lambda: [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def record(tmp_path):
    return partial(protox_ray.record, env=ENV, agent=agent_file(tmp_path), steps=30, workers=0)


@pytest.fixture
def fit_tree(tmp_path, out):
    subject = {"env": ENV, "agent": agent_file(tmp_path), "out": out}
    return partial(protox_ray.fit_tree, **subject, depth=1, workers=0, **TREE)


def test_a_file_that_no_manifest_lists_stays_where_it_is(record, out):
    record(out=out)
    theirs = ("part-notes.txt", "report.html", "part-1/plot.png")
    for name in theirs:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
    record(out=out, seed=1)
    assert [(out / name).read_text() for name in theirs] == ["mine"] * 3


def test_a_stray_part_is_moved_out_of_the_new_recording(record, out, warned):
    record(out=out)
    stray = (out / "part-000000.parquet").read_bytes()
    (out / "part-000007.parquet").write_bytes(stray)
    record(out=out, seed=1)
    assert len(protox_ray.load_trajectories(out)) == 30
    assert Path(warned()[0].rpartition(" ")[2]).read_bytes() == stray


@pytest.mark.parametrize("changes", [{}, {"seed": 1}], ids=["same command", "another seed"])
def test_each_edit_of_policy_py_is_kept_beside_it(fit_tree, out, warned, changes):
    fit_tree()
    for edit in ("# first", "# second"):
        (out / "policy.py").write_text(edit)
        fit_tree(**changes)
    assert "def act" in (out / "policy.py").read_text()
    assert (out / "policy.edited.py").read_text() == "# first"
    assert (out / "policy.edited-2.py").read_text() == "# second"
    assert any(message.endswith("policy.edited.py") for message in warned())


@pytest.mark.parametrize("agent", ["{}", "{}/tree.json", "{}/policy.py", "{}/policy.py:act"])
def test_an_output_never_replaces_the_agent(fit_tree, out, agent):
    fit_tree()
    before = written_at(out)
    with pytest.raises(ProtoxError, match="is an input of this command"):
        fit_tree(agent=agent.format(out))
    assert written_at(out) == before


def test_an_agent_that_is_only_kept_in_the_folder_may_be_used(fit_tree, out):
    fit_tree()
    fit_tree(seed=1)
    assert fit_tree(agent=out / "_replaced" / "1", seed=1)["tree"]["depth"] == 1


def test_a_run_never_replaces_a_model_of_its_own_that_it_explains(tmp_path, out):
    run = partial(protox_ray.run, env=ENV, out=out, record={"steps": 1}, prototypes=False)
    run(agent=agent_file(tmp_path), tree=TREE | {"depth": 1}, workers=0)
    for agent in (out, out / "tree"):
        with pytest.raises(ProtoxError, match="is an input of this command"):
            run(agent=str(agent))


def test_a_replaced_result_is_kept_and_its_command_brings_it_back(record, out, warned, monkeypatch):
    record(out=out)
    first = rows(out)
    record(out=out, seed=1)
    assert warned() == [f"Replacing the results in {out}. They are kept in {out}/_replaced/1"]
    assert rows(out / "_replaced" / "1") == first != rows(out)
    assert len(protox_ray.load_trajectories(out / "_replaced" / "1")) == 30

    monkeypatch.delattr("protox_ray.rollouts.recording.record")
    for seed in (0, 1, 0):
        record(out=out, seed=seed)
    assert rows(out) == first
    assert sorted(path.name for path in (out / "_replaced").iterdir()) == ["1", "2"]


def test_a_function_that_gives_the_same_result_again_replaces_nothing(record, out, warned):
    for _ in range(2):
        record(out=out, agent="toy_task:act")
    assert warned() == []
    assert not (out / "_replaced").exists()


@pytest.mark.slow
def test_a_program_that_never_set_up_logging_sees_the_warning(out):
    call = (
        f"protox_ray.record({ENV!r}, 'toy_task:act', out={str(out)!r}, steps=1, workers=0, seed=n)"
    )
    program = [sys.executable, "-c", f"import protox_ray\nfor n in (0, 1): {call}"]
    ended = subprocess.run(program, capture_output=True, text=True, check=True)
    assert f"They are kept in {out}/_replaced/1" in ended.stderr


def test_a_later_releases_manifest_is_refused_and_nothing_is_touched(record, out):
    record(out=out)
    manifest = out / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    before = written_at(out)
    for use in (lambda: record(out=out), lambda: protox_ray.load_trajectories(out)):
        with pytest.raises(ProtoxError, match=r"_manifest\.json has format version 99.*Upgrade"):
            use()
    assert written_at(out) == before


def test_different_runs_get_different_folders_and_the_same_run_gets_its_own(record, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    runs = [
        {},
        {"seed": 1},
        {"noise": 0.5},
        {"env": {"id": ENV, "args": {"max_episode_steps": 5}}},
        {"agent": agent_file(other, slope=-3)},
        {"agent": lambda state: int(state[0] > 0)},
        {"agent": lambda state: int(state[0] < 0)},
        *({"agent": lambda state, at=at: int(state[0] > at)} for at in (0.1, 0.2)),
        *({"agent": threshold(at)} for at in (0.1, 0.2)),
    ]
    folders = [record(**changes) for changes in runs]
    assert len(set(folders)) == len(runs)
    assert [record(**changes) for changes in runs] == folders
    assert record(agent=threshold(0.2)) == folders[-1]
    assert record(noise=0, timeout=5) == folders[0]


def test_a_run_in_a_new_folder_copies_the_stages_that_another_has_finished(tmp_path, monkeypatch):
    subject = {"env": ENV, "agent": agent_file(tmp_path), "record": {"steps": 1}}
    run = partial(protox_ray.run, **subject, prototypes=False, workers=0)
    first = Path(run(tree=TREE | {"depth": 1}).folder)
    before = written_at(first)
    monkeypatch.delattr("protox_ray.rollouts.recording.record")
    second = Path(run(tree=TREE | {"depth": 2}).folder)
    assert second != first
    assert rows(second / "trajectories") == rows(first / "trajectories")
    assert written_at(first) == before


def threshold(at):
    return lambda state: int(state[0] > at)


def test_a_single_file_keeps_what_it_replaces_unless_that_is_the_same(tmp_path, warned):
    file = Location.of(tmp_path / "actions.npy")
    for content in (b"theirs", b"theirs", b"ours"):
        write_output(file, content, inputs=[])
    assert (file.read(), (tmp_path / "actions.replaced.npy").read_bytes()) == (b"ours", b"theirs")
    assert len(warned()) == 1
    with pytest.raises(ProtoxError, match="is an input of this command"):
        write_output(file, b"", inputs=[Location.of(tmp_path / "." / "actions.npy")])


@pytest.mark.parametrize("edit", [lambda page: page + "notes", lambda page: "notes" + page])
@pytest.mark.parametrize("then", ["same command", "another seed", "report"])
def test_an_edited_page_is_kept(fit_tree, out, edit, then):
    fit_tree()
    edited = edit((out / "report.html").read_text())
    (out / "report.html").write_text(edited)
    protox_ray.draw_report(out) if then == "report" else fit_tree(seed=int(then == "another seed"))
    assert "notes" not in (out / "report.html").read_text()
    assert [page.read_text() for page in out.glob("_replaced/*/report.html")] == [edited]


def test_a_page_as_we_drew_it_is_drawn_again_in_its_place(fit_tree, out):
    fit_tree()
    protox_ray.draw_report(out)
    assert not (out / "_replaced").exists()


def test_a_stopped_runs_best_so_far_is_kept(out):
    Stage(Location.of(out), UNFINISHED).commit({"tree.json": b"so far"})
    Stage(Location.of(out), fingerprint(seed=1)).commit({"tree.json": b"another"})
    assert (out / "_replaced" / "1" / "tree.json").read_bytes() == b"so far"


def test_another_runs_journal_is_kept_and_comes_back_with_its_run(out):
    file, journal = Location.of(out) / "journal.json", Format("journal", 1)
    file.write(journal.dumps({"run": "long", "played": 5}))
    assert find_journal(file, journal, run="quick") == {}
    file.write(journal.dumps({"run": "quick", "played": 1}))
    assert find_journal(file, journal, run="long")["played"] == 5
    assert find_journal(file, journal, run="quick")["played"] == 1


@pytest.mark.parametrize("files", [None, ["a"], {"..\\outside": "0"}, {"a": None}])
def test_a_damaged_manifest_only_costs_time(record, out, files):
    record(out=out)
    first, manifest = rows(out), out / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"files": files}))
    record(out=out)
    assert rows(out) == first


def test_what_a_desktop_leaves_in_a_folder_is_passed_over(record, out):
    out.mkdir()
    for name in (".DS_Store", "._part-000000.parquet", "Thumbs.db"):
        (out / name).write_bytes(b"\0")
    record(out=out)
    assert len(protox_ray.load_trajectories(out)) == 30
