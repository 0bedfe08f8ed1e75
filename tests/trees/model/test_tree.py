import numpy as np
import pytest

from protox_ray.trees.model.tree import LEAF
from tests.toys import random_tree, stump


def test_a_state_on_the_boundary_goes_below():
    tree = stump([1, 2], 5, below=0, above=1)
    assert tree.act(np.array([[1, 2], [1, 2.01], [0, 0]])).tolist() == [0, 1, 0]


def test_states_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"\(batch, 2\)"):
        stump([1, 2], 5, 0, 1).act(np.zeros((4, 3)))


@pytest.mark.parametrize(
    ("features", "depth", "count"), [(6, 1, 9), (4, 1, 7), (2, 4, 61), (3, 6, 316)]
)
def test_a_full_tree_has_the_parameters_of_table_two(features, depth, count):
    assert random_tree(np.random.default_rng(0), depth, features).parameters == count


def test_a_split_is_visited_as_often_as_its_children_together():
    rng = np.random.default_rng(0)
    tree = random_tree(rng, 3, 2)
    visits = tree.visits(rng.normal(size=(500, 2)))
    assert visits[0] == visits[tree.leaves].sum() == 500
    assert all(visits[node] == visits[tree.children[node]].sum() for node in tree.splits)


def test_compacting_drops_what_hangs_under_a_new_leaf_and_keeps_the_actions():
    rng = np.random.default_rng(0)
    tree, states = random_tree(rng, 3, 2), rng.normal(size=(200, 2))
    tree.children[1] = LEAF
    assert len(tree.compact()) == 15 - 6
    assert np.array_equal(tree.compact().act(states), tree.act(states))
