"""`protox audit` on roads whose failures are known."""

import json
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from scipy.stats import binom

import protox_ray
from protox_ray import ProtoxError
from protox_ray.audits.failures import audit as stages
from protox_ray.audits.failures import counting, describing
from protox_ray.commands import audit as command
from protox_ray.runs.journal import JOURNAL_FILE, Journal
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


@pytest.mark.parametrize(
    "fail", ["terminated", "return<0", " return < -1e-3", "info:crashed", "ice > 0.8 and time > 12"]
)
def test_each_rule_counts_the_crashes_and_bounds_their_rate_exactly(audit, fail):
    found, crashes = audit(fail=fail, seed=7, rescues=0), doomed(range(7, 207))
    assert (found.episodes, found.failures) == (200, len(crashes))
    assert found.failure_rate == len(crashes) / 200
    assert binom.cdf(len(crashes), 200, found.failure_rate_upper95) == pytest.approx(0.05)
    crash = {"return": -17, "steps": 13, "ending": "terminated", "failed": True, "seat": None}
    assert found.worst == [{"seed": seed} | crash for seed in crashes[:20]]


def test_a_flag_counts_at_whichever_step_it_shows(audit):
    found = audit(road(fatal=False))
    assert found.failures == len(doomed(range(200)))
    assert {(case["steps"], case["failed_after"]) for case in found.decisive} == {(20, HAZARD + 1)}


def test_any_of_several_conditions_is_a_failure(audit):
    found = audit(fail=["terminated", "ice < 0.1"], rescues=0)
    ice = np.array([np.random.default_rng(seed).random() for seed in range(200)])
    assert found.failures == ((ice > 0.8) | (ice < 0.1)).sum()


def test_without_a_condition_the_tasks_threshold_tells_failures_however_common(audit):
    found = audit("CartPole-v1", lambda state: int(state[2] > 0), fail=None, episodes=30, rescues=0)
    assert (found.fail, found.fail_from, found.failures) == ("return<475", "reward_threshold", 30)


def test_without_a_condition_is_success_tells_failures(audit):
    found = audit(road() | {"wrappers": ["tests.audits.test_evaluate:Arrival"]}, fail=None)
    assert (found.fail_from, found.failures) == ("is_success", len(doomed(range(200))))
    assert found.decisive[0]["rescue"]["step"] == LAST_CHANCE


def test_a_task_that_defines_no_failure_is_not_said_to_have_none(protox, tmp_path):
    flags = ["--episodes", 30, "--workers", 0, "--out", tmp_path]
    outcome = protox("audit", "--env", ROAD, "--agent", "tests.audits.roads:reckless", *flags)
    found = json.loads((tmp_path / "result.json").read_text())["audit"]
    assert outcome.out.startswith("No failure is defined")
    assert (found["fail"], found["failures"], found["failure_rate_upper95"]) == (None, None, None)
    assert found["worst"][0]["seed"] == doomed(range(30))[0]


