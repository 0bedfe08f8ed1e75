"""A tree as an object: read, edited, saved, measured again, and given in place of a path."""

from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.commands.models.load_tree import DecisionTree, Node
from protox_ray.envs.actions import Quantities
from protox_ray.trees.model.leaves import leaves_for
from tests.toys import QUICK, QUIZ, named, slope, stump
from tests.trees.specimens import specimen

CAR = DecisionTree(named(stump([-0.01, 1], 0, 0, 1), ["position", "velocity"], ["left", "right"]))
TESTS = {key: QUICK[key] for key in ("samples", "select_episodes", "test_episodes", "workers")}


@pytest.fixture(scope="module")
def fitted():
    env = {"id": QUIZ, "feature_names": ["a", "b", "c"], "action_names": ["no", "yes"]}
    return protox_ray.fit_tree(env, slope, depth=1, **QUICK)


def test_it_gives_its_rules_and_nodes():
    rule = "velocity - 0.01·position > 0"
    assert str(CAR).splitlines() == CAR.rules == [f"{rule} → right (50%)", "otherwise → left (50%)"]
    assert CAR.features == ["position", "velocity"]
    assert CAR.nodes == [
        Node(0, rule, 1, {"position": -0.01, "velocity": 1}, threshold=0, above=2, below=1),
        Node(1, "left", 0.5, action=0),
        Node(2, "right", 0.5, action=1),
    ]


def test_a_notebook_shows_each_node_with_its_number_and_names_as_text():
    tree = DecisionTree(named(stump([1], 0, 0, 1), ["<script>x"], ["</td>", "a&lt;b"]))
    page, texts = HTMLParser(), []
    page.handle_data = lambda text: texts.append(text.strip())
    page.feed(tree._repr_html_())
    assert list(filter(None, texts))[4:] == [
        *("0", "<script>x > 0", "100%"),
        *("2", "yes:", "a&lt;b", "50%"),
        *("1", "no:", "</td>", "50%"),
    ]


def test_an_edit_gives_a_new_tree_without_the_shares_that_it_outdates():
    edited = CAR.edit(0, threshold=np.float32(0.5)).edit(0, weights={"velocity": 1})
    assert edited.rules == ["velocity > 0.5 → right", "otherwise → left"]
    assert [node.share for node in edited.nodes] == [1, None, None]
    assert edited.act([[0, 0.5], [0, 0.6]]).tolist() == [0, 1]
    assert CAR.act([[0, 0.5]]) == [1]


def test_an_action_changes_a_leaf_or_prunes_a_branch():
    assert CAR.edit(2, action=0).rules[0].endswith("→ left (50%)")
    assert CAR.edit(0, action="right").rules == ["always → right"]


def test_an_added_rule_comes_ahead_of_its_node():
    safe = CAR.add_rule(2, weights={"position": 1}, threshold=0.4, action="left")
    assert safe.rules == [
        "velocity - 0.01·position > 0:",
        "    position > 0.4 → left",
        "    otherwise → right",
        "otherwise → left (50%)",
    ]


def test_an_edited_masked_tree_still_keeps_to_the_mask():
    pruned = DecisionTree(specimen("ranked choices")).edit(0, action=[2, 1, 9])
    states, masks = np.zeros((2, 6)), [[1] * 9, [0, 1, 0, 1, 1, 0, 1, 0, 0]]
    assert pruned.act(states, masks).tolist() == [[2, 1, 9], [1, 1, 5]]


def test_a_masked_tree_refuses_to_act_without_a_mask(tmp_path):
    tree, states = DecisionTree(specimen("ranked choice")), np.zeros((4, 6))
    np.savez(tmp_path / "states.npz", obs=states)
    for use in (
        lambda: tree.act(states),
        lambda: protox_ray.predict(tree, tmp_path / "states.npz"),
        lambda: protox_ray.explain(tree, tmp_path / "states.npz", 0),
    ):
        with pytest.raises(ProtoxError, match="that a mask allows, and was given none"):
            use()


def test_a_quantity_stays_within_its_bounds():
    torque = named(stump([1], 0, [-1.0], [1.0]), ["angle"], ["torque"])
    bounded = leaves_for(Quantities(names=["torque"], low=[-2], high=[2]))
    tree = DecisionTree(replace(torque, tree=replace(torque.tree, kind=bounded)))
    assert tree.edit(2, action=2).act([[1]]).tolist() == [[2.0]]
    with pytest.raises(ProtoxError, match="those run from"):
        tree.edit(2, action=2.5)


