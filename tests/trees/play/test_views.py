"""Trees that read a view or a history, and actions that count as one."""

import json
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import protox_ray as px
from protox_ray import ProtoxError
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.history import with_history
from protox_ray.envs.observations.spaces import features_of
from protox_ray.envs.spec import EnvSpec
from protox_ray.report.tree.view_cautions import view_cautions
from protox_ray.rollouts.views import viewed
from protox_ray.trees.measure.records import (
    tree_result,
)
from protox_ray.trees.search.teacher import merged
from tests.toys import QUICK
from tests.trees.sights import ECHO, RING, near, near_either_way, recalls, surroundings

VIEW = "tests.trees.sights:surroundings"
SMALL = QUICK | {"depth": 1, "samples": 600, "rounds": 1, "candidates": 2}
PLAY = {"episodes": 10, "workers": 0}


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    return px.fit_tree(RING, near, view=VIEW, out=tmp_path_factory.mktemp("ring"), **SMALL)


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    return px.fit_tree(ECHO, recalls, history=2, out=tmp_path_factory.mktemp("echo"), **SMALL)


def naming(result, view, folder):
    stored = json.loads(Path(result.folder, "tree.json").read_text())
    stored["preprocessing"]["view"] = view
    (folder / "other.json").write_text(json.dumps(stored))
    return str(folder / "other.json")


def test_one_split_on_a_view_does_what_none_on_the_observation_could(ring):
    tree = px.load_tree(ring.folder)
    assert tree.features == ["offset[0]", "offset[1]", "distance", "lucky"]
    assert max(tree.nodes[0].weights, key=lambda n: abs(tree.nodes[0].weights[n])) == "distance"
    assert min(ring["tree"]["fidelity"], ring["tree"]["fidelity_own"]) > 0.95
    assert ring["agent"]["return_mean"] == 20
    assert not ring["agent"]["remembers"]
    assert VIEW in next(view_cautions(tree_result(ring)))


def test_a_tree_with_a_view_is_played_recorded_predicted_and_explained(ring, tmp_path):
    assert px.evaluate(RING, ring.folder, **PLAY)["return_mean"] > 19
    data = px.record(RING, ring.folder, steps=60, out=tmp_path / "data", workers=0)
    assert np.array_equal(px.predict(ring.folder, data), px.load_trajectories(data).action)
    assert "distance" in px.explain(ring.folder, data, 3)["state"]


def test_an_agent_is_audited_against_a_tree_that_sees_other_features(ring, tmp_path):
    audit = px.audit(RING, near, against=ring.folder, out=tmp_path, episodes=20, workers=0)
    assert 0.95 < audit["audit"]["against"]["agreement"] <= 1


def test_an_edited_tree_keeps_its_view_and_is_measured_through_it(ring):
    exact = px.load_tree(ring.folder).edit(0, action=1)
    exact = exact.add_rule(0, weights={"distance": 1}, threshold=1, action=0)
    assert (
        exact.measure(RING, near, test_episodes=5, samples=100, workers=0)["tree"]["fidelity"] == 1
    )


def test_observations_are_not_taken_for_a_view_that_has_as_many_numbers(ring, tmp_path):
    data = px.record(RING, near, steps=60, out=tmp_path / "data", workers=0)
    with pytest.raises(ProtoxError, match=r"reads the view .* lacks its offset"):
        px.predict(ring.folder, data)
    with pytest.raises(ProtoxError, match="reads its view, and not the observation"):
        px.evaluate(RING, f"{ring.folder}/policy.py", **PLAY)


def test_nor_are_they_where_the_view_has_their_names(tmp_path):
    def halved(observation):
        return {name: part / 2 for name, part in observation.items()}

    tree = px.fit_tree(RING, near, view=halved, out=tmp_path / "tree", **SMALL)
    data = px.record(RING, near, steps=60, out=tmp_path / "data", workers=0)
    with pytest.raises(ProtoxError, match="reads the view"):
        px.predict(tree.folder, data)


def test_policy_py_takes_what_the_view_gives(ring):
    scope = {}
    exec(Path(ring.folder, "policy.py").read_text(), scope)
    with closing(gymnasium.make(RING)) as env:
        shown = [surroundings(*env.reset(seed=seed), env) for seed in range(30)]
    states = [np.hstack(list(view.values())) for view in shown]
    assert list(map(scope["act"], shown)) == px.load_tree(ring.folder).act(states).tolist()


def test_a_tree_imports_its_view_only_if_it_is_trusted(ring, tmp_path, monkeypatch):
    (tmp_path / "far_view.py").write_text("from tests.trees.sights import surroundings as look")
    monkeypatch.syspath_prepend(tmp_path)
    file = naming(ring, "far_view:look", tmp_path)
    px.export(file, out=tmp_path / "rules.c")
    with pytest.raises(ProtoxError, match=r"far_view:look, which is code.*--trust"):
        px.evaluate(RING, file, **PLAY)
    assert "far_view" not in sys.modules
    assert px.evaluate(RING, {"source": file, "trust": True}, **PLAY)["return_mean"] > 19
    del sys.modules["far_view"]


@pytest.mark.parametrize("name", ["json:dumps", "numpy:ones", "tests.trees.sights:np.ones"])
def test_a_librarys_function_is_no_view_of_the_users_though_it_is_imported(ring, name, tmp_path):
    with pytest.raises(ProtoxError, match="--trust"):
        px.evaluate(RING, naming(ring, name, tmp_path), **PLAY)


