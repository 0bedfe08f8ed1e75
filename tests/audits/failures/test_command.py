"""`protox audit` on roads whose failures are known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

import protox_ray
from protox_ray import ProtoxError
from protox_ray.audits.failures import audit as stages
from protox_ray.audits.failures import counting as census
from protox_ray.commands import audit as command
from tests.audits.roads import (
    HAZARD,
    LAST_CHANCE,
    ROAD,
    Road,
    careful,
    doomed,
    reckless,
    road,
    wary,
)
from tests.toys import QUICK


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Without the page, which takes longer than these audits do."""
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)

    def run(env=None, agent=reckless, **settings):
        settings = {"episodes": 200, "fail": "info:crashed", "rescues": 2, "workers": 0} | settings
        result = protox_ray.audit(env or road(), agent, out=tmp_path / "out", **settings)
        return SimpleNamespace(**result["audit"], cautions=" ".join(result["cautions"]))

    return run


def rules(found):
    return {(rule["topic"], rule["lead"]): rule["rule"] for rule in found.rules}


@pytest.mark.parametrize("fail", ["terminated", "return<0", " return < -1e-3", "info:crashed"])
def test_each_rule_counts_the_crashes_and_bounds_their_rate_exactly(audit, fail):
    found, crashes = audit(fail=fail, seed=7, rescues=0), doomed(range(7, 207))
    assert (found.episodes, found.failures) == (200, len(crashes))
    assert found.failure_rate == len(crashes) / 200
    assert binom.cdf(len(crashes), 200, found.failure_rate_upper95) == pytest.approx(0.05)
    assert found.worst == [
        {"seed": seed, "return": -17, "steps": 13, "ending": "terminated", "failed": True}
        for seed in crashes[:20]
    ]


def test_a_flag_counts_at_whichever_step_it_shows(audit):
    found = audit(road(fatal=False))
    assert found.failures == len(doomed(range(200)))
    assert {(case["steps"], case["failed_after"]) for case in found.decisive} == {(20, HAZARD + 1)}


def test_without_a_rule_the_outliers_fail_and_the_result_says_so(audit):
    found = audit(agent=wary, fail=None, episodes=200)
    crashes = [seed for seed in doomed(range(200)) if np.random.default_rng(seed).random() <= 0.9]
    assert (found.fail, found.failures) == ("return<19", len(crashes))
    assert "the failures are the outliers in return" in found.cautions


def test_its_episodes_are_those_of_evaluate(audit):
    def wobbly(state):
        return int(state[2] > 0)

    found = audit("CartPole-v1", wobbly, episodes=45, seed=3, fail="return<30", rescues=0)
    played = protox_ray.evaluate("CartPole-v1", wobbly, episodes=45, seed=3, workers=0)
    worst = np.argsort(played["returns"], kind="stable")[:20]
    assert [(e["seed"], e["return"], e["steps"], e["ending"]) for e in found.worst] == [
        (3 + i, played["returns"][i], played["lengths"][i], played["endings"][i]) for i in worst
    ]
    assert found.return_mean == pytest.approx(played["return_mean"])
    assert found.return_ci95 == pytest.approx(played["return_ci95"])


def test_it_names_the_ice_and_nothing_else(audit):
    for rule in rules(audit(episodes=400)).values():
        name, sign, bound = rule.split()
        assert (name, sign, float(bound)) == ("ice", "≥", pytest.approx(0.8, abs=0.02))


def test_crashes_that_nothing_foretells_have_no_rule_though_the_clock_tells_when(audit):
    found = audit(road(cause="luck"), episodes=400)
    assert rules(found) == {("start", None): None, ("before", 1): None, ("before", 10): None}