@pytest.mark.parametrize(
    ("node", "change", "message"),
    [
        (3, {"action": 0}, "no node 3: they are numbered 0 to 2"),
        (-1, {"action": 0}, "no node -1"),
        (0, {}, "either an action"),
        (0, {"action": 0, "threshold": 1}, "either an action"),
        (1, {"threshold": 1}, "is a leaf"),
        (0, {"weights": {"velocty": 1}}, "Did you mean 'velocity'"),
        (0, {"weights": [1, 0]}, "by the features' names"),
        (0, {"threshold": float("nan")}, "finite"),
        (1, {"action": "rigth"}, "Did you mean 'right'"),
        (1, {"action": 0.5}, "isn't among the actions"),
        (1, {"action": [0, 1]}, "the tree has 2 discrete"),
    ],
)
def test_a_wrong_edit_is_refused(node, change, message):
    with pytest.raises(ProtoxError, match=message):
        CAR.edit(node, **change)


@pytest.mark.parametrize("name", ["mine.json", "folder"])
def test_a_saved_tree_comes_back_the_same(tmp_path, name):
    edited = CAR.add_rule(0, weights={"position": 1 / 3}, threshold=0.1, action="left")
    edited.save(tmp_path / name)
    assert protox_ray.load_tree(tmp_path / name).nodes == edited.nodes


def test_saving_leaves_a_runs_own_tree_alone(fitted):
    with pytest.raises(ProtoxError, match="is a run's result"):
        protox_ray.load_tree(fitted.folder).edit(0, action=0).save(fitted.folder)
    assert protox_ray.load_tree(fitted.folder).rules == fitted["tree"]["rules"]


def test_measured_again_it_has_its_runs_figures_and_names(fitted):
    again = protox_ray.load_tree(fitted.folder).measure(QUIZ, slope, **TESTS)
    assert (again["agent"], again["tree"]) == (fitted["agent"], fitted["tree"])


def test_measuring_shows_what_an_edit_costs(fitted):
    blunt = protox_ray.load_tree(fitted.folder).edit(0, action="no")
    figures = blunt.measure(QUIZ, slope, **TESTS)["tree"]
    assert figures["verdict"] == "falls short"
    assert figures["fidelity"] == figures["constant_fidelity"]
    assert figures["return_mean"] == pytest.approx(20 * figures["fidelity"])


def test_a_measured_edit_has_todays_visits_in_its_nodes_and_on_its_sheet(fitted, tmp_path):
    never = protox_ray.load_tree(fitted.folder).edit(0, threshold=1e6)

    def sheet():
        return Path(protox_ray.export(never, out=tmp_path / "sheet.html")).read_text()

    assert "Visits" not in sheet()
    never.measure(QUIZ, slope, **TESTS)
    root = never.nodes[0]
    assert [never.nodes[side].share for side in (root.below, root.above)] == [1, 0]
    assert "100%" in sheet()
    assert "has no figures" not in sheet()
    assert (
        "has no figures"
        in Path(
            protox_ray.export(never.edit(0, threshold=0), out=tmp_path / "other.html")
        ).read_text()
    )


def test_measuring_refuses_what_it_cannot_use(fitted):
    tree = protox_ray.load_tree(fitted.folder)
    with pytest.raises(ProtoxError, match="'depth' belongs to a search"):
        tree.measure(QUIZ, slope, depth=2)
    with pytest.raises(ProtoxError, match="don't see the same observations"):
        tree.measure(QUIZ, {"source": slope, "frame_stack": 2})


def test_it_is_accepted_wherever_its_path_is(fitted, tmp_path):
    tree = protox_ray.load_tree(fitted.folder).edit(0, threshold=0)
    steps = protox_ray.record(QUIZ, tree, steps=60, workers=0)

    def uses(model):
        return (
            protox_ray.evaluate(QUIZ, model, episodes=3, workers=0),
            protox_ray.predict(model, steps).tolist(),
            protox_ray.explain(model, steps, 5),
            protox_ray.load_policy(model).act(np.eye(3)).tolist(),
            Path(protox_ray.export(model, out=tmp_path / "tree.c")).read_text(),
            protox_ray.load_tree(model).nodes,
        )

    assert uses(tree) == uses(tree.save(tmp_path / "edited.json"))
    assert uses(tree) == uses(protox_ray.load_policy(tree))
