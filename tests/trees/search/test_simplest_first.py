"""Linear leaves, and splits of over three terms, come only where simpler trees fall short."""

from contextlib import nullcontext

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.agents.functions import load_function
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.envs.spec import EnvSpec
from protox_ray.trees import distil as distilling
from protox_ray.trees.learn.constant import Sparse
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.offline import fit_offline
from protox_ray.trees.settings import TreeSettings
from tests.trees.worlds import DIP, dip

BRIEF = {"samples": 1500, "rounds": 1, "round_samples": 200, "candidates": 2, "attempts": 1}
BRIEF |= {"select_episodes": 6, "test_episodes": 30}
FEATURES = plain_features(list("abcdef"))


class Vote(gymnasium.Env):
    """Pays for the sign of the sum of the first `counted` of six numbers, if that is clear."""

    observation_space, action_space = spaces.Box(-9, 9, (6,)), spaces.Discrete(2)

    def __init__(self, counted):
        self._counted = counted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def _look(self):
        self._seen = self.np_random.normal(size=6).astype(np.float32)
        return self._seen

    def step(self, action):
        reward = self._seen[: self._counted].sum() * (2 * action - 1)
        return self._look(), float(reward), False, False, {}


gymnasium.register("Vote-v0", Vote, max_episode_steps=20)


def nearly_the_sum(seen):
    """It errs in places, so that no small tree is its copy."""
    return int(seen.sum() + 0.4 * np.sin(50 * seen[0]) > 0)


def distilled(env, agent, **settings):
    agent = load_function(AgentSpec(source=agent), EnvSpec.parse(env))
    return distilling.distil(agent, TreeSettings(**BRIEF | settings), 0, lambda: nullcontext(map))


def fitted(actions, states, taken, **settings):
    learner = learner_for(FEATURES, actions, TreeSettings(candidates=2, **settings))
    samples = Samples(states, taken)
    return fit_offline(learner, samples[:1500], samples[1500:], 0)[0]


def most_terms(tree):
    return np.count_nonzero(tree.weights, axis=1).max()


@pytest.mark.parametrize(
    ("counted", "limit", "terms"), [(0, None, {1, 2, 3}), (6, None, {6}), (6, 3, {3})]
)
def test_a_split_has_over_three_terms_only_if_they_earn_more_and_are_allowed(counted, limit, terms):
    env = {"id": f"{__name__}:Vote-v0", "args": {"counted": counted}}
    found = distilled(env, nearly_the_sum, depth=1, max_terms=limit)
    assert max(most_terms(found.trees["tree"]), 1) in terms


@pytest.mark.parametrize(("minor", "terms"), [(0.02, 3), (1.0, 6)])
def test_on_demonstrations_further_terms_have_to_earn_fidelity(minor, terms):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(3000, 6))
    sums = states @ [1, 1, 1, minor, minor, minor] + 0.3 * rng.normal(size=3000)
    assert most_terms(fitted(Choice.among(range(2)), states, 1 * (sums > 0), depth=1)) == terms


def test_leaves_are_linear_once_constant_ones_have_fallen_short(monkeypatch):
    monkeypatch.setattr(distilling, "is_worth_searching", lambda *_: True)
    found = distilled(DIP, dip, depth=1)
    assert found.trees["tree"].kind.reads_state
    assert found.search.chosen.matches
    assert found.settings.leaves == "linear"


def test_a_hopeless_search_for_constant_leaves_is_spared(monkeypatch):
    depths, fit = set(), Sparse.fit
    monkeypatch.setattr(Sparse, "fit", lambda *args: depths.add(args[2].size) or fit(*args))
    auto, linear = (distilled(DIP, dip, max_depth=2, leaves=kind) for kind in ("auto", "linear"))
    assert depths == {2}  # the trial's, and none of the search's
    assert np.array_equal(auto.trees["tree"].values, linear.trees["tree"].values)


def test_leaves_stay_constant_where_those_match():
    found = distilled(DIP, dip, epsilon=3.0, depth=5)
    assert found.search.chosen.matches
    assert not found.trees["tree"].kind.reads_state


@pytest.mark.parametrize(("act", "linear"), [(np.abs, True), (np.sign, False)])
def test_on_demonstrations_leaves_are_linear_if_that_is_more_faithful(act, linear):
    states = np.random.default_rng(0).normal(size=(2000, 6))
    tree = fitted(Quantities.unbounded(1), states, act(states[:, :1]), max_depth=2)
    assert tree.kind.reads_state == linear


def test_trees_of_the_size_that_was_given_are_compared_on_all_episodes_though_they_fall_short():
    found = distilled(DIP, dip, leaves="linear", max_parameters=7, epsilon=1e-9, attempts=2)
    one_map, given = found.search.trials
    assert not given.matches
    assert len(one_map.best.returns) < 30
    assert [len(each.returns) for each in given.finalists] == [30, 30]
