"""`max_parameters` takes from a tree what it must, and no more."""

import numpy as np
import pytest

from protox_ray import ProtoxError
from protox_ray.envs.actions import Choice
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Split, joined
from tests.toys import stump
from tests.trees.learning import grown, learner_of

X = np.random.default_rng(0).normal(size=(2000, 12))
TWO, AXES = Choice.among(range(2)), np.eye(12)


def limited(tree, most, learner="sparse"):
    """The tree under the limit, and its fidelity to the tree as it was."""
    samples = Samples(X, tree.act(X))
    learner = learner_of(samples, TWO, learner=learner, max_parameters=most)
    smaller = learner.within_limit(tree, samples, np.random.default_rng(0))
    assert smaller.parameters <= most
    return smaller, fidelity(smaller, samples)


@pytest.mark.parametrize("terms", [3, 7, 11])
def test_a_faultless_sum_keeps_as_many_terms_as_fit(terms):
    _, kept = limited(stump(np.ones(12), 0, 0, 1), terms + 3)
    # Two normal sums whose correlation is r have the same sign with probability 1 − arccos(r) / π.
    assert kept == pytest.approx(1 - np.arccos(np.sqrt(terms / 12)) / np.pi, abs=0.03)


def test_splits_that_are_only_of_use_together_do_not_all_go():
    chequered = joined(Split(AXES[0], 0), stump(AXES[1], 0, 0, 1), stump(AXES[1], 0, 1, 0))
    assert limited(chequered, 9)[1] == pytest.approx(0.75, abs=0.03)


def test_carts_splits_still_read_one_feature():
    tree = grown(Samples(X, (X[:, 0] > X[:, 1]).astype(int)), TWO, 4, "cart")
    smaller, kept = limited(tree, 10, "cart")
    assert set(np.count_nonzero(smaller.weights[smaller.splits], axis=1)) == {1}
    assert kept > 0.8


def test_a_limit_that_one_ranking_exceeds_is_refused():
    masks = np.tile([[True, True, True], [True, True, False]], (1000, 1))
    samples, three = Samples(X, masks.sum(axis=1) - 1, masks), Choice.among(range(3))
    learner = learner_of(samples, three, max_parameters=1)
    with pytest.raises(ProtoxError, match="a leaf takes 2"):
        learner.within_limit(grown(samples, three, 1, "sparse"), samples, np.random.default_rng(0))


@pytest.mark.parametrize("learner", ["sparse", "cart", "opct"])
def test_a_limit_on_leaves_keeps_the_branches_that_serve_most_states(learner):
    rare = joined(Split(AXES[1], 2), stump(AXES[2], 2.5, 0, 1), stump(AXES[2], 2.5, 1, 0))
    tree = joined(Split(AXES[0], 0), rare, stump(AXES[3], 0, 1, 0))
    samples = Samples(X, tree.act(X))
    limit = learner_of(samples, TWO, learner=learner, max_leaves=3)
    smaller = limit.within_limit(tree, samples, np.random.default_rng(0))
    assert len(smaller.leaves) == 3
    assert set(np.flatnonzero(smaller.reads)) == {0, 3}
    assert limit.sizes == [1, 2, 3]
