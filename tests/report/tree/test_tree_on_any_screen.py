"""A tree's page hides nothing, and misleads nobody: on a laptop, on a phone and on paper."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import protox_ray
from protox_ray.report.common.wording import amount
from protox_ray.report.tree.diagram import leaf_numbers
from protox_ray.trees.model.leaves import LinearLeaves
from tests.report.browsing import (
    broken_words,
    cut_off_tables,
    is_in_view,
    resize,
    scrolls_sideways,
    visit,
)
from tests.report.runs import store_tree
from tests.report.tree.test_tree_in_browser import replayed, way_to
from tests.toys import named, random_tree

FEATURES = [f"back_thigh_angular_velocity_{index}" for index in range(3)]
MOTORS = [f"front_left_thigh_torque_{index}" for index in range(12)]


@pytest.fixture(scope="module")
def twelve_motors(tmp_path_factory):
    """Linear leaves. Its first feature is 0 at every step but for rounding, or else 1."""
    rng = np.random.default_rng(0)
    states, tree = rng.normal(size=(100, 3)), random_tree(rng, 1, 3, outputs=12)
    states[:, 0] = np.where(np.arange(100) % 2, 1, -np.cos(np.pi / 2))
    gains = rng.normal(size=(3, 48)).round(3)
    tree = replace(tree, values=gains, kind=LinearLeaves(tree.kind.actions, 3))
    tree, folder = named(tree, FEATURES, MOTORS), tmp_path_factory.mktemp("motors")
    protox_ray.draw_report(store_tree(folder, tree, states, tree.act(states), np.arange(100) // 20))
    return folder


@pytest.fixture
def phone(browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can act as a phone")
    size = {"width": 360, "height": 640}
    context = browser.new_context(viewport=size, is_mobile=True, has_touch=True, offline=True)
    yield context.new_page()
    context.close()


def swipe(phone, x, y, across, down):
    fingers = phone.context.new_cdp_session(phone)
    for part in range(11):
        point = {"x": x + across * part / 10, "y": y + down * part / 10}
        touch = {"type": "touchMove" if part else "touchStart", "touchPoints": [point]}
        fingers.send("Input.dispatchTouchEvent", touch)
    fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_every_column_of_gains_is_shown_on_a_laptop_a_phone_and_paper(tab, twelve_motors):
    def check():
        assert tab.locator(".gains thead th").all_text_contents() == MOTORS
        assert tab.locator(".gains tbody td:not(:empty)").count() == 48
        assert cut_off_tables(tab) == broken_words(tab) == []

    visit(tab, twelve_motors)
    for width in (360, 1280):
        resize(tab, width)
        check()
    # Printing lays the page out anew, and tells it of no resize.
    tab.evaluate("addEventListener('resize', (event) => event.stopImmediatePropagation(), true)")
    resize(tab, 700)
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tab.emulate_media(media="print")
    check()


def test_on_a_phone_tables_and_words_are_whole(tab, refined_tree):
    resize(tab, 360)
    visit(tab, refined_tree)
    assert cut_off_tables(tab) == broken_words(tab) == []


def test_what_is_left_over_from_rounding_is_written_as_0(tab, twelve_motors):
    visit(tab, twelve_motors)
    assert tab.locator(".state dd").first.inner_text() == "0"
    assert (amount(-6e-17), amount(-6e-9)) == ("0", "−6e−09")


def test_a_finger_scrolls_over_a_timeline_and_moves_it_only_sideways(phone, six_joints):
    visit(phone, six_joints)
    lane, slider = phone.locator(".lane svg").first, phone.locator(".replay input")
    lane.evaluate("lane => lane.scrollIntoView({ block: 'center' })")
    box, scrolled = lane.bounding_box(), phone.evaluate("scrollY")
    x, y = box["x"] + box["width"] * 40.5 / 80, box["y"] + 5
    phone.touchscreen.tap(x, y)
    assert slider.input_value() == "40"
    swipe(phone, x, y, box["width"] / 4, 0)
    assert slider.input_value() == "60"
    swipe(phone, x, y, 5, -150)
    assert slider.input_value() == "60"
    assert phone.evaluate("scrollY") > scrolled


@pytest.mark.parametrize("is_visited", [True, False])
def test_a_link_to_a_leaf_shows_that_leafs_own_path(tab, six_joints, is_visited):
    tree, leaves = replayed(six_joints)
    numbers = leaf_numbers(tree)
    leaf = next(leaf for leaf in numbers if leaf != leaves[0] and (leaf in leaves) == is_visited)
    visit(tab, six_joints, f"#tree-leaf-{numbers[leaf]}")
    path = [text.strip() for text in tab.locator(".why code").all_text_contents()]
    assert path == way_to(tree, leaf)[:-1]
    assert tab.locator(".leaf.lit").get_attribute("id") == f"tree-leaf-{numbers[leaf]}"
    assert tab.locator(".actions-taken").is_visible() == is_visited
    assert ("no step of this episode" in tab.locator(".why h4").inner_text()) != is_visited
    assert int(tab.locator(".replay input").input_value()) == (is_visited and leaves.index(leaf))


@pytest.mark.parametrize("width", [1280, 360])
def test_next_disagreement_brings_the_step_into_view(tab, offline_tree, width):
    resize(tab, width, 600)
    visit(tab, offline_tree)
    tab.locator(".lanes").evaluate("lanes => lanes.scrollIntoView()")
    button = tab.get_by_role("button", name="Next disagreement")
    button.click()
    assert tab.locator(".agreement").inner_text() == "✕ They disagree"
    assert all(map(is_in_view, [tab.locator(".actions-taken"), tab.locator(".agreement"), button]))


def test_each_download_of_a_refined_run_is_named_for_its_tree(tab, refined_tree):
    visit(tab, refined_tree)
    for kind, folder in (("imitating", refined_tree), ("refined", refined_tree / "refined")):
        for name in ("policy.py", "tree.json"):
            with tab.expect_download() as started:
                tab.get_by_role("link", name=f"Download {kind}_{name}").click()
            assert started.value.suggested_filename == f"{kind}_{name}"
            assert started.value.path().read_bytes() == (folder / name).read_bytes()


def test_a_sheet_is_legible_on_a_phone_and_has_no_visits_from_before_an_edit(
    phone, six_joints, tmp_path
):
    edited = json.loads((six_joints / "tree.json").read_text())
    edited["root"]["threshold"] += 1
    (tmp_path / "edited.json").write_text(json.dumps(edited))
    for model, is_measured in ((six_joints, True), (tmp_path / "edited.json", False)):
        phone.goto(Path(protox_ray.export(model, out=tmp_path / f"{is_measured}.html")).as_uri())
        assert phone.evaluate("innerWidth") == 360
        assert not scrolls_sideways(phone)
        table = phone.locator("table").inner_text()
        assert ("Visits" in table) == ("%" in table) == is_measured
