"""Rounding a linear tree before it plays, so that what we print is what we tested."""

import numpy as np

from protox_ray.trees.model.digits import roughest
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.tree import Tree

# Rounding a number may move its sum by this share of the sum's spread.
SLACK = 0.003


def readable(tree: Tree, states: np.ndarray) -> Tree:
    """Each split's strongest term gets the weight 1, and every number loses its spare digits."""
    kind, tree = tree.kind, tree.copy()
    assert isinstance(kind, LinearLeaves)
    spread, slacks = states.std(axis=0), SLACK * tree.act(states).std(axis=0)
    reaching = {0: states}
    for node in range(len(tree)):
        here = reaching.pop(node)
        known = here if len(here) else states
        if tree.is_leaf(node):
            controller, centre = kind.controllers(tree.values[node]), known.mean(axis=0)
            for row, slack in zip(controller, slacks, strict=True):
                row[:-1], row[-1] = _rounded(row[:-1], row[-1], centre, spread, slack or 1e-9)
            continue
        weights = tree.weights[node]
        lead = weights[(abs(weights) * spread).argmax()] or 1.0
        weights, threshold = weights / lead, tree.thresholds[node] / lead
        margins = known @ weights - threshold
        # The rule pivots on the states nearest to it, so that it stays where it mattered.
        pivot = known[np.argsort(abs(margins))[: len(known) // 10 + 1]].mean(axis=0)
        weights, bias = _rounded(weights, -threshold, pivot, spread, SLACK * margins.std())
        tree.weights[node], tree.thresholds[node] = weights, -bias
        if lead < 0:
            tree.children[node] = tree.children[node, ::-1]
        above = here @ weights > -bias
        low, high = tree.children[node].tolist()
        reaching |= {low: here[~above], high: here[above]}
    return tree


def _rounded(
    weights: np.ndarray, bias: float, pivot: np.ndarray, spread: np.ndarray, slack: float
) -> tuple[np.ndarray, float]:
    """The bias makes up at `pivot` for what the weights lose. One that is zero stays so."""
    rough = weights.copy()
    for column in np.flatnonzero(weights):
        rough[column] = roughest(weights[column], slack / (spread[column] or 1e-300))
    return rough, roughest(bias + (weights - rough) @ pivot, slack) if bias else 0.0
