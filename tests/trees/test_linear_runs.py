"""`--leaves linear` from end to end, on a task whose best tree is known."""

import json
import logging
import re
import runpy

import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.distributed.toys import write_yaml
from tests.toys import QUICK, QUIZ, slope
from tests.trees.worlds import DIP, dip

LINEAR = QUICK | {"leaves": "linear"}
NAMED = {"id": DIP, "feature_names": ["x", "y", "dust"], "action_names": ["push", "turn"]}
STATES = np.random.default_rng(0).uniform(-1, 1, (500, 3))
WANTED = np.array([dip(state) for state in STATES])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return protox_ray.fit_tree(NAMED, dip, out=tmp_path_factory.mktemp("dip"), **LINEAR)


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    out = tmp_path_factory.mktemp("steps")
    return protox_ray.record(NAMED, dip, out=out, steps=1500, workers=0)


def test_with_no_size_the_smallest_that_matches_is_found_and_one_map_is_the_baseline(result):
    tree, (one_map, *larger) = result["tree"], result["search"]["by_size"]
    assert (one_map["leaves"], one_map["matches_agent"]) == (1, False)
    assert tree["parameters"] == min(row["parameters"] for row in larger if row["matches_agent"])
    assert (tree["leaves"], tree["leaf_kind"], tree["verdict"]) == (2, "linear", "matches")
    assert tree["parameters"] <= 12
    assert not any("dust" in rule for rule in tree["rules"])


def test_the_files_act_as_the_agent_and_exactly_as_each_other(result):
    acted = protox_ray.load_policy(result.folder).act(STATES)
    act = runpy.run_path(f"{result.folder}/policy.py")["act"]
    assert [act(state) for state in STATES] == acted.tolist()
    assert abs(acted - WANTED).mean() < 0.02
    assert acted.max() == 1


def test_an_explanation_adds_up_to_the_action(result, steps, protox):
    why = protox_ray.explain(result.folder, steps, 7)
    totals = [sum(part["terms"].values()) + part["offset"] for part in why["controller"]]
    assert np.clip(totals, -1, 1) == pytest.approx(why["action"])
    assert why["action"] == protox_ray.predict(result.folder, steps)[7].tolist()
    printed = protox("explain", result.folder, "--data", steps, "--step", 7).out
    assert why["controller"][0]["rule"] in printed


def test_a_leaf_shows_its_gains_by_name_and_can_be_edited_into_an_action(result):
    tree = protox_ray.load_tree(result.folder)
    leaf = max(tree.nodes[1:], key=lambda node: node.gains["push"]["x"])
    assert leaf.gains["turn"]["y"] == pytest.approx(0.5, abs=0.05)
    assert leaf.action is None
    assert tree.act([[0.5, 0, 0]])[0, 0] == leaf.gains["push"]["x"] / 2 + leaf.offsets["push"]
    states, edited = [[0.9, 1, 0], [-0.9, 1, 0]], tree.edit(leaf.number, action=[0.25, 0])
    assert edited.act(states).tolist() == [[0.25, 0], tree.act(states)[1].tolist()]


@pytest.mark.parametrize("sampler", ["episodes", "box"])
def test_the_other_samplers_find_the_tree_too(tmp_path, sampler):
    settings = LINEAR | {"sampler": sampler, "max_parameters": 12}
    assert protox_ray.fit_tree(DIP, dip, out=tmp_path, **settings)["tree"]["fidelity"] > 0.98


def test_demonstrations_alone_give_the_tree(steps, tmp_path):
    found = protox_ray.fit_tree(data=steps, out=tmp_path, leaves="linear", workers=0)
    assert found["tree"]["fidelity"] > 0.98
    assert found["tree"]["parameters"] <= 16
    assert found["search"]["by_size"][0]["select_fidelity"] < 0.5


