"""`protox tree --require`, as a user runs it."""

import runpy

import numpy as np
import pytest

import protox_ray
from protox_ray.errors import ProtoxError
from protox_ray.storage import Location
from protox_ray.trees.model.named import NamedTree
from tests.toys import QUICK, balance
from tests.trees.export.test_export import in_c, in_javascript, in_onnx
from tests.trees.tanks import (
    RESERVE,
    MaskedTank,
    Tank,
    Valve,
    follower,
    masked_trader,
    named,
    spare,
    trader,
)

GRID = [(level, price) for level in np.linspace(0, 1, 41) for price in np.linspace(-1, 1, 21)]
SMALL = QUICK | {"pictures": False}


def act_of(folder):
    return runpy.run_path(folder / "policy.py")["act"]


def test_the_tree_keeps_the_rule_and_its_page_says_where_and_at_what_cost(tmp_path):
    result = protox_ray.fit_tree(
        named(Tank), trader, out=tmp_path, require=RESERVE, depth=2, **SMALL
    )
    act = act_of(tmp_path)
    assert not any(act(state) == 2 for state in GRID if state[0] < 0.3)
    assert (act((0.3, 0.9)), act((0.29, 0.9))) == (2, 0)
    (rule,) = result["requirements"]
    assert (rule["rule"], rule["status"]) == (RESERVE, "proved")
    # The figures are against the agent as it is, which drains in 3 of 10 of its chances.
    cost = rule["cost"]
    assert cost["agent_return"] == pytest.approx(result["agent"]["return_mean"])
    assert cost["agent_violations"] > cost["episodes"] / 2
    assert 0.3 < cost["loss"] < 1.2
    page = (tmp_path / "report.html").read_text()
    assert "proved to keep your rule" in page
    for number in rule["leaves"]["tree"]:
        line = result["tree"]["rules"][result["tree"]["leaf_lines"][number - 1]]
        assert "rest" in line
        assert f'href="#tree-leaf-{number}"' in page


def test_an_error_in_a_reading_gets_a_margin_that_a_check_confirms(tmp_path):
    rules = {"require": RESERVE, "error": "level=0.05"}
    protox_ray.fit_tree(named(Tank), trader, out=tmp_path / "tree", depth=1, **rules, **SMALL)
    act = act_of(tmp_path / "tree")
    assert (act((0.35, 0.9)), act((0.351, 0.9))) == (0, 2)
    checked = protox_ray.check(
        named(Tank), tmp_path / "tree", out=tmp_path / "check", prove=True, workers=0, **rules
    )
    assert checked["check"][0]["passes"]


def test_a_rule_outranks_a_mask_in_the_file_and_in_every_export(tmp_path, monkeypatch):
    protox_ray.fit_tree(
        named(MaskedTank), masked_trader, out=tmp_path, require=RESERVE, depth=1, **SMALL
    )
    act, tree = act_of(tmp_path), protox_ray.load_tree(tmp_path)
    for mask in ([1, 0, 1], [0, 1, 1], [0, 0, 1]):
        taken = [act(state, mask) for state in GRID]
        assert taken == tree.act(GRID, [mask] * len(GRID)).tolist()
        assert all(action != 2 for action, state in zip(taken, GRID, strict=True) if state[0] < 0.3)
        assert mask == [0, 0, 1] or all(mask[action] for action in taken)
    assert "(never drain)" in str(tree)
    monkeypatch.chdir(tmp_path)
    states, masks = np.array(GRID), np.tile([False, False, True], (len(GRID), 1))
    for exported in (in_c, in_javascript, in_onnx):
        taken = exported(NamedTree.load(Location.of(tmp_path / "tree.json")), states, masks)
        assert np.ravel(taken).tolist() == tree.act(states, masks).tolist()