class Endless(gymnasium.Env):
    """Where the ice is over a half, it never ends. Elsewhere it ends well, after `length` steps."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    steps = 0

    def __init__(self, length=5, stuck=0.5):
        self._length, self._stuck = length, stuck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._ice, self._time = self.np_random.random(1, np.float32), 0
        return self._ice, {}

    def step(self, action):
        Endless.steps += 1
        self._time += 1
        ended = self._time >= self._length * (1 + self._ice[0]) and self._ice[0] <= self._stuck
        return self._ice, 1.0, ended, False, {}


@pytest.mark.parametrize("fail", ["truncated", "return < 1000"])
def test_an_episode_that_we_cut_is_neither_a_failure_nor_a_success(audit, monkeypatch, fail):
    monkeypatch.setattr("protox_ray.envs.interface.STEP_CAP", 30)
    found = audit(Endless, fail=fail, episodes=40, rescues=0)
    stuck = sum(np.random.default_rng(s).random(1, np.float32)[0] > 0.5 for s in range(40))
    assert (found.cut, found.failures) == (stuck, 0 if fail == "truncated" else 40 - stuck)
    assert found.failure_rate_upper95 > (found.failures + stuck - 1) / 40


@pytest.mark.parametrize("episodes", [None, 10_000])
@pytest.mark.parametrize("limit", [300, 3000])
def test_it_takes_no_more_steps_than_its_limit_and_says_how_many(audit, limit, episodes):
    Endless.steps, env = 0, {"id": Endless, "args": {"stuck": 1}}
    settings = {"fail": "x > 0.7 and step > 5", "against": reckless, "rescues": 10}
    found = audit(env, max_env_steps=limit, episodes=episodes, **settings)
    assert limit / 2 < found.env_steps == Endless.steps <= limit
    assert ("The steps ran out" in found.cautions) == bool(episodes)


def test_long_episodes_do_not_raise_the_default_cost(audit, monkeypatch):
    for module in (counting, stages):
        monkeypatch.setattr(module, "DEFAULT_STEPS", 10_000)
    Endless.steps, env = 0, {"id": Endless, "args": {"stuck": 1, "length": 100}}
    found = audit(env, fail="x > 0.7 and terminated", episodes=None, rescues=10)
    assert found.failures > 5
    assert Endless.steps <= 10_000
    assert "No steps were left to replay" in found.cautions


def test_no_task_plays_more_episodes_than_timeout_is_for(audit, monkeypatch):
    resets = []

    def counted(work):
        def run(*arguments, **options):
            before, done = Road.resets, work(*arguments, **options)
            resets.append(Road.resets - before)
            return done

        return run

    monkeypatch.setattr(stages, "take_turn", counted(stages.take_turn))
    monkeypatch.setattr(describing, "_replay", counted(describing._replay))
    assert audit(road(brakes=7), episodes=60).decisive[0]["tries"] > 40
    assert max(resets) == 10


def test_a_replay_keeps_only_the_states_that_rules_are_fitted_to(audit, monkeypatch):
    kept, replay = [], describing._replay

    def measured(*arguments):
        played = replay(*arguments)
        kept.extend(len(episode.states) for episode in played)
        return played

    monkeypatch.setattr(describing, "_replay", measured)
    audit(rescues=0)
    assert max(kept) == len(describing.LEADS)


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


def test_an_environment_that_does_not_follow_its_seed_is_neither_paired_nor_replayed(audit):
    found = audit(road(seeded=False), against=wary)
    assert (found.failures, found.decisive) == (len(doomed(range(200))), [])
    assert (found.against["both_fail"], found.against["agreement"]) == (None, None)
    apart = np.hypot(found.return_ci95, found.against["return_ci95"])
    assert found.against["lead_ci95"] == pytest.approx(apart)
    assert list(rules(found)) == [("start", None)]
    assert rules(found)["start", None].startswith("ice ≥ 0.")
    assert "don't follow from their seeds" in found.cautions


def test_a_policy_that_samples_gets_no_rescue_by_luck(audit):
    rng = np.random.default_rng(0)
    found = audit(agent=lambda state: rng.integers(2))
    assert {case["replay"] for case in found.decisive} == {"policy_differs"}
    assert "couldn't be told from luck" in found.cautions


def test_a_key_that_never_appears_is_refused_with_those_that_do(audit):
    with pytest.raises(ProtoxError, match=r"'crashd'.*crashed"):
        audit(fail="info:crashd", episodes=20)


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
    keep, left = Journal.keep, iter(range(saves))

    def keep_or_die(journal, progress):
        if next(left, None) is None:
            monkeypatch.setattr(Journal, "keep", keep)
            raise KeyboardInterrupt
        journal._due = 0
        keep(journal, progress)

    monkeypatch.setattr(Journal, "keep", keep_or_die)


@pytest.mark.parametrize(("saves", "left"), [(1, 130), (2, 110), (4, 70), (6, 0)])
def test_a_stopped_audit_goes_on_to_the_same_result(audit, monkeypatch, tmp_path, saves, left):
    """The stops fall after the pilot, after the sample, in the rest, and after the rules."""
    monkeypatch.setattr(counting, "SAMPLE", 40)
    whole, counted, count = audit(episodes=150), [], counting.FailureCounter._outcomes
    stop_after(monkeypatch, saves)
    with pytest.raises(KeyboardInterrupt):
        audit(episodes=150)
    monkeypatch.setattr(
        counting.FailureCounter, "_outcomes", lambda *row: counted.append(row) or count(*row)
    )
    assert audit(episodes=150) == whole
    assert len(counted) == left
    assert not (tmp_path / "out" / JOURNAL_FILE).exists()


def test_a_function_that_now_plays_otherwise_starts_over(audit, monkeypatch, tmp_path):
    limit = tmp_path / "limit"

    def tuned(state):
        return 2 * int(state[2] == 0 and state[0] > float(limit.read_text()))

    limit.write_text("1")
    stop_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        audit(agent=tuned)
    limit.write_text("0.8")
    assert audit(agent=tuned).failures == 0


@pytest.mark.slow
def test_what_is_kept_does_not_grow_with_the_episodes_that_go_well(audit, monkeypatch):
    sizes, run = [], stages.run_audit

    def measured(*arguments, **options):
        done = run(*arguments, **options)
        sizes.append(len(done.tally.model_dump_json()) + len(done.count.sample))
        return done

    monkeypatch.setattr(command, "run_audit", measured)
    monkeypatch.setattr(counting, "SAMPLE", 40)
    brief = road(max_episode_steps=2)
    assert [audit(brief, episodes=count).episodes for count in (100, 1500)] == [100, 1500]
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize("fail", ["crashed", "ise > 3", "return<", "return<1e999", "info:", ""])
def test_a_rule_that_cannot_be_read_is_refused_before_anything_is_written(audit, tmp_path, fail):
    with pytest.raises(ProtoxError, match="Can't use the condition"):
        audit(fail=fail)
    assert not (tmp_path / "out").exists()


def test_the_terminal_has_the_figures_the_rule_the_step_and_the_cost(protox, tmp_path):
    agent = "tests.audits.roads:reckless"
    flags = [
        "--episodes",
        200,
        "--fail",
        "terminated",
        "--set",
        "rescues=1",
        "--workers",
        0,
        "--out",
        tmp_path,
    ]
    outcome = protox("audit", "--env", ROAD, "--agent", agent, *flags)
    result = json.loads((tmp_path / "result.json").read_text())
    assert outcome.status == 0
    assert f"The agent fails in {len(doomed(range(200)))} of 200 episodes" in outcome.out
    assert "The failing starts: x[0] ≥ 0." in outcome.out
    assert "At step 9, 4 before it fails, “action 2” in place of “action 0”" in outcome.out
    assert result["audit"]["env_steps"] > 200 * HAZARD
    assert "at most 600,000 steps" not in outcome.err  # the episodes were asked for
    assert "The count is to have 200 episodes: about 3," in outcome.err


@pytest.mark.slow
def test_workers_change_nothing(audit, cluster):
    settings = {"against": wary, "episodes": 700}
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


def grip(observation, info, env):
    return {"grip": 1 - env.unwrapped._ice, "clock": env.unwrapped._time}


@pytest.mark.parametrize(
    ("kind", "fail"),
    [("Camera", "grip < 0.2 and clock > 12"), ("Road", "grip < 0.2 and time > 12")],
)
def test_a_view_names_the_cause_while_the_agents_see_what_they_did(audit, kind, fail):
    def braking(seen):
        return 2 * int(seen.flat[0] > (0.9 * 255 if kind == "Camera" else 0.9))

    found = audit(road(kind), against=braking, view=grip, fail=["terminated", fail], episodes=150)
    assert found.failures == len(doomed(range(150)))
    assert 0.8 < found.against["agreement"] < 1
    name, sign, bound = rules(found)["start", None].split()
    assert (name, sign, float(bound)) == ("grip", "≤", pytest.approx(0.2, abs=0.03))


def test_a_failure_seen_through_a_view_has_its_decisive_step(audit):
    assert (
        audit(road("Camera"), view=grip, episodes=20).decisive[0]["rescue"]["step"] == LAST_CHANCE
    )