@pytest.mark.parametrize(
    ("kind", "driver", "step", "action"),
    [
        ("Road", reckless, LAST_CHANCE, 2),
        ("Camera", reckless, LAST_CHANCE, 2),
        ("Pedal", lambda state: [0.5, 0.5], LAST_CHANCE, [0.5, -1]),
        ("Levers", lambda state: [1, 0], LAST_CHANCE, [1, 2]),
        ("Locked", reckless, 5, 2),
    ],
)
def test_the_decisive_step_is_the_last_chance_to_brake(audit, kind, driver, step, action):
    found = audit(road(kind), driver, episodes=20)
    assert len(found.decisive) == 2
    for rescue in (case["rescue"] for case in found.decisive):
        assert (rescue["step"], rescue["action"], rescue["hold"]) == (step, action, 1)
        assert (rescue["return"], rescue["is_last"]) == (20, True)


def test_an_action_is_held_where_one_step_of_it_is_not_enough(audit):
    rescue = audit(road(brakes=3), episodes=20).decisive[0]["rescue"]
    assert (rescue["step"], rescue["action"], rescue["hold"]) == (LAST_CHANCE - 2, 2, 4)


def test_a_handover_saves_what_no_short_change_can(audit):
    found = audit(road(brakes=7), against=careful, episodes=20)
    rescue = found.decisive[0]["rescue"]
    assert (rescue["step"], rescue["handover"], rescue["action"]) == (LAST_CHANCE - 6, True, None)


def test_a_search_that_runs_out_of_tries_does_not_claim_the_last_step(audit):
    case = audit(road("Locked"), episodes=20, tries=8).decisive[0]
    assert case["tries"] == 8
    assert not case["rescue"]["is_last"]


def test_an_environment_that_does_not_replay_is_named_and_gets_no_decisive_step(audit):
    found = audit(road(seeded=False))
    assert [case["rescue"] for case in found.decisive] == [None, None]
    assert "The environment doesn't replay" in found.cautions


def test_a_policy_that_samples_gets_no_rescue_by_luck(audit):
    rng = np.random.default_rng(0)
    found = audit(agent=lambda state: rng.integers(2))
    assert {case["replay"] for case in found.decisive} == {"policy_differs"}
    assert "couldn't be told from luck" in found.cautions


def test_a_misspelt_key_is_not_a_clean_bill_of_health(audit):
    assert "never had “crashd”, so no episode could fail. Did you mean “crashed”?" in (
        audit(fail="info:crashd", episodes=20).cautions
    )


def test_against_another_policy_it_tells_whose_failures_are_whose(audit):
    found = audit(agent=wary, against=reckless, episodes=400)
    ice = np.array([np.random.default_rng(seed).random() for seed in range(400)])
    other, saved = found.against, int((ice > 0.9).sum())
    assert (other["failures"], other["both_fail"]) == ((ice > 0.8).sum(), found.failures)
    assert (other["only_agent"]["failures"], other["only_against"]["failures"]) == (0, saved)
    assert other["lead_mean"] == pytest.approx(37 * saved / 400)
    steps = np.where((ice > 0.8) & (ice <= 0.9), 13, 20)
    assert other["agreement"] == pytest.approx(steps[ice <= 0.9].sum() / steps.sum())
    for topic in ("only_against", "disagreement"):
        name, _, bound = rules(found)[topic, None].split()
        assert (name, float(bound)) == ("ice", pytest.approx(0.9, abs=0.02))
    assert [case["policy"] for case in found.decisive] == ["agent"] * 2 + ["against"] * 2


def test_the_other_policy_may_see_the_environment_in_its_own_way(audit):
    stacked = {"source": lambda states: careful(states[-3:]), "frame_stack": 2}
    plain = audit(road(brakes=7), against=careful, episodes=30)
    found = audit(road(brakes=7), against=stacked, episodes=30)
    assert found.against == plain.against
    assert found.decisive == plain.decisive


def stop_after(monkeypatch, saves):
    """Every offer of progress is stored, and the run dies after so many."""
    keep, left = command._Journal.keep, iter(range(saves))

    def keep_or_die(journal, progress):
        if next(left, None) is None:
            monkeypatch.setattr(command._Journal, "keep", keep)
            raise KeyboardInterrupt
        journal._due = 0
        keep(journal, progress)

    monkeypatch.setattr(command._Journal, "keep", keep_or_die)


