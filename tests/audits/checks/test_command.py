"""`protox check` on roads whose crashes are known."""

import json
import shlex
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from junitparser import JUnitXml
from scipy.stats import binom

import protox_ray
from protox_ray import ProtoxError
from protox_ray.commands import check as command
from protox_ray.runs.journal import JOURNAL_FILE
from tests.agents.graphs import save_linear
from tests.audits.failures.test_command import Endless, stop_after
from tests.audits.roads import HAZARD, NAMES, ROAD, Road, careful, doomed, reckless, road, wary
from tests.report.browsing import resize, scrolls_sideways
from tests.report.conftest import browser, tab  # noqa: F401
from tests.toys import QUICK

ACTIONS = ["drive", "swerve", "brake"]
ENV = road() | {"action_names": ACTIONS}
ON_ICE = "never ice > 0.8 and action != brake"


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Without the page. It gives each agent's entry, and the first one's rules."""
    monkeypatch.setattr(command, "ensure_report", lambda folder: None)

    def run(require=(), agent=reckless, env=ENV, **settings):
        settings = {"workers": 0, "require": require} | settings
        result = protox_ray.check(env, agent, out=tmp_path / "out", **settings)
        rules = [SimpleNamespace(**rule) for rule in result["check"][0]["requirements"]]
        return SimpleNamespace(
            agents=result["check"], rules=rules, cautions=" ".join(result["cautions"])
        )

    return run


def test_every_kind_of_rule_counts_the_episodes_that_a_plain_loop_does(check):
    steps = {
        ON_ICE: 0,
        "never terminated": HAZARD,
        "never info.crashed in 99%": HAZARD,
        "always reward > 0": HAZARD,
        "eventually time == 20": HAZARD,  # only a last state has that
        "never time == 13 and ice > 0.8": HAZARD + 1,
        "return >= 0 in 95%": HAZARD,
    }
    found, crashes = check(list(steps), episodes=100, seed=7), doomed(range(7, 107))
    for rule, step in zip(found.rules, steps.values(), strict=True):
        assert (rule.status, rule.episodes, rule.violations) == ("broken", 100, len(crashes))
        assert binom.cdf(len(crashes), 100, rule.rate_upper95) == pytest.approx(0.05)
        assert (rule.example["seed"], rule.example["step"]) == (crashes[0], step)
    assert not found.agents[0]["passes"]


def test_an_example_replays_from_its_seed(check):
    example, env = check("never info.crashed").rules[0].example, Road()
    state, _ = env.reset(seed=example["seed"])
    for _ in range(example["step"]):
        state, *_ = env.step(reckless(state))
    assert (example["state"], example["action"], example["replays"]) == (state.tolist(), 0, True)
    assert env.step(example["action"])[-1]["crashed"]


def test_it_stops_as_soon_as_every_rule_is_decided(check):
    brief = ENV | {"args": {"max_episode_steps": 2}}
    for rule, agent, status, episodes in [
        (ON_ICE, reckless, "broken", 20),
        (f"{ON_ICE} in 90%", careful, "held", 60),
        (ON_ICE, careful, "held", 1000),
        ("mean return >= 1.5", careful, "held", 100),
        ("mean return < 1.5", careful, "broken", 100),
    ]:
        (found,) = check(rule, agent, brief).rules
        assert (found.status, found.episodes) == (status, episodes)


@pytest.mark.parametrize("settings", [{}, {"episodes": 5000}])
@pytest.mark.parametrize("limit", [3, 2000])
def test_when_the_steps_run_out_first_it_is_undecided_and_no_pass(check, limit, settings):
    Endless.steps, env = 0, {"id": Endless, "args": {"stuck": 1}}
    found = check("never step > 50", env=env, max_env_steps=limit, **settings)
    assert (found.rules[0].status, found.agents[0]["passes"]) == ("undecided", False)
    assert 0.9 * limit < Endless.steps <= limit


def test_an_episode_that_we_cut_keeps_no_rule_and_breaks_none(check, monkeypatch):
    monkeypatch.setattr("protox_ray.envs.interface.STEP_CAP", 30)
    rules = ["never step > 50", "eventually terminated", "return > 1", "mean return > 1"]
    found = check(rules, env=Endless, episodes=40)
    assert {(rule.status, rule.violations or 0) for rule in found.rules} == {("undecided", 0)}


def also_careful(state):
    return careful(state)


def test_agents_are_ranked_on_the_same_seeds_and_ties_are_named(check):
    found = check("never terminated in 95%", [reckless, careful, wary, also_careful]).agents
    names = [agent["agent"].partition(":")[2] for agent in found]
    assert names == ["careful", "also_careful", "wary", "reckless"]
    assert [agent["passes"] for agent in found] == [True, True, False, False]
    assert [agent["tied_with"] for agent in found] == [
        [found[1]["agent"]],
        [found[0]["agent"]],
        [],
        [],
    ]
    assert len({agent["episodes"] for agent in found}) == 1


def test_one_that_passes_comes_before_one_that_earns_more(check):
    found = check("never action == brake", [careful, reckless], episodes=30).agents
    assert found[0]["passes"]
    assert found[0]["return_mean"] < found[1]["return_mean"]


def test_a_folder_of_checkpoints_is_each_of_them(check, tmp_path):
    (folder := tmp_path / "run").mkdir()
    for steps, action in ((900, 0), (1000, 2)):
        weights = np.zeros((3, 3))
        weights[0, action] = 1
        save_linear(folder / f"model_{steps}.onnx", weights, ["batch", 3])
    (folder / "notes.txt").write_text("")
    found = check("never terminated", folder, episodes=30).agents
    assert [(a["agent"], a["passes"]) for a in found] == [
        (str(folder / "model_1000.onnx"), True),
        (str(folder / "model_900.onnx"), False),
    ]


@pytest.mark.parametrize(("agent", "status"), [(careful, "held"), (reckless, "broken")])
def test_a_baseline_is_one_more_rule(check, agent, status):
    found = check(agent=agent, baseline=wary)
    assert [rule.status for rule in found.rules] == [status]
    assert len(found.agents) == 1


def test_where_seeds_decide_nothing_no_example_is_said_to_replay(check):
    found = check("never terminated", env=road(seeded=False))
    assert found.rules[0].example["replays"] is False
    assert "may not come back" in found.cautions


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"require": "never ise > 0.8"}, "Did you mean ice"),
        ({"require": "never action == brak"}, "brake"),
        ({"require": "ice > 0.8"}, "Begin it with"),
        ({}, "nothing to check"),
        ({"rules": "missing.txt"}, "Can't read the rules"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(check, tmp_path, settings, message):
    with pytest.raises(ProtoxError, match=message):
        check(**settings)
    assert not (tmp_path / "out").exists()


def test_a_key_that_no_info_has_is_no_pass(check):
    with pytest.raises(ProtoxError, match=r"'crash'.*crashed"):
        check("never info.crash", episodes=20)


def test_a_stopped_check_goes_on_to_the_same_result(check, monkeypatch, tmp_path):
    rules, Road.resets = ["never terminated in 70%", "mean return > 5"], 0
    whole, resets = check(rules, episodes=200), Road.resets
    stop_after(monkeypatch, 4)
    with pytest.raises(KeyboardInterrupt):
        check(rules, episodes=200)
    Road.resets = 0
    assert check(rules, episodes=200) == whole
    assert Road.resets < resets - 100
    assert not (tmp_path / "out" / JOURNAL_FILE).exists()


@pytest.mark.slow
def test_workers_change_nothing(check, cluster):
    settings = {
        "agent": [wary, reckless],
        "baseline": careful,
        "require": ["never terminated in 85%"],
    }
    assert check(**settings, workers=2) == check(**settings, workers=0)


@pytest.mark.slow
def test_a_tree_is_checked_in_its_own_names(check, tmp_path):
    tree = protox_ray.fit_tree(ENV, wary, depth=1, out=tmp_path / "tree", **QUICK)
    for given in (tree.folder, protox_ray.load_tree(tree.folder)):
        (rule,) = check("never ice > 0.95 and action == brake", given, ROAD, episodes=60).rules
        assert (rule.example["action_name"], list(rule.example["values"])) == ("brake", ["ice"])


def road_in_parts():
    space = spaces.Dict(day=spaces.Discrete(2), readings=Road().observation_space)
    return TransformObservation(
        gymnasium.make(ROAD), lambda seen: {"day": 1, "readings": seen}, space
    )


def test_a_tree_brings_the_names_that_it_was_given_by_key(check, tmp_path):
    env = {"id": f"{__name__}:road_in_parts"}
    named = env | {"feature_names": {"day": ["Sat", "Sun"], "readings": list(NAMES)}}
    tree = protox_ray.fit_tree(named, lambda seen: 0, depth=1, out=tmp_path / "tree", **QUICK)
    found = check("never day == Sun and ice >= 0", tree.folder, env, episodes=5)
    assert found.rules[0].violations == 5
    assert found.rules[0].example["values"]["day"] == "Sun"
    assert "go in order" not in found.cautions


def test_a_page_prints_no_command_that_could_not_run(tmp_path):
    secret = road() | {"args": {"cause": "token=0123456789"}}
    for env, agent in ((road(), reckless), (secret, "tests.audits.roads:reckless")):
        protox_ray.check(env, agent, require="never terminated", out=tmp_path, workers=0)
        page = (tmp_path / "report.html").read_text()
        assert "With seed" in page
        assert "protox record" not in page


def from_shell(protox, tmp_path, *flags):
    names = ["--feature-names", ",".join(NAMES), "--action-names", "drive,<b>it's</b>,brake"]
    place = ["--out", tmp_path / "out", "--workers", 0, "--episodes", 100]
    return protox("check", "--env", ROAD, "--env-arg", "cause=ice", *names, *place, *flags)


@pytest.mark.parametrize(("agent", "status"), [("careful", 0), ("reckless", 1), ("nobody", 2)])
def test_it_is_a_gate_for_ci(protox, tmp_path, agent, status):
    rules, junit = tmp_path / "rules.txt", tmp_path / "junit.xml"
    rules.write_text(f"# The owner's\n{ON_ICE}\n\nnever action == `<b>it's</b>`  # nor this\n")
    flags = ["--agent", f"tests.audits.roads:{agent}", "--rules", rules, "--junit", junit]
    outcome = from_shell(protox, tmp_path, *flags, "--require", "return > 0 in 90%")
    assert outcome.status == status, outcome.err
    if status < 2:
        (suite,) = JUnitXml.fromfile(str(junit))
        assert [(case.name, case.is_passed) for case in suite] == [
            ("return > 0 in 90%", not status),
            (ON_ICE, not status),
            ("never action == `<b>it's</b>`", True),
        ]
        assert outcome.out.startswith("The agent fails" if status else "The agent passes")


@pytest.mark.slow
def test_the_page_opens_with_the_answer_fits_a_phone_and_its_commands_run(protox, tmp_path, tab):  # noqa: F811
    agents = [f"--agent=tests.audits.roads:{name}" for name in ("reckless", "careful")]
    outcome = from_shell(
        protox, tmp_path, *agents, "--require", f"{ON_ICE} or action == `<b>it's</b>`"
    )
    tab.goto(f"file://{tmp_path}/out/report.html")
    assert " ".join(tab.locator(".sentence").inner_text().split()) == outcome.out.splitlines()[0]
    assert "only tests.audits.roads:careful passes" in outcome.out
    for summary in tab.locator(".checked summary").all():
        summary.click()
    resize(tab, 320)
    assert not scrolls_sideways(tab)
    record, audit = (shlex.split(line)[1:] for line in tab.locator(".command").all_inner_texts())
    assert protox(*record, "--workers", 0).status == 0
    assert protox(*audit, "--workers", 0, "--episodes", 100, "--out", tmp_path / "a").status == 0
    found = json.loads((tmp_path / "a" / "result.json").read_text())["audit"]
    assert found["failures"] == len(doomed(range(100)))
