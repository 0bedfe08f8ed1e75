"""What the states of each leaf are like, and what it does in them."""

from typing import Any

import numpy as np

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.trees.model.named import NamedTree

# With fewer parts to the action, the rules themselves say what a leaf does.
LEAST_PARTS = 3
MOST_LEAVES = 40


def leaf_profiles(named: NamedTree, states: np.ndarray) -> dict[str, Any] | None:
    """Means and spreads of the features and of the tree's actions, in `all` states and by leaf.

    The busiest leaves come first. None, unless the action is several quantities.
    """
    if named.actions.discrete or len(named.actions) < LEAST_PARTS:
        return None
    reached, acted = named.tree.leaves_of(states), named.act(states)
    finite = made_finite(states).astype(float)

    def profile(here: np.ndarray) -> dict[str, Any]:
        return {
            "share": float(here.mean()),
            "features": _mean_and_spread(finite[here]),
            "actions": _mean_and_spread(acted[here]),
        }

    leaves, visits = np.unique(reached, return_counts=True)
    busiest = leaves[np.argsort(-visits, kind="stable")[:MOST_LEAVES]].tolist()
    return {
        "all": profile(np.ones(len(states), bool)),
        "leaves": [profile(reached == leaf) | {"node": leaf} for leaf in busiest],
    }


def _mean_and_spread(values: np.ndarray) -> list[list[float]]:
    return [[float(f"{v:.6g}") for v in row] for row in (values.mean(axis=0), values.std(axis=0))]
