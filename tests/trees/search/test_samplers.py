import numpy as np
import pytest

from protox_ray.agents.functions import load_function
from protox_ray.agents.policy import ScoringPolicy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import Trace
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.samplers import SAMPLERS, labelled
from protox_ray.trees.search.teacher import Teacher
from protox_ray.trees.settings import TreeSettings
from tests.toys import balance


def box(task, visited):
    interface = inspect_env(EnvSpec(id=task))
    return (
        SAMPLERS["box"]
        .draw(Trace(np.array(visited)), 5000, interface, np.random.default_rng(0))
        .states
    )


def test_the_box_reaches_one_and_a_half_quartile_ranges_out_but_stays_in_the_space():
    # Positions: quartiles −0.55 and −0.45. Velocities: 0.06 + 1.5 · 0.06 is past the limit, 0.07.
    states = box("MountainCar-v0", np.linspace([-0.6, -0.06], [-0.4, 0.06], 5))
    assert states.min(axis=0) == pytest.approx([-0.75, -0.07], abs=1e-3)
    assert states.max(axis=0) == pytest.approx([-0.25, 0.07], abs=1e-3)


def test_the_box_keeps_angles_on_the_circle():
    angles = np.linspace(-1, 1, 9)
    states = box("Pendulum-v1", np.column_stack([np.cos(angles), np.sin(angles), angles]))
    assert np.hypot(states[:, 0], states[:, 1]) == pytest.approx(1)


def test_the_box_gives_a_discrete_observation_one_value():
    assert (box("FrozenLake-v1", np.eye(16)).sum(axis=1) == 1).all()


class Critic(ScoringPolicy):
    actions = Choice.among(range(3))

    def scores(self, states, masks=None):
        return states if masks is None else np.where(masks, states, -1e8)


def test_an_action_costs_what_it_scores_under_the_best_and_a_masked_one_has_no_cost():
    met = Trace(np.array([[1.0, 4, 2], [3, 9, 0]]), np.array([[1, 1, 1], [1, 0, 1]], bool))
    np.testing.assert_equal(labelled(Critic(), met).costs, [[3, 0, 2], [0, np.nan, 3]])


def test_actions_that_count_as_one_cost_the_same():
    teacher = Teacher(Critic(), Critic.actions, same_actions=((0, 1),))
    assert labelled(teacher, Trace(np.array([[1.0, 4, 2]]))).costs.tolist() == [[0, 0, 2]]


def test_viper_weighs_a_state_by_the_spread_of_its_scores():
    samples = SAMPLERS["viper"].label(Critic(), Trace(np.array([[1.0, 4, 2], [0, 0, 0.5]])))
    assert (samples.actions.tolist(), samples.importance.tolist()) == ([1, 2], [3, 0.5])


FAR_OFF = np.random.default_rng(0).uniform([50, -1, -1, -1], [51, 1, 1, 1], (30_000, 4))


def dagger_with(**settings):
    agent = load_function(AgentSpec(source=balance), EnvSpec(id="CartPole-v1"))
    simulator = Simulator.of(Runner(agent.interface, map, StepBudget()))
    return Dagger(agent, planned(agent, TreeSettings(**settings)), Trace(FAR_OFF), simulator, 0)


@pytest.mark.parametrize(
    ("sampler", "first", "fits"), [("iterative", 20_000, 11), ("box", 30_000, 1)]
)
def test_the_defaults_are_the_papers_protocol(sampler, first, fits):
    dagger = dagger_with(sampler=sampler, learner="opct")
    assert (len(dagger.first), dagger.learner.rounds(1)) == (first, fits)


@pytest.mark.parametrize(("sampler", "farthest"), [("iterative", (0, 2.5)), ("episodes", (50, 51))])
def test_each_round_adds_the_samplers_states_with_the_agents_labels(sampler, farthest):
    dagger = dagger_with(sampler=sampler, samples=300, rounds=3, round_samples=10, candidates=2)
    rounds = list(dagger.rounds(dagger.first, Attempt(0, 1)))
    assert [len(r.samples.states) for r in rounds] == [270, 280, 290, 300]
    added = rounds[-1].samples.states[270:]
    assert farthest[0] < abs(added[:, 0]).max() < farthest[1]
    assert rounds[-1].samples.actions[270:].tolist() == [balance(state) for state in added]
    assert sorted(means := [r.best.mean for r in rounds]) == means
