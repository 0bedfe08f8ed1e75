"""Changes to a tree's shape, and what its noisy play says of each.

A step that turned out better than expected speaks for the action that was taken in it. So one
spell of play weighs every edit at once, as in the policy tree of Das Gupta et al. (2015). That is
only a forecast, and `reshaping` has the best edits play.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rows import Rows
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.splits import Splitter
from protox_ray.trees.model.tree import Split, Tree, joined
from protox_ray.trees.refine.noisy_tree import EpisodeNoise, leaf_holding
from protox_ray.trees.refine.policy_gradient import Batch

# An action's chance in a state is taken from this many further draws of the noise.
REDRAWS = 4
# New leaves at a node are tried with this many of the actions that did best there.
NEW_LEAVES = 3
# A band reaches this many spreads of its split's sum to either side.
BAND = 0.4


@dataclass(frozen=True)
class Evidence(Rows):
    """Steps of noisy play, with their states made finite.

    Attributes:
        credits: (steps, choices), `Aₜ·(1[a = aₜ] − π(a|sₜ))`, whose mean is `π(a|s)·A(s, a)`.
    """

    states: np.ndarray
    masks: np.ndarray | None
    actions: np.ndarray
    credits: np.ndarray

    @classmethod
    def of(cls, batch: Batch, rng: np.random.Generator) -> "Evidence":
        noisy, met, draws, advantages = batch
        noise, kind = EpisodeNoise(noisy.tree, int(rng.integers(2**31))), noisy.tree.kind.actions
        redrawn = (noise.draw(len(met)) for _ in range(REDRAWS))
        taken, *others = (noisy.chosen(met.states, met.masks, d) for d in (draws, *redrawn))
        surprises = kind.targets(taken) - np.mean([kind.targets(a) for a in others], axis=0)
        return cls(made_finite(met.states), met.masks, taken, advantages[:, None] * surprises)

    def credit(self, tree: Tree) -> np.ndarray:
        """That of the tree's action in each step."""
        acted = tree.kind.actions.targets(tree.act(self.states, self.masks))
        return np.asarray((self.credits * acted).sum(axis=1))


class Edit(NamedTuple):
    """A changed tree, and its forecast gain in standard errors.

    Attributes:
        is_band: Whether it takes a third action where two are about as good. One step of that
            gains next to nothing, so the forecast misses what a steadier hand would earn.
    """

    tree: Tree
    z: float
    is_band: bool


def edits(tree: Tree, met: Evidence, allowed: AllowedFeatures) -> Iterator[Edit]:
    """At each node: a leaf or a branch in its place, a new split above it, another test, a band."""
    if not len(met):
        return
    actions = np.unique(met.actions, axis=0)
    ranked = np.argsort(tree.kind.actions.targets(actions) @ -met.credits.sum(axis=0))
    leaves = [leaf_holding(action, tree) for action in actions[ranked[:NEW_LEAVES]]]
    branches = [] if tree.is_leaf(0) else [tree.compact(child) for child in tree.children[0]]
    pairs = [[tree, leaf] for leaf in leaves] + [branches] * bool(branches)
    parted = [new for low, high in pairs for new in _best_parting(low, high, met, allowed)]
    bands = _bands(tree, leaves, met) if len(tree) == 3 else []
    own = met.credit(tree)
    for new in (*leaves, *branches, *parted, *bands):
        if (gains := met.credit(new) - own).any():
            yield Edit(new, gains.sum() / np.linalg.norm(gains), new in bands)
    for side, branch in enumerate(branches):
        reaching = np.flatnonzero((tree.margins(0, met.states) > 0) == side)
        for edit in edits(branch, met[reaching], allowed):
            low, high = (branches[0], edit.tree) if side else (edit.tree, branches[1])
            yield edit._replace(tree=joined(tree.split_at(0), low, high))


def _best_parting(low: Tree, high: Tree, met: Evidence, allowed: AllowedFeatures) -> list[Tree]:
    """The two under the split on one feature that gives each the steps in which it does better."""
    pulls = met.credit(high) - met.credit(low)
    if len(rows := np.flatnonzero(pulls)) < 2:
        return []
    states = met.states[np.ix_(rows, np.array(allowed.columns))]
    splitter = Splitter.among(states, pulls[None, rows], allowed.packed(), pulls=True)
    best = max(splitter.simple_splits(), key=lambda option: option.gain, default=None)
    if best is None or best.gain <= max(pulls.sum(), 0):
        return []
    weights = np.zeros(met.states.shape[1])
    weights[allowed.columns] = best.split.weights
    return [joined(Split(weights, best.split.threshold), low, high)]


def _bands(stump: Tree, leaves: list[Tree], met: Evidence) -> list[Tree]:
    (weights, cut), reach = stump.split_at(0), BAND * stump.margins(0, met.states).std()
    low, high = map(stump.compact, stump.children[0])
    return [
        joined(Split(weights, cut - reach), low, joined(Split(weights, cut + reach), leaf, high))
        for leaf in leaves
        if reach > 0 and not (leaf.values == stump.values[stump.leaves]).all(axis=1).any()
    ]
