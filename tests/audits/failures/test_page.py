"""An audit's page in a browser. `tab` also fails a test on any console message or request."""

import pytest

import protox_ray
from tests.audits.roads import LAST_CHANCE, careful, reckless, road
from tests.report.browsing import resize, scrolls_sideways
from tests.report.conftest import browser, tab  # noqa: F401

FEATURES = ["<img src=x onerror=alert(1)>", "$w^$", "</script>"]
ACTIONS = ["<b>go</b>", "{{ 7*7 }}", "</script><script>alert(2)</script>"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    env = road() | {"feature_names": FEATURES, "action_names": ACTIONS}
    out = tmp_path_factory.mktemp("audit")
    return protox_ray.audit(
        env,
        reckless,
        against=careful,
        out=out,
        episodes=150,
        rescues=1,
        fail="terminated",
        max_env_steps=10_000,
        workers=0,
    )


@pytest.fixture
def page(tab, result):  # noqa: F811
    tab.goto(f"file://{result.folder}/report.html")
    return tab


def sizes(page):
    """Of the two pictures, once they have loaded."""
    return page.evaluate("""() => Promise.all([...document.querySelectorAll(".take img")].map(
        (image) => image.decode().then(() => [image.naturalWidth, image.naturalHeight])))""")


def test_it_opens_at_the_decisive_step_and_plays_the_failure_beside_its_rescue(page):
    assert page.locator(".position").inner_text() == f"Step {LAST_CHANCE} of 20"
    assert page.locator(".take-action").all_inner_texts() == [ACTIONS[0], ACTIONS[2]]
    assert page.locator(".apart .take-action").count() == 2
    assert sizes(page) == [[20 + LAST_CHANCE, 20]] * 2
    page.locator("input[type=range]").fill("20")
    assert page.locator(".take-action").all_inner_texts() == ["Over: terminated", "Over: truncated"]
    assert page.locator(".take-return").all_inner_texts() == ["−17", "20"]
    assert sizes(page) == [[33, 20], [40, 21]]
    page.get_by_text("Go to the decisive step").click()
    assert page.locator(".position").inner_text() == f"Step {LAST_CHANCE} of 20"


def test_names_stay_text_the_cautions_are_the_results_and_it_fits_a_phone(page, result):
    assert page.locator(".rule").first.inner_text().startswith(FEATURES[0])
    assert page.locator(".cautions li").all_text_contents() == result["cautions"]
    for width in (1280, 320):
        resize(page, width)
        assert not scrolls_sideways(page)