def test_a_view_without_a_name_is_handed_over_again_and_a_changed_one_starts_over(tmp_path):
    def scaled(scale):
        return lambda observation, env: {"distance": scale * env.unwrapped.distance}

    for scale in (1, 100):
        px.fit_tree(RING, near, view=scaled(scale), out=tmp_path, **SMALL)
    with pytest.raises(ProtoxError, match="Hand it over again"):
        px.evaluate(RING, tmp_path, **PLAY)
    assert px.evaluate(RING, px.load_tree(tmp_path, view=scaled(100)), **PLAY)["return_mean"] > 19


def test_a_history_gives_a_tree_the_memory_that_it_was_said_to_lack(echo, tmp_path):
    forgetful = px.fit_tree(ECHO, recalls, out=tmp_path, **SMALL)
    assert "--history 1 or more" in next(view_cautions(tree_result(forgetful)))
    assert forgetful["tree"]["fidelity"] < 0.7 < 0.95 < echo["tree"]["fidelity"]
    assert "x[0][t-2]" in echo["tree"]["rules"][0]
    assert not list(view_cautions(tree_result(echo)))


def test_a_history_is_the_same_in_play_in_policy_py_and_from_data(echo, tmp_path):
    returns = px.evaluate(ECHO, echo.folder, **PLAY)["returns"]
    assert np.mean(returns) > 19
    assert px.evaluate(ECHO, f"{echo.folder}/policy.py", **PLAY)["returns"] == returns
    for player in (echo.folder, f"{echo.folder}/policy.py"):
        data = px.record(ECHO, player, steps=60, out=tmp_path / Path(player).name, workers=0)
        assert np.array_equal(px.predict(echo.folder, data), px.load_trajectories(data).action)


def test_demonstrations_give_a_history_only_where_their_episodes_are_known(tmp_path):
    data = px.record(ECHO, recalls, steps=600, out=tmp_path / "data", workers=0)
    fitted = px.fit_tree(data=data, history=2, depth=1, out=tmp_path / "tree", workers=0)
    assert px.evaluate(ECHO, fitted.folder, **PLAY)["return_mean"] > 19
    steps = px.load_trajectories(data)
    np.savez(tmp_path / "flat.npz", observations=steps.observation, actions=steps.action)
    with pytest.raises(ProtoxError, match="marks no episodes"):
        px.fit_tree(data=tmp_path / "flat.npz", history=2, workers=0)


def test_a_category_stays_one_at_each_earlier_step():
    features = with_history(features_of(gymnasium.spaces.Dict(day=gymnasium.spaces.Discrete(3))), 1)
    assert categories_of(features)[4].among({4}) == "day[t-1] is 1"
    assert categories_of(features)[1].among({1}) == "day is 1"


def test_the_compiled_simulator_is_not_used_for_what_it_cannot_show():
    cartpole = inspect_env(EnvSpec(id="CartPole-v1"))
    assert viewed(cartpole, None, 0).has_dynamics
    assert not viewed(cartpole, None, 1).has_dynamics


def test_actions_that_count_as_one_are_taught_and_measured_as_one(tmp_path):
    both = SMALL | {"view": VIEW, "same_actions": [["action 2", 1]]}
    result = px.fit_tree(RING, near_either_way, out=tmp_path, **both)
    assert result["tree"]["fidelity"] > 0.95
    assert {node.action for node in px.load_tree(tmp_path).nodes} == {None, 0, 2}
    assert "action 2 = action 1" in list(view_cautions(tree_result(result)))[-1]


def test_an_action_stands_for_its_group_only_where_the_mask_allows_it():
    masks = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)
    chosen = merged(np.array([2, 2, 0]), masks, Choice.among(range(3)), ((1, 2),))
    assert chosen.tolist() == [1, 2, 0]


def test_our_own_sweep_takes_a_view(tmp_path):
    result = px.sweep("tree", env=RING, agent=near, view=VIEW, out=tmp_path, **SMALL)
    assert result["tree"]["reads"]["view"] == VIEW


def test_a_run_takes_a_view(tmp_path):
    tree = {key: value for key, value in SMALL.items() if key != "workers"} | {"view": VIEW}
    result = px.run(env=RING, agent=near, tree=tree, record={"steps": 60}, out=tmp_path, workers=0)
    assert result["tree"]["reads"]["view"] == VIEW
    assert result["tree"]["fidelity"] > 0.95


MISTAKES = {
    "no view 'object'": {"view": "object"},
    "knows the Atari games Pong and Seaquest": {"view": "objects"},
    "a ndarray, not a dict": {"view": lambda seen: seen["goal"]},
    "'side': 'left' isn't a name with a number": {"view": lambda seen: {"side": "left"}},
    "'gap' is NaN": {"view": lambda seen: {"gap": np.nan}},
    "raised KeyError.*seed 0": {"view": lambda seen, info: {"gap": info["gap"]}},
    "at first they were": {"view": lambda seen: {str(near(seen)): 1}},
    "isn't of its first kind": {"view": lambda seen: {"gap": np.ones(1 + near(seen))}},
    "takes more": {"view": lambda seen, info, env, more: {}},
    "box sampler": {"history": 1, "sampler": "box"},
    "has 7, which isn't an action": {"same_actions": [[1, 7]]},
    "none twice": {"same_actions": [[0, 1], [1, 2]]},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message, tmp_path):
    with pytest.raises(ProtoxError, match=message):
        px.fit_tree(RING, near, out=tmp_path, **SMALL | MISTAKES[message])
