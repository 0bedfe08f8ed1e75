from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protox_ray.trees.model.simplify import simplify
from protox_ray.trees.model.tree import Split, joined
from tests.toys import random_tree, stump

STATES = np.random.default_rng(0).uniform(-1, 1, (3000, 3))


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_at_no_tolerance_no_action_changes_and_every_leaf_is_reached(seed, depth):
    tree, states = random_tree(np.random.default_rng(seed), depth, 3, [0, 1, 2]), STATES[:300]
    simpler = simplify(tree, states, 0.0)
    assert np.array_equal(simpler.act(states), tree.act(states))
    assert simpler.visits(states).all()


def test_a_split_that_changes_no_action_goes():
    assert len(simplify(stump([1, 1, 1], 0, below=2, above=2), STATES, 0.0)) == 1


def test_a_branch_that_nothing_reaches_goes():
    simpler = simplify(stump([1, 0, 0], -5, below=0, above=1), STATES, 0.0)
    assert simpler.values.tolist() == [[1]]


def test_idle_terms_and_spare_digits_go():
    simpler = simplify(stump([1.50213, 2.99871, 0.0004], 0.60112, 0, 1), STATES, 0.01)
    assert (simpler.weights[0].tolist(), simpler.thresholds[0]) == ([0.5, 1, 0], 0.2)


def test_a_negative_leading_weight_swaps_the_branches():
    tree = stump([-2, 0, 0], 1, below=0, above=1)
    simpler = simplify(tree, STATES, 0.0)
    assert (simpler.weights[0, 0], simpler.thresholds[0]) == (1, -0.5)
    assert np.array_equal(simpler.act(STATES), tree.act(STATES))


def test_continuous_leaves_are_rounded():
    simpler = simplify(stump([1, 0, 0], 0, [-1.9987], [0.50031]), STATES, 0.01)
    assert simpler.values[simpler.leaves].tolist() == [[-2], [0.5]]


def test_a_count_gets_a_whole_threshold():
    counts = np.arange(9.0)[:, None]
    assert simplify(stump([1], 3.5, 0, 1), counts, 0.0).thresholds[0] == 3


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("weights", [[1, 0], [-1, 0], [1, 1], [1, -2]])
def test_a_rule_is_true_as_printed_of_readings_in_tenths(kind, weights):
    tenths = np.array(list(np.ndindex(11, 11)))
    states = (tenths / 10).astype(kind)
    for last in np.unique(tenths @ weights)[:-1]:
        simpler = simplify(stump(weights, (last + 0.5) / 10, 0, 1), states, 0.0)
        *printed, cut = (Fraction(str(n)) for n in (*simpler.weights[0], simpler.thresholds[0]))
        above = simpler.leaves_of(states) == simpler.children[0, 1]
        assert above.tolist() == (tenths.astype(object) @ printed / 10 > cut).tolist()
        assert simpler.act(tenths / 10).tolist() == (tenths @ weights > last).tolist()


def test_a_threshold_avoids_a_reading_that_only_another_branch_has_met():
    states = np.float32([[0.3, 0], [0.5, 0], [0.4, 1]])
    inner = stump([1, 0], 0.4, 0, 1)
    tree = joined(Split(np.array([0.0, 1]), 0.5), inner, stump([1, 0], 9, 2, 2))
    simpler = simplify(tree, states, 0.0)
    assert simpler.thresholds[simpler.splits[1]] == 0.45
