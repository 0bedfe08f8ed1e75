"""`protox sweep`: its spaces, its table of trials, and the folder that it leaves."""

import csv
import io
import runpy
import sys
from pathlib import Path

import pytest

import protox_ray
from protox_ray.distributed.search_space import BUILT_IN, SearchSpace
from protox_ray.prototypes.settings import EncoderSettings, LayerSettings
from protox_ray.runs.searches import read_space, trials_table
from protox_ray.trees.settings import TreeSettings
from tests.distributed.toys import (
    AGENT,
    BESIDE_DRIVER,
    ENV,
    PROTOTYPES,
    TOY,
    TREE,
    agent_file,
    sets,
    write_yaml,
    written_at,
)

JOB = Path(__file__).parents[2] / "jobs" / "sweep.py"


@pytest.fixture(autouse=True)
def _beside_the_users_code(monkeypatch):
    monkeypatch.chdir(BESIDE_DRIVER)


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


@pytest.mark.parametrize(
    ("target", "kind"),
    [("encoder", EncoderSettings), ("protox", LayerSettings), ("tree", TreeSettings)],
)
def test_our_spaces_are_valid_and_have_a_choice_to_make(target, kind):
    assert read_space(target, None, kind, fixed=set()).trials > 1


def test_a_setting_that_the_user_fixed_isnt_searched():
    space = read_space("tree", None, TreeSettings, fixed={"depth"})
    assert (list(space.space), space.trials) == (["sampler"], 3)
    searched = {"quadruplet", "margin_near", "margin_far"}
    assert SearchSpace.read(BUILT_IN / "encoder.yaml").without(searched).trials == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"space": {"dept": {"grid": [1]}}}, "Did you mean 'depth'?"),
        ({"space": {"depth": {"gird": [1]}}}, "Did you mean 'grid'?"),
        ({"space": {}, "sample": 3}, "Did you mean 'samples'?"),
        ({"space": {"sampler": {"choice": ["box", "boxx"]}}}, "Can't use 'boxx' for sampler"),
        ({"space": {"depth": {"uniform": [1, 4]}}}, "for depth"),
        ({"space": {"epsilon": {"loguniform": [0, 1]}}}, "lies above 0"),
        ({"space": {"epsilon": {"uniform": [2, 1]}}}, "a range is [low, high]"),
        ({"space": {"depth": {"grid": [1], "choice": [2]}}}, "exactly one of"),
        ({"space": {"depth": {"grid": [1, 2]}}, "samples": 10**9}, "past the limit of 10,000"),
        ({"space": {"sampler": {"grid": ["box", "viper"]}}}, "viper"),
        ({"space": {}, "target": "protox"}, "takes --data"),
    ],
)
def test_a_mistake_in_a_space_is_refused_before_any_trial(protox, tmp_path, content, message):
    config = write_yaml(tmp_path / "space.yaml", **{"target": "tree"} | content)
    ended = protox("sweep", config, *TOY, "--out", tmp_path / "out")
    assert ended.status == 2
    assert message.lower() in ended.err.lower()
    assert not (tmp_path / "out").exists()


def test_a_space_that_would_not_be_searched_is_refused(tmp_path):
    config = write_yaml(tmp_path / "space.yaml", target="tree", space={"depth": {"grid": [1, 2]}})
    with pytest.raises(protox_ray.ProtoxError, match=r"nothing in .*space\.yaml would be tried"):
        protox_ray.sweep(config, env=ENV, agent=AGENT, out=tmp_path / "out", workers=0)
    assert not (tmp_path / "out").exists()


def test_the_front_holds_the_finished_trials_that_none_beats():
    figures = [(4, 0.8), (8, 0.9), (8, 0.85), (12, 0.9), (2, 0.99)]
    trials = [
        {"config": {}, "status": "finished", "best": False, "metrics": {"count": n, "fidelity": f}}
        for n, f in figures
    ]
    trials[-1]["status"] = "stopped early"
    rows = table(trials_table({"protox": trials}))
    assert [row["front"] for row in rows] == ["True", "True", "False", "False", "False"]


@pytest.mark.slow
def test_a_tree_sweep_keeps_the_smallest_tree_that_matches(cluster, protox, tmp_path, monkeypatch):
    space = {"learner": {"grid": ["cart", "opct"]}, "depth": {"grid": [2, 1]}}
    config = write_yaml(tmp_path / "space.yaml", target="tree", space=space)
    out, effort = tmp_path / "out", TREE | {"epsilon": 0.5}
    subject = ("--env", ENV, "--agent", agent_file(tmp_path), *sets(**effort))
    monkeypatch.setattr(sys, "argv", [str(a) for a in (JOB, config, *subject, "--out", out)])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(JOB), run_name="__main__")

    rows = table((out / "trials.csv").read_bytes())
    (best,) = (row for row in rows if row["best"] == "True")
    assert [row["status"] for row in rows] == ["finished"] * 4
    assert float(best["matches_agent"]) == 1
    assert int(best["parameters"]) == min(
        int(row["parameters"]) for row in rows if float(row["matches_agent"])
    )
    chosen = ("--learner", best["learner"], "--depth", best["depth"], "--workers", 0)
    assert protox("tree", *subject, *chosen, "--out", tmp_path / "plain").status == 0
    assert (out / "tree.json").read_bytes() == (tmp_path / "plain" / "tree.json").read_bytes()


@pytest.mark.slow
def test_the_best_of_a_protox_sweep_is_an_ordinary_model(cluster, tmp_path):
    data = protox_ray.record(ENV, AGENT, out=tmp_path / "data", steps=300, frames=True, workers=0)
    space = {"max_prototypes": {"grid": [2, 4]}, "separation": {"loguniform": [1e-4, 1e-2]}}
    config = write_yaml(
        tmp_path / "space.yaml", target="protox", samples=2, scheduler="asha", space=space
    )
    out, settings = tmp_path / "out", PROTOTYPES | {"projections": 2}
    result = protox_ray.sweep(config, data=data, out=out, **settings)

    assert len(result["sweep"]["encoder"]) == 1
    trials = result["sweep"]["protox"]
    assert sorted(trial["config"]["max_prototypes"] for trial in trials) == [2, 2, 4, 4]
    assert len({trial["config"]["separation"] for trial in trials}) == 4
    finished = [trial for trial in trials if trial["status"] == "finished"]
    best = max(finished, key=lambda trial: trial["metrics"]["score"])
    assert best["best"]
    assert best["config"].items() <= result["settings"]["prototypes"].items()
    assert result["prototypes"]["count"] == best["metrics"]["count"]
    assert len(protox_ray.predict(out, data)) == 300
    assert len(table((out / "trials.csv").read_bytes())) == 5

    before = written_at(out / "tune")
    assert protox_ray.sweep(config, data=data, out=out, **settings) == result
    assert written_at(out / "tune") == before