@pytest.mark.parametrize("leaves", ["constant", pytest.param("linear", marks=pytest.mark.slow)])
def test_a_continuous_action_is_moved_to_the_border(leaves, tmp_path):
    rules = ["always abs(flow) <= 0.75", "never level < 0.3 and flow > 0"]
    protox_ray.fit_tree(
        named(Valve), follower, out=tmp_path, require=rules, leaves=leaves, depth=2, **SMALL
    )
    flows = np.ravel([act_of(tmp_path)(state) for state in GRID])
    assert 0.5 < flows.max() <= 0.75
    assert -0.75 <= flows.min() < -0.5
    assert flows[np.array(GRID)[:, 0] < 0.3].max() <= 0


@pytest.mark.slow
def test_the_refined_tree_keeps_the_rule_too(tmp_path):
    rule, budget = "never angle > 0.05 and action == 0", {"refine": True, "refine_steps": 100_000}
    result = protox_ray.fit_tree(
        "CartPole-v1", balance, out=tmp_path, require=rule, depth=1, **budget, **SMALL
    )
    assert result["requirements"][0]["leaves"].keys() == {"tree", "refined"}
    states = np.random.default_rng(0).uniform([-2, -9, 0.051, -9], [2, 9, 0.4, 9], (500, 4))
    for folder in (tmp_path, tmp_path / "refined"):
        assert set(map(act_of(folder), states)) == {1}


@pytest.mark.slow
def test_a_rule_may_speak_of_a_view_and_of_earlier_steps(tmp_path):
    rule = "never reserve[t-1] < 0 and action == drain"
    reads = {"view": spare, "history": 1, "require": rule}
    protox_ray.fit_tree(named(Tank), trader, out=tmp_path, depth=2, **reads, **SMALL)
    act = act_of(tmp_path)
    taken = [act({"reserve": reserve, "price": 0.9}) for reserve in (0.5, -0.1, 0.5, 0.5)]
    assert taken == [2, 2, 0, 2]
    with pytest.raises(ProtoxError, match="level isn't in the view"):
        protox_ray.fit_tree(named(Tank), trader, view=spare, require=RESERVE)


def test_a_tree_from_demonstrations_keeps_the_rule(tmp_path):
    data = protox_ray.record(named(Tank), trader, out=tmp_path / "data", steps=600, workers=0)
    result = protox_ray.fit_tree(
        data=data, out=tmp_path / "tree", require=RESERVE, depth=2, workers=0
    )
    assert result["requirements"][0]["status"] == "proved"
    act = act_of(tmp_path / "tree")
    assert {act(state) for state in GRID if state[0] < 0.3} == {0, 1}
    assert act((0.8, 0.9)) == 2


@pytest.mark.parametrize(
    ("env", "settings", "said"),
    [
        (
            Tank,
            {"require": [RESERVE, "always price < 0.5 or action == drain"]},
            r"no action is left in the state level = 0(\.[012]\d*)?, price = (1|0\.[5-9])",
        ),
        (Tank, {"require": "never level > 0.9"}, "say which actions are forbidden"),
        (Tank, {"require": "never reward < 0"}, "count it with `protox check`"),
        (Tank, {"require": "never levl < 0.3"}, "Did you mean level"),
        (Tank, {"require": RESERVE, "ignore": "level"}, "needs level"),
        (Tank, {"require": RESERVE, "max_parameters": 9}, "--max-parameters"),
        (Tank, {"error": "level=0.1"}, "Add --require"),
        (Valve, {"require": ["always flow > 0.5", "always flow < 0"]}, "in any state"),
        (Valve, {"require": "always flow <= level", "leaves": "constant"}, "--leaves linear"),
    ],
)
def test_rules_that_no_tree_can_keep_are_refused_at_once(env, settings, said, tmp_path):
    with pytest.raises(ProtoxError, match=said):
        protox_ray.fit_tree(
            named(env), trader if env is Tank else follower, out=tmp_path / "out", **settings
        )
    assert not (tmp_path / "out").exists()
