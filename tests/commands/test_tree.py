"""`fit_tree` from end to end, on toys with known answers."""

import json
import logging
import re
import runpy

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.trees.learn.constant import Opct
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.offline import OFFLINE_SETTINGS
from protox_ray.trees.settings import TreeSettings
from tests.toys import QUICK, QUIZ, Quiz, balance, corner, rock, slope
from tests.trees.worlds import ROAD, drive

CORNER = {"id": QUIZ, "args": {"rule": "corner"}}
CAREFUL = QUICK | {"samples": 4000, "candidates": 10, "select_episodes": 20, "test_episodes": 40}


def test_the_tree_recovers_the_agents_rule_in_the_users_words(tmp_path):
    env = {"id": QUIZ, "feature_names": ["x", "y", "dust"], "action_names": ["no", "yes"]}
    tree = protox_ray.fit_tree(env, slope, out=tmp_path, epsilon=1, **CAREFUL)["tree"]
    root = json.loads((tmp_path / "tree.json").read_text())["root"]
    assert [*root["weights"], root["threshold"]] == pytest.approx([0.5, 1, 0, 0.25], abs=0.05)
    assert "dust" not in tree["rules"][0]
    assert "→ yes" in tree["rules"][0]
    assert (tree["depth"], tree["matches_agent"]) == (1, True)


def test_with_no_depth_the_least_that_matches_is_found(tmp_path):
    # Three actions need three leaves, which depth 1 can't have and depth 2 can.
    env = {"id": ROAD, "args": {"danger": 0.3}}
    result = protox_ray.fit_tree(env, drive, out=tmp_path, epsilon=1, **CAREFUL)
    tried = [(row["depth"], row["matches_agent"]) for row in result["search"]["by_depth"]]
    assert (tried, result["tree"]["depth"]) == ([(1, False), (2, True)], 2)


def test_when_no_depth_matches_the_best_is_kept_and_said_to_fall_short(tmp_path):
    tree = protox_ray.fit_tree(CORNER, corner, out=tmp_path, max_depth=1, **QUICK)["tree"]
    assert (tree["matches_agent"], tree["verdict"]) == (False, "falls short")
    assert tree["fidelity"] > tree["constant_fidelity"]


@pytest.mark.parametrize(
    "method", [{}, {"sampler": "episodes"}, {"sampler": "box"}, {"learner": "cart"}]
)
def test_policy_py_earns_the_reported_return_in_plain_gymnasium(tmp_path, method):
    result = protox_ray.fit_tree("CartPole-v1", balance, out=tmp_path, depth=1, **QUICK, **method)
    act, env = runpy.run_path(tmp_path / "policy.py")["act"], gymnasium.make("CartPole-v1")
    steps = 0
    for seed in episode_seeds(0, DataSplit.TEST, 10):
        (state, _), over = env.reset(seed=seed), [False]
        while not any(over):
            state, _, *over, _ = env.step(act(state))
            steps += 1
    assert steps / 10 == result["tree"]["return_mean"]


def test_refining_keeps_both_trees_and_can_beat_the_agent(tmp_path):
    settings = QUICK | {"depth": 1, "refine": True, "refine_steps": 3_000_000}
    result = protox_ray.fit_tree("MountainCarContinuous-v0", rock, out=tmp_path, **settings)
    tree, refined = result["tree"], result["refined"]
    assert refined["verdict"] == "surpasses"
    assert refined["return_mean"] > tree["return_mean"] + 2
    assert refined["fidelity"] < tree["fidelity"]
    for folder in (tmp_path, tmp_path / "refined"):
        state = np.array([-0.5, 0.01])
        acted = runpy.run_path(folder / "policy.py")["act"](state)
        assert [acted] == protox_ray.load_policy(folder).act(state[None]).tolist()


@pytest.mark.parametrize("refine", [False, True])
def test_the_limit_on_steps_holds_for_the_whole_run(tmp_path, caplog, refine):
    caplog.set_level(logging.INFO, "protox_ray")
    before = Quiz.steps_taken
    limited = {"max_env_steps": 3000, "attempts": 2, "refine": refine, "workers": 0}
    result = protox_ray.fit_tree(QUIZ, slope, out=tmp_path, **limited)
    assert result["search"]["env_steps"] == Quiz.steps_taken - before <= 3000
    assert result["tree"]["fidelity"] > 0.9
    estimate = re.search(r"Estimate: about ([\d,]+) steps", caplog.text)[1]
    assert 2000 < int(estimate.replace(",", "")) <= 3000


@pytest.fixture
def impatient(monkeypatch):
    """Once called, Ctrl-C comes after a search's first round, as no copy cuts the search short."""
    rounds = Dagger.rounds
    monkeypatch.setattr("protox_ray.trees.learn.constant.find_copy", lambda *_: None)

    def one_round(*arguments):
        yield next(rounds(*arguments))
        raise KeyboardInterrupt

    return lambda: monkeypatch.setattr(Dagger, "rounds", one_round)


