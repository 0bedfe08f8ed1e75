"""`protox export`, as a user runs it."""

import json
import re
import runpy
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.toys import QUICK, QUIZ, named, slope, stump

FEATURES = ["position", "velocity", "angle", "spin"]
BALANCE = named(stump([0.1, 0.3, 3, 1], 0, 0, 1), FEATURES, ["left", "right"])


@pytest.fixture(autouse=True)
def _beside_a_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pole").mkdir()
    Path("pole/tree.json").write_bytes(BALANCE.dumps())


@pytest.mark.parametrize(
    ("flags", "mark"),
    [
        (["--format", "c", "--out", "firmware/policy.h"], "void protox_act("),
        (["--out", "policy.c"], "void protox_act("),
        (["--format", "js", "--out", "policy.js"], "module.exports = { act }"),
        (["--format", "js", "--out", "policy.mjs"], "export { act }"),
        (["--format", "python", "--out", "policy.py"], "def act(observation):"),
    ],
)
def test_the_flag_or_the_ending_gives_the_format(protox, flags, mark):
    outcome = protox("export", "pole", *flags)
    assert outcome.out == f"Saved in {Path(flags[-1]).resolve()}\n"
    assert mark in Path(flags[-1]).read_text()


@pytest.mark.parametrize("file", ["policy.onnx", "policy.py"])
def test_an_export_plays_as_its_tree(file):
    exported, own = (
        protox_ray.evaluate("CartPole-v1", agent, episodes=2, workers=0)["returns"]
        for agent in (protox_ray.export("pole", out=file), "pole")
    )
    assert exported == own == [500, 500]


def test_an_onnx_graph_in_float32_plays_as_its_tree(protox):
    protox("export", "pole", "--format", "onnx", "--set", "precision=float32", "--out", "p.onnx")
    assert onnxruntime.InferenceSession("p.onnx").get_inputs()[0].type == "tensor(float)"
    assert protox_ray.evaluate("CartPole-v1", "p.onnx", episodes=1, workers=0)["returns"] == [500]


@pytest.mark.parametrize("folder", ["tree", "tree/refined"])
def test_the_first_releases_tree_gives_the_policy_py_that_it_had(folder):
    with tarfile.open(Path(__file__).parents[2] / "formats" / "version_1.tar.xz") as archive:
        archive.extractall(filter="data")
    again = Path(protox_ray.export(folder, out="again.py"))
    states = protox_ray.load_trajectories("steps").observation.astype(float)
    files = again, Path(folder, "policy.py")
    # Today's rules put the largest term first, and all else is as it was.
    today, then = (re.sub(r"if .*:", "if:", file.read_text()) for file in files)
    assert today == then
    today, then = (list(map(runpy.run_path(str(file))["act"], states)) for file in files)
    assert today == then
    session = onnxruntime.InferenceSession(protox_ray.export(folder, out="again.onnx"))
    (actions,) = session.run(["action"], {"state": states})
    assert np.array_equal(actions, protox_ray.predict(folder, "steps"))


def test_a_file_edited_by_hand_needs_no_shares():
    stored = json.loads(BALANCE.dumps())
    stop = {"weights": [1, 0, 0, 0], "threshold": 2, "above": {"action": 0}}
    stored["root"] = stop | {"below": stored["root"]}
    Path("edited.json").write_text(json.dumps(stored))
    act = runpy.run_path(protox_ray.export("edited.json", out="edited.py"))["act"]
    assert [act([x, 0, 1, 0]) for x in (2, 2.1)] == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "javascript", "out": "a"}, "no format 'javascript'.*c, js, onnx, python"),
        ({"out": "policy.rs"}, "Give --format"),
        ({"format": "c", "out": "policy.py"}, "--format is c, but --out ends in .py"),
        ({"format": "c", "out": "pole/tree.json"}, "is an input"),
        ({"format": "c", "out": "pole"}, "is a folder"),
        ({"precision": "float32", "out": "policy.c"}, "is for --format onnx"),
        ({"precision": "float16", "out": "policy.onnx"}, "precision"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(arguments, message):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.export("pole", **arguments)
    assert sorted(Path().rglob("*")) == [Path("pole"), Path("pole/tree.json")]
    assert Path("pole/tree.json").read_bytes() == BALANCE.dumps()


def test_a_sheet_has_figures_only_from_a_runs_folder_and_names_only_as_text():
    env = {"id": QUIZ, "feature_names": ["<script>", "b", "c"]}
    protox_ray.fit_tree(env, slope, out="quiz", depth=1, **QUICK)
    measured, alone = (
        Path(protox_ray.export(model, out="sheet.html")).read_text()
        for model in ("quiz", "quiz/tree.json")
    )
    assert "A tree of 2 leaves plays" in measured
    assert "tested on only 10 episodes" in measured
    assert "has no figures" in alone
    assert "plays" not in alone
    assert "<script>" not in measured
    assert "Of the 3 features, it reads &lt;script&gt;, b." in measured
    with pytest.raises(ProtoxError, match="is an input"):
        protox_ray.export("quiz", out="quiz/report.html")


def test_a_result_in_place_of_its_folder_is_refused():
    with pytest.raises(ProtoxError, match=r"Can't use a dict as a model.*\.folder"):
        protox_ray.export({"tree": {}}, out="policy.c")


def test_replacing_a_users_file_is_said_aloud(protox):
    Path("policy.c").write_text("// mine")
    assert "Replacing" in protox("export", "pole", "--out", "policy.c").err
    assert "Replacing" not in protox("export", "pole", "--out", "policy.c").err


def test_onnx_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("protox_ray.errors.find_spec", lambda module: None)
    with pytest.raises(ProtoxError, match=r"pip install '.\[onnx\]'"):
        protox_ray.export("pole", out="policy.onnx")
