"""Fewer branches, fewer terms and fewer digits, for nearly the same actions."""

import numpy as np

from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.digits import MAX_DIGITS, rounded, roundings
from protox_ray.trees.model.tree import Tree

# From the boldest to none: how much of a node's actions its simplification may change.
TOLERANCES = (0.03, 0.01, 0.003, 0.001, 0.0)


def simplify(
    tree: Tree, states: np.ndarray, tolerance: float, masks: np.ndarray | None = None
) -> Tree:
    """A simpler tree that acts on `states` almost as `tree` does.

    Each node, from the leaves up, may change `tolerance` of the discrete actions of the states
    that reach it, or move a continuous action by that share of its range on average. At zero, only
    what makes no difference goes: unreached branches, idle splits, idle terms and spare digits.
    """
    values, tree = tree.values[tree.leaves], tree.copy()
    tree.values[tree.leaves] = tree.kind.rounded(values, tolerance)
    _simplify_under(tree, 0, Trace(states.astype(np.float64), masks), tolerance, values)
    return tree.compact()


def simplest_faithful(tree: Tree, train: Samples, select: Samples, slack: float = 0.0) -> Tree:
    """The boldest simplification that loses no more than `slack` of its fidelity on `select`."""
    least = fidelity(tree, select) - slack
    for tolerance in TOLERANCES:
        simpler = simplify(tree, train.states, tolerance, train.masks)
        if fidelity(simpler, select) >= least:
            break
    return simpler


def fidelity(tree: Tree, samples: Samples) -> float:
    return tree.kind.actions.fidelity(tree.act(samples.states, samples.masks), samples.actions)


def _simplify_under(
    tree: Tree, node: int, met: Trace, tolerance: float, values: np.ndarray
) -> None:
    """`values` are the leaves as they were, which set the scale of the stakes."""
    if tree.is_leaf(node):
        return
    states, kind = met.states, tree.kind
    above = tree.margins(node, states) > 0
    for child, reaching in zip(tree.children[node], (~above, above), strict=True):
        if reaching.any():
            _simplify_under(tree, child, met[reaching], tolerance, values)
    low, high = (
        kind.act(tree.values[tree.leaves_of(states, child)], states, met.masks)
        for child in tree.children[node]
    )
    stakes = kind.stakes(low, high, values)  # of sending each state down the other branch
    allowance = tolerance * len(states)
    without = [stakes[above].sum(), stakes[~above].sum()]
    side = 1 if above.all() else int(np.argmin(without))
    # A rare branch can be the one that saves an episode, so it goes less readily than a digit.
    if without[side] <= allowance / 10:
        child = tree.children[node, side]
        for array in (tree.weights, tree.thresholds, tree.values, tree.children):
            array[node] = array[child]
        return
    rule = _simplest_rule(tree.weights[node], tree.thresholds[node], states, stakes, allowance)
    tree.weights[node], tree.thresholds[node], flipped = rule
    if flipped:
        tree.children[node] = tree.children[node, ::-1]


def _simplest_rule(
    weights: np.ndarray, threshold: float, states: np.ndarray, stakes: np.ndarray, allowance: float
) -> tuple[np.ndarray, float, bool]:
    """Drop terms, then digits, while the stakes of the states that change sides stay allowed.

    The most influential term gets the weight 1; the last result says if that swapped the sides.
    """
    influence = abs(weights) * states.std(axis=0)
    lead = weights[influence.argmax()]
    weights, threshold = weights / lead, threshold / lead
    margins = states @ weights - threshold
    # A changed rule pivots on the states nearest the boundary, so that it stays where it mattered.
    pivot = states[np.argsort(abs(margins))[: max(1, len(states) // 20)]].mean(axis=0)

    def cost(candidate: np.ndarray, cut: float) -> float:
        return float(stakes[(states @ candidate > cut) != (margins > 0)].sum())

    def pivoted(candidate: np.ndarray) -> float:
        return float(threshold + (candidate - weights) @ pivot)

    kept = weights.copy()
    for feature in np.argsort(influence)[:-1]:
        fewer = np.where(np.arange(len(kept)) == feature, 0.0, kept)
        if cost(fewer, pivoted(fewer)) <= allowance:
            kept = fewer
    for digits in range(1, MAX_DIGITS + 1):
        rough = np.array([rounded(weight, digits) for weight in kept])
        whole = not (states @ rough % 1).any()  # then `stock > 3` says what `stock > 3.5` does
        for cut in [float(np.floor(pivoted(rough)))] * whole + list(roundings(pivoted(rough))):
            if cost(rough, cut) <= allowance:
                return rough, cut, lead < 0
    return kept, pivoted(kept), lead < 0
