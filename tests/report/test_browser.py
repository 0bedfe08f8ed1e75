"""The page in a browser. Each test also fails on any console message or request: see `tab`."""

import base64
import json
import re
import shutil
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import protox_ray
from protox_ray.prototypes.explain.evidence import reasoning_in
from protox_ray.runs.result import Result
from protox_ray.storage import Location
from tests.report.browsing import (
    collisions,
    is_in_view,
    numbers,
    resize,
    save,
    scrolls_sideways,
    scrub,
    visit,
)
from tests.report.runs import ACTIONS, FEATURES, SHOWN_ACTIONS, SHOWN_FEATURES, edited_copy

SVG = "{http://www.w3.org/2000/svg}"
STEERING = pytest.param("steering", marks=pytest.mark.slow)
EVERY_RUN = pytest.mark.parametrize(
    "run", ["whole_run", "refined_tree", "deep_tree", "walker", "comparison", STEERING]
)


def first_test_episode(folder):
    return range(*json.loads((folder / "split.json").read_text())["test"][0])


@EVERY_RUN
def test_every_picture_shows_and_nothing_scrolls_sideways_on_a_phone_or_laptop(tab, request, run):
    visit(tab, request.getfixturevalue(run))
    tab.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (1280, 1000, 780, 320):
        resize(tab, width)
        assert not scrolls_sideways(tab)


@pytest.mark.slow
@EVERY_RUN
def test_no_label_is_written_over_another(tab, request, run):
    visit(tab, request.getfixturevalue(run))
    assert collisions(tab, "svg.panel") == []
    plots = tab.locator("img.panel").evaluate_all("plots => plots.map((plot) => plot.src)")
    tab.goto("about:blank")
    tab.set_content("".join(base64.b64decode(uri.partition(",")[2]).decode() for uri in plots))
    assert tab.locator("body > svg").count() == len(plots)
    assert collisions(tab, "body > svg") == []


def test_a_small_interval_is_not_rounded_to_nothing(tab, six_joints, tmp_path):
    def surer(result):
        result["tree"].update(fidelity=0.9962, fidelity_ci95=0.0004)

    folder = edited_copy(six_joints, tmp_path / "run", "result.json", surer)
    protox_ray.draw_report(folder)
    visit(tab, folder)
    figures = re.findall(r"[\d.]+\s±\s[\d.]+", tab.locator(".verdict").inner_text())
    assert [figure.split() for figure in figures] == [["0.9962", "±", "0.0004"]] * 2


@pytest.mark.parametrize("run", ["whole_run", "refined_tree"])
def test_every_section_has_an_address_of_its_own(tab, request, run):
    folder = request.getfixturevalue(run)
    visit(tab, folder)
    headed = "section:not(#verdict), .block"
    ids = tab.locator(headed).evaluate_all("parts => parts.map((part) => '#' + part.id)")
    links = tab.locator(".anchor").evaluate_all("links => links.map((link) => link.hash)")
    assert links == ids
    assert len(set(ids)) == len(ids)
    tab.get_by_role("navigation").get_by_text("Terms").click()
    assert tab.evaluate("location.hash") == "#terms"
    other = tab.context.new_page()
    visit(other, folder, "#terms")
    assert is_in_view(other.locator("#terms h2"))
    assert not is_in_view(other.locator("h1"))


def test_back_returns_to_the_link_that_was_followed(tab, refined_tree):
    visit(tab, refined_tree, "#tree")
    link = tab.locator("#refined .weak-leaves a").first
    link.evaluate("link => link.scrollIntoView({ block: 'center' })")
    left = link.bounding_box()["y"]
    link.click()
    assert not is_in_view(link)
    tab.go_back()
    link.and_(tab.locator(":focus")).wait_for()
    assert link.bounding_box()["y"] == pytest.approx(left, abs=2)


def test_a_model_no_better_than_one_action_doesnt_offer_its_prototypes(tab, whole_run, tmp_path):
    def chance(result):
        result["prototypes"].update(fidelity=0.52, fidelity_ci95=0.03, constant_fidelity=0.51)

    folder = edited_copy(whole_run / "prototypes", tmp_path / "run", "result.json", chance)
    protox_ray.draw_report(folder)
    visit(tab, folder)
    assert tab.locator(".sentence").inner_text().startswith("The model isn't clearly better")
    assert tab.get_by_role("navigation").inner_text().split() == ["Errors", "Terms"]
    assert tab.locator(".prototype:visible, .flip:visible, .replay:visible").count() == 0
    tab.get_by_text("Look inside the model").click()
    assert tab.locator(".prototype").first.is_visible()


