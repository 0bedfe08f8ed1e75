"""The learners whose leaves hold an action, and whose size is a depth."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np

from protox_ray.errors import ProtoxError
from protox_ray.progress import bar
from protox_ray.trees.learn.copying import find_copy
from protox_ray.trees.learn.growth import subsample
from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.learn.limiting import limited, with_most_leaves
from protox_ray.trees.learn.opct import fit_opct
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.sparse import fit_sparse, with_leaves
from protox_ray.trees.learn.tao import PRICE, Objective, optimise
from protox_ray.trees.model.leaves import Leaves, leaves_for
from protox_ray.trees.model.tree import LEAF, Tree, joined, of_means
from protox_ray.workers import Map

# In a sparse split, each further term must add this share of the gain.
TERM_PRICE = 0.02
# A tree is grown or optimised on this many samples for each of its leaves.
LEAF_SAMPLE = 750
# Past this depth a fit takes seconds, so each further level halves the candidates, down to two.
DEEP = 6
# Where rounds have no races, this many trees take turns, since each settles in an optimum of its
# own. Each is regrown under up to this many levels, on this many samples.
TURNS, KEPT_LEVELS, REGROWING_SAMPLE = 4, 3, 10_000
# A finished tree is pruned at each of these prices, in up to this many passes.
PRUNING_PRICES, PRUNING_PASSES = (0.001, 0.003, 0.01, 0.03, 0.1), 2
# Every mistake costs this much more, so that of two actions that do the same, the agent's is taken.
LEAST_COST = 0.02
# In refinement, a sparse split may take in any of this many numbers. Of more, only those that its
# tree reads.
FEW_NUMBERS = 12


class ByDepth(Learner):
    """Grows each candidate anew, from the root down. A subclass says how."""

    unit = "depth"

    def check(self) -> None:
        if self.settings.depth == 0:
            raise ProtoxError("The depth must be at least 1, or else 0 with --leaves linear.")

    @abstractmethod
    def grow(self, samples: Samples, kind: Leaves, depth: int, rng: np.random.Generator) -> Tree:
        """One tree, on the allowed columns alone."""

    @property
    def sizes(self) -> list[int]:
        first, *deeper = self.settings.depths
        # A tree is pruned to its leaves from one of up to four times as many.
        deeper = [depth for depth in deeper if 2**depth <= 4 * self.settings.most_leaves]
        # The leanest tree of a depth is a chain of one-term splits.
        return [first, *(depth for depth in deeper if self.settings.has_room_for(3 * depth + 1))]

    def fit(self, samples: Samples, attempt: Attempt, workers: Map = map) -> list[Tree]:
        if not self.races:
            return [self._carried_on(samples, attempt)]
        count = self._candidates(samples)
        if self.effort != "fixed":
            count = min(count, max(2, count >> max(0, attempt.size - DEEP)))
        return list(workers(partial(self._candidate, samples, attempt), range(count)))

    def within_limit(self, tree: Tree, samples: Samples, rng: np.random.Generator) -> Tree:
        if self.settings.allows(tree):
            return tree
        splits = replace(self.allowed.packed(), max_terms=self._most_terms)
        smaller, drawn = self._packed(tree, samples, rng)
        if len(tree.leaves) > self.settings.most_leaves:
            smaller = with_most_leaves(smaller, drawn, splits, self.settings.most_leaves, rng)
        if (most := self.settings.max_parameters) is not None and smaller.parameters > most:
            smaller = limited(smaller, drawn, splits, most, rng)
        return self.allowed.unpack(smaller, samples.states.shape[1])

    @property
    def _most_terms(self) -> int | None:
        return self.allowed.max_terms

    def _candidates(self, samples: Samples) -> int:
        return self.settings.candidates

    def _candidate(self, samples: Samples, attempt: Attempt, index: int) -> Tree:
        rng = attempt.rng_of(index)
        kind = leaves_for(self.actions, masked=samples.masks is not None)
        # An agent's scores can be mostly noise, so half of a race follow its actions alone.
        taught = replace(samples, costs=None) if index % 2 else samples
        drawn = self.allowed.read(self._weighed(_by_importance(taught, rng)))
        tree = self.grow(drawn, kind, attempt.size, rng)
        return self.allowed.unpack(tree, samples.states.shape[1])

    def _carried_on(self, samples: Samples, attempt: Attempt) -> Tree:
        """Several trees take turns. Each candidate changes this round's, and stays if cheaper."""
        attempt.memory, turn, rng = attempt.memory or {}, attempt.round % TURNS, attempt.rng
        samples, tree = self._weighed(_by_importance(samples, rng)), attempt.memory.get(turn)
        kind = leaves_for(self.actions, masked=samples.masks is not None)
        for index in range(self.settings.candidates):
            drawn = self.allowed.read(_by_stakes(samples, 0.5, rng))
            # In turn it is grown on from its leaves, and grown again under one of its first levels.
            kept = int(rng.integers(KEPT_LEVELS + 1)) if index % 2 else attempt.size
            packed = tree and replace(tree, weights=tree.weights[:, self.allowed.columns])
            grown = self._regrown(packed, drawn, kind, kept, attempt.size, rng)
            drawn = _by_stakes(samples, 1.0, rng, unbiased=True)
            other = self.within_limit(self.allowed.unpack(grown, len(samples.states.T)), drawn, rng)
            other = self.improved(other, drawn, rng) or other
            objective = Objective.at(PRICE, other, samples, self.allowed)
            tree = min(other, tree or other, key=partial(objective.cost, samples=samples))
        attempt.memory[turn] = tree
        return tree

    def _regrown(
        self,
        tree: Tree | None,
        samples: Samples,
        kind: Leaves,
        kept: int,
        depth: int,
        rng: np.random.Generator,
    ) -> Tree:
        """With all but the first `kept` levels grown again, and up to two levels deeper."""
        if tree is None:
            return self.grow(samples, kind, depth, rng)
        if not (len(samples) and depth):
            return tree
        if tree.is_leaf(0) or not kept:
            return self.grow(samples, kind, min(depth, tree.depth + 2), rng)
        above = tree.split_at(0).holds(samples.states)
        branches = (
            self._regrown(tree.compact(child), samples[side], kind, kept - 1, depth - 1, rng)
            for child, side in zip(tree.children[0], (~above, above), strict=True)
        )
        return joined(tree.split_at(0), *branches)

    def _packed(
        self, tree: Tree, samples: Samples, rng: np.random.Generator
    ) -> tuple[Tree, Samples]:
        """The tree, and as many samples as its size calls for, on the allowed columns alone."""
        drawn = _enough(_by_importance(samples, rng), len(tree.leaves) + 2, rng)
        packed = replace(tree, weights=tree.weights[:, self.allowed.columns])
        return packed, self.allowed.read(self._weighed(drawn))

    def _weighed(self, samples: Samples) -> Samples:
        """The agent's own action is free, and a mistake costs 1 on average, as it does without."""
        if samples.costs is None or not self.weighs_mistakes:
            return replace(samples, costs=None)
        wrong, known = ~self.actions.targets(samples.actions), ~np.isnan(samples.costs)
        if not (mistakes := samples.costs[wrong & known]).any():
            return replace(samples, costs=None)
        costs = np.where(known, samples.costs / mistakes.mean(dtype=float), 1.0)
        return replace(samples, costs=(costs + LEAST_COST) * wrong)


