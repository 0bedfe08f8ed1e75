"""The parts that grow, optimise, prune and round a linear tree."""

import numpy as np
import pytest

from protox_ray import ObliqueTreeRegressor
from protox_ray.envs.actions import Quantities
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.linear.fitting import Shape, SoftTree
from protox_ray.trees.learn.linear.pruning import most_telling, pruned, thin
from protox_ray.trees.learn.linear.soft import KNEE, Table, accumulate
from protox_ray.trees.learn.linear.splitting import best_split
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import without_spare_digits
from tests.trees.specimens import specimen

X = np.random.default_rng(0).normal(size=(1000, 4))
WITH_ONES = np.column_stack([X, np.ones(len(X))])


def test_a_split_is_put_where_the_slope_changes_though_both_sides_have_the_same_mean():
    errors = (np.sign(X[:, 2]) * X[:, 0])[:, None]
    gain, form = best_split(WITH_ONES, errors, np.zeros((1, 5)))
    assert form / form[2] == pytest.approx([0, 0, 1, 0, 0], abs=0.1)
    assert gain > 0.9 * np.square(errors).sum()


def soft_loss(forms, table):
    """The plain twin of the kernel's loss, for one split with two leaves."""
    chances = 1 / (1 + np.exp(-table.x @ forms[0, 0]))
    squares = (np.square(table.x @ leaf.T - table.y).sum(axis=1) for leaf in forms[1:])
    knee = KNEE * table.y.shape[1]
    below, above = (2 * knee * (np.sqrt(1 + square / knee) - 1) for square in squares)
    return ((1 - chances) * below + chances * above).sum()


def test_the_kernel_gives_the_gradient_of_the_soft_trees_loss():
    rng = np.random.default_rng(1)
    forms = rng.normal(0, 0.4, (3, 2, 5))
    parts = WITH_ONES[:50], rng.normal(size=(50, 2)), np.full(2, -99), np.full(2, 99)
    table, slopes = Table(*(p.astype(np.float32) for p in parts)), np.zeros((3, 2, 5), np.float32)
    children, no_curvatures = np.array([[1, 2], [-1, -1], [-1, -1]]), np.zeros((0,) * 4, np.float32)
    accumulate(forms.astype(np.float32), children, table, np.arange(50), slopes, no_curvatures)
    nudges = 1e-5 * np.eye(forms.size).reshape(-1, *forms.shape)
    by_hand = [(soft_loss(forms + n, table) - soft_loss(forms - n, table)) / 2e-5 for n in nudges]
    assert slopes.ravel() == pytest.approx(by_hand, abs=1e-3)


def test_the_terms_that_stay_are_the_least_squares_fit_without_those_that_went():
    x = WITH_ONES.copy()
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    form = np.array([1.0, 2.0, 0.01, 0.5, 3.0])
    thinner, costs = thin(form, x.T @ x, keep=2)
    refitted, (residual,), *_ = np.linalg.lstsq(x[:, [1, 3, 4]], x @ form)
    assert thinner == pytest.approx([0, refitted[0], 0, *refitted[1:]])
    assert costs[:2].sum() == pytest.approx(residual / 2)
    assert np.isinf(costs[2:]).all()


@pytest.mark.parametrize(
    ("least", "most", "kept"),
    [([0, 0], [2, 2], [2, 0]), ([0, 1], [2, 2], [1, 1]), ([0, 0], [1, 2], [1, 1])],
)
def test_forms_compete_for_terms_within_their_own_limits(least, most, kept):
    forms, curvatures = np.ones((2, 3)), np.array([100 * np.eye(3), np.eye(3)])
    thinner = pruned(forms, curvatures, np.array(least), np.array(most), terms=2)
    assert np.count_nonzero(thinner[:, :-1], axis=1).tolist() == kept


def test_rounding_leaves_few_digits_and_hardly_changes_the_actions():
    tree, states = specimen("linear", depth=2).tree, np.random.default_rng(2).normal(size=(4000, 6))
    rough = without_spare_digits(tree, states)
    assert np.quantile(abs(rough.act(states) - tree.act(states)), 0.98) < 0.03
    assert all(round(value, 3) == value for value in rough.values[rough.leaves].flat)
    assert (rough.weights[rough.splits] == 1).any(axis=1).all()
    assert rough.parameters == tree.parameters


def test_the_regressor_finds_a_crease_within_its_size_and_says_so():
    y = np.where(X[:, 0] > 0.5, 3 * X[:, 1], -2 * X[:, 2] + 1)
    fitted = ObliqueTreeRegressor(random_state=0, leaves="linear", max_parameters=8).fit(X, y)
    assert fitted.score(X, y) > 0.95
    assert fitted.rules_[0].startswith("x[0] ")
    assert sum("y = " in rule for rule in fitted.rules_) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"leaves": "cubic"}, "'constant', 'linear' or 'auto'"),
        ({"max_parameters": 9}, "needs leaves='linear'"),
        ({"leaves": "linear", "max_parameters": 0}, "max_parameters == 0"),
    ],
)
def test_the_regressor_refuses_what_it_cannot_do(settings, message):
    with pytest.raises(ValueError, match=message):
        ObliqueTreeRegressor(**settings).fit(X, X[:, 0])


def test_of_many_features_the_most_telling_are_read_and_not_their_twins():
    states = np.column_stack([X, 1000 * X[:, 0], np.ones(len(X))])
    samples = Samples(states, X[:, [0, 2]] * [3, 0.5])
    read = most_telling(AllowedFeatures(tuple(range(6))), samples, 2).columns
    assert read in ([0, 2], [2, 4])


def test_states_far_beyond_the_agents_own_do_not_decide_the_gains():
    def samples(states):
        return Samples(states, np.tanh(states[:, :1] / 5) * 5)

    allowed, rng = AllowedFeatures(tuple(range(4))), np.random.default_rng(0)
    soft = SoftTree(samples(X), Quantities.unbounded(1), allowed, Shape(2, 1, 0), rng)
    tree = soft.fit(samples(X) + samples(30 * X[:300]))
    assert tree.values[0, 0] == pytest.approx(1, abs=0.1)


def test_a_settled_tree_keeps_its_terms_where_a_new_fit_would_change_them():
    first, later = (Samples(X, X[:, [0]] + 3 * X[:, [column]]) for column in (1, 2))
    actions, allowed = Quantities.unbounded(1), AllowedFeatures((0, 1, 2, 3))
    soft = SoftTree(first, actions, allowed, Shape(3, 1, 0), np.random.default_rng(0))
    assert soft.fit(first).reads.tolist() == [True, True, False, False]
    assert not soft.settle(later).reads[2]
    assert soft.fit(later).reads.tolist() == [True, False, True, False]


def test_a_split_loses_its_spare_terms_where_the_size_would_have_room_for_them():
    side = X @ [3, 2, 0.3, 0.3] > 0
    samples = Samples(X, np.where(side, X[:, 2] + 3, -X[:, 3])[:, None])
    allowed, rng = AllowedFeatures((0, 1, 2, 3), max_terms=2), np.random.default_rng(0)
    tree = SoftTree(samples, Quantities.unbounded(1), allowed, Shape(15, 2, 1), rng).fit(samples)
    assert np.flatnonzero(tree.weights[0]).tolist() == [0, 1]
