"""The sparse learner minds a mistake by what it costs."""

from dataclasses import replace

import numpy as np
import pytest

from protox_ray.envs.actions import Choice
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.leaves import ChoiceLeaves
from protox_ray.trees.model.tree import Split, joined
from tests.toys import stump
from tests.trees.learning import learner_of

X = np.random.default_rng(0).uniform(size=(3000, 2))
THREE = Choice.among(range(3))
# Actions 0 and 1 do the same, and the agent picks by x0. Where x1 > 0.9, all but 2 are fatal.
DANGER = X[:, 1] > 0.9
ACTIONS = np.where(DANGER, 2, X[:, 0] > 0.5)
COSTS = np.where(DANGER[:, None], [10.0, 10, 0], [0, 0, 1])


def fitted(samples, **settings):
    return learner_of(samples, THREE, **settings).fit(samples, Attempt(0, 1))[0]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_one_split_goes_to_the_costly_mistake_and_not_to_the_common_one(unit):
    tree = fitted(Samples(X, ACTIONS, costs=unit * COSTS))
    assert np.mean((tree.act(X) == 2) == DANGER) > 0.99


@pytest.mark.parametrize("settings", [{"weigh_mistakes": False}, {"learner": "cart"}])
def test_costs_can_be_left_out(settings):
    tree = fitted(Samples(X, ACTIONS, costs=COSTS), **settings)
    assert set(tree.act(X)) == {0, 1}


@pytest.mark.parametrize("masks", [None, np.ones((len(X), 3), bool)])
def test_a_leaf_takes_the_cheapest_action_and_not_the_commonest(masks):
    blind = np.zeros_like(X)
    tree = fitted(Samples(blind, ACTIONS, masks, costs=COSTS * [2, 2, 1]))
    assert set(tree.act(blind, masks)) == {2}


def test_pruning_drops_a_split_between_actions_that_do_the_same():
    samples = Samples(X, ACTIONS, costs=COSTS)
    exact = joined(Split(np.eye(2)[1], 0.9), stump([1, 0], 0.5, 0, 1), stump([1, 0], 0.5, 2, 2))
    smaller = learner_of(samples, THREE, max_leaves=2).within_limit(
        replace(exact, kind=ChoiceLeaves(THREE)), samples, np.random.default_rng(0)
    )
    assert smaller.reads.tolist() == [False, True]