def test_a_page_that_was_sent_alone_says_what_it_is_and_holds_the_trees_files(
    tab, whole_run, tmp_path
):
    shutil.copy(whole_run / "report.html", tmp_path)
    visit(tab, tmp_path)
    assert "explains a trained agent (" in tab.locator(".about").inner_text()
    defined = set(tab.locator(".glossary dt").all_inner_texts())
    assert {"Return.", "Fidelity.", "Margin.", "Prototype.", "Flip point."} <= defined
    for name in ("policy.py", "tree.json"):
        with tab.expect_download() as started:
            tab.get_by_role("link", name=f"Download {name}").click()
        assert started.value.path().read_bytes() == (whole_run / "tree" / name).read_bytes()


@pytest.mark.parametrize("run", ["tree", "prototypes"])
def test_a_run_of_the_first_release_replays_to_its_end(tab, tmp_path, run):
    with tarfile.open(Path(__file__).parents[1] / "formats/version_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    protox_ray.draw_report(tmp_path / run)
    visit(tab, tmp_path / run)
    steps = scrub(tab.locator(".replay").first, "text('.agent-action, .model-action, .agreement')")
    assert len(steps) == 30
    assert all(("✓" in agreement) == (agent == model) for agent, model, agreement in steps)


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
    reading = "[boxes('g.lit'), text('.path b'), text('.path small')]"
    steps = zip(
        first_test_episode(offline_tree), scrub(tab.locator(".replay"), reading), strict=True
    )
    for row, (lit, answers, margins) in list(steps)[::3]:
        why = protox_ray.explain(offline_tree, whole_run / "trajectories", row)
        wanted = [*(split["rule"] for split in why["path"]), why["action_name"]]
        # A name that is longer than a line goes on in the next.
        assert [text.replace(" ", "") for text in lit] == [t.replace(" ", "") for t in wanted]
        assert answers == ["yes" if split["holds"] else "no" for split in why["path"]]
        assert numbers(text.removeprefix("margin ") for text in margins) == pytest.approx(
            [split["margin"] for split in why["path"]], rel=0.01
        )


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
    parts = (
        "['.name', '.similarity', '.weight', '.evidence', '.rest', '.total'].map((p) => text(p))"
    )
    names, *figures = scrub(replay, parts)[7]
    similarities, weights, terms, rest, totals = map(numbers, figures)
    why = protox_ray.explain(model, data, rows[7])
    pair = np.argsort(why["evidence"])[::-1][:2]
    shown = [term["index"] for term in reasoning_in(why)["deciding"]]
    found = [why["prototypes"][index] for index in shown]
    assert names == [f"Prototype {index}" for index in shown]
    assert similarities == pytest.approx([p["similarity"] for p in found], abs=1e-3)
    assert weights == pytest.approx([p["weights"][a] for p in found for a in pair], abs=1e-3)
    assert totals == pytest.approx(np.array(why["evidence"])[pair], abs=2e-3)
    assert np.reshape(terms, (3, 2)).sum(axis=0) + rest == pytest.approx(totals, abs=3e-3)


@pytest.mark.parametrize("run", ["whole_run", STEERING])
def test_every_product_comes_out_the_same_on_a_calculator(tab, request, run):
    visit(tab, request.getfixturevalue(run))
    reading = "['.similarity', '.weight', '.evidence'].map((part) => text(part))"
    for step in scrub(tab.locator(".prototype-replay"), reading):
        similarities, weights, terms = map(numbers, step)
        assert terms == pytest.approx(np.repeat(similarities, 2) * weights, abs=0.000505)


def test_a_comparisons_products_do_too(tab, comparison):
    visit(tab, comparison)
    rows = tab.locator(".account tr").evaluate_all("""rows => rows.map(
        (row) => [...row.cells].map((cell) => cell.textContent))""")
    products = [
        numbers([row[1], *cell[2:].split("=")]) for row in rows for cell in row if cell[0] == "×"
    ]
    similarities, weights, terms = np.transpose(products)
    assert terms == pytest.approx(similarities * weights, abs=0.000505)


@pytest.mark.slow
def test_continuous_prototypes_show_each_part_and_say_what_agreeing_means(tab, steering):
    stored = json.loads((steering / "report/prototypes.json").read_text())["replay"]
    visit(tab, steering)
    assert tab.locator(".actions-taken tbody th").all_inner_texts() == ["across", "down"]
    assert "in the same band" in tab.locator(".tolerance").inner_text()
    reading = (
        "[text('td.model-action'), text('.seen .agent-action, .seen .model-action, .agreement')]"
    )
    steps = zip(scrub(tab.locator(".replay"), reading), stored["amounts"]["model"], strict=True)
    for (parts, (*bands, agreement)), amounts in steps:
        assert numbers(parts) == pytest.approx(amounts, rel=1e-3)
        assert ("✓" in agreement) == (bands[0] == bands[1])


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
    names = np.array(scrub(tab.locator(".replay"), "text('.nearest .name')"))
    assert shown[:, 1:].tolist() == (names != f"Prototype {hidden}").tolist()
    assert not shown[:, 1:].all()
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


def test_after_a_drag_on_the_timeline_the_keys_move_the_replay_and_not_the_page(tab, offline_tree):
    visit(tab, offline_tree)
    lane, slider = tab.locator(".lane svg").first, tab.locator(".replay input")
    lane.evaluate("lane => lane.scrollIntoView({ block: 'center' })")
    box, scrolled = lane.bounding_box(), tab.evaluate("scrollY")
    tab.mouse.move(box["x"] + 5, box["y"] + 5)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] * 20.5 / 30, box["y"] + 5)
    tab.mouse.up()
    assert slider.input_value() == "20"
    for key, step in (("ArrowRight", "21"), ("ArrowDown", "20")):
        tab.keyboard.press(key)
        assert slider.input_value() == step
    tab.keyboard.press("Space")
    tab.locator(".position", has_text="Step 29 of 29").wait_for(timeout=20_000)
    assert tab.evaluate("scrollY") == scrolled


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


