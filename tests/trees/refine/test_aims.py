"""Teaching and refining a tree that falls where its agent stays up."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.agents.policy import Agent
from protox_ray.envs.actions import Quantities
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import trace_of
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.tree import LEAF, Tree
from protox_ray.trees.refine.aims import Steadying
from protox_ray.trees.refine.critic import Transitions
from protox_ray.trees.refine.noisy_tree import Draws, NoisyTree
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.settings import TreeSettings

HORIZON = 40


class Pole(gymnasium.Env):
    """Its lean doubles in each step, and the action adds to it. It falls past 1."""

    observation_space = action_space = spaces.Box(-9, 9, (1,))

    def __init__(self, lean=0.1):
        self._start = lean

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._lean = np.float32([self._start])
        return self._lean, {}

    def step(self, action):
        self._lean = np.float32(2 * self._lean + action)
        return self._lean, 1.0, bool(abs(self._lean[0]) > 1), False, {}


gymnasium.register("Pole-v0", Pole, max_episode_steps=HORIZON)


def controller(gain):
    kind = LinearLeaves(Quantities.unbounded(1), 1)
    return Tree(np.zeros((1, 1)), np.zeros(1), np.full((1, 2), LEAF), np.array([[gain, 0.0]]), kind)


def steadying_of(tree, lean=0.1, agent_steps=HORIZON):
    interface = inspect_env(EnvSpec(id=f"{__name__}:Pole-v0", args={"lean": lean}))
    returns = {"final_returns": np.full(9, 40.0), "lead": 40.0, "outlier_mark": 30}
    runner, reference = Runner(interface, map, StepBudget()), SimpleNamespace(**returns)
    reference.length = agent_steps
    selection = Selection(runner, reference, range(3), 0)
    taught = Samples(np.zeros((2, 1)), np.array([[-1.0], [1.0]]))
    agent = Agent(controller(-2), interface, "agent")
    return Steadying.of(agent, taught, selection.best_of([tree]), selection), runner


@pytest.mark.parametrize(("lean", "horizon"), [(0.1, 10), (1e-3, 20), (1e-7, HORIZON)])
def test_episodes_last_twice_as_long_as_a_fall_takes_within_limits(lean, horizon):
    # With no control it falls after 4, 10 and 24 steps.
    steadying, runner = steadying_of(controller(0), lean)
    ((episode,),) = runner.cutting_at(steadying.horizon).play([controller(-2)], [0])
    assert (episode.steps, runner.interface.cautions) == (horizon, ())


@pytest.mark.parametrize(("lean", "states"), [(0.1, 8), (1e-30, 0)])
def test_a_tree_learns_from_further_starts_only_if_it_falls_in_them(lean, states):
    # With no control it falls after 4 steps or 100, and a start is the first 75 of 500.
    args = {"lean": lean, "max_episode_steps": 500}
    interface = inspect_env(EnvSpec(id=f"{__name__}:Pole-v0", args=args))
    agent, runner = Agent(controller(-2), interface, "agent"), Runner(interface, map, StepBudget())
    learner = planned(agent, TreeSettings(leaves="linear"))
    dagger = Dagger(agent, learner, runner.visits(agent.policy, [0]), runner, 0)
    assert len(dagger._starts(controller(0), 0, 150)) == states


def test_a_tree_that_stays_up_is_refined_on_its_return_alone():
    assert steadying_of(controller(-1.5))[0] is None


def test_so_is_one_whose_agent_ends_its_episodes_early():
    assert steadying_of(controller(0), agent_steps=HORIZON / 2)[0] is None


def test_a_step_pays_less_the_more_its_action_disagrees():
    steadying, runner = steadying_of(tree := controller(0))
    (played,) = runner.play([tree], [0], traced=True)
    noisy = NoisyTree(tree, np.zeros(1), np.array([0.1]))
    draws = Draws(np.zeros((4, 0)), np.array([[-2.0], [0], [1], [0]]))
    paid = steadying.paid(noisy, trace_of(played), draws, Transitions.of(played))
    # The leans are 0.1 to 0.8, the agent would push back by twice that, and agreement pays 2.
    assert paid.states[:, -1] == pytest.approx([0.2, 0.4, 0.8, 1.6])
    assert paid.rewards == pytest.approx([3, 2.2, 1.2, 1])
