"""An audit's page in a browser. `tab` also fails a test on any console message or request."""

import shlex

import numpy as np
import pytest
from matplotlib.axes import Axes

import protox_ray
from protox_ray.audits.failures.findings import plot_of
from protox_ray.audits.failures.patterns import FeatureAxis, Pattern, Term
from protox_ray.report.audit.charts import rule_plot
from tests.audits.roads import HAZARD, LAST_CHANCE, careful, doomed, reckless, road, wary
from tests.report.browsing import (
    broken_words,
    cut_off_tables,
    is_in_view,
    resize,
    scrolls_sideways,
    visit,
)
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


def small_audit(out, env, agent, **settings):
    settings = {"episodes": 60, "rescues": 1, "fail": "terminated", "workers": 0} | settings
    return protox_ray.audit(env, agent, out=out, max_env_steps=6000, **settings)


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
    page.get_by_role("button", name=f"The change is made at step {LAST_CHANCE}").click()
    assert page.locator(".position").inner_text() == f"Step {LAST_CHANCE} of 20"


def test_names_stay_text_the_cautions_are_the_results_and_it_fits_a_phone(page, result):
    assert page.locator(".rule").first.inner_text().startswith(FEATURES[0])
    assert page.locator(".cautions li").all_text_contents() == result["cautions"]
    for width in (1280, 320):
        resize(page, width)
        assert not scrolls_sideways(page)


def test_the_failing_step_and_the_change_are_marked_on_the_timeline_and_at_their_steps(page):
    marks = page.locator(".lane.marks rect").evaluate_all(
        "all => all.map((m) => m.x.baseVal.value)"
    )
    assert marks == [HAZARD, LAST_CHANCE]
    lit = page.locator(".at-mark .take-mark")
    assert lit.all_inner_texts() == [f"The change is made at step {LAST_CHANCE}"]
    page.get_by_role("button", name="It fails").click()
    assert page.locator(".position").inner_text() == f"Step {HAZARD} of 20"
    assert lit.all_inner_texts() == [f"It fails at step {HAZARD}"]
    page.get_by_label("Next step").click()
    assert lit.count() == 0


def test_where_neither_fails_the_first_screen_says_which_earns_less(tab, tmp_path):  # noqa: F811
    small_audit(tmp_path, road(fatal=False), reckless, against=careful)
    visit(tab, tmp_path)
    sentence = tab.locator(".sentence").inner_text()
    assert sentence.startswith("From the same starts, the agent trails by")
    assert f"less than the other policy in {len(doomed(range(60)))} of 60 episodes" in sentence
    assert "Neither fails in 60 episodes" in sentence
    assert is_in_view(tab.locator("#against h2"))


def test_each_policys_returns_are_a_distribution_of_their_own(result, monkeypatch):
    drawn, stairs = [], Axes.stairs

    def watched(axes, counts, edges, **look):
        drawn.append((axes, counts[[0, -1]].tolist()))
        return stairs(axes, counts, edges, **look)

    monkeypatch.setattr(Axes, "stairs", watched)
    protox_ray.draw_report(result.folder)
    crashes = len(doomed(range(150)))
    assert [ends for _, ends in drawn] == [[crashes, 150 - crashes], [0, 150]]
    assert {axes.get_yscale() for axes, _ in drawn} == {"linear"}


def test_the_lowest_returns_are_listed_though_the_failures_earn_more(tab, tmp_path):  # noqa: F811
    small_audit(tmp_path, road(), reckless, fail="truncated", rescues=0)
    visit(tab, tmp_path)
    lowest = tab.get_by_role("region", name="The agent's lowest returns", exact=True)
    assert set(lowest.locator("tr td:first-of-type").all_inner_texts()) == {"−17"}


def test_a_seed_leads_to_its_replay(page, result):
    seed = result["audit"]["decisive"][0]["seed"]
    page.locator("#worst").get_by_role("link", name=str(seed), exact=True).click()
    assert is_in_view(page.get_by_role("heading", name=f"Seed {seed}", exact=True))


@pytest.mark.parametrize(("side", "is_enlarged"), [(0.02, True), (0.5, False)])
def test_a_rule_that_its_marks_would_hide_is_enlarged(side, is_enlarged, monkeypatch):
    box = [[1, 0, 0], [-1, 0, -side], [0, 1, 0], [0, -1, -side]]
    plot = {"names": ["x", "y"], "clauses": [box], "is_whole": True}
    plot |= {"marked": [[side / 2] * 2], "others": [[-1, -1], [1, 1]]}
    views, contourf = [], Axes.contourf

    def noting(axes, *arguments, **keywords):
        views.append(axes.get_xlim())
        return contourf(axes, *arguments, **keywords)

    monkeypatch.setattr(Axes, "contourf", noting)
    assert ("enlarges" in rule_plot(plot, "failures").caption) == is_enlarged
    low, high = views[-1]
    assert low < 0 < side < high < low + 5 * side


def test_a_rule_is_shaded_on_its_plot(page, monkeypatch):
    assert "holds in the shade" in page.locator(".finding figcaption").first.inner_text()
    rows = np.random.default_rng(0).random((300, 3))
    rule = Pattern(
        [[Term(FeatureAxis(2, 0, -2.0), -0.5, 0.2)], [Term(FeatureAxis(0), 0.8, np.inf)]]
    )
    shades, contourf = [], Axes.contourf
    monkeypatch.setattr(Axes, "contourf", lambda *a, **k: shades.append(contourf(*a, **k)))
    rule_plot(plot_of(rule, ["a", "b", "c"], rows, rule.holds(rows)).model_dump(), "failures")
    (shade,) = shades[0].get_paths()
    assert (shade.contains_points(rows[:, [2, 0]]) == rule.holds(rows)).mean() > 0.97


def test_where_no_rescue_was_found_none_is_promised(tab, tmp_path):  # noqa: F811
    small_audit(tmp_path, road(brakes=30), wary, rescues=2, tries=4)
    visit(tab, tmp_path)
    assert tab.locator("#decisive h2").inner_text() == "No rescue was found"
    text = tab.locator("body").inner_text().replace("No change that would have saved it", "")
    assert not [word for word in ("would have saved", "prevented", "ecisive") if word in text]


def test_its_command_runs_as_printed_and_on_a_phone_its_words_are_whole(tab, protox, tmp_path):  # noqa: F811
    found = small_audit(tmp_path / "audit", road(), "tests.audits.roads:reckless")
    resize(tab, 320)
    visit(tab, tmp_path / "audit")
    tab.locator("input[type=range]").fill("20")
    assert broken_words(tab) == cut_off_tables(tab) == []
    assert "Terminated, truncated and cut." in tab.locator(".glossary dt").all_inner_texts()
    _, *arguments = shlex.split(tab.locator(".command").text_content())
    assert protox(*arguments, "--workers=0", f"--out={tmp_path}/steps").status == 0
    steps = protox_ray.load_trajectories(tmp_path / "steps")
    assert len(steps) == sum(episode["steps"] for episode in found["audit"]["worst"][:3])