def test_copy_gives_policy_py_exactly_and_is_soon_ready_again(tab, offline_tree):
    visit(tab, offline_tree)
    button = tab.get_by_role("button", name="Copy")
    button.evaluate("b => b.addEventListener('click', () => (window.said = b.textContent))")
    button.click()
    assert tab.evaluate("said") == "Copied"
    tab.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
    tab.keyboard.press("ControlOrMeta+V")
    pasted = tab.locator("textarea").input_value()
    assert pasted.rstrip("\n") == (offline_tree / "policy.py").read_text().rstrip("\n")
    tab.get_by_role("button", name="Copy", exact=True).wait_for(timeout=20_000)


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
def test_prototypes_play_their_four_frames_unless_told_not_to(browser, tab, whole_run):
    def frames_seen():
        on_top = "clip => [...clip.children].findLastIndex(f => getComputedStyle(f).opacity == 1)"
        for _ in range(4):
            tab.clock.run_for(240)
            yield tab.locator(".clip").first.evaluate(on_top)

    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    visit(tab, whole_run)
    assert list(frames_seen()) == [0, 1, 2, 3]
    tab.get_by_label("Play the frames").uncheck()
    assert list(frames_seen()) == [3, 3, 3, 3]
    if browser.browser_type.name == "chromium":  # Firefox can't be made to ask for less motion
        tab.emulate_media(reduced_motion="reduce")
        visit(tab, whole_run)
        assert list(frames_seen()) == [3, 3, 3, 3]


def test_the_overlays_follow_their_box_even_after_leaving_and_going_back(
    tab, whole_run, offline_tree
):
    visit(tab, whole_run)
    box, after = tab.locator("#before-isometry"), tab.locator(".overlay").first
    assert after.is_visible()
    box.check()
    assert not after.is_visible()
    visit(tab, offline_tree)
    tab.go_back()
    assert after.is_visible() != box.is_checked()


@pytest.mark.slow
def test_in_a_notebook_a_result_shows_its_working_report(tab, offline_tree):
    tab.set_content(Result(Location.of(offline_tree))._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.get_by_role("link", name="policy.py", exact=True).first.click()
    frame.get_by_role("button", name="Copy").click()
    assert frame.locator(".copy").inner_text() == "Copied"
    frame.get_by_label("Next step").click()
    assert frame.locator(".position").inner_text() == "Step 1 of 29"
    assert Image.open(save(tab, "tree", "PNG", frame)).format == "PNG"
