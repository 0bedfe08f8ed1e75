"""The commands in the order that a user meets them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import protox_ray
from protox_ray.cli.main import main
from tests.toys import QUICK, QUIZ, slope

SUBJECT = ("--env", QUIZ, "--agent", "tests.toys:slope", "--workers", 0)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A tree's folder, and demonstrations for it."""
    folder = tmp_path_factory.mktemp("made")
    tree = protox_ray.fit_tree(QUIZ, slope, out=folder / "tree", depth=1, **QUICK).folder
    return tree, protox_ray.record(QUIZ, slope, out=folder / "data", steps=100, workers=0)


@pytest.mark.parametrize("arguments", [["--help"], ["prototypes", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "protox_ray", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numba", "gymnasium", "numpy"}


def test_the_version_is_that_of_the_results(protox, made):
    stored = json.loads(Path(made[0], "result.json").read_text())["versions"]["protox-ray"]
    assert protox("--version").out == f"protox-ray {stored}\n"


def test_evaluate_prints_only_json_when_asked(protox):
    figures = json.loads(protox("evaluate", *SUBJECT, "--episodes", 3, "--json").out)
    assert (figures["return_mean"], figures["return_ci95"], figures["episodes"]) == (20, 0, 3)


def test_tree_prints_its_rules_in_the_users_names_and_progress_elsewhere(protox, tmp_path):
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    names = ("--feature-names", "x, y, dust", "--action-names", "no,yes")
    outcome = protox("tree", *SUBJECT, *quick, *names, "--depth", 1, "--out", tmp_path)
    assert outcome.status == 0
    lines = outcome.out.splitlines()
    assert lines[0].startswith("A tree of 2 leaves plays as well as the agent (return 20")
    assert "→ yes" in outcome.out
    assert lines[-1] == f"Report: {tmp_path}/report.html"
    assert "Searching for the agent's own rule" in outcome.err


def test_a_setting_may_be_given_twice_if_both_agree(protox):
    outcome = protox("evaluate", *SUBJECT, "--set", "episodes=2", "--episodes", 2, "--json")
    assert json.loads(outcome.out)["episodes"] == 2


def test_a_console_that_lacks_our_signs_gets_them_spelt_out(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    with pytest.raises(SystemExit, match="0"):
        main(["tree", *map(str, SUBJECT), *quick, "--action-names=no,右", f"--out={tmp_path}"])
    out.seek(0)
    assert "-> \\u53f3" in out.read()


def test_predict_prints_or_saves_the_same_actions(protox, made, tmp_path):
    tree, data = made
    printed = protox("predict", tree, "--data", data).out.split()
    protox("predict", tree, "--data", data, "--out", tmp_path / "actions.npy")
    saved = np.load(tmp_path / "actions.npy")
    assert saved.tolist() == [int(action) for action in printed]
    assert np.mean(saved == protox_ray.load_trajectories(data).action) > 0.9


def test_explain_gives_the_path_and_its_margin(protox, made):
    tree, data = made
    why = json.loads(protox("explain", tree, "--data", data, "--step", 23, "--json").out)
    root = json.loads(Path(tree, "tree.json").read_text())["root"]
    state = protox_ray.load_trajectories(data).observation[23]
    (split,) = why["path"]
    assert split["margin"] == pytest.approx(state @ root["weights"] - root["threshold"])
    text = protox("explain", tree, "--data", data, "--step", 23).out
    assert text.startswith("Episode 1, step 3: ")
    assert split["rule"] in text


@pytest.mark.parametrize("step", [-1, 100])
def test_a_step_outside_the_data_is_refused(protox, made, step):
    tree, data = made
    outcome = protox("explain", tree, "--data", data, "--step", step)
    assert outcome.status == 2
    assert "its rows are 0 to 99" in outcome.err


def test_an_audit_of_two_policies_says_that_equals_earn_the_same(protox):
    players = ("--agent", "tests.toys:stick", "--against", "tests.toys:stick")
    outcome = protox("audit", "--env", "Blackjack-v1", *players, "--episodes", 20, "--workers", 0)
    assert "the two earn the same" in outcome.out
    assert "terminated after 1 step\n" in outcome.out


def test_a_recording_passes_its_agents_cautions_on(tmp_path):
    protox_ray.record("CartPole-v1", "tests.toys:stick", out=tmp_path, steps=20, workers=0)
    (caution,) = protox_ray.load_trajectories(tmp_path).cautions
    assert "far below the 475.0" in caution


def test_chosen_episodes_say_nothing_of_how_well_the_agent_plays(protox):
    subject = ("record", "--env", "CartPole-v1", "--agent", "tests.toys:stick", "--workers", 0)
    assert "far below" in protox(*subject, "--steps", 20).err
    assert "far below" not in protox(*subject, "--seeds", "3,7").err
