"""An agent without scores is asked by play what its mistakes cost."""

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray.agents.functions import load_function
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.measured_costs import measured_costs
from tests.trees.search.test_spending import Ripples, ripples


class Crossing(gymnasium.Env):
    """Actions 0 to 2 all walk, for a reward of 1. With a car near, all but waiting (3) cost 5."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        reward = 0.0 if action == 3 else -5.0 if self.state[0] > 0.9 else 1.0
        return self.look(), reward, False, False, {}

    def look(self):
        self.state = self.np_random.random(2, np.float32)
        return self.state


def walk(state):
    """How it walks is mostly plain to see, and in part no small tree's rule."""
    if state[0] > 0.9:
        return 3
    return int(state[1] > 0.5) if int(state[1] * 1e5) % 25 else 2


ENV = {"id": f"{__name__}:Crossing", "args": {"max_episode_steps": 4}}


def costs_from(replays, limit=None):
    agent = load_function(AgentSpec(source=walk), EnvSpec.parse(ENV))
    return measured_costs(agent, Runner(agent.interface, map, StepBudget(limit)), 0, replays, 4)


def test_an_action_that_does_the_same_is_free_and_others_cost_what_they_lose():
    samples = Samples(np.array([[0.4, 0.2], [0.96, 0.2]]), np.array([0, 3]))
    clear, near = costs_from(1000)(samples)
    assert clear[1:] == pytest.approx([0, 0, 1], abs=0.1)
    assert near[:3] == pytest.approx([5, 5, 5], abs=0.5)


def test_nothing_is_measured_by_too_few_replays_or_out_of_scarce_steps():
    assert costs_from(100) is None
    assert costs_from(1000, limit=10_000) is None


def test_where_all_mistakes_cost_alike_none_is_weighed():
    env = EnvSpec.parse({"id": f"{Ripples.__module__}:Ripples", "args": {"max_episode_steps": 4}})
    agent = load_function(AgentSpec(source=ripples), env)
    assert measured_costs(agent, Runner(agent.interface, map, StepBudget()), 0, 200, 4) is None


@pytest.mark.slow
@pytest.mark.parametrize(("weigh", "verdict"), [(True, "matches"), (False, "falls short")])
def test_one_split_is_enough_once_mistakes_are_weighed(tmp_path, weigh, verdict):
    quick = {"samples": 3000, "rounds": 1, "test_episodes": 300, "select_episodes": 20}
    quick |= {"weigh_mistakes": weigh, "epsilon": 0.2, "workers": 0, "pictures": False}
    result = protox_ray.fit_tree(ENV, walk, out=tmp_path, depth=1, **quick)
    assert result["tree"]["verdict"] == verdict
