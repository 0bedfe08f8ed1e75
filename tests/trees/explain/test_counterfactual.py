"""The smallest change that gives another action, against cases worked by hand and a full search."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest

import protox_ray
from protox_ray.envs.observations.spaces import features_of
from protox_ray.trees.explain.what_if import what_if
from protox_ray.trees.model.named import NamedTree

NUMBERS = [{"name": "a", "path": [0]}, {"name": "b", "path": [1]}]
# The spread of `a` is 1, and that of `b` 10.
MET = np.array([[-1.0, -10.0], [1.0, 10.0]])


def split(weights, threshold, above, below):
    leaves = ({"action": side} if isinstance(side, int) else side for side in (above, below))
    node = dict(zip(("above", "below"), leaves, strict=True))
    return node | {"weights": list(weights), "threshold": threshold}


def stored(root, features=NUMBERS, names=("stop", "go", "turn")):
    return json.dumps(
        {
            "format": "protox-tree",
            "format_version": 2,
            "features": features,
            "actions": {"names": names, "values": list(range(len(names)))},
            "preprocessing": {},
            "root": root,
        }
    ).encode()


def change_for(root, features=NUMBERS, met=MET, row=0, mask=None):
    named = NamedTree.loads(stored(root, features), "the tree")
    return what_if(named, np.array(met), row, mask, named.features)


def moves(found):
    return {change["feature"]: change["to"] for change in found["changes"]}


def test_the_feature_that_moves_least_in_its_own_spread_is_the_one_changed():
    # From (−1, −10), a + b/2 lacks 6: that is 6 spreads of a, or 1.2 of b.
    found = change_for(split([1, 0.5], 0, 1, 0))
    assert moves(found) == {"b": pytest.approx(2, abs=0.06)}
    assert (found["action_name"], found["state"]["a"]) == ("go", -1)
    assert found["distance"] == pytest.approx(1.2, abs=0.006)


def test_a_bound_sends_the_rest_of_the_change_to_another_feature():
    found = change_for(split([1, 0.5], 0, 1, 0), [NUMBERS[0], NUMBERS[1] | {"high": -4}])
    assert moves(found) == {"a": pytest.approx(2, abs=0.02), "b": -4}


def test_a_nearer_leaf_with_the_same_action_is_passed_over():
    found = change_for(split([1, 0], -0.9, split([1, 0], 3, 2, 0), 0))
    assert (moves(found), found["action"]) == ({"a": pytest.approx(3, abs=0.02)}, 2)


@pytest.mark.parametrize("root", [{"action": 1}, split([1, 0], 5, 1, 0)])
def test_there_is_none_where_no_state_of_the_space_has_another_action(root):
    assert change_for(root, [NUMBERS[0] | {"high": 5}, NUMBERS[1]]) is None


def test_a_category_takes_another_value_and_a_count_stays_whole():
    space = gymnasium.spaces.Dict(
        day=gymnasium.spaces.Discrete(3), stock=gymnasium.spaces.Box(0, 50, (), np.int64)
    )
    features = [feature.model_dump(mode="json") for feature in features_of(space)]
    met = [[1, 0, 0, 9], [0, 1, 0, 29]]
    found = change_for(split([0, 0, 1, 0], 0.5, split([0, 0, 0, 1], 4, 0, 1), 0), features, met)
    assert found["changes"] == [
        {"feature": "day", "from": "0", "to": "2"},
        {"feature": "stock", "from": 9, "to": 4},
    ]
    assert found["distance"] == 1.5


def test_under_a_mask_only_a_leaf_that_acts_otherwise_with_it_counts():
    near, far, own = ({"action": o[0], "ranking": [o]} for o in ([1, 0, 2], [2, 0, 1], [0, 1, 2]))
    root = split([1, 0], 0, split([1, 0], 3, far, near), own)
    assert change_for(root, mask=np.ones(3, bool))["action"] == 1
    assert change_for(root, mask=np.array([True, False, True]))["action"] == 2


@pytest.mark.parametrize("seed", range(8))
def test_no_point_of_a_fine_grid_is_nearer(seed):
    rng = np.random.default_rng(seed)

    def grown(depth):
        if not depth:
            return int(rng.integers(3))
        weights = rng.normal(size=2) / [1, 10]
        return split(weights, rng.normal(), grown(depth - 1), grown(depth - 1))

    bounded = [NUMBERS[0] | {"low": -3, "high": 3}, NUMBERS[1] | {"low": -30, "high": 30}]
    named = NamedTree.loads(stored(grown(4), bounded), "the tree")
    found = what_if(named, MET, 0, None, named.features)
    there = np.array([list(found["state"].values())])
    assert named.act(there) == named.act(there.astype(np.float32)) == found["action"]
    assert found["action"] != named.act(MET[:1])
    assert (abs(there) <= [3, 30]).all()
    grid = np.stack(np.meshgrid(*np.linspace([-3, -30], [3, 30], 601).T), -1).reshape(-1, 2)
    others = grid[named.act(grid) != named.act(MET[:1])]
    assert found["distance"] <= 1.006 * abs((others - MET[0]) / [1, 10]).sum(axis=1).min() + 1e-3


CARTPOLE = ["position", "velocity", "angle", "spin"]


@pytest.fixture
def cartpole(tmp_path, monkeypatch):
    """A tree that pushes right where the angle is over 0.1, and a state whose angle is 0."""
    monkeypatch.chdir(tmp_path)
    features = [{"name": name, "path": [index]} for index, name in enumerate(CARTPOLE)]
    root = split([0, 0, 1, 0], 0.1, 1, 0)
    (tmp_path / "tree.json").write_bytes(stored(root, features, ["push left", "push right"]))
    pd.DataFrame([[0.0] * 4, [0.2] * 4], columns=CARTPOLE).to_csv("states.csv", index=False)


@pytest.mark.parametrize(("border", "changes_at"), [(0.05, 1), (0.14, 1.5), (0.4, None)])
def test_the_agent_is_asked_at_the_change_and_beyond(cartpole, border, changes_at):
    def agent(state):
        return int(state[2] > border)

    why = protox_ray.explain("tree.json", "states.csv", 0, agent=agent, env="CartPole-v1")
    answer = why["counterfactual"]["agent"]
    assert (answer["changes"], answer["changes_at"]) == (changes_at == 1, changes_at)
    assert (answer["action_before"], answer["action"]) == (0, int(changes_at == 1))


def test_the_terminal_gives_the_change_in_named_units(cartpole, protox, tmp_path):
    (tmp_path / "late.py").write_text("def act(state):\n    return int(state[2] > 0.14)\n")
    flags = "--data", "states.csv", "--step", 0, "--agent", "late.py:act"
    assert "Give --env too" in protox("explain", "tree.json", *flags).err
    out = protox("explain", "tree.json", *flags, "--env", "CartPole-v1").out
    assert "  angle from 0 to 0.100" in out
    assert "It does at 1.5 times the change." in out


def test_an_agent_that_fails_in_the_changed_state_leaves_the_trees_answer_and_a_caution(cartpole):
    def agent(state):
        return {True: 0}[bool(state[2] < 0.1)]

    why = protox_ray.explain("tree.json", "states.csv", 0, agent=agent, env="CartPole-v1")
    assert (why["counterfactual"]["action"], why["counterfactual"]["agent"]) == (1, None)
    assert "KeyError" in why["cautions"][-1]
