"""The page in Chromium. Each test also fails on any console message or request: see `tab`."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import protox_ray
from protox_ray.runs.result import Result
from protox_ray.storage import Location
from tests.report.runs import ACTIONS, FEATURES, SHOWN_ACTIONS, SHOWN_FEATURES, edited_copy

SVG = "{http://www.w3.org/2000/svg}"


def visit(tab, folder):
    tab.goto((folder / "report.html").as_uri())


def scrub(replay, reading):
    """The value of the JavaScript `reading` at every step, where `text(selector)` is at hand."""
    return replay.evaluate(f"""replay => {{
        const slider = replay.querySelector("input[type=range]");
        const all = (selector) => [...replay.querySelectorAll(selector)];
        const text = (selector) => all(selector).map((element) => element.textContent);
        return Array.from({{ length: Number(slider.max) + 1 }}, (_, step) => {{
            slider.value = step;
            slider.dispatchEvent(new Event("input"));
            return {reading};
        }});
    }}""")


def first_test_episode(folder):
    return range(*json.loads((folder / "split.json").read_text())["test"][0])


def stored_replay(folder):
    return json.loads((folder / "report/tree.json").read_text())["replay"]


def numbers(texts):
    return [float(text.replace("−", "-")) for text in texts]


@pytest.mark.parametrize("run", ["whole_run", "refined_tree", "deep_tree", "comparison"])
def test_every_picture_shows_and_nothing_scrolls_sideways_on_a_phone_or_laptop(tab, request, run):
    visit(tab, request.getfixturevalue(run))
    tab.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (1280, 1000, 780, 320):
        tab.set_viewport_size({"width": width, "height": 700})
        assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_scrubbing_a_tree_shows_the_actions_that_predict_gives(tab, whole_run, offline_tree):
    data, rows = whole_run / "trajectories", first_test_episode(offline_tree)
    predicted = protox_ray.predict(offline_tree, data)[rows]
    recorded = protox_ray.load_trajectories(data).action[rows]
    assert len(set(predicted)) > 1
    assert (predicted != recorded).any()
    visit(tab, offline_tree)
    shown = scrub(tab.locator(".replay"), "text('.agent-action, .model-action, .agreement')")
    assert shown == [
        [SHOWN_ACTIONS[a], SHOWN_ACTIONS[p], "✓ They agree" if a == p else "✕ They disagree"]
        for a, p in zip(recorded, predicted, strict=True)
    ]


def test_the_path_that_lights_up_is_the_one_that_explain_gives(tab, whole_run, offline_tree):
    visit(tab, offline_tree)
    reading = "[text('g.lit title'), text('.path b'), text('.path small')]"
    steps = zip(
        first_test_episode(offline_tree), scrub(tab.locator(".replay"), reading), strict=True
    )
    for row, (lit, answers, margins) in list(steps)[::3]:
        why = protox_ray.explain(offline_tree, whole_run / "trajectories", row)
        assert lit == [*(split["rule"] for split in why["path"]), why["action_name"]]
        assert answers == ["yes" if split["holds"] else "no" for split in why["path"]]
        assert numbers(text.removeprefix("margin ") for text in margins) == pytest.approx(
            [split["margin"] for split in why["path"]], rel=0.01
        )


def test_each_of_a_refined_pair_replays_its_own_continuous_actions(tab, refined_tree):
    states = np.array(stored_replay(refined_tree)["states"])
    visit(tab, refined_tree)
    for section, folder in (("#tree", refined_tree), ("#refined", refined_tree / "refined")):
        shown = scrub(tab.locator(f"{section} .replay"), "text('.model-action')[0]")
        actions = [numbers(re.fullmatch("across (.*), down (.*)", text).groups()) for text in shown]
        assert actions == protox_ray.load_policy(folder / "tree.json").act(states).tolist()


def test_a_deep_trees_replay_spells_out_the_rules_that_the_diagram_folds(tab, deep_tree):
    actions = protox_ray.load_policy(deep_tree).act(np.array(stored_replay(deep_tree)["states"]))
    visit(tab, deep_tree)
    reading = "[text('.model-action')[0], all('.path li').length, all('.folded.lit').length]"
    assert scrub(tab.locator(".replay"), reading) == [["abc"[action], 10, 1] for action in actions]


def test_scrubbing_prototypes_shows_what_predict_and_explain_give(tab, whole_run):
    model, data = whole_run / "prototypes", whole_run / "trajectories"
    rows = first_test_episode(model)
    predicted = protox_ray.predict(model, data)[rows]
    assert len(set(predicted)) > 1
    visit(tab, whole_run)
    replay = tab.locator(".prototype-replay")
    assert scrub(replay, "text('.model-action, .row')") == [
        [SHOWN_ACTIONS[action], str(row)] for action, row in zip(predicted, rows, strict=True)
    ]
    parts = "['.name', '.similarity', '.weight', '.evidence', '.rest', '.total'].map(text)"
    names, *figures = scrub(replay, parts)[7]
    similarities, weights, terms, rest, totals = map(numbers, figures)
    why = protox_ray.explain(model, data, rows[7])
    pair = np.argsort(why["evidence"])[::-1][:2]
    nearest = np.argsort([-found["similarity"] for found in why["prototypes"]])[:3]
    found = [why["prototypes"][index] for index in nearest]
    assert names == [f"Prototype {index}" for index in nearest]
    assert similarities == pytest.approx([p["similarity"] for p in found], abs=1e-3)
    assert weights == pytest.approx([p["weights"][a] for p in found for a in pair], abs=1e-3)
    assert totals == pytest.approx(np.array(why["evidence"])[pair], abs=2e-3)
    assert np.reshape(terms, (3, 2)).sum(axis=0) + rest == pytest.approx(totals, abs=3e-3)


@pytest.mark.slow
def test_unfamiliar_states_are_flagged_and_unpictured_prototypes_show_no_other_picture(
    tab, whole_run, tmp_path
):
    stored = json.loads((whole_run / "prototypes/report/prototypes.json").read_text())
    similar = np.array(stored["replay"]["similarities"])
    limit, hidden = float(np.median(similar.max(axis=1))), int(similar[-1].argmax())

    def edit(drawn):
        drawn["familiar_similarity"] = limit
        for picture in ("frames", "overlay", "overlay_before", "importance"):
            del drawn["prototypes"][hidden][picture]

    folder = edited_copy(whole_run / "prototypes", tmp_path / "run", "report/prototypes.json", edit)
    protox_ray.draw_report(folder)
    visit(tab, folder)
    reading = "all('.unfamiliar, .nearest image').map(e => getComputedStyle(e).visibility)"
    shown = np.array(scrub(tab.locator(".replay"), reading)) == "visible"
    assert shown[:, 0].tolist() == (similar.max(axis=1) < limit).tolist()
    assert shown[:, 1].tolist() == (similar.argmax(axis=1) != hidden).tolist()
    assert "Not pictured: 1 prototype" in tab.locator("#gallery").inner_text()


def test_flip_points_show_what_predict_gives_on_both_sides(tab, whole_run):
    model, data = whole_run / "prototypes", whole_run / "trajectories"
    flips = json.loads((model / "report/prototypes.json").read_text())["flip_points"]
    rows = [flip[side]["row"] for flip in flips for side in ("before", "after")]
    recorded = protox_ray.load_trajectories(data).action[rows]
    assert (recorded[::2] != recorded[1::2]).all()
    visit(tab, whole_run)
    for whose, actions in (("agent", recorded), ("model", protox_ray.predict(model, data)[rows])):
        shown = tab.locator(f".flip .{whose}-action").all_text_contents()
        assert [name[:8] for name in shown] == [SHOWN_ACTIONS[action][:8] for action in actions]
    assert tab.locator(".flip image").count() == 2 * len(rows) > 0


def test_a_replay_is_driven_by_the_keyboard_alone(tab, whole_run):
    stored = json.loads((whole_run / "prototypes/report/prototypes.json").read_text())["replay"]
    flips = np.flatnonzero(np.diff(stored["agent"])) + 1
    visit(tab, whole_run)
    slider = tab.locator(".prototype-replay input")

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)
        return int(slider.input_value())

    def tab_to(label):
        for _ in range(30):
            tab.keyboard.press("Tab")
            if tab.evaluate("document.activeElement.textContent") == label:
                return
        pytest.fail(f"Tab never reaches {label}")

    tab_to("Why this action?")
    press("Enter")
    tab_to("Next flip point")
    assert [press("Enter"), press("Enter")] == flips[:2].tolist()
    assert press("Tab", "End", "ArrowLeft") == 28
    assert SHOWN_ACTIONS[stored["model"][28]] in slider.get_attribute("aria-valuetext")
    assert press("Shift+Tab", "Enter", "Enter") in flips[:2]  # it goes round to the start
    press("Tab", "End", "ArrowLeft", "ArrowLeft", "Space")
    tab.locator(".prototype-replay .position", has_text="Step 29 of 29").wait_for()
    assert tab.locator(".prototype-replay .play").inner_text() == "Play"


def test_clicking_a_mark_on_the_timeline_goes_to_that_disagreement(tab, offline_tree):
    visit(tab, offline_tree)
    mark = tab.locator(".lane.marks rect").last
    mark.click(position={"x": 2, "y": 2}, force=True)
    assert tab.locator(".replay input").input_value() == mark.get_attribute("x")
    assert tab.locator(".agreement").inner_text() == "✕ They disagree"


def test_users_names_stay_text(tab, whole_run):
    visit(tab, whole_run)
    assert tab.locator("img[src=x], [onerror], [onclick], b:has-text('run')").count() == 0
    assert tab.locator("script:not([type='application/json'])").count() == 1
    assert tab.locator(".run").inner_text() == "<b onclick=\\'x\\'>\"run\"\\n&amp;"
    assert sorted(tab.locator(".shelf h3").all_inner_texts()) == sorted(SHOWN_ACTIONS)
    state = tab.locator(".state").inner_text()
    assert all(name in state for name in SHOWN_FEATURES)


def test_the_policy_stops_a_script_that_got_into_the_page(browser, offline_tree):
    page, text = browser.new_page(), (offline_tree / "report.html").read_text()
    page.set_content(text.replace("<main>", "<main><script>window.ran = true</script>"))
    assert page.locator(".position").inner_text() == "Step 0 of 29"
    assert page.evaluate("window.ran") is None
    page.close()


def test_copy_gives_policy_py_exactly(tab, offline_tree):
    visit(tab, offline_tree)
    tab.get_by_role("button", name="Copy").click()
    tab.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
    tab.keyboard.press("ControlOrMeta+V")
    pasted = tab.locator("textarea").input_value()
    assert pasted.rstrip("\n") == (offline_tree / "policy.py").read_text().rstrip("\n")


def save(tab, name, kind, frame=None):
    with tab.expect_download() as started:
        (frame or tab).get_by_label(f"Save {name} as {kind}", exact=True).click()
    assert re.fullmatch(rf"[\w-]+\.{kind.lower()}", started.value.suggested_filename)
    return started.value.path()


@pytest.mark.slow
def test_figures_are_saved_as_svg_and_png(tab, whole_run):
    visit(tab, whole_run)
    labels = {
        "tree": "yes",
        "tree surface Agent": FEATURES[0],
        "decision": "Evidence",
        f"prototypes {ACTIONS[0]}": "overlay",
    }
    for name, label in labels.items():
        drawing = ElementTree.parse(save(tab, name, "SVG"))
        assert label in [text.text for text in drawing.iter(f"{SVG}text")]
        for image in drawing.iter(f"{SVG}image"):
            assert any(uri.startswith("data:image/png") for uri in image.attrib.values())
        picture = Image.open(save(tab, name, "PNG"), formats=["PNG"]).convert("RGBA")
        pixels = np.asarray(picture)
        assert picture.width > 900
        assert (pixels[..., 3] == 255).mean() > 0.99
        assert 0.01 < (pixels[..., :3].min(axis=2) < 200).mean() < 0.9


@pytest.mark.slow
def test_prototypes_play_their_four_frames_unless_told_not_to(tab, whole_run):
    def frames_seen():
        visit(tab, whole_run)
        on_top = "clip => [...clip.children].findLastIndex(f => getComputedStyle(f).opacity == 1)"
        for _ in range(4):
            tab.clock.run_for(240)
            yield tab.locator(".clip").first.evaluate(on_top)

    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    assert list(frames_seen()) == [0, 1, 2, 3]
    tab.emulate_media(reduced_motion="reduce")
    assert list(frames_seen()) == [3, 3, 3, 3]


@pytest.mark.slow
def test_overlays_from_before_the_isometry_layer_can_be_shown(tab, whole_run):
    visit(tab, whole_run)
    assert tab.locator(".overlay").first.is_visible()
    tab.get_by_label("before the isometry layer").first.check()
    assert not tab.locator(".overlay").first.is_visible()


@pytest.mark.slow
def test_in_a_notebook_a_result_shows_its_working_report(tab, offline_tree):
    tab.set_content(Result(Location.of(offline_tree))._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.get_by_role("link", name="policy.py").click()
    frame.get_by_role("button", name="Copy").click()
    assert frame.locator(".copy").inner_text() == "Copied"
    frame.get_by_label("Next step").click()
    assert frame.locator(".position").inner_text() == "Step 1 of 29"
    assert Image.open(save(tab, "tree", "PNG", frame)).format == "PNG"
