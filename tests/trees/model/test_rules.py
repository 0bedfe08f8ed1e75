"""A tree in words, as Python and as JSON: each is exactly the tree."""

import ast
import json
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from protox_ray import ProtoxError
from protox_ray.envs.observations.spaces import features_of
from protox_ray.trees.export import to_python
from protox_ray.trees.model.digits import number
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import explain_state, rules
from tests.toys import named, random_tree, stump
from tests.trees.specimens import specimen

CAR = named(stump([-0.01, 1], 0, 0, 1), ["position", "velocity"], ["push left", "push right"])


def exported(tree):
    module = {}
    exec(to_python(tree), module)
    return module["act"]


def test_rules_name_features_actions_and_shares():
    assert rules(CAR) == [
        "velocity - 0.01·position > 0 → push right (50%)",
        "otherwise → push left (50%)",
    ]


def test_the_term_that_varies_most_comes_first_and_positive_whatever_its_unit():
    tree = named(stump([900, -2, -0.1], 3, 0, 1), ["a", "b", "c"], ["p", "q"])
    tree = NamedTree.loads(replace(tree, spreads=(0.001, 1, 50)).dumps(), "tree")
    assert rules(tree)[0].startswith("0.1·c + 2·b - 900·a < -3 →")
    assert "if 0.1 * c - (900 * a - 2 * b) < -3:" in to_python(tree)
    assert exported(tree)([0, -1.5, 0]) == tree.act(np.array([[0, -1.5, 0]]))[0] == 0


def test_a_controllers_terms_come_by_their_size():
    tree = specimen("linear", depth=0)
    values = np.tile([0, 900, -2, 0, 0.1, 0, 7.0], (1, 3))
    tree = replace(tree, tree=replace(tree.tree, values=values), spreads=(1, 0.001, 1, 1, 15, 1))
    assert rules(tree)[1].endswith("= -2·sensor 2 + 0.1·sensor 4 + 900·sensor 1 + 7")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_printed_number_reads_back_exactly(value):
    assert float(number(value)) == value


def test_an_explanation_gives_the_path_and_its_margins():
    why = explain_state(CAR, np.array([1.0, -0.04]))
    assert why["action_name"] == "push left"
    assert why["path"] == [
        {"rule": "velocity - 0.01·position > 0", "holds": False, "margin": pytest.approx(-0.05)}
    ]


@given(st.integers(0, 2**32), st.integers(1, 4), st.sampled_from([[0, 1], None]))
def test_policy_py_and_tree_json_act_as_the_tree(seed, depth, choices):
    rng = np.random.default_rng(seed)
    tree = named(random_tree(rng, depth, 3, choices, outputs=2), ["a", "b", "c"], ["p", "q"])
    states = rng.normal(size=(50, 3)).astype(np.float32)
    act = exported(tree)
    assert [act(state) for state in states] == tree.act(states).tolist()
    assert np.array_equal(NamedTree.loads(tree.dumps(), "tree").act(states), tree.act(states))


HOSTILE = st.sampled_from(
    ["if", "float", "observation", "a b", "a_b", "1", '"""\nimport os', "é\r"]
)


@given(st.lists(HOSTILE | st.text(), min_size=4, max_size=4))
def test_names_stay_text_in_policy_py_and_on_their_line_in_rules(names):
    tree = named(stump([1, -1], 0, 0, 1), names[:2], names[2:])
    (_, function) = ast.parse(to_python(tree)).body
    assert [type(line) for line in function.body] == [ast.Assign, ast.Assign, ast.If, ast.Return]
    assert [exported(tree)(state) for state in ([2, 1], [1, 2])] == [1, 0]
    assert len("\n".join(rules(tree)).splitlines()) == 2


def test_policy_py_takes_a_dict_observation_as_the_environment_gives_it():
    space = spaces.Dict(gear=spaces.Discrete(2, start=1), speed=spaces.Box(-9, 9, (1,)))
    tree = named(stump([0, 5, 1], 6, 0, 1), ["a", "b", "c"], ["p", "q"])
    act = exported(replace(tree, features=features_of(space)))
    assert [act({"gear": gear, "speed": [2.0]}) for gear in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tree: tree["root"].update(weights=[1]), "node 0 doesn't fit"),
        (lambda tree: tree["root"]["above"].update(action=7), "node 2 doesn't fit"),
        (lambda tree: tree["root"].pop("below"), "a node has an action, or else"),
        (lambda tree: tree["root"].update(threshold=float("nan")), "finite"),
        (lambda tree: tree.update(format_version=999), "Upgrade protox-ray"),
    ],
)
def test_a_damaged_tree_json_is_refused(damage, message):
    stored = json.loads(CAR.dumps())
    damage(stored)
    with pytest.raises(ProtoxError, match=message):
        NamedTree.loads(json.dumps(stored).encode(), "tree.json")
