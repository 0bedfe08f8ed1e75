"""Distillation as one function, on every kind of action and agent."""

from contextlib import nullcontext

import numpy as np
import pytest

from protox_ray import ProtoxError
from protox_ray.agents.functions import load_function
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.distil import distil
from protox_ray.trees.learn.constant import Sparse
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.measure.figures import measure
from protox_ray.trees.measure.tail import stress_test
from protox_ray.trees.model.leaves import RankedLeaves
from protox_ray.trees.settings import TreeSettings
from tests.toys import QUICK, QUIZ, balance, stump
from tests.trees.worlds import DIALS, DOORS, ROAD, Counter, Doorman, drive, turn

SMALL = TreeSettings.parse({key: value for key, value in QUICK.items() if key != "workers"})


def function(source, env, **args):
    return load_function(AgentSpec(source=source), EnvSpec(id=env, args=args))


def measured(agent, **changes):
    return measure(distil(agent, SMALL.replace(**changes), 0, lambda: nullcontext(map)), agent)


@pytest.fixture
def uncopied(monkeypatch):
    """These agents are small trees, and a copy of one would end the run before any search."""
    monkeypatch.setattr(Sparse, "copy", lambda *_: None)


@pytest.mark.usefixtures("uncopied")
@pytest.mark.parametrize("learner", ["sparse", "cart"])
@pytest.mark.parametrize("sampler", ["iterative", "box"])
@pytest.mark.parametrize("told", ["method", "info", "observation"])
def test_a_masked_agent_becomes_leaves_that_rank_their_actions(told, sampler, learner):
    agent = Agent(Doorman(), inspect_env(EnvSpec(id=DOORS, args={"told": told})), None)
    found = measured(agent, depth=1, sampler=sampler, learner=learner)
    tree = found.trees["tree"].tree
    assert sorted(tree.values[tree.leaves].tolist()) == [[0, 1, 2], [2, 1, 0]]
    assert found.figures["tree"]["return_mean"] > 9.8
    assert len(found.drawn["curves"][1]) == SMALL.rounds + 1


def test_a_ranking_puts_first_what_is_taken_whenever_it_is_allowed():
    # Action 2 is seldom allowed and then always taken; otherwise it is 1.
    masks = np.array([[1, 1, 1]] * 3 + [[1, 1, 0]] * 20, bool)
    samples = Samples(np.zeros((23, 1)), np.array([2] * 3 + [1] * 20), masks)
    kind = RankedLeaves(Choice.among(range(3)))
    (row,) = kind.fit(np.zeros((1, 3)), np.zeros(23, int), samples)
    assert (row.tolist(), kind.words(row)) == ([2, 1, 0], ["action 2 else action 1"])


def test_an_action_of_several_parts_is_learnt_whole():
    found = measured(function(turn, DIALS, danger=0), depth=2, learner="cart")
    states = np.array([[-0.5, 0], [0.25, 0], [0.75, 0]])
    assert found.trees["tree"].act(states).tolist() == [[0, -1], [1, -1], [1, 1]]


def test_an_agent_with_memory_labels_the_states_that_the_tree_meets():
    agent = Agent(Counter(), inspect_env(EnvSpec(id=QUIZ)), None)
    figures = measured(agent, depth=1).figures
    assert figures["agent"]["remembers"]
    assert figures["tree"]["fidelity_own"] == pytest.approx(0.5, abs=0.15)  # a state can't tell
    with pytest.raises(ProtoxError, match="agent with memory"):
        measured(agent, sampler="box")


def test_a_tree_that_never_brakes_shows_it_in_its_tail_and_its_actions():
    agent = function(drive, ROAD, danger=0.004)
    tree = measured(agent, depth=1, test_episodes=300, epsilon=0.1).figures["tree"]
    tail, brake = tree["tail"], tree["by_action"][2]
    assert (tree["verdict"], brake["model_share"], brake["fidelity"]) == ("falls short", 0, 0)
    assert tail["own_failures"] == tail["failures"] > tail["agent_failures"] == 0
    worst = tail["worst_own"][0]
    assert worst["return"] < -490 < worst["agent_return"] == 10


@pytest.mark.slow
@pytest.mark.usefixtures("uncopied")
def test_a_danger_too_rare_for_the_races_is_learnt_all_the_same():
    settings = {"samples": 12_000, "test_episodes": 600, "attempts": 2, "epsilon": 0.5}
    found = measured(function(drive, ROAD, danger=0.001), max_depth=3, **settings)
    assert found.trees["tree"].act(np.array([[-0.5, 1], [0.5, 1]])).tolist() == [2, 2]
    assert found.figures["tree"]["tail"]["failures"] == 0
    assert len(found.drawn["curves"][1]) == SMALL.rounds + 1


def test_one_episode_played_many_times_counts_once():
    figures = measured(function(drive, ROAD, seeded=False), depth=1).figures
    assert figures["agent"]["repeats"] == {"episodes": 10, "distinct": 1, "trained_on": 1}
    assert (figures["tree"]["episodes"], figures["tree"]["return_ci95"]) == (1, None)


def test_the_features_that_the_agent_depends_on_are_ranked():
    agent = function(lambda point: int(3 * point[1] + point[0] > 0), QUIZ)
    rows = measured(agent, depth=1).figures["tree"]["dependence"]
    assert [row["feature"] for row in rows] == ["x[1]", "x[0]", "x[2]"]
    assert (rows[2]["agent"], sum(row["tree"] for row in rows)) == (0, pytest.approx(1))


def test_the_stress_test_finds_failures_and_confirms_the_worst():
    agent, drifting = function(balance, "CartPole-v1"), stump([0, 0, 1, 1], 0, 0, 1)
    runner = Runner(agent.interface, map, StepBudget())
    found = stress_test(drifting, agent.policy, runner, SMALL.replace(stress_starts=3000), 0, 400)
    assert (found["confirmed"]["fail"], found["confirmed"]["fail_from"]) == (
        "return<475",
        "reward_threshold",
    )
    assert 0.05 < found["failures"] / 3000 < 0.15
    worst = found["confirmed"]["worst_own"][0]
    assert worst["return"] == runner.returns([drifting], [worst["seed"]]).item() < 400
    assert (found["confirmed"]["own_failures"], worst["agent_return"]) == (2, 500)


def test_an_agents_own_rule_is_kept_though_a_shallower_tree_earns_as_much():
    found = measured(function(drive, ROAD, danger=0.3), epsilon=10_000)
    tried = found.figures["search"]["by_depth"]
    assert [(row["depth"], row["matches_agent"]) for row in tried] == [(1, True), (2, True)]
    assert (found.figures["tree"]["leaves"], found.figures["tree"]["fidelity"]) == (3, 1)
