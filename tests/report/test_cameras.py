"""The page of an agent that sees two cameras in colour beside numbers, and pulls two levers."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import protox_ray
from tests.report.browsing import (
    collisions,
    cut_off_tables,
    is_in_view,
    resize,
    scrolls_sideways,
    scrub,
    visit,
)
from tests.report.conftest import PROTOTYPES
from tests.report.runs import FEATURES, FRONT, SIGNAL, brake, edited_copy

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def barely_trained(tmp_path_factory):
    folder, few = tmp_path_factory.mktemp("signal"), {"agent_steps": 0, "play_episodes": 2}
    steps = protox_ray.record(SIGNAL, brake, out=folder / "steps", steps=240, workers=0)
    settings = PROTOTYPES | few | {"workers": 0}
    protox_ray.fit_prototypes(steps, env=SIGNAL, agent=brake, out=folder / "model", **settings)
    return folder / "model"


def with_fidelity(run, folder, **figures):
    edited_copy(run, folder, "result.json", lambda result: result["prototypes"].update(figures))
    protox_ray.draw_report(folder)
    return folder


@pytest.fixture(scope="module")
def page(barely_trained, tmp_path_factory):
    """The agent's own maps and shares are right, however little the model has learnt."""
    folder = tmp_path_factory.mktemp("page") / "run"
    return with_fidelity(barely_trained, folder, fidelity=0.99, fidelity_ci95=0.01)


def test_the_first_screen_shows_the_lamp_in_colour_inside_the_agents_outline(tab, page):
    visit(tab, page)
    braking = tab.locator(".examples svg", has_text="action[0] 1").first
    assert is_in_view(tab.locator(".sentence"))
    assert is_in_view(braking)
    if tab.context.browser.browser_type.name != "chromium":
        pytest.skip("a screenshot in Firefox adds a style of its own, which the page forbids")
    shot = braking.screenshot()
    pixels = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))
    lamp = np.argwhere((pixels[..., 0] > 180) & (pixels[..., 1:].max(axis=2) < 60))
    panel, outline = braking.bounding_box(), braking.locator(".map").bounding_box()
    corner = np.array([outline["y"] - panel["y"], outline["x"] - panel["x"]])
    size = np.array([outline["height"], outline["width"]])
    assert ((corner <= lamp) & (lamp <= corner + size)).all()
    assert np.ptp(lamp[:, 0]) == pytest.approx(np.ptp(lamp[:, 1]), abs=3)  # it is still square
    assert (size < 3 * np.ptp(lamp, axis=0)).all()
    assert braking.locator(".camera").all_text_contents() == [FRONT, "rear"]
    said = tab.locator("#reasons figcaption").inner_text()
    assert f"The agent's actions rest on {FRONT} (" in said
    assert f"and not on rear or {FEATURES[0]}." in said


def test_the_replay_gives_each_number_its_value_and_its_share(tab, page, barely_trained):
    data = protox_ray.load_trajectories(barely_trained.parent / "steps")
    rows = range(*json.loads((page / "split.json").read_text())["test"][0])
    visit(tab, page)
    assert tab.locator(".shares tbody th").all_inner_texts() == [
        FRONT,
        "rear",
        "speed",
        FEATURES[0],
    ]
    reading = "[text('.shares .value'), text('[data-share=agent]'), text('.agreement')]"
    acted = protox_ray.predict(barely_trained, barely_trained.parent / "steps")
    for row, (values, shares, (agreement,)) in zip(
        rows, scrub(tab.locator(".replay"), reading), strict=True
    ):
        assert float(values[2]) == pytest.approx(data.states().numbers[row, 0], rel=0.01)
        assert (shares[2] != "0%") == data.action[row, 0]
        assert shares[1] == shares[3] == "0%"
        assert ("✓" in agreement) == (acted[row] == data.action[row]).all()


@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("screen", 320), ("print", 680)])
def test_nothing_is_cut_off_or_written_over(browser, tab, page, media, width):
    if media == "print" and browser.browser_type.name != "chromium":
        pytest.skip("Firefox can't be made to lay a page out for print")
    visit(tab, page)
    if media == "print":
        tab.emulate_media(media=media)
    resize(tab, width)
    assert not scrolls_sideways(tab)
    assert cut_off_tables(tab) == collisions(tab, "svg.panel") == []


def test_a_model_no_better_than_the_commonest_action_gives_no_reasons(
    tab, barely_trained, tmp_path
):
    visit(tab, with_fidelity(barely_trained, tmp_path / "run", fidelity=0.3, constant_fidelity=0.5))
    assert tab.locator(".sentence").inner_text().startswith("The model isn't clearly better")
    assert tab.locator("#reasons, .prototype:visible").count() == 0


def test_a_comparison_names_the_camera_and_the_numbers(tab, barely_trained, tmp_path):
    steps = barely_trained.parent / "steps"
    row = int(protox_ray.load_trajectories(steps).action[:, 0].argmax())
    protox_ray.compare(
        *[barely_trained] * 2, steps, row, agents=[brake] * 2, env=SIGNAL, out=tmp_path
    )
    visit(tab, tmp_path)
    assert f"of the 36×20 picture from {FRONT}." in tab.locator(".account").first.inner_text()
    assert tab.locator(".trio").first.locator(".map path").nth(2).get_attribute("d")
