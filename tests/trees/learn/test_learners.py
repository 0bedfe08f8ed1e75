import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from protox_ray import ObliqueTreeClassifier, ObliqueTreeRegressor
from protox_ray.envs.actions import Choice, Quantities
from protox_ray.trees.learn.opct import gain_gradient
from protox_ray.trees.learn.samples import Samples
from tests.trees import learning

STATES = np.random.default_rng(0).uniform(-1, 1, (2000, 3))


def grown(samples, depth, learner, number=0):
    taken = samples.actions
    kind = (
        Choice.among(np.unique(taken)) if taken.ndim == 1 else Quantities.unbounded(taken.shape[1])
    )
    return learning.grown(samples, kind, depth, learner, number=number)


def gain(x, y, plane):
    """The objective as OPCT's authors state it: the kernel's plain twin."""
    left = expit(plane[:-1] @ x + plane[-1])
    sides = (side.sum() * np.square(y @ side / side.sum()).sum() for side in (left, 1 - left))
    return sum(sides) / y.size


def test_the_compiled_gradient_is_that_of_the_plain_gain():
    rng = np.random.default_rng(0)
    x, plane = rng.normal(size=(3, 400)), rng.normal(size=4)
    y = np.array([x[0] > 0, x[1] + x[2]])
    y -= y.mean(axis=1, keepdims=True)
    gradient = np.zeros(4)
    gain_gradient(*map(np.float32, (x, y, plane)), gradient, np.ones((3, 400), np.float32))
    slopes = [(gain(x, y, plane + h) - gain(x, y, plane - h)) / 2e-5 for h in 1e-5 * np.eye(4)]
    assert gradient == pytest.approx(slopes, abs=1e-3)


@pytest.mark.slow
def test_a_new_installs_first_tree_is_the_same_as_its_second(tmp_path):
    """The first is grown by freshly compiled code, and the second by numba's cache of it."""
    script = (
        "import numpy as np; from protox_ray.trees.learn.opct import fit_opct;"
        "rng = np.random.default_rng(0); x = rng.normal(size=(5000, 6));"
        "print(fit_opct(x, x[:, :3] * x[:, 3:] > 0, 4, rng).weights.tolist())"
    )
    new = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", script], env=new) for _ in "12")
    assert list(tmp_path.rglob("*.nbc"))
    assert first == second


def test_one_oblique_split_learns_a_slanted_boundary_that_cart_cannot():
    samples = Samples(STATES, (STATES[:, 0] + STATES[:, 1] > 0).astype(int))
    opct, cart = (grown(samples, 1, learner) for learner in ("opct", "cart"))
    assert np.mean(opct.act(STATES) == samples.actions) > 0.98
    assert np.mean(cart.act(STATES) == samples.actions) < 0.8


def test_weights_are_in_raw_units_however_unequal_the_scales():
    raw = STATES * [1e-4, 1e4, 0] + [1, -1e5, 7]
    actions = (STATES[:, 0] + STATES[:, 1] > 0).astype(int)
    tree = grown(Samples(raw, actions), 1, "opct")
    assert tree.weights[0, 0] / tree.weights[0, 1] == pytest.approx(1e8, rel=0.1)
    assert tree.weights[0, 2] == 0
    assert np.mean(tree.act(raw) == actions) > 0.98


def test_cart_acts_as_scikit_learns_classifier():
    actions = np.digitize(STATES[:, 0] * STATES[:, 1] + STATES[:, 2], [-0.4, 0.3])
    theirs = DecisionTreeClassifier(max_depth=3).fit(STATES, actions).predict(STATES)
    assert np.array_equal(grown(Samples(STATES, actions), 3, "cart").act(STATES), theirs)


def test_leaves_keep_the_environments_own_action_values():
    actions = np.where(STATES[:, 0] > 0, 5, -3)
    assert set(grown(Samples(STATES, actions), 2, "opct").act(STATES)) == {-3, 5}


def test_a_continuous_leaf_holds_the_mean_of_every_dimension():
    actions = np.column_stack([np.sign(STATES[:, 0]), STATES[:, 1]])
    tree = grown(Samples(STATES, actions), 2, "opct")
    leaves = tree.leaves_of(STATES)
    for leaf in tree.leaves:
        assert tree.values[leaf] == pytest.approx(actions[leaves == leaf].mean(axis=0))


def test_one_action_throughout_gives_one_leaf():
    assert len(grown(Samples(STATES, np.ones(len(STATES), int)), 4, "opct")) == 1


def test_a_fit_is_decided_by_its_attempt():
    samples = Samples(STATES, np.sin(3 * STATES[:, :1]))
    first, again, other = (grown(samples, 2, "opct", number) for number in (1, 1, 2))
    assert np.array_equal(first.weights, again.weights)
    assert not np.array_equal(first.weights, other.weights)


def test_a_weighted_fit_ignores_states_where_nothing_is_at_stake():
    matters = np.arange(len(STATES)) < 400
    actions = np.where(matters, STATES[:, 0] > 0, STATES[:, 1] > 0).astype(int)
    tree = grown(Samples(STATES, actions, importance=matters * 1.0), 1, "opct")
    assert np.mean(tree.act(STATES) == (STATES[:, 0] > 0)) > 0.95


@pytest.mark.slow
@parametrize_with_checks(
    [ObliqueTreeClassifier(), ObliqueTreeRegressor(), ObliqueTreeRegressor(1, leaves="linear")]
)
def test_the_estimators_conform_to_scikit_learn(estimator, check):
    check(estimator)
