"""`protox stress` on a task whose limits are known."""

import shlex
from html import unescape
from pathlib import Path
from re import findall

import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.commands import stress as command
from protox_ray.runs import journal
from tests.audits.limits import mirror
from tests.audits.limits.mirror import MIRROR
from tests.audits.roads import careful, road
from tests.report.browsing import resize, scrolls_sideways
from tests.report.conftest import browser, tab  # noqa: F401

EXACT = "tests.audits.limits.mirror:exact"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    out = tmp_path_factory.mktemp("stress")
    env = MIRROR | {"feature_names": ["aim", "<img src=x onerror=alert(1)>" + "w" * 80]}
    return protox_ray.stress(env, EXACT, vary=["gain=0..2", "heat=0..1"], workers=0, out=out)


@pytest.fixture
def stress(tmp_path, monkeypatch):
    """Without the page, which takes longer than these tests do."""
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)

    def run(env=MIRROR, agent=EXACT, out="out", **settings):
        found = protox_ray.stress(env, agent, out=tmp_path / out, **{"workers": 0} | settings)
        return found["stress"] | {"cautions": " ".join(found["cautions"])}

    return run


def limits(figures):
    return {limit["what"]: limit for limit in figures["limits"]}


@pytest.mark.parametrize(
    ("what", "side", "true"),
    [
        ("gain", "low", 1 - 2 / 15),
        ("gain", "high", 1 + 2 / 15),
        ("action_scale", "low", 1 - 2 / 15),
        ("dropout", "high", 0.1 * 4 / 3),
        ("noise", "high", 0.152),
    ],
)
def test_each_limit_is_where_a_tenth_of_the_lead_is_lost(result, what, side, true):
    limit = limits(result["stress"])[what]
    interval = limit[f"{side}_interval"]
    inner, outer = sorted([interval["stands"], interval["breaks"]])
    assert inner < true < outer
    assert inner <= limit[side] <= outer
    assert limit[side] == pytest.approx(true, abs=0.04)


def test_a_limit_may_be_at_the_first_step_or_nowhere(result):
    found = limits(result["stress"])
    assert (found["delay"]["low"], found["delay"]["high"]) == (None, 1)
    assert (found["heat"]["low"], found["heat"]["high"]) == (None, None)
    assert found["heat"]["high_interval"] == {
        "status": "held",
        "stands": 1,
        "breaks": None,
        "end": 1,
    }


def test_it_needs_the_aim_and_not_the_decoy(result):
    aim, decoy = result["stress"]["needs"]
    assert (aim["features"], aim["status"], decoy["status"]) == (["aim"], "broken", "held")
    assert decoy["return_mean"] == mirror.STEPS


def test_the_pages_command_runs_as_printed(result, protox, tmp_path):
    page = Path(result.folder, "report.html").read_text()
    printed = unescape(findall('<pre class="command">(.*)</pre>', page)[0])
    limited = "--episodes", 20, "--set", "rescues=0", "--workers", 0, "--out", tmp_path / "audit"
    assert "--env-arg=gain=0." in printed
    failures = findall(r"fails in (\d+) of 20", protox(*shlex.split(printed)[1:], *limited).out)
    assert int(failures[0]) >= 10


@pytest.mark.slow
def test_the_page_opens_with_sentences_and_fits_a_phone(tab, result):  # noqa: F811
    tab.goto(f"file://{result.folder}/report.html")
    resize(tab, 320)
    tab.evaluate("document.querySelectorAll('details').forEach((each) => { each.open = true; })")
    assert "Stands heat = 1, the most that was tried." in tab.locator("#verdict").inner_text()
    assert tab.locator("#curves img").count() == 7
    assert tab.locator(".scene .take-return").last.inner_text() == "0"
    assert not scrolls_sideways(tab)


@pytest.mark.parametrize("terms", [{"fail": "info.burnt"}, {"require": "never info.burnt"}])
def test_two_changes_that_only_break_it_together_are_found(stress, terms):
    found = stress(vary=["heat=0..1", "load=0..1"], episodes=40, **terms)
    assert all(limit["high"] is None for limit in found["limits"])
    sizes = {part["what"]: part["size"] for part in found["combination"]["changes"]}
    assert sizes.keys() == {"heat", "load"}
    assert 1.5 < sum(sizes.values()) < 1.7


