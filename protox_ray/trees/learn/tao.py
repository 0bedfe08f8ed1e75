"""Improving a whole tree, after tree alternating optimisation (Carreira-Perpiñán and Tavallali).

With its two branches held still, a split has a simple job: to send each state to the branch that
serves it better. A split, a term or a leaf stays only if it saves more loss than its price.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.growth import as_table, subsample
from protox_ray.trees.learn.opct import NODE_SAMPLE
from protox_ray.trees.learn.planes import separating_plane, thinned
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.sparse import leaf_for, worth_trying
from protox_ray.trees.learn.splits import ScoredSplit, Splitter
from protox_ray.trees.model.tree import Split, Tree, joined

# In a search, a term or a leaf has to save this share of a tree's loss.
PRICE = 0.001
# However small the loss, a term or a leaf must set this many states right.
LEAST_PRICE = 0.75


@dataclass(frozen=True)
class Objective:
    """A tree's loss on some samples, plus `price` for each term and each leaf.

    Attributes:
        variance: Of a continuous action, so that a bad miss costs about 1, as a wrong choice does.
    """

    allowed: AllowedFeatures
    price: float
    variance: float

    @classmethod
    def at(
        cls, share: float, tree: Tree, samples: Samples, allowed: AllowedFeatures
    ) -> "Objective":
        """The one whose price is a `share` of the loss that `tree` has."""
        discrete = tree.kind.actions.discrete
        variance = 1.0 if discrete else float(samples.actions.var(axis=0).sum()) or 1.0
        free = cls(allowed, 0.0, variance)
        return replace(free, price=LEAST_PRICE + share * free.cost(tree, samples))

    def losses(self, tree: Tree, samples: Samples) -> np.ndarray:
        acted = tree.act(samples.states, samples.masks)
        if samples.costs is not None:
            return np.vecdot(tree.kind.actions.targets(acted), samples.costs)
        if tree.kind.actions.discrete:
            wrong = (acted != samples.actions).reshape(len(acted), -1)
            return wrong @ np.ones(wrong.shape[1])
        return np.square(acted - samples.actions) @ np.full(acted.shape[1], 1 / self.variance)

    def size(self, tree: Tree) -> int:
        return int(self.allowed.terms(tree.weights[tree.splits]).sum()) + len(tree.leaves)

    def cost(self, tree: Tree, samples: Samples) -> float:
        return float(self.losses(tree, samples).sum()) + self.price * self.size(tree)


def optimise(
    tree: Tree,
    samples: Samples,
    allowed: AllowedFeatures,
    share: float,
    rng: np.random.Generator,
    passes: int = 1,
) -> Tree:
    """Go over the tree until its cost stops falling. The price is a `share` of its loss."""
    samples = replace(samples, states=as_table(samples.states))
    for _ in range(passes):
        objective = Objective.at(share, tree, samples, allowed)
        before, tree = tree, improved(tree, samples, objective, rng)
        if objective.cost(tree, samples) > objective.cost(before, samples) - objective.price:
            break
    return tree


def improved(tree: Tree, samples: Samples, objective: Objective, rng: np.random.Generator) -> Tree:
    """One pass: each split is fitted again on the way down, and may go on the way up."""
    return pruned(tree, samples, objective, partial(best_split, objective=objective, rng=rng))


def pruned(
    tree: Tree,
    samples: Samples,
    objective: Objective,
    split_of: Callable[[Tree, Samples], Split] = lambda tree, _: tree.split_at(0),
) -> Tree:
    """From the leaves up, a subtree gives way to a leaf or to one of its branches, if cheaper."""
    leaf = leaf_for(samples, tree.kind)
    if tree.is_leaf(0) or objective.losses(leaf, samples).sum() <= 2 * objective.price:
        return leaf
    split = split_of(tree, samples)
    above = split.holds(samples.states)
    branches = [
        pruned(tree.compact(child), samples[np.flatnonzero(side)], objective, split_of)
        for child, side in zip(tree.children[0], (~above, above), strict=True)
        if side.any()
    ]
    if len(branches) == 1:
        return branches[0]
    options = [leaf, *(branch for branch in branches if len(branch) > 1), joined(split, *branches)]
    return min(options, key=lambda option: objective.cost(option, samples))


def best_split(
    tree: Tree, samples: Samples, objective: Objective, rng: np.random.Generator
) -> Split:
    """For the root. A state's pull is the loss that it is spared by going above.

    The split that is there competes too, unless it has more terms than are allowed.
    """
    below, above = (objective.losses(tree.compact(child), samples) for child in tree.children[0])
    held, pull = tree.split_at(0), below - above
    rows = np.flatnonzero(pull)
    states, pull, allowed = samples.states.take(rows, axis=0), pull[rows], objective.allowed
    if not len(rows) or pull.min() > 0 or pull.max() < 0:
        return held
    splitter = Splitter.among(states, pull[None], allowed, pulls=True)

    def worth(option: ScoredSplit) -> float:
        return option.gain - objective.price * option.terms

    kept = ScoredSplit(held, pull @ held.holds(states), int(allowed.terms(held.weights)))
    holds = [kept] if kept.terms <= (allowed.max_terms or kept.terms) else []
    options = [*holds, *splitter.simple_splits()]
    perfect = pull[pull > 0].sum()
    if splitter.most_terms > 1 and max(map(worth, options)) < perfect - 2 * objective.price:
        drawn = subsample(np.arange(len(rows)), NODE_SAMPLE, rng)
        x = splitter.x.take(drawn, axis=1)
        thinner = list(thinned(x, separating_plane(x, pull[drawn])))
        sums = splitter.splits_along(worth_trying(thinner, splitter.most_terms))
        promising = max(sums, key=worth)
        shorter = [option for option in sums if option.terms == max(kept.terms - 1, 2)]
        options += [promising, *_sharpened(splitter, [kept, promising, *shorter])]
    return max(options, key=worth, default=kept).split


def _sharpened(splitter: Splitter, options: list[ScoredSplit]) -> list[ScoredSplit]:
    """Each sum with its own terms fitted again, on the rows that lie nearest to it.

    It does little for return, but a rule of many terms isn't copied exactly without it.
    """
    directions = {}
    for option in options:
        direction = splitter.direction_of(option.split)
        terms = np.flatnonzero(direction)
        if len(terms) < 2 or terms.tobytes() in directions:
            continue
        margins = splitter.states @ option.split.weights - option.split.threshold
        near = np.argsort(abs(margins))[:NODE_SAMPLE]
        bias = option.split.weights[splitter.numbers] @ splitter.means - option.split.threshold
        start = np.append(direction[terms], bias) * 3 / (abs(margins[near]).mean() + 1e-12)
        plane = separating_plane(splitter.x[terms][:, near], splitter.y[0, near], start)
        direction[terms] = plane[:-1]
        directions[terms.tobytes()] = direction / (abs(direction).max() or 1)
    return splitter.splits_along(directions.values())
