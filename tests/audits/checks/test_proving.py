"""`protox check` of a tree: proofs beside the count, `--prove` and `--error`."""

import runpy

import numpy as np
import pytest

import protox_ray
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError
from protox_ray.trees.model.leaves import ChoiceLeaves
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import Split, joined
from tests.trees.proof.random_cases import leaf
from tests.trees.tanks import RESERVE, Tank, named, trader


@pytest.fixture
def drains_over(tmp_path):
    """The file of a tree that drains above a level, and rests below it."""

    def write(level):
        interface = inspect_env(EnvSpec.parse(named(Tank)))
        rest, drain = (leaf(ChoiceLeaves(interface.actions), action, 2) for action in (0, 2))
        tree = joined(Split(np.array([1.0, 0.0]), level), rest, drain)
        file = tmp_path / f"over {level}.json"
        file.write_bytes(NamedTree(tree, interface.features, np.ones(3), Preprocessing()).dumps())
        return str(file)

    return write


def checked(tree, out, env=None, require=RESERVE, **settings):
    result = protox_ray.check(
        env or named(Tank), tree, require=require, out=out, workers=0, **settings
    )
    (agent,) = result["check"]
    return agent["passes"], agent["requirements"][0]


def test_an_edited_tree_is_proved_and_gets_a_page(drains_over, tmp_path):
    edited = protox_ray.load_tree(drains_over(0.1)).edit(0, threshold=0.3)
    passes, rule = checked(edited, tmp_path / "out", prove=True)
    assert (passes, rule["status"], rule["counterexample"]) == (True, "proved", None)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "proved for one step" in page
    assert "level &gt; 0.3" in page


def test_a_rare_breach_holds_in_play_and_fails_under_prove(drains_over, tmp_path):
    tree = drains_over(0.29999)
    passes, rule = checked(tree, tmp_path / "counted", episodes=20)
    assert (passes, rule["status"]) == (True, "held")
    junit = tmp_path / "check.xml"
    passes, rule = checked(tree, tmp_path / "proved", episodes=20, prove=True, junit=junit)
    assert not passes
    assert "<failure" in junit.read_text()
    act = runpy.run_path(protox_ray.export(tree, out=tmp_path / "policy.py"))["act"]
    assert rule["counterexample"][0] < 0.3
    assert act(rule["counterexample"]) == 2


def test_a_rule_that_cannot_be_proved_is_counted_and_does_not_pass(drains_over, tmp_path):
    product = "never level * price > 2"
    passes, rule = checked(
        drains_over(0.3), tmp_path / "out", require=product, episodes=20, prove=True
    )
    assert (passes, rule["status"], rule["violations"]) == (False, "held", 0)
    assert "product" in rule["proof"]


def test_an_error_is_proved_against_and_played_with(drains_over, tmp_path):
    passes, rule = checked(drains_over(0.3), tmp_path / "tight", error="level=0.1", episodes=100)
    assert (passes, rule["status"]) == (False, "broken")
    assert 0.2 <= rule["example"]["state"][0] < 0.3
    assert rule["counterexample"][0] < 0.3 < rule["counterexample_read_as"][0]
    passes, rule = checked(drains_over(0.41), tmp_path / "wide", error={"level": 0.1}, episodes=100)
    assert (passes, rule["status"], rule["violations"]) == (True, "proved", 0)


def test_play_outranks_a_proof_where_the_environment_leaves_its_space(drains_over, tmp_path):
    rule = "never level > 1 and action == drain"
    passes, rule = checked(drains_over(0.3), tmp_path / "out", named(Tank, overflow=1), rule)
    assert (passes, rule["status"]) == (False, "broken")
    assert "has left those" in rule["proof"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"prove": True}, "--prove is for trees"),
        ({"error": "levl=0.1"}, "Did you mean level"),
        ({"error": "level=-1"}, "NAME=SIZE"),
        ({"error": ["level=1", "level=2"]}, "once"),
    ],
)
def test_mistakes_are_refused_before_any_play(settings, said, tmp_path):
    with pytest.raises(ProtoxError, match=said):
        checked(trader, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
