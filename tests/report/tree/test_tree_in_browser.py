"""A tree's diagram and replay in a browser."""

import base64
import io
import json
import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import protox_ray
from protox_ray.report.common.palette import ACCENT
from protox_ray.report.tree.diagram import leaf_numbers, path_to
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import condition, outcome
from tests.report.browsing import (
    is_in_view,
    numbers,
    resize,
    save,
    scrub,
    stored,
    stored_replay,
    visit,
)
from tests.report.reading import plots
from tests.report.runs import JOINTS, POINTER, edited_copy, point, store_tree
from tests.toys import QUICK, QUIZ, named, random_tree

SVG = "{http://www.w3.org/2000/svg}"


def tree_in(folder):
    return NamedTree.loads((folder / "tree.json").read_bytes(), "tree.json")


def replayed(folder):
    """The tree, and the leaf that it reaches at each step of the replay."""
    tree = tree_in(folder)
    return tree, tree.tree.leaves_of(np.array(stored_replay(folder)["states"])).tolist()


def push_along(state):
    return 2 if state[1] > 0 else 0


def way_to(tree, leaf):
    return [*(condition(tree, split) for split, _ in path_to(tree, leaf)), outcome(tree, leaf)]


def test_each_of_a_refined_pair_replays_its_own_continuous_actions(tab, refined_tree):
    states = np.array(stored_replay(refined_tree)["states"])
    visit(tab, refined_tree)
    for section, folder in (("#tree", refined_tree), ("#refined", refined_tree / "refined")):
        shown = scrub(tab.locator(f"{section} .replay"), "text('.model-action')")
        actions = protox_ray.load_policy(folder / "tree.json").act(states)
        assert list(map(numbers, shown)) == [[float(f"{v:.4g}") for v in a] for a in actions]


def test_in_a_deep_tree_the_lit_path_reaches_its_leaf_with_no_rule_or_feature_cut(tab, deep_tree):
    tree, leaves = replayed(deep_tree)
    visit(tab, deep_tree)
    reading = "[boxes('.lit'), text('.path code').map((t) => t.trim()), text('.state dd')]"
    states = stored_replay(deep_tree)["states"]
    for shown, leaf, state in zip(
        scrub(tab.locator(".replay"), reading), leaves, states, strict=True
    ):
        assert shown[:2] == [way_to(tree, leaf), way_to(tree, leaf)[:-1]]
        assert numbers(shown[2]) == pytest.approx(state, rel=1e-3)


def test_folds_open_and_close_by_pointer_and_by_keyboard(tab, six_joints):
    visit(tab, six_joints)
    folds, leaves = tab.locator(".folded"), tab.locator(".diagram .leaf")
    assert (folds.count(), leaves.count()) == (4, 2)  # of 16, 8, 4 and 2 leaves
    half = folds.filter(has_text=re.compile("leaves (1 to 16|17 to 32)"))
    half.click()
    assert (half.count(), folds.count()) == (0, 5)
    tab.keyboard.press("Enter")
    assert (half.count(), folds.count()) == (1, 4)
    tab.get_by_role("button", name="Open all").click()
    assert (folds.count(), leaves.count()) == (0, 32)
    tab.get_by_role("button", name="Fold", exact=True).click()
    assert (folds.count(), leaves.count()) == (4, 2)