class Sparse(ByDepth):
    """Splits on few features, and then optimises the tree as a whole."""

    drops_irrelevant, usual_terms = True, 3

    def grow(self, samples: Samples, kind: Leaves, depth: int, rng: np.random.Generator) -> Tree:
        drawn = _enough(samples, 2**depth, rng)
        return fit_sparse(drawn, kind, self.allowed.packed(), depth, TERM_PRICE, rng)

    def improved(
        self,
        tree: Tree,
        samples: Samples,
        rng: np.random.Generator,
        passes: int = 1,
        price: float = PRICE,
    ) -> Tree:
        packed, drawn = self._packed(tree, samples, rng)
        better = optimise(packed, drawn, self.allowed.packed(), price, rng, passes)
        return self.allowed.unpack(better, samples.states.shape[1])

    def pruned(self, tree: Tree, samples: Samples, rng: np.random.Generator) -> list[Tree]:
        # The tree may read a feature that its search found to matter after all.
        unread = tuple(group for group in self.irrelevant if not tree.reads[list(group)].any())
        learner, trees = replace(self, irrelevant=unread), [tree]
        for price in PRUNING_PRICES:
            smaller = learner.improved(trees[-1], samples, rng, PRUNING_PASSES, price)
            if smaller.parameters < trees[-1].parameters:
                trees.append(smaller)
        return trees[:0:-1]

    def copy(self, samples: Samples, rng: np.random.Generator) -> Tree | None:
        allowed = replace(self.allowed, max_terms=self.settings.max_terms)  # it has what it has
        with bar("Searching for the agent's own rule", 1):
            tree = find_copy(samples, self.actions, allowed, self.settings.depths[-1], rng)
        return tree if tree and self.settings.allows(tree) else None

    @property
    def weighs_mistakes(self) -> bool:
        return self.settings.weigh_mistakes

    def _refinable(self, tree: Tree) -> np.ndarray:
        """A split on a category stays as it is."""
        numbers = np.isin(np.arange(tree.weights.shape[1]), self.allowed.numbers)
        return numbers & tree.reads if numbers.sum() > FEW_NUMBERS else numbers


