"""Axis-parallel trees from scikit-learn, in our own form."""

import numpy as np

from protox_ray.trees.model.tree import LEAF, Tree, of_means


def fit_cart(states: np.ndarray, targets: np.ndarray, depth: int, rng: np.random.Generator) -> Tree:
    """Grow a tree whose nodes hold mean targets. On one-hot targets, squared error is Gini."""
    from sklearn.tree import DecisionTreeRegressor

    learner = DecisionTreeRegressor(max_depth=depth, random_state=int(rng.integers(2**31)))
    grown = learner.fit(states, targets).tree_
    children = np.column_stack([grown.children_left, grown.children_right]).astype(np.int64)
    splits = np.flatnonzero(children[:, 0] != LEAF)
    weights, thresholds = np.zeros((grown.node_count, states.shape[1])), np.zeros(grown.node_count)
    weights[splits, grown.feature[splits]] = 1
    thresholds[splits] = grown.threshold[splits]
    return of_means(weights, thresholds, children, grown.value[:, :, 0].copy())
