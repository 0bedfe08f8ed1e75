"""Improving a whole tree, after tree alternating optimisation (Carreira-Perpiñán and Tavallali).

With its two branches held still, a split has a simple job: to send each state to the branch that
serves it better. A split, a term or a leaf stays only if it saves more loss than its price.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from protox_ray.trees.learn.growth import as_table, subsample
from protox_ray.trees.learn.opct import NODE_SAMPLE
from protox_ray.trees.learn.planes import separating_plane, thinned
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.sparse import leaf_for, worth_trying
from protox_ray.trees.learn.splits import Contest, Offer
from protox_ray.trees.learn.vocabulary import Vocabulary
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

    vocabulary: Vocabulary
    price: float
    variance: float

    @classmethod
    def at(cls, share: float, tree: Tree, samples: Samples, vocabulary: Vocabulary) -> "Objective":
        """The one whose price is a `share` of the loss that `tree` has."""
        discrete = tree.kind.actions.discrete
        variance = 1.0 if discrete else float(samples.actions.var(axis=0).sum()) or 1.0
        free = cls(vocabulary, 0.0, variance)
        return replace(free, price=LEAST_PRICE + share * free.cost(tree, samples))

    def losses(self, tree: Tree, samples: Samples) -> np.ndarray:
        acted = tree.act(samples.states, samples.masks)
        if tree.kind.actions.discrete:
            wrong = (acted != samples.actions).reshape(len(acted), -1)
            return wrong @ np.ones(wrong.shape[1])
        return np.square(acted - samples.actions) @ np.full(acted.shape[1], 1 / self.variance)

    def size(self, tree: Tree) -> int:
        return int(self.vocabulary.terms(tree.weights[tree.splits]).sum()) + len(tree.leaves)

    def cost(self, tree: Tree, samples: Samples) -> float:
        return float(self.losses(tree, samples).sum()) + self.price * self.size(tree)


def optimise(
    tree: Tree,
    samples: Samples,
    vocabulary: Vocabulary,
    share: float,
    rng: np.random.Generator,
    passes: int = 1,
) -> Tree:
    """Go over the tree until its cost stops falling. The price is a `share` of its loss."""
    samples = replace(samples, states=as_table(samples.states))
    for _ in range(passes):
        objective = Objective.at(share, tree, samples, vocabulary)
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
    states, pull, vocabulary = samples.states.take(rows, axis=0), pull[rows], objective.vocabulary
    if not len(rows) or pull.min() > 0 or pull.max() < 0:
        return held
    contest = Contest.among(states, pull[None], vocabulary, pulls=True)

    def worth(offer: Offer) -> float:
        return offer.gain - objective.price * offer.terms

    kept = Offer(held, pull @ held.holds(states), int(vocabulary.terms(held.weights)))
    holds = [kept] if kept.terms <= (vocabulary.max_terms or kept.terms) else []
    offers = [*holds, *contest.simple_offers()]
    perfect = pull[pull > 0].sum()
    if contest.most_terms > 1 and max(map(worth, offers)) < perfect - 2 * objective.price:
        drawn = subsample(np.arange(len(rows)), NODE_SAMPLE, rng)
        x = contest.x.take(drawn, axis=1)
        thinner = list(thinned(x, separating_plane(x, pull[drawn])))
        sums = contest.offers_along(worth_trying(thinner, contest.most_terms))
        promising = max(sums, key=worth)
        shorter = [offer for offer in sums if offer.terms == max(kept.terms - 1, 2)]
        offers += [promising, *_sharpened(contest, [kept, promising, *shorter])]
    return max(offers, key=worth, default=kept).split


def _sharpened(contest: Contest, offers: list[Offer]) -> list[Offer]:
    """Each sum with its own terms fitted again, on the rows that lie nearest to it."""
    directions = {}
    for offer in offers:
        direction = contest.direction_of(offer.split)
        terms = np.flatnonzero(direction)
        if len(terms) < 2 or terms.tobytes() in directions:
            continue
        margins = contest.states @ offer.split.weights - offer.split.threshold
        near = np.argsort(abs(margins))[:NODE_SAMPLE]
        bias = offer.split.weights[contest.numbers] @ contest.means - offer.split.threshold
        start = np.append(direction[terms], bias) * 3 / (abs(margins[near]).mean() + 1e-12)
        plane = separating_plane(contest.x[terms][:, near], contest.y[0, near], start)
        direction[terms] = plane[:-1]
        directions[terms.tobytes()] = direction / (abs(direction).max() or 1)
    return contest.offers_along(directions.values())
