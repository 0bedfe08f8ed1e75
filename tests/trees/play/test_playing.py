"""Judging trees by their play: the compiled loop, the race and the verdict."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.rollouts.verdict import outlier_mark, unseen_risk, verdict_of
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.search.race import Scored, race
from tests.toys import random_tree


@pytest.mark.parametrize("task", DYNAMICS)
def test_the_fused_loop_plays_the_episodes_of_the_real_environment(task):
    interface = inspect_env(EnvSpec(id=task))
    rng, choices = np.random.default_rng(0), getattr(interface.actions, "values", None)
    trees = [random_tree(rng, 2, len(interface.features), choices) for _ in range(2)]
    real, fused = (
        Runner(interface, map, StepBudget()),
        Simulator.of(Runner(interface, map, StepBudget())),
    )
    assert fused.returns(trees, [1, 2]) == pytest.approx(real.returns(trees, [1, 2]), rel=1e-3)
    assert fused.steps == real.steps
    assert fused.visits(trees[0], [3]).states[:50] == pytest.approx(
        real.visits(trees[0], [3]).states[:50], abs=1e-4
    )


def test_the_fused_loop_plays_linear_leaves_as_the_real_environment_does():
    interface = inspect_env(EnvSpec(id="MountainCarContinuous-v0"))
    tree = random_tree(np.random.default_rng(0), 2, 2, outputs=3)
    tree = replace(tree, values=3 * tree.values, kind=LinearLeaves(interface.actions, 2))
    real = Runner(interface, map, StepBudget())
    assert Simulator.of(real).returns([tree], [1]) == pytest.approx(
        real.returns([tree], [1]), rel=1e-3
    )


@pytest.mark.parametrize(
    "changed",
    [
        {"args": {"g": 3.0}},
        {"args": {"max_episode_steps": 50}},
        {"wrappers": ["gymnasium.wrappers:ClipAction"]},
        {"preprocessing": {"stack": 2}},
    ],
)
def test_a_changed_task_is_never_compiled(changed):
    assert inspect_env(EnvSpec(id="Pendulum-v1")).has_dynamics
    assert not inspect_env(EnvSpec.parse({"id": "Pendulum-v1"} | changed)).has_dynamics


@dataclass
class Scoreboard:
    """An evaluator whose trees are numbers: each earns itself, plus its seed's luck."""

    budget, interface = StepBudget(), SimpleNamespace(copies=1)

    steps: int = 0

    def returns(self, trees, seeds):
        self.steps += len(trees) * len(seeds)
        return np.add.outer(trees, np.sin(seeds))


def test_the_race_finds_the_best_in_a_fraction_of_the_episodes():
    evaluator = Scoreboard()
    winner = race([3, 9, 1, 4, 0, 5, 2, 6, 8, 7], evaluator, range(100))
    assert (winner.tree, len(winner.returns)) == (9, 100)
    assert evaluator.steps == 10 * 6 + 4 * 14 + 2 * 30 + 50


def test_a_hopeless_field_is_dropped_after_one_stage():
    evaluator, rival = Scoreboard(), Scored(20, 20 + np.sin(range(100)))
    assert race(range(10), evaluator, range(100), rival) is None
    assert evaluator.steps == 10 * 6


@pytest.mark.parametrize(
    ("lead", "verdict"),
    [(2.0, "surpasses"), (1.5, "matches"), (0.9, "matches"), (0.8, "falls short")],
)
def test_the_verdict_goes_by_the_paired_interval(lead, verdict):
    agent = np.array([0.0, 100, 200, 300])
    wobble = np.array([1, -1, 1, -1])  # its interval is 3.182 · 1.155 / 2 = 1.837 each way
    assert verdict_of(agent + lead + wobble, agent, epsilon=1) == verdict


def test_a_lead_that_an_unseen_disaster_could_erase_is_only_a_match():
    # Random play earns 3, and once met a disaster 1,000 under that. None in 200 allows 1.49%.
    risk = unseen_risk(np.array([3.0, 3, 3, -997]), np.full(200, 9.5), worst=9, episodes=200)
    assert risk == pytest.approx(14.87, abs=0.01)
    assert verdict_of(np.full(200, 10.0), np.full(200, 9.5), 0.1, risk) == "matches"


@pytest.mark.parametrize(("random_spread", "agent_spread"), [(300, 1), (1, 300)])
def test_ordinary_spread_is_no_disaster(random_spread, agent_spread):
    rng = np.random.default_rng(0)
    random, agent = rng.normal(0, random_spread, 100), rng.normal(100, agent_spread, 200)
    assert unseen_risk(random, agent, worst=agent.min(), episodes=200) == 0
    assert unseen_risk(random, agent, worst=-5000, episodes=200) > 70


def test_a_failure_is_far_under_the_agents_usual_return():
    assert outlier_mark(np.array([90.0, 100, 110, 120, 130]), random_return=100) == 100 - 3 * 20
    assert outlier_mark(np.full(5, 500.0), random_return=20) == 500 - 480 / 4