def test_ctrl_c_keeps_the_best_tree_so_far_with_no_return_claimed(tmp_path, impatient):
    impatient()
    with pytest.raises(KeyboardInterrupt):
        protox_ray.fit_tree(QUIZ, slope, out=tmp_path, **QUICK)
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["search"]["stopped"], result["tree"]["return_mean"]) == ("interrupted", None)
    assert protox_ray.evaluate(QUIZ, tmp_path, episodes=10, workers=0)["return_mean"] > 18


def test_ctrl_c_never_replaces_a_finished_tree(tmp_path, impatient):
    protox_ray.fit_tree(QUIZ, slope, out=tmp_path, depth=1, **QUICK)
    finished = (tmp_path / "result.json").read_bytes()
    impatient()
    with pytest.raises(KeyboardInterrupt):
        protox_ray.fit_tree(QUIZ, slope, out=tmp_path, depth=2, **QUICK)
    assert (tmp_path / "result.json").read_bytes() == finished
    assert (tmp_path / "interrupted" / "policy.py").exists()


def test_demonstrations_alone_give_a_tree_that_predicts_and_explains_them(tmp_path):
    data = protox_ray.record(CORNER, corner, out=tmp_path / "data", steps=3000, workers=0)
    tree = protox_ray.fit_tree(data=data, out=tmp_path / "tree", max_depth=3, workers=0)["tree"]
    assert tree["fidelity"] > 0.95
    assert tree["return_mean"] is None
    actions = protox_ray.predict(tmp_path / "tree", data)
    assert np.mean(actions == protox_ray.load_trajectories(data).action) > 0.95
    why = protox_ray.explain(tmp_path / "tree", data, 45)
    assert (why["episode"], why["episode_step"], why["action"]) == (2, 5, actions[45])


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    out = tmp_path_factory.mktemp("steps")
    return protox_ray.record(CORNER, corner, out=out, steps=1500, workers=0)


# A value that asks for something, of each setting that demonstrations can't obey.
NEED_PLAY = dict.fromkeys(("rounds", "round_samples", "select_episodes", "test_episodes"), 10)
NEED_PLAY |= dict.fromkeys(("stress_starts", "refine_steps", "max_env_steps"), 1000)
NEED_PLAY |= {"sampler": "iterative", "view": "objects", "refine": True, "pictures": True}
NEED_PLAY |= {"epsilon": 0, "min_fidelity": 0.5, "weigh_mistakes": True}


def test_demonstrations_refuse_each_setting_that_they_cannot_obey(steps, tmp_path):
    assert NEED_PLAY.keys() == TreeSettings.model_fields.keys() - OFFLINE_SETTINGS
    for name, value in NEED_PLAY.items():
        with pytest.raises(ProtoxError, match=f"'{name}' needs --env"):
            protox_ray.fit_tree(data=steps, out=tmp_path, **{name: value})


def test_demonstrations_obey_the_settings_of_effort(steps, tmp_path, monkeypatch):
    grow, sizes = Opct.grow, []

    def counted(learner, samples, *others):
        sizes.append(len(samples))
        return grow(learner, samples, *others)

    monkeypatch.setattr(Opct, "grow", counted)
    effort = {"samples": 200, "candidates": 2, "attempts": 3}
    protox_ray.fit_tree(data=steps, out=tmp_path, learner="opct", depth=1, workers=0, **effort)
    assert sizes == [200] * 6


def test_a_default_that_is_given_is_not_the_same_run_as_one_left_to_the_search(tmp_path):
    limited = {"out": tmp_path, "max_env_steps": 6000, "depth": 1, "workers": 0}
    used = [
        protox_ray.fit_tree(QUIZ, slope, **limited | given)["settings"]["tree"]["select_episodes"]
        for given in ({}, {"select_episodes": 100})
    ]
    assert used[0] < used[1] == 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampler": "viper"}, "needs Q-values"),
        ({"max_env_steps": 100}, "allow at least 320"),
        ({"max_env_steps": 3000, "test_episodes": 500}, "doesn't last for .*test_episodes=500"),
        ({"refine_steps": 1000}, "Add --refine"),
        ({"depth": 17}, "17 for depth"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_anything_is_written(
    tmp_path, settings, message
):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.fit_tree(QUIZ, slope, out=tmp_path / "tree", **settings)
    assert not (tmp_path / "tree").exists()


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["iterative", "viper"])
def test_a_public_mountain_car_agent_becomes_a_tree_that_solves_the_task(shared, tmp_path, sampler):
    agent = shared / "agents/sb3/dqn/MountainCar-v0_1"
    settings = {"depth": 4, "sampler": sampler, "workers": 0}
    result = protox_ray.fit_tree("MountainCar-v0", agent, out=tmp_path, **settings)
    assert result["tree"]["return_mean"] >= -110
    assert result["agent"]["parameters"] == 134_662  # Table II
