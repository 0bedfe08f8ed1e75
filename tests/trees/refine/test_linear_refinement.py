"""Refining linear trees: each method, the bound on fidelity, resuming, and workers."""

import json
import logging
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import protox_ray
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import play
from protox_ray.trees.refine import optimisers
from protox_ray.trees.refine.coordinates import Coordinates
from protox_ray.trees.refine.critic import Critic, Transitions, advantages
from protox_ray.trees.refine.noisy_tree import NoisyTree
from protox_ray.trees.refine.random_search import CHECKS, ascent
from tests.toys import QUICK
from tests.trees.specimens import specimen
from tests.trees.worlds import DIP, Dip, dip

# The task pays most for actions that are 0.3 more than the agent's, which earns 8.2 of 10.
SHIFTED = {"id": DIP, "args": {"shift": 0.3}}
REFINED = QUICK | {"leaves": "linear", "max_parameters": 12, "refine": True, "refine_steps": 8000}
STATES = np.random.default_rng(0).normal(3, 2, size=(300, 6))

# A run that is killed as its third stage begins, having saved its journal at every entry.
KILLED = """
import os, signal, sys, protox_ray
from protox_ray.trees.refine import journal, optimisers, policy_gradient
from tests.trees.refine.test_linear_refinement import REFINED, SHIFTED, dip

def stage(*given, stage=policy_gradient._stage):
    return os.kill(os.getpid(), signal.SIGKILL) if given[-2] == 2 else stage(*given)

journal.SAVING_SECONDS, policy_gradient._stage, optimisers.EVEN_SIZE = 0, stage, 10
protox_ray.fit_tree(SHIFTED, dip, out=sys.argv[1], **REFINED)
"""