@pytest.mark.slow
def test_a_rule_on_the_mean_moves_the_limit(stress):
    found = limits(stress(require="mean return >= 3", episodes=40))
    assert found["action_scale"]["low"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("why", "settings"),
    [
        ("no_better_than_random", {"agent": mirror.blind}),
        ("breaks_rules", {"require": "never aim > 0"}),
        ("always_fails", {"fail": "step > 1"}),
        ("no_steps", {"max_env_steps": 12}),
    ],
)
def test_a_policy_that_isnt_sound_unchanged_has_no_limits(stress, why, settings):
    found = stress(**settings)
    assert (found["no_limits"], found["limits"], found["needs"]) == (why, [], [])


@pytest.mark.parametrize("steps", [300, 1000])
def test_a_limit_that_the_steps_didnt_settle_says_so(stress, steps):
    found = stress(vary="heat=0..1", max_env_steps=steps)
    heat = limits(found)["heat"]
    assert found["env_steps"] <= steps
    assert (heat["high"], heat["high_interval"]["status"]) == (0, "undecided")
    assert "The steps ran out" in found["cautions"]


@pytest.mark.slow
def test_a_policy_that_raises_under_a_change_is_named_as_the_more_brittle(
    protox, tmp_path, monkeypatch
):
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)
    outcome = protox(
        *("stress", "--env", MIRROR["id"], "--agent", EXACT, "--workers", 0, "--out", tmp_path),
        *("--against", "tests.audits.limits.mirror:fussy"),
    )
    assert "The other policy is the more brittle with noise of" in outcome.out
    assert "The agent is the more brittle" not in outcome.out
    assert "off the table" in outcome.out


def test_a_stopped_test_goes_on_to_the_same_figures(stress, monkeypatch):
    whole, taken, step = stress(episodes=40, out="whole"), [], mirror.Mirror.step

    def counted(self, action):
        taken.append(action)
        if len(taken) == whole["env_steps"] // 2:
            raise KeyboardInterrupt
        return step(self, action)

    monkeypatch.setattr(mirror.Mirror, "step", counted)
    monkeypatch.setattr(journal, "SAVE_SECONDS", 0)
    monkeypatch.setattr(journal, "SAVE_SHARE", 1e9)
    with pytest.raises(KeyboardInterrupt):
        stress(episodes=40)
    assert stress(episodes=40) == whole
    assert len(taken) < 1.2 * whole["env_steps"]


@pytest.mark.slow
def test_workers_give_the_same_figures(stress):
    assert stress(vary="gain=0..2", workers=2) == stress(vary="gain=0..2", out="here")


def sees_ice(picture):
    return 2 * int(picture.mean() > 0.75 * 255)


@pytest.mark.parametrize(("kind", "agent"), [("Locked", careful), ("Camera", sees_ice)])
def test_choices_and_pictures_get_the_changes_that_apply(stress, kind, agent):
    env = road(kind, brakes=6)
    found = stress(env, agent, max_env_steps=6000)
    assert list(limits(found)) == ["noise", "bias", "delay", "dropout"]
    assert bool(found["needs"]) == (kind != "Camera")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vary": "gain"}, "KEY=LO..HI"),
        ({"vary": "gain=2..1"}, "LO must be less"),
        ({"vary": "gain=0..inf"}, "finite"),
        ({"vary": ["gain=0..2", "gain=0..3"]}, "twice"),
        ({"vary": "gian=0..2"}, "gian"),
        ({"vary": "colour=0..2"}, "--env-arg colour=VALUE"),
        ({"vary": "max_episode_steps=2..9"}, "can't be varied"),
        ({"fail": "amin > 0"}, "amin"),
        ({"max_env_steps": 5}, "Raise --max-env-steps"),
    ],
)
def test_a_mistake_is_refused_by_name(stress, settings, message):
    with pytest.raises(ProtoxError, match=message):
        stress(**settings)
