"""Fewer branches, fewer terms and fewer digits, for nearly the same actions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.digits import (
    MAX_DIGITS,
    SLACK,
    roughest,
    roughest_weights,
    rounded,
    roundings,
)
from protox_ray.trees.model.leaves import ranges
from protox_ray.trees.model.tree import Split, Tree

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
    tree, met = tree.copy(), Trace(made_finite(states).astype(np.float64), masks)
    scale = 1.0 if tree.kind.actions.discrete else ranges(tree.act(met.states))
    _round_leaves(tree, met.states, tolerance)
    _Simplifier(tree, tolerance, scale, met.states).simplify_under(0, met)
    return tree.compact()


def without_spare_digits(tree: Tree, states: np.ndarray) -> Tree:
    """The same branches and terms, with each number rounded within `SLACK` of its sum's spread.

    This is for a tree that is rounded before it plays. `simplify` may drop what `states` never
    need, such as a walker's recovery from a stumble, so its result is always checked.
    """
    states = made_finite(states)
    tree, spreads, reaching = tree.copy(), states.std(axis=0), {0: states}
    for node in tree.splits:
        here = reaching.pop(node)
        known = here if len(here) else states
        split = _normalised(tree, node, spreads)
        margins = known @ split.weights - split.threshold
        slack = SLACK * margins.std()
        weights = roughest_weights(split.weights, spreads, slack)
        exact = split.threshold + (weights - split.weights) @ _pivot(known, margins, 10)
        cuts = (Split(weights, cut) for cut in roundings(exact) if abs(cut - exact) <= slack)
        split = next((s for s in cuts if not _is_ambiguous(s, known)), Split(weights, exact))
        tree.weights[node], tree.thresholds[node] = split
        above = split.holds(here)
        reaching |= zip(tree.children[node].tolist(), (here[~above], here[above]), strict=True)
    _round_leaves(tree, states, 0.0)
    return tree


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


def _round_leaves(tree: Tree, states: np.ndarray, tolerance: float) -> None:
    leaves = tree.leaves
    reached = np.searchsorted(leaves, tree.leaves_of(states))
    tree.values[leaves] = tree.kind.rounded(tree.values[leaves], tolerance, states, reached)


def _normalised(tree: Tree, node: int, spreads: np.ndarray) -> Split:
    """The split with the weight 1 on its most influential term. That may swap its children."""
    weights = tree.weights[node]
    influence = np.where(weights != 0, abs(weights) * spreads, -1)
    lead = weights[influence.argmax()] or 1.0
    if lead < 0:
        tree.children[node] = tree.children[node, ::-1]
    return Split(weights / lead, tree.thresholds[node] / lead)


def _pivot(states: np.ndarray, margins: np.ndarray, one_in: int) -> np.ndarray:
    """A changed rule turns about the states nearest to it, and so stays where it mattered."""
    return states[np.argsort(abs(margins))[: max(1, len(states) // one_in)]].mean(axis=0)


@dataclass(frozen=True)
class _Simplifier:
    """Changes `tree` in place.

    Attributes:
        scale: The range of each continuous action.
        known: All the states, whichever node they reach.
    """

    tree: Tree
    tolerance: float
    scale: np.ndarray | float
    known: np.ndarray

    @cached_property
    def spreads(self) -> np.ndarray:
        return self.known.std(axis=0)

    def simplify_under(self, node: int, met: Trace) -> None:
        tree, states = self.tree, met.states
        if tree.is_leaf(node):
            return
        above = tree.margins(node, states) > 0
        for child, reaching in zip(tree.children[node], (~above, above), strict=True):
            if reaching.any():
                self.simplify_under(child, met[reaching])
        low, high = (
            tree.compact(child).act(states, met.masks) / self.scale for child in tree.children[node]
        )
        stakes = tree.kind.actions.gaps(low, high)  # of taking the other branch
        allowance = self.tolerance * len(states)
        without = [stakes[above].sum(), stakes[~above].sum()]
        side = 1 if above.all() else int(np.argmin(without))
        # A rare branch can be the one that saves an episode, so it goes less readily than a digit.
        if without[side] <= allowance / 10:
            child = tree.children[node, side]
            for array in (tree.weights, tree.thresholds, tree.values, tree.children):
                array[node] = array[child]
            return
        spreads, read = states.std(axis=0), np.flatnonzero(tree.weights[node])
        weights, threshold = _normalised(tree, node, self.spreads)
        split, known = Split(weights[read], threshold), self.known[:, read]
        weakest_first = np.argsort(abs(split.weights) * spreads[read])
        rule = _Rule(split, states[:, read], stakes, allowance, known)
        tree.weights[node, read], tree.thresholds[node] = rule.simplest(weakest_first[:-1])


class _Rule:
    """A split, which may change while the `stakes` of the states that change sides are allowed."""

    def __init__(
        self,
        split: Split,
        states: np.ndarray,
        stakes: np.ndarray,
        allowance: float,
        known: np.ndarray,
    ) -> None:
        self._split, self._states, self._known = split, states, known
        self._stakes, self._allowance = stakes, allowance
        margins = states @ split.weights - split.threshold
        self._above, self._pivot = margins > 0, _pivot(states, margins, 20)

    def simplest(self, droppable: np.ndarray) -> Split:
        """Drop terms, in this order, and then digits."""
        kept = self._split.weights
        for term in droppable:
            fewer = np.where(np.arange(len(kept)) == term, 0.0, kept)
            if self._allows(self._states @ fewer, self._pivoted(fewer)):
                kept = fewer
        for digits in range(1, MAX_DIGITS + 1):
            rough = np.array([rounded(weight, digits) for weight in kept])
            if (cut := next(self._thresholds(rough), None)) is not None:
                return Split(rough, cut)
        return Split(kept, self._pivoted(kept))

    def _allows(self, sums: np.ndarray, cut: float) -> bool:
        return bool(self._stakes[(sums > cut) != self._above].sum() <= self._allowance)

    def _pivoted(self, weights: np.ndarray) -> float:
        return float(self._split.threshold + (weights - self._split.weights) @ self._pivot)

    def _thresholds(self, weights: np.ndarray) -> Iterator[float]:
        """Those that are allowed and unambiguous, the shortest first."""
        sums, exact, ambiguous = self._states @ weights, self._pivoted(weights), None
        whole = not (sums % 1).any()  # then `stock > 3` says what `stock > 3.5` does
        for cut in [float(np.floor(exact))] * whole + list(roundings(exact)):
            if self._allows(sums, cut):
                if _is_ambiguous(Split(weights, cut), self._known):
                    ambiguous = cut
                else:
                    yield cut
        if ambiguous is not None:
            beside = _halfway_to_neighbours(Split(weights, ambiguous), self._known)
            yield from (cut for cut in beside if self._allows(sums, cut))


def _within_rounding(split: Split, states: np.ndarray) -> np.ndarray:
    """Which states a rounding to float32 could take across the threshold."""
    slack = np.finfo(np.float32).eps * (abs(states) @ abs(split.weights))
    return abs(states @ split.weights - split.threshold) <= slack


def _is_ambiguous(split: Split, states: np.ndarray) -> bool:
    """Whether rounding decides the side of a state, and so the printed rule may be untrue of it.

    A float32 0.4 is over 0.4, and in float64 so is 0.1 + 0.2 over 0.3. Whole numbers, halves and
    the like are exact in both, and may lie on a threshold.
    """
    terms = states[_within_rounding(split, states)] * split.weights
    return bool((terms * 256 % 1).any())


def _halfway_to_neighbours(split: Split, states: np.ndarray) -> Iterator[float]:
    """Short thresholds well between this one and the nearest other sum, above it and below."""
    margins = states[~_within_rounding(split, states)] @ split.weights - split.threshold
    for side in (margins[margins > 0], margins[margins < 0]):
        if len(side):
            half = side[abs(side).argmin()] / 2
            yield roughest(split.threshold + half, abs(half) / 2)