@pytest.mark.parametrize("saves", [1, 4, 6, 7])
def test_a_stopped_audit_goes_on_to_the_same_result(audit, monkeypatch, tmp_path, saves):
    """The stops fall in the pilot, in the later episodes, and after the rules and a rescue."""
    monkeypatch.setattr(census, "SAMPLE", 40)
    Road.resets = 0
    whole, resets = audit(episodes=150, fail=None), Road.resets
    stop_after(monkeypatch, saves)
    with pytest.raises(KeyboardInterrupt):
        audit(episodes=150, fail=None)
    Road.resets = 0
    assert audit(episodes=150, fail=None) == whole
    assert Road.resets < resets or saves == 1
    assert not (tmp_path / "out" / command.PROGRESS_FILE).exists()


def test_a_function_that_now_plays_otherwise_starts_over(audit, monkeypatch, tmp_path):
    limit = tmp_path / "limit"

    def tuned(state):
        return 2 * int(state[2] == 0 and state[0] > float(limit.read_text()))

    limit.write_text("1")
    stop_after(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        audit(agent=tuned)
    limit.write_text("0.8")
    assert audit(agent=tuned).failures == 0


def test_what_is_kept_does_not_grow_with_the_episodes_that_go_well(audit, monkeypatch):
    sizes, run = [], stages.run_audit

    def measured(*arguments):
        done = run(*arguments)
        sizes.append(len(done.tally.model_dump_json()) + len(done.census.sample))
        return done

    monkeypatch.setattr(command, "run_audit", measured)
    monkeypatch.setattr(census, "SAMPLE", 40)
    brief = road(max_episode_steps=2)
    assert [audit(brief, episodes=count).episodes for count in (100, 1500)] == [100, 1500]
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize("fail", ["crashed", "return>3", "return<", "return<1e999", "info:", ""])
def test_a_rule_that_cannot_be_read_is_refused_before_anything_is_written(audit, tmp_path, fail):
    with pytest.raises(ProtoxError, match="terminated, truncated or info:KEY"):
        audit(fail=fail)
    assert not (tmp_path / "out").exists()


def test_the_terminal_has_the_figures_the_rule_the_step_and_the_cautions(protox, tmp_path):
    agent = "tests.audits.roads:reckless"
    flags = ["--episodes", 200, "--set", "rescues=1", "--workers", 0, "--out", tmp_path]
    outcome = protox("audit", "--env", ROAD, "--agent", agent, *flags)
    result = json.loads((tmp_path / "result.json").read_text())
    assert outcome.status == 0
    assert f"The agent fails in {len(doomed(range(200)))} of 200 episodes" in outcome.out
    assert "The failing starts: x[0] ≥ 0." in outcome.out
    assert "At step 9, 4 before it fails, “action 2” in place of “action 0”" in outcome.out
    assert result["cautions"]
    assert all(caution in outcome.out for caution in result["cautions"])


@pytest.mark.slow
def test_workers_change_nothing(audit, cluster):
    settings = {"against": wary, "episodes": 700, "fail": None}
    assert audit(**settings, workers=2) == audit(**settings, workers=0)


def test_actions_that_a_tree_counts_as_one_are_no_disagreement(audit, tmp_path):
    def weaving(seen):
        return int(seen[1] > 0.5)

    settings = QUICK | {"depth": 1, "same_actions": [[0, 1]]}
    tree = protox_ray.fit_tree(road(), weaving, out=tmp_path / "tree", **settings)
    assert tree["tree"]["leaves"] == 1
    for pair in (
        {"agent": weaving, "against": tree.folder},
        {"agent": tree.folder, "against": weaving},
    ):
        found = audit(rescues=0, **pair)
        assert found.against["agreement"] == 1
        assert [len(group) for group in found.against["same_actions"]] == [2]
        assert "disagreement" not in {rule["topic"] for rule in found.rules}