class Opct(ByDepth):
    """The paper's learner, whose splits weigh every column."""

    def check(self) -> None:
        super().check()
        if self.settings.max_terms is not None:
            raise ProtoxError(
                "The opct learner weighs every feature in each split, so it can't keep to "
                "--max-terms. Leave out one of the two."
            )

    def grow(self, samples: Samples, kind: Leaves, depth: int, rng: np.random.Generator) -> Tree:
        grown = fit_opct(samples.states, self.actions.targets(samples.actions), depth, rng)
        return with_leaves(grown, kind, samples)


class Cart(ByDepth):
    """scikit-learn's, whose splits read one column. On one-hot targets, squared error is Gini."""

    _most_terms = 1

    def grow(self, samples: Samples, kind: Leaves, depth: int, rng: np.random.Generator) -> Tree:
        from sklearn.tree import DecisionTreeRegressor

        cart = DecisionTreeRegressor(max_depth=depth, random_state=int(rng.integers(2**31)))
        grown = cart.fit(samples.states, self.actions.targets(samples.actions)).tree_
        children = np.column_stack([grown.children_left, grown.children_right]).astype(np.int64)
        splits = children[:, 0] != LEAF
        weights = np.zeros((grown.node_count, grown.n_features))
        weights[splits, grown.feature[splits]] = 1
        thresholds, means = np.where(splits, grown.threshold, 0.0), grown.value[:, :, 0].copy()
        return with_leaves(of_means(weights, thresholds, children, means), kind, samples)

    def _candidates(self, samples: Samples) -> int:
        """They would all be the same tree, unless each draws its own samples."""
        return 1 if samples.importance is None else self.settings.candidates


def _enough(samples: Samples, leaves: int, rng: np.random.Generator) -> Samples:
    return samples[subsample(np.arange(len(samples)), LEAF_SAMPLE * leaves, rng)]


def _by_stakes(
    samples: Samples, power: float, rng: np.random.Generator, unbiased: bool = False
) -> Samples:
    """Drawn by their mean costs to this `power`, as most of a loss can lie in a few states."""
    if samples.costs is None:
        return samples.draw(REGROWING_SAMPLE, rng)
    stakes = samples.costs.mean(axis=1) ** power
    rows = rng.choice(len(stakes), min(REGROWING_SAMPLE, 2 * len(stakes)), p=stakes / stakes.sum())
    costs = samples.costs[rows] / (stakes[rows, None] if unbiased else 1)
    return replace(samples[rows], costs=costs)


def _by_importance(samples: Samples, rng: np.random.Generator) -> Samples:
    if samples.importance is None or not samples.importance.any():
        return samples
    counts = rng.multinomial(len(samples), samples.importance / samples.importance.sum())
    return samples[np.arange(len(samples)).repeat(counts)]