@pytest.mark.parametrize(
    ("depth", "features"),
    [(3, 2), *(pytest.param(*size, marks=pytest.mark.slow) for size in [(0, 1), (2, 12), (4, 1)])],
)
def test_boxes_hold_their_text_lie_inside_the_diagram_and_never_overlap(
    tab, tmp_path, depth, features
):
    rng = np.random.default_rng(depth)
    names = [f"{'x' * rng.integers(1, 50 if features > 1 else 2)}{n}" for n in range(features)]
    tree = named(random_tree(rng, depth, features, choices=[0, 1]), names, ["go", "右" * 30])
    states = rng.normal(size=(40, features))
    protox_ray.draw_report(store_tree(tmp_path, tree, states, tree.act(states), np.arange(40) // 8))
    visit(tab, tmp_path)
    for width in (1280, 800, 320):
        resize(tab, width)
        frame, *boxes = tab.locator(".diagram, .diagram > g[class]").evaluate_all(
            """parts => parts.map((part) => [part, part.querySelector("rect")].map(
                (element) => element.getBoundingClientRect().toJSON()))"""
        )
        assert len(boxes) > 2 * depth
        for whole, outline in boxes:
            assert whole["width"] <= outline["width"] + 6
            assert frame[0]["left"] <= outline["left"] < outline["right"] <= frame[0]["right"]
            assert frame[0]["top"] <= outline["top"] < outline["bottom"] <= frame[0]["bottom"]
        for (_, a), (_, b) in combinations(boxes, 2):
            beside = a["right"] < b["left"] or b["right"] < a["left"]
            assert beside or a["bottom"] < b["top"] or b["bottom"] < a["top"]


def test_a_saved_diagram_has_the_path_that_was_lit(tab, six_joints):
    tree, leaves = replayed(six_joints)
    step = next(step for step, leaf in enumerate(leaves) if leaf != leaves[0])
    visit(tab, six_joints)
    tab.locator(".replay input").fill(str(step))
    drawing = ElementTree.parse(save(tab, "tree", "SVG"))
    lit = [
        " ".join(text.text for text in box.findall(f"{SVG}text")[:-1])
        for box in drawing.iter(f"{SVG}g")
        if box.find(f"{SVG}rect[@stroke='{ACCENT}']") is not None
    ]
    assert lit == way_to(tree, leaves[step])
    assert len(drawing.findall(f".//{SVG}path[@stroke='{ACCENT}']")) == 5


def test_a_caution_about_a_leaf_leads_to_that_leaf(tab, six_joints):
    cautions = json.loads((six_joints / "result.json").read_text())["cautions"]
    (number,) = re.findall(r"Leaf (\d+)", " ".join(cautions))
    tree = tree_in(six_joints)
    leaf = list(leaf_numbers(tree))[int(number) - 1]
    visit(tab, six_joints)
    assert tab.locator(f"#tree-leaf-{number}").count() == 0
    tab.locator(".cautions").get_by_role("link").click()
    sent = tab.context.new_page()
    visit(sent, six_joints, tab.evaluate("location.hash"))
    for page in (tab, sent):
        marked = page.locator(".marked")
        assert " ".join(marked.locator(".line").all_text_contents()) == outcome(tree, leaf)
        assert f"leaf {number} " in marked.text_content()
        assert is_in_view(marked)
    written = tab.locator(".rules").text_content().splitlines()
    (line,) = [line for line in written if line.startswith(f"leaf {number} ")]
    assert outcome(tree, leaf) in line


def test_on_a_laptop_the_slider_is_in_view_with_the_lit_path_and_with_its_margins(tab, six_joints):
    visit(tab, six_joints, "#tree")
    resize(tab, 1280, 720)
    slider = tab.locator(".replay input")
    for step in (0, 11, 42):
        tab.locator(".replay").evaluate("replay => replay.scrollIntoView()")
        slider.evaluate(
            "(s, step) => { s.value = step; s.dispatchEvent(new Event('input')) }", step
        )
        assert all(map(is_in_view, [slider, *tab.locator(".lit").all()]))
    tab.locator(".why").evaluate("path => path.scrollIntoView()")
    assert all(map(is_in_view, [slider, *tab.locator(".path").first.locator("li").all()]))


@pytest.mark.parametrize("run", ["walker", "deep_tree"])
def test_on_a_phone_the_root_comes_first_and_is_legible(tab, request, run):
    resize(tab, 360)
    visit(tab, request.getfixturevalue(run))
    tab.locator(".replay").evaluate("replay => replay.scrollIntoView()")
    line = tab.locator(".diagram .line").first
    assert is_in_view(line)
    assert line.evaluate("text => text.getScreenCTM().a * text.getAttribute('font-size')") >= 11
    assert tab.locator(".replay .scrolling").first.evaluate("f => f.scrollWidth <= f.clientWidth")


def test_an_action_has_a_row_for_each_part_and_those_beyond_their_limit_are_marked(tab, six_joints):
    episode = stored_replay(six_joints)
    agent, acted = np.array(episode["agent"]), tree_in(six_joints).act(np.array(episode["states"]))
    limits = np.ptp(agent, axis=0) / 4
    visit(tab, six_joints)
    assert tab.locator(".actions-taken tbody th").all_inner_texts() == JOINTS
    assert numbers(tab.locator(".limit").all_inner_texts()) == pytest.approx(limits, rel=0.005)
    assert "25% of the range of the agent's actions" in tab.locator(".tolerance").inner_text()
    traced = [label.partition(":")[0] for label in tab.locator(".lane.trace").all_inner_texts()]
    assert traced == JOINTS
    steps = scrub(tab.locator(".replay"), "[text('.gap'), text('.apart th'), text('.agreement')]")
    for (gaps, marked, (agreement,)), wanted in zip(steps, abs(agent - acted), strict=True):
        assert numbers(gaps) == pytest.approx(wanted, rel=0.005)
        assert marked == np.array(JOINTS)[wanted > limits].tolist()
        assert ("✕" in agreement) == bool(marked)
    assert {tuple(marked) for _, marked, _ in steps} == {(), ("right knee torque",)}


def test_on_a_phone_no_sign_is_parted_from_its_term_and_no_name_from_its_value(tab, six_joints):
    resize(tab, 360)
    visit(tab, six_joints)
    pieces = tab.locator(".path code > span, .weak-leaves strong span")
    assert set(pieces.evaluate_all("all => all.map((piece) => piece.getClientRects().length)")) == {
        1
    }
    assert pieces.evaluate_all("all => all.every((piece) => piece.offsetHeight < 25)")
    for text in [*pieces.all_text_contents(), *tab.locator(".line").all_text_contents()]:
        assert not re.search(r"[-+>]$|torque$", text)


def test_the_table_of_gains_follows_the_replay_and_the_leaf_that_is_picked(tab, walker):
    tree, leaves = replayed(walker)
    controllers = tree.tree.kind.controllers(tree.tree.values)[..., [0, 1, 2, 4]]

    def joined(cells):
        """The two legs' tables, side by side."""
        return np.hstack(np.reshape(cells, (2, 4, 3)))

    def gains(cells):
        return joined(numbers(text or "0" for text in cells)).T.tolist()

    visit(tab, walker)
    rows = tab.locator(".gains tbody th").all_text_contents()
    assert rows == ["hip", "knee", "wind", "offset"] * 2
    assert "No leaf reads the other 1 feature." in tab.locator(".gains .note").inner_text()
    shown = scrub(tab.locator(".replay"), "text('.gains tbody td')")
    assert list(map(gains, shown)) == controllers[leaves].tolist()
    cells, order = tab.locator(".gains tbody td"), list(leaf_numbers(tree))
    tab.locator("#tree-leaf-2").click()
    assert gains(cells.all_text_contents()) == controllers[order[1]].tolist()
    tab.locator(".gains select").select_option("3")
    assert gains(cells.all_text_contents()) == controllers[order[2]].tolist()
    assert tab.locator(".marked").get_attribute("id") == "tree-leaf-3"
    tints = cells.evaluate_all("cells => cells.map((cell) => cell.style.backgroundColor)")
    strengths = joined([float(tint.rpartition(" ")[2][:-1]) for tint in tints])
    effects = (
        abs(controllers[order[2]].T[:3]) * np.std(stored_replay(walker)["states"], 0)[:3, None]
    )
    assert strengths[:3] == pytest.approx(0.6 * effects / effects.max(), abs=0.01)


def test_the_chart_of_rounds_has_the_agent_on_the_same_episodes_or_not_at_all(tab, tmp_path):
    """The agent is itself a tree of depth 1, and its starts differ in what they can earn."""
    settings = QUICK | {"depth": 1, "learner": "cart", "select_episodes": 3}
    result = protox_ray.fit_tree("MountainCar-v0", push_along, out=tmp_path / "run", **settings)
    search, (curve,) = result["search"], stored(tmp_path / "run")["curves"].values()
    assert curve[-1] == search["agent_race_return"] != search["agent_select_return"]
    older = edited_copy(
        tmp_path / "run",
        tmp_path / "older",
        "result.json",
        lambda r: r["search"].pop("agent_race_return"),
    )
    protox_ray.draw_report(older)
    for folder, played in ((tmp_path / "run", True), (older, False)):
        visit(tab, folder)
        caption = tab.get_by_alt_text("Return by iteration").get_attribute("alt")
        assert ("The agent played the same ones." in caption) == played
        assert ("agent" in plots(tab.content())["Return by iteration"]) == played


def test_a_surfaces_caption_names_no_feature_as_the_trees_that_no_rule_reads(tab, tmp_path):
    env = {"id": QUIZ, "feature_names": ["used", "idle", "spare"]}
    protox_ray.fit_tree(env, lambda seen: int(seen[0] > 0), out=tmp_path, depth=1, **QUICK)
    visit(tab, tmp_path)
    assert tab.locator("#tree-surfaces .lead").inner_text() == (
        "The actions over used and idle. The tree doesn't read idle, though the agent may. Dots "
        "are states from the agent's test episodes. This is one slice, with 1 other feature at its "
        "median, so most dots lie off it."
    )


@pytest.mark.slow
def test_the_replay_shows_the_picture_of_each_step(tab, whole_run):
    visit(tab, whole_run)
    shown = scrub(tab.locator(".tree-replay"), "all('.scene img')[0].src")
    for uri, place in zip(shown, stored_replay(whole_run / "tree")["states"], strict=True):
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))
        top, left = np.argwhere(picture[..., 0] > 128).min(axis=0)
        assert [left, top] == pytest.approx(30 * (np.array(place) + 1), abs=1.5)


