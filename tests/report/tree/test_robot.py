"""The page of a tree that drives several limbs."""

from dataclasses import replace

import numpy as np
import pytest

import protox_ray
from protox_ray.envs.actions import Quantities
from protox_ray.report.tree.limbs import BODY, in_short, limbs_of
from protox_ray.trees.model.leaves import LinearLeaves
from tests.report.browsing import broken_words, cut_off_tables, resize, visit
from tests.report.runs import store_tree
from tests.toys import named, random_tree

JOINTS = ["FL_hip", "FL_knee", "FR_hip", "FR_knee"]
FEATURES = [f"{joint}_{kind}" for kind in ("angle", "speed") for joint in JOINTS]
FEATURES += ["gravity_x", "gravity_y", "tilt", "height"]


@pytest.mark.parametrize(
    ("actions", "limbs"),
    [
        (["RL_hip", "RL_calf", "LF_HAA"], ["rear left leg", "rear left leg", "front left side"]),
        (["hip1", "knee1", "hip2"], ["leg 1", "leg 1", "leg 2"]),
        (
            ["abdomen_y", "rightHip", "rightKnee", "left_elbow"],
            [BODY, *["right leg"] * 2, "left arm"],
        ),
        (["thigh", "leg", "foot"], None),
        (["left_engine", "right_engine"], None),
        (["a[0]", "a[1]", "a[2]"], None),
    ],
)
def test_limbs_are_told_from_the_names_of_actions(actions, limbs):
    found = limbs_of(actions, [])
    assert (found and found.actions) == limbs


def test_a_kind_of_feature_is_named_as_one_only_if_all_of_it_is_meant():
    assert in_short(FEATURES[4:10], FEATURES, JOINTS) == [
        "the speed of any joint",
        "the 2 gravity features",
    ]
    assert in_short(FEATURES[5:9], FEATURES, JOINTS) == FEATURES[5:9]


@pytest.fixture(scope="module")
def biped(tmp_path_factory):
    """Each hip follows its own angle. While it tilts forward, the left knee bends with height."""
    rng = np.random.default_rng(0)
    states, tree = rng.normal(size=(2000, 12)), random_tree(rng, 1, 12, outputs=4)
    tree.weights[0], tree.thresholds[0] = np.eye(12)[10], 0
    gains = np.zeros((3, 4, 13))
    gains[:, [0, 2], [0, 2]] = -0.1
    gains[tree.children[0, 1], 1, -2:] = 0.2, 5
    actions = Quantities(names=JOINTS, low=[-9] * 4, high=[9] * 4)
    tree = named(
        replace(tree, values=gains.reshape(3, -1), kind=LinearLeaves(actions, 12)), FEATURES, JOINTS
    )
    folder = tmp_path_factory.mktemp("biped")
    protox_ray.draw_report(
        store_tree(folder, tree, states, tree.act(states), np.arange(2000) // 50)
    )
    return folder


def test_a_robots_page_says_what_is_unread_what_limbs_follow_and_what_leaves_do(tab, biped):
    visit(tab, biped)
    assert tab.locator(".unread").inner_text() == (
        "The tree reads 4 of the 12 features. It doesn't read FL_knee_angle, FR_knee_angle, the "
        "speed of any joint or the 2 gravity features."
    )
    left, right = (row.split("\t") for row in tab.locator(".drivers tr").all_inner_texts()[1:])
    assert right == ["front right leg", "100%", "0%", "0%", "FR_hip_angle"]
    assert [float(cell[:-1]) for cell in left[1:4]] == pytest.approx([50, 0, 50], abs=4)
    forward = tab.locator(".leaf-sentences li", has_text="Leaf 1").inner_text()
    assert "When tilt is high (about 0." in forward
    assert "it sets FL_knee high (about 5" in forward or "FL_knee high (about 4.9" in forward
    assert "moves the front left leg. Its strongest term: FL_knee rises with height" in forward


def test_a_robots_gains_have_a_table_for_each_limb_with_only_the_rows_that_it_reads(tab, biped):
    visit(tab, biped)
    tab.locator(".gains select").select_option("1")
    for width in (1280, 360):
        resize(tab, width)
        rows = {
            table.locator("caption").inner_text(): table.locator(
                "tbody th:visible"
            ).all_inner_texts()
            for table in tab.locator(".gains table").all()
        }
        assert rows == {
            "front left leg": ["FL_hip_angle", "height", "offset"],
            "front right leg": ["FR_hip_angle", "offset"],
        }
        assert cut_off_tables(tab) == broken_words(tab) == []