def test_depth_0_is_one_controller(tmp_path):
    tree = protox_ray.fit_tree(DIP, dip, out=tmp_path, depth=0, **LINEAR)["tree"]
    root = json.loads((tmp_path / "tree.json").read_text())["root"]
    assert (tree["depth"], np.shape(root["gains"]), len(root["offsets"])) == (0, (2, 3), 2)


@pytest.mark.parametrize("leaves", [pytest.param("constant", marks=pytest.mark.slow), "linear"])
@pytest.mark.parametrize("most", [pytest.param(2, marks=pytest.mark.slow), 9])
def test_max_parameters_binds_the_tree_and_the_refined_tree(tmp_path, leaves, most):
    settings = QUICK | {"leaves": leaves, "refine": True, "refine_steps": 2000}
    found = protox_ray.fit_tree(DIP, dip, out=tmp_path, max_parameters=most, **settings)
    assert max(found["tree"]["parameters"], found["refined"]["parameters"]) <= most


def test_no_split_or_leaf_reads_an_ignored_feature(tmp_path):
    settings = LINEAR | {"ignore": "y", "max_terms": 1, "max_parameters": 20}
    protox_ray.fit_tree(NAMED, dip, out=tmp_path, **settings)
    tree = protox_ray.load_tree(tmp_path)
    assert np.array_equal(tree.act(STATES), tree.act(STATES * [1, 0, 1]))
    assert {len(node.weights) for node in tree.nodes if node.weights} == {1}


@pytest.mark.parametrize("kind", [{"depth": 2}, {"leaves": "linear", "max_parameters": 9}])
def test_the_estimate_holds_to_a_factor_of_two(tmp_path, caplog, kind):
    caplog.set_level(logging.INFO, "protox_ray")
    taken = protox_ray.fit_tree(DIP, dip, out=tmp_path, **QUICK | kind)["search"]["env_steps"]
    estimate = int(re.search(r"about ([\d,]+) steps", caplog.text)[1].replace(",", ""))
    assert taken / 2 < estimate < taken * 2


@pytest.mark.slow
def test_a_sweep_may_set_one_map_against_a_tree(tmp_path):
    space = {"format_version": 1, "target": "tree", "space": {"depth": {"grid": [0, 1]}}}
    file, settings = write_yaml(tmp_path / "depths.yaml", **space), LINEAR | {"workers": 2}
    found = protox_ray.sweep(file, env=DIP, agent=dip, out=tmp_path / "out", **settings)
    assert [trial["metrics"]["matches_agent"] for trial in found["sweep"]["tree"]] == [0, 1]
    assert (found["tree"]["leaves"], found["tree"]["leaf_kind"]) == (2, "linear")


@pytest.mark.slow
def test_a_zoo_swimmer_plays_on_todays_version_and_becomes_one_map(shared, tmp_path):
    pytest.importorskip("mujoco")
    agent, settings = shared / "agents/sb3/sac/Swimmer-v3_1", {"samples": 6000, "pictures": False}
    result = protox_ray.fit_tree("Swimmer-v5", agent, out=tmp_path, depth=0, **LINEAR | settings)
    tree = result["tree"]
    assert "trained on Swimmer-v3, and plays on Swimmer-v5" in result["cautions"][0]
    assert tree["return_mean"] > 310
    assert tree["rules"][1].strip().startswith("front = ")


@pytest.mark.parametrize(
    ("env", "agent", "settings", "message"),
    [
        (QUIZ, slope, {"leaves": "linear"}, "is for continuous actions"),
        (DIP, dip, {"leaves": "linear", "learner": "cart"}, "constant leaves only"),
        (DIP, dip, {"leaves": "linear", "max_parameters": 1}, "one leaf takes 2"),
        (DIP, dip, {"depth": 0, "leaves": "constant"}, "0 with --leaves linear"),
        (DIP, dip, {"min_fidelity": 0.9}, "Add --refine"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(
    tmp_path, env, agent, settings, message
):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.fit_tree(env, agent, out=tmp_path / "tree", **settings)
    assert not (tmp_path / "tree").exists()