def test_a_long_episode_says_where_its_pictures_end(tab, tmp_path):
    env = POINTER | {"args": {"max_episode_steps": 130}}
    protox_ray.fit_tree(env, point, out=tmp_path, depth=1, **QUICK | {"pictures": True})
    visit(tab, tmp_path)
    notes = scrub(tab.locator(".replay"), "text('.scene .note')[0]")
    assert notes[99:] == ["The picture is of step 99.", *["The pictures end at step 99."] * 30]


def stick_on_17(hand):
    return int(hand[0] < 17)


@pytest.mark.slow
def test_a_card_games_replay_is_its_longest_hand_and_reads_each_category_once(tab, tmp_path):
    env = {"id": "Blackjack-v1", "feature_names": {0: "total", 1: "dealer", 2: "ace"}}
    protox_ray.fit_tree(env, stick_on_17, out=tmp_path, **QUICK | {"test_episodes": 200})
    visit(tab, tmp_path)
    assert tab.locator(".state dt").all_inner_texts() == ["total", "dealer", "ace"]
    reading = "[text('.state dd')[0], text('.model-action')[0], text('.path small')]"
    steps = scrub(tab.locator(".replay"), reading)
    assert len(steps) >= 4
    for total, action, margins in steps:
        assert (action, margins) == (f"action {stick_on_17([int(total)])}", [""])