@pytest.fixture(scope="module", autouse=True)
def _both_methods():
    """So small a tree would be left to random search."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optimisers, "EVEN_SIZE", 10)
        yield


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return protox_ray.fit_tree(SHIFTED, dip, out=tmp_path_factory.mktemp("whole"), **REFINED)


def refined_in(folder):
    return Path(folder, "refined", "tree.json").read_text()


def test_advantages_are_those_worked_by_hand():
    # One episode ends by a fall, and the next at its time limit. γ = λ = ½.
    last, final = np.array([[0, 1, 0, 1], [0, 1, 0, 0]], bool)
    steps, values = Transitions(None, np.ones(4), last, final), np.array([2.0, 4, 2, 4])
    assert advantages(steps, values, 0.5, 0.5).tolist() == [1 - 3 / 4, -3, 1 - 1 / 4, -1]


def test_the_critic_takes_out_what_the_state_foretells():
    rng, ends = np.random.default_rng(0), np.ones(3000, bool)
    states, luck = rng.normal(size=(3000, 2)), rng.normal(size=3000)
    steps = Transitions(states, 20 * abs(states[:, 0]) + 100 + luck, ends, ends)
    assert np.corrcoef(Critic(states, rng).assess(steps), luck)[0, 1] > 0.9  # else 0.08


def test_slopes_say_how_a_vector_moves_each_sum():
    tree = specimen("linear", depth=2).tree
    coordinates = Coordinates.of(tree, STATES, np.array([1.0, 2, 3]))
    vector = np.random.default_rng(1).normal(size=tree.parameters)
    moved = coordinates.tree_at(vector)
    for node, part, entries in coordinates.sums():
        if tree.is_leaf(node):
            change = tree.kind.controllers(moved.values[node] - tree.values[node])[part]
            actual = STATES @ change[:-1] + change[-1]
        else:
            actual = moved.margins(node, STATES) - tree.margins(node, STATES)
        spread = coordinates.spreads[node, part]
        assert actual == pytest.approx(
            spread * coordinates.slopes(node, part, STATES) @ vector[entries]
        )
    assert (entries.stop, moved.parameters) == (tree.parameters,) * 2


def test_an_episodes_noise_comes_from_its_seed_whatever_it_is_played_beside(whole):
    interface, tree = inspect_env(EnvSpec(id=DIP)), protox_ray.load_tree(whole.folder)._model.tree
    noisy = NoisyTree(tree, np.full(len(tree), 0.2), np.full(2, 0.1))
    together, (alone,) = play(interface, noisy, [1, 2], width=2), play(interface, noisy, [2])
    assert together[1].total == alone.total < play(interface, tree, [2])[0].total
    assert play(interface, replace(noisy, action_noise=np.zeros(2)), [2])[0].total != alone.total


def test_random_search_steps_by_ranks_however_bad_the_worst_return_is():
    # The ranks are 3, 1 and 0, 2, whose spread is √1.25.
    pairs = np.array([[7.0, 5], [-900, 6]])
    assert ascent(pairs, np.eye(2)) == pytest.approx(np.array([1, -1]) / 1.25**0.5)
    assert not ascent(np.ones((2, 2)), np.eye(2)).any()


def test_the_gradient_gains_and_random_search_gains_more_while_fidelity_falls(whole):
    start, *_, by_gradient = (path := whole["search"]["refinement"])[:-CHECKS]
    by_search = max(path[-CHECKS:], key=lambda point: point["select_return"])
    assert by_gradient["select_return"] > start["select_return"] + 0.2
    assert by_search["select_return"] > by_gradient["select_return"] + 0.1
    assert by_search["fidelity"] < by_gradient["fidelity"] < start["fidelity"]
    assert whole["refined"]["verdict"] == "surpasses"


@pytest.mark.parametrize(
    ("parameters", "episodes", "share"), [(30, 2000, 0.75), (30, 1000, 1), (2, 1000, 0)]
)
def test_steps_go_to_the_gradient_by_size_and_to_one_method_if_few(parameters, episodes, share):
    assert optimisers.gradient_share(parameters, episodes) == share


@pytest.mark.slow
def test_random_search_alone_beats_the_agent_on_a_compiled_task(tmp_path):
    settings = REFINED | {"max_parameters": 3, "refine_steps": 2_000_000}
    found = protox_ray.fit_tree(
        "MountainCarContinuous-v0", lambda state: [0.2 + 90 * state[1]], out=tmp_path, **settings
    )
    assert found["refined"]["return_mean"] > found["agent"]["return_mean"] + 1


@pytest.mark.slow
@pytest.mark.parametrize(("leaves", "least"), [("linear", 0.9), ("constant", 0.3)])
def test_min_fidelity_holds_where_the_return_would_take_the_tree_farther(tmp_path, leaves, least):
    settings = REFINED | {"leaves": leaves, "depth": 2, "max_parameters": None, "test_episodes": 40}
    free, held = (
        protox_ray.fit_tree(SHIFTED, dip, out=tmp_path / str(bound), min_fidelity=bound, **settings)
        for bound in (None, least)
    )
    assert free["refined"]["fidelity"] < least <= held["refined"]["fidelity"]
    assert min(point["fidelity"] for point in held["search"]["refinement"]) >= least
    assert held["refined"]["return_mean"] > held["tree"]["return_mean"] + 0.2


@pytest.mark.parametrize("stop", [KeyboardInterrupt, protox_ray.ProtoxError])
def test_a_stop_keeps_the_best_and_the_next_run_goes_on(whole, tmp_path, monkeypatch, stop):
    def interrupted(*_):
        raise stop

    with monkeypatch.context() as patch:
        patch.setattr(optimisers, "random_search", interrupted)
        with pytest.raises(stop):
            protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **REFINED)
    kept, finished = (protox_ray.load_tree(f).act(STATES[:, :3]) for f in (tmp_path, whole.folder))
    assert kept.tolist() == finished.tolist()
    kept = protox_ray.evaluate(SHIFTED, tmp_path / "refined", episodes=20, workers=0)
    assert kept["return_mean"] > whole["tree"]["return_mean"] + 0.2
    before = Dip.steps_taken
    again = protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **REFINED)
    assert Dip.steps_taken - before < again["search"]["env_steps"] - 3500
    assert (refined_in(tmp_path), again["search"]) == (refined_in(whole.folder), whole["search"])
    assert not (tmp_path / "journal.json").exists()


@pytest.mark.slow
def test_a_run_that_was_killed_resumes_to_the_same_tree(whole, tmp_path, caplog):
    caplog.set_level(logging.INFO, "protox_ray")
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=Path(__file__).parents[3])
    assert killed.returncode == -signal.SIGKILL
    before = Dip.steps_taken
    again = protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **REFINED)
    assert "Resuming" in caplog.text
    assert Dip.steps_taken - before < again["search"]["env_steps"] - 1400
    assert refined_in(tmp_path) == refined_in(whole.folder)


@pytest.mark.slow
@pytest.mark.parametrize("text", ["{", '{"format": "protox-journal", "format_version": 1}'])
def test_a_damaged_journal_only_costs_time(whole, tmp_path, text):
    (tmp_path / "_protox.json").write_text(Path(whole.folder, "_protox.json").read_text())
    (tmp_path / "journal.json").write_text(text)
    protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **REFINED)
    assert refined_in(tmp_path) == refined_in(whole.folder)


@pytest.mark.slow
def test_two_workers_refine_to_the_same_tree_as_none(whole, tmp_path):
    found = protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **REFINED | {"workers": 2})
    assert (refined_in(tmp_path), found["search"]) == (refined_in(whole.folder), whole["search"])


@pytest.mark.slow
def test_refinement_is_planned_for_the_steps_that_a_limit_leaves(tmp_path):
    before, settings = Dip.steps_taken, REFINED | {"refine_steps": 10**6, "max_env_steps": 12_000}
    protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **settings)
    found = json.loads((tmp_path / "result.json").read_text())
    assert found["search"]["env_steps"] == Dip.steps_taken - before <= 12_000
    assert found["refined"]["return_mean"] > found["tree"]["return_mean"] + 0.2
    assert found["search"]["stopped"] is None


def test_a_fidelity_that_was_never_there_to_keep_is_a_caution(tmp_path):
    settings = REFINED | {"max_parameters": 4, "refine_steps": 500, "min_fidelity": 0.99}
    found = protox_ray.fit_tree(SHIFTED, dip, out=tmp_path, **settings)
    assert any("under min_fidelity=0.99" in caution for caution in found["cautions"])
