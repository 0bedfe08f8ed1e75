"""A rule on a list of objects comes back, and its tree works wherever any other does."""

import json
from functools import partial

import numpy as np
import pytest

import protox_ray
from benchmarks.planted_lists import LISTS
from benchmarks.planted_rules import fresh_samples, world_of
from protox_ray.envs.actions import actions_of
from protox_ray.envs.observations.spaces import features_of
from protox_ray.errors import ProtoxError
from protox_ray.trees.search.object_lists import may_have_lists, object_features
from protox_ray.trees.settings import TreeSettings

CARS = LISTS["eight cars"]
ENV = {
    "id": partial(world_of, CARS),
    "feature_names": {"cars": {"columns": ["present", "x", "y", "speed"]}},
}
GAP = "gap to the nearest car ahead in my lane"
QUICK = {"samples": 3000, "rounds": 1, "select_episodes": 5, "test_episodes": 10, "workers": 0}


def found_in(name, **settings):
    planted = LISTS[name]
    shown = features_of(planted.space), actions_of(planted.actions)
    return object_features(*shown, fresh_samples(planted, 1500, 0), TreeSettings(**settings))


@pytest.mark.parametrize(
    ("name", "by", "tests", "origins"),
    [
        ("rocks", (0, 1), (), ((0, 12), (1, 13))),
        pytest.param("crowd", (0,), ((0, 0, None), (1, -0.7, 0.7)), (), marks=pytest.mark.slow),
        pytest.param("runners", (0,), ((0, None, 0),), ((0, 10), (1, 11)), marks=pytest.mark.slow),
        pytest.param("orchard", (0, 1), ((2, 1.5, 2.5),), (), marks=pytest.mark.slow),
    ],
)
def test_the_row_that_a_controller_looks_at_is_found(name, by, tests, origins):
    assert {(f.row.by, f.row.tests, f.row.origins) for f in found_in(name)} == {
        (by, tests, origins)
    }


def test_rows_that_are_each_one_thing_stay_as_they_are():
    assert found_in("machines") == ()


def test_no_feature_is_made_from_what_is_ignored():
    assert all(max(f.sources) < 12 for f in found_in("rocks", ignore="ship", object_lists=True))


def test_the_setting_is_obeyed_or_refused():
    features = features_of(CARS.space)
    assert not may_have_lists(features, TreeSettings(object_lists=False))
    with pytest.raises(ProtoxError, match="needs a 2-D array"):
        may_have_lists(features[:3], TreeSettings(object_lists=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("cars")
    protox_ray.fit_tree(ENV, CARS.act, out=out, **QUICK)
    return out


@pytest.mark.slow
def test_the_tree_reads_as_words_and_acts_on_plain_observations(folder):
    tree, samples = protox_ray.load_tree(folder), fresh_samples(CARS, 500, 3)
    assert any(rule.startswith(GAP) for rule in tree.rules)
    assert (tree.act(samples.states) == samples.actions).mean() > 0.99
    assert tree.measure(ENV, CARS.act, test_episodes=5, samples=50)["tree"]["fidelity"] > 0.98
    assert GAP in (folder / "report.html").read_text()


@pytest.mark.slow
def test_a_recording_of_the_tree_holds_the_observation_alone(folder, tmp_path):
    protox_ray.record(ENV, folder, out=tmp_path, steps=100, workers=0)
    steps = protox_ray.load_trajectories(tmp_path)
    assert steps.observation.shape[1] == 32
    np.testing.assert_array_equal(protox_ray.predict(folder, tmp_path), steps.action)
    assert GAP in protox_ray.explain(folder, tmp_path, 3)["state"]


@pytest.mark.slow
def test_a_rule_on_such_a_feature_is_proved_or_broken_by_real_rows(folder):
    rules = [f"never `{GAP}` < {gap} and action == 0" for gap in (20, 40)]
    checked = protox_ray.check(ENV, folder, require=rules, prove=True, workers=0, episodes=5)
    kept, broken = checked["check"][0]["requirements"]
    assert kept["status"] == "proved"
    cars = np.reshape(broken["counterexample"], (8, 4))
    assert protox_ray.load_tree(folder).act([cars.ravel()]) == 0
    assert min(x for _, x, y, _ in cars[1:] if x > 0 and abs(y) < 2) < 40
    with pytest.raises(ProtoxError, match="can't follow an error"):
        protox_ray.check(ENV, folder, require=rules, error={"cars[3].x": 1}, workers=0)


@pytest.mark.slow
def test_a_file_whose_feature_reads_past_the_state_is_refused(folder, tmp_path):
    stored = json.loads((folder / "tree.json").read_text())
    stored["features"][-1]["row"]["rows"][0] = 31
    (tmp_path / "tree.json").write_text(json.dumps(stored))
    with pytest.raises(ProtoxError, match="made from those before"):
        protox_ray.load_tree(tmp_path / "tree.json")


@pytest.mark.slow
def test_a_list_is_found_in_an_array_of_demonstrations(tmp_path):
    samples, file = fresh_samples(CARS, 3000, 1), tmp_path / "cars.npz"
    np.savez(file, observations=samples.states.reshape(-1, 8, 4), actions=samples.actions)
    named = {"source": file, "feature_names": ENV["feature_names"]["cars"]}
    fitted = protox_ray.fit_tree(data=named, out=tmp_path / "tree", workers=0, candidates=2)
    assert fitted["tree"]["fidelity"] > 0.99
    assert "gap to the nearest row ahead in my lane" in fitted["tree"]["rules"][0]
    assert (protox_ray.predict(tmp_path / "tree", file) == samples.actions).mean() > 0.99
