"""Growing a tree whose splits read few features. `tao` then improves it as a whole."""

from dataclasses import replace

import numpy as np

from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.growth import as_table, grow, subsample
from protox_ray.trees.learn.opct import NODE_SAMPLE, clustering_plane, standardise
from protox_ray.trees.learn.planes import thinned
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.splits import ScoredSplit, Splitter
from protox_ray.trees.model.leaves import Leaves
from protox_ray.trees.model.tree import LEAF, Split, Tree

# Past this many terms, only some lengths of a sum are tried.
EVERY_LENGTH = 6


def fit_sparse(
    samples: Samples,
    kind: Leaves,
    allowed: AllowedFeatures,
    depth: int,
    term_price: float,
    rng: np.random.Generator,
    node_sample: int = NODE_SAMPLE,
) -> Tree:
    """At each node, the best split on one feature competes with OPCT's, thinned term by term.

    Args:
        term_price: The share of a split's gain that each further term must be worth.
        node_sample: The most rows on which a node's splits are compared.
    """
    states, targets = as_table(samples.states), as_table(kind.actions.targets(samples.actions))

    def find_split(rows: np.ndarray) -> Split | None:
        rows = subsample(rows, node_sample, rng)
        wanted = targets.take(rows, axis=0)
        if samples.masks is not None:  # what a ranking of the actions explains needs no split
            here = samples[rows]
            wanted -= kind.actions.targets(leaf_for(here, kind).act(here.states, here.masks))
        y, _, scales = standardise(wanted)
        if not scales.any():
            return None
        y = y[scales > 0]
        if samples.costs is not None and samples.masks is None:
            y = _merits(samples.costs.take(rows, axis=0))
        splitter = Splitter.among(states.take(rows, axis=0), y, allowed)
        options = splitter.simple_splits()
        if splitter.most_terms > 1 and term_price < 1:
            options += _sums(splitter, rng)
        best = max(options, key=lambda o: o.gain / (1 + term_price * (o.terms - 1)), default=None)
        return best.split if best and best.gain > 0 else None

    return with_leaves(grow(states, targets, depth, find_split), kind, samples)


def _merits(costs: np.ndarray) -> np.ndarray:
    """Centred targets (choices, rows), in which actions that cost little are alike.

    They level off, or splits would go to telling a bad action from a worse one.
    """
    merits = np.exp(-costs.T, order="C")
    merits -= merits.mean(axis=1, keepdims=True)
    return (merits / (merits.std() or 1)).astype(np.float32)


def _sums(splitter: Splitter, rng: np.random.Generator) -> list[ScoredSplit]:
    x, y = splitter.x, splitter.y
    if x.shape[1] > NODE_SAMPLE:
        rows = subsample(np.arange(x.shape[1]), NODE_SAMPLE, rng)
        x, y = x.take(rows, axis=1), y.take(rows, axis=1)
        y -= y.mean(axis=1, keepdims=True)
    plane = clustering_plane(x, y, rng.standard_normal(len(x)) / np.sqrt(len(x)))
    return splitter.splits_along(worth_trying(list(thinned(x, plane)), splitter.most_terms))


def worth_trying(directions: list[np.ndarray], most_terms: int) -> list[np.ndarray]:
    """Of those that `thinned` gives: all the short sums, and ever fewer of the long ones."""
    by_length = dict(enumerate(reversed(directions), 2))
    longest = min(most_terms, len(directions) + 1)
    lengths = {*range(2, EVERY_LENGTH + 1), 8, 12, 16, 24, 32, longest}
    return [by_length[length] for length in sorted(lengths) if 2 <= length <= longest]


def with_leaves(grown: Tree, kind: Leaves, samples: Samples) -> Tree:
    """A tree whose nodes hold mean targets, with leaves of this kind in their place."""
    reached = grown.leaves_of(samples.states)
    return replace(grown, values=kind.fit(grown.values, reached, samples), kind=kind)


def leaf_for(samples: Samples, kind: Leaves) -> Tree:
    """The best tree without a split."""
    targets = kind.actions.targets(samples.actions)
    means = np.ones((1, len(samples))) @ targets / len(samples)
    values = kind.fit(means, np.zeros(len(samples), int), samples)
    return Tree(
        np.zeros((1, samples.states.shape[1])), np.zeros(1), np.full((1, 2), LEAF), values, kind
    )
