"""Finding a start for refinement by play."""

from functools import partial

import gymnasium
import numpy as np
import pytest

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.refine.driver import Refinement
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.stumps import best_stump
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.reference import Reference, training_episodes
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.settings import TreeSettings
from tests.toys import QUIZ, slope, stump


class Rally(gymnasium.Env):
    """Each wrong answer to the `slope` of two numbers loses a point, and the third ends it."""

    observation_space, action_space = (
        gymnasium.spaces.Box(-1, 1, (3,)),
        gymnasium.spaces.Discrete(2),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._lost, self._seen = 0, self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._seen, {}

    def step(self, action):
        self._lost += (wrong := int(action != slope(self._seen)))
        self._seen = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._seen, -float(wrong), self._lost == 3, False, {}


gymnasium.register("LongRally-v0", Rally, max_episode_steps=200)


@pytest.fixture(scope="module")
def search():
    return searching(QUIZ, Runner)


def searching(env, kind):
    agent = open_agent(AgentSpec(source=slope), EnvSpec(id=env))
    runner, settings = kind(agent.interface, map, StepBudget()), TreeSettings(test_episodes=20)
    played = training_episodes(agent.policy, runner, 0, 400)
    reference = Reference.play(agent.policy, runner, played, settings, 0)
    dagger = Dagger(agent, planned(agent, settings), reference.visited, runner, 0)
    return dagger, Selection(runner, reference, range(20), 0)


def after_stumps(origin, dagger, selection, steps):
    visited = selection.reference.visited
    free = FidelityConstraint.of(dagger.agent.policy, visited, origin.tree, None)
    refinement = Refinement(origin, selection, free, steps)
    *_, last = refinement.run([partial(best_stump, dagger)])
    assert last.tree is refinement.best.tree
    return refinement.best


def test_a_failed_imitation_gives_way_to_the_feature_that_earns_most(search):
    failed = search[1].best_of([stump([0, 0, 1], 0, 0, 1)])
    found = after_stumps(failed, *search, steps=20_000)
    assert np.flatnonzero(found.tree.weights[0]).tolist() == [1]
    assert found.mean > 16 > 12 > failed.mean


def test_where_every_stump_loses_every_point_the_one_that_loses_slowest_is_found():
    dagger, selection = searching(f"{__name__}:LongRally-v0", JournalledRunner)
    failed = selection.best_of([stump([0, 0, 1], 0, 0, 1)])
    free = FidelityConstraint.of(
        dagger.agent.policy, selection.reference.visited, failed.tree, None
    )
    (found,) = best_stump(dagger, Refinement(failed, selection, free, 20_000))
    assert selection.best_of([found]).mean == failed.mean == -3
    assert found.act(np.array([[0, -0.9, 0], [0, 0.9, 0]])).tolist() == [0, 1]


def test_it_keeps_to_what_is_ignored(search):
    dagger, selection = search
    blind = planned(dagger.agent, TreeSettings(ignore=["x[1]"]))
    dagger = Dagger(dagger.agent, blind, selection.reference.visited, dagger.evaluator, 0)
    found = after_stumps(selection.best_of([stump([0, 0, 1], 0, 1, 1)]), dagger, selection, 20_000)
    assert np.flatnonzero(found.tree.weights[0]).tolist() == [0]


def test_a_fair_imitation_is_kept_at_no_cost(search):
    fair = search[1].best_of([stump([1, 1, 0], 0.3, 0, 1)])
    before = search[1].evaluator.steps
    assert after_stumps(fair, *search, steps=20_000) is fair
    assert search[1].evaluator.steps == before
