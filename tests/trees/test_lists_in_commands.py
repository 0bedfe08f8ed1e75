"""A tree that reads a list of objects, written by hand, beside the rule that it copies."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.trained_range import UNFAMILIAR, TrainedRange
from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.nearest import NearestFeature, RowChoice
from protox_ray.envs.observations.spaces import features_of
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.loading.agents import open_agent
from protox_ray.report.tree.gains import gains_of
from protox_ray.report.tree.robot import robot_of
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.measure.profiles import leaf_profiles
from protox_ray.trees.model.leaves import LinearLeaves, leaves_for
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import LEAF, Tree
from protox_ray.trees.search.teacher import teaching_nearest

SPACE = spaces.Box(-np.inf, np.inf, (2, 2), np.float64)
GAP = NearestFeature(
    name="gap ahead",
    path=("gap ahead",),
    row=RowChoice(rows=(0, 2), width=2, tests=((0, 0, None),)),
    column=0,
    otherwise=99,
)
QUICK = {"workers": 0, "episodes": 40}


def drive(cars) -> int:
    """Each row is a car's place and its colour. It brakes, with 0, for one that is near ahead."""
    return int(not any(0 < place <= 5 for place, _ in cars))


class Road(gymnasium.Env):
    observation_space, action_space = SPACE, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cars = self.np_random.uniform(-5, 15, (2, 2))
        return self.cars, {}

    def step(self, action):
        return self.cars, float(action == drive(self.cars)), True, False, {}


ENV = {"id": Road, "args": {"max_episode_steps": 1}}


def saved(folder, *nearest) -> str:
    """It drives on if its last feature is over 5."""
    features = (*features_of(SPACE), *nearest)
    weights = np.zeros((3, len(features)))
    weights[0, -1] = 1
    children, kind = np.array([[1, 2], [LEAF] * 2, [LEAF] * 2]), leaves_for(Choice.among([0, 1]))
    tree = Tree(weights, np.array([5.0, 0, 0]), children, np.array([[0.0], [0], [1]]), kind)
    file = folder / f"{len(nearest)}.json"
    file.write_bytes(NamedTree(tree, features, np.ones(3), Preprocessing()).dumps())
    return str(file)


@pytest.fixture
def tree(tmp_path):
    return saved(tmp_path, GAP)


def test_it_earns_what_its_rule_does(tree):
    assert protox_ray.evaluate(ENV, tree, **QUICK)["return_mean"] == 1


@pytest.mark.slow
def test_a_stress_test_changes_the_rows_and_not_what_is_worked_out_from_them(tree, tmp_path):
    found = protox_ray.stress(ENV, tree, against=drive, out=tmp_path / "out", **QUICK)["stress"]
    assert found["same_changes"]
    assert found["needs"] == found["against"]["needs"]
    assert found["limits"] == found["against"]["limits"]


def test_the_rows_own_numbers_are_ranked_for_it_and_its_agent(tree):
    few = {"test_episodes": 40, "select_episodes": 4, "samples": 10, "workers": 0}
    rows = protox_ray.load_tree(tree).measure(ENV, drive, **few)["tree"]["dependence"]
    assert {row["feature"] for row in rows if row["agent"]} == {"x[0][0]", "x[1][0]"}
    assert all(row["tree"] == row["agent"] and row["reads"] == (row["tree"] > 0) for row in rows)


def test_a_rule_on_its_feature_is_counted_for_those_beside_it(tree, tmp_path):
    rule, blind = "never `gap ahead` < 5 and action == 1", saved(tmp_path)
    checked = protox_ray.check(
        ENV, [drive, blind], baseline=tree, require=rule, out=tmp_path / "out", **QUICK
    )
    broken = {e["agent"]: e["requirements"][0]["violations"] > 0 for e in checked["check"]}
    assert broken == {AgentSpec.parse(drive).name: False, blind: True}


@pytest.mark.slow
def test_an_audit_finds_its_agent_failing_where_it_does(tree, tmp_path):
    found = protox_ray.audit(
        ENV, tree, against=drive, fail="`gap ahead` < 5", out=tmp_path / "out", **QUICK
    )["audit"]
    assert 0 < found["failures"] == found["against"]["failures"] < 40


def test_the_agent_is_asked_with_the_nearest_row_moved(tree, tmp_path):
    cars = np.array([[[-3, 1], [4, 2]], [[-3, 1], [-4, 2]]], float)
    np.savez(tmp_path / "cars.npz", observations=cars, actions=[0, 1])
    near, empty = (
        protox_ray.explain(tree, tmp_path / "cars.npz", row, agent=drive, env=ENV) for row in (0, 1)
    )
    answer = near["counterfactual"]["agent"]
    assert (answer["action_before"], answer["action"]) == (0, 1)
    assert empty["counterfactual"]["agent"] is None
    assert "no object of the list can be moved" in empty["cautions"][-1]


def test_a_page_doesnt_call_the_rows_unread():
    kind = LinearLeaves(Quantities.unbounded(3), 5)
    gains = np.tile([0.0, 0, 0, 0, 1, 0], (1, 3))
    leaf = Tree(np.zeros((1, 5)), np.zeros(1), np.full((1, 2), LEAF), gains, kind)
    named = NamedTree(leaf, (*features_of(SPACE), GAP), np.ones(1), Preprocessing())
    states = np.random.default_rng(0).normal(size=(9, 5))
    assert robot_of(named, leaf_profiles(named, states)).unread == "x[0][1] or x[1][1]"
    assert gains_of(named, states)["unread"] == 2


def test_an_agent_that_teaches_it_is_still_watched_for_inputs_that_it_never_saw(monkeypatch):
    agent = open_agent(AgentSpec.parse(drive), EnvSpec.parse(ENV))
    elsewhere = TrainedRange(np.full(4, 1e3), np.ones(4), np.ones(4, bool))
    monkeypatch.setattr(type(agent.policy), "trained_on", elsewhere)
    teacher = teaching_nearest(agent, (GAP,), float)
    Runner(teacher.interface, map, StepBudget()).play([teacher.policy], range(40))
    assert any(caution.startswith(UNFAMILIAR) for caution in teacher.interface.cautions)
