"""Finding the very rule that an agent follows, where it is itself a small tree.

Greedy growth meets a rule's boundaries in any order, and often by way of splits that only look
right. So trees are grown again and again from the boundaries found so far, and the cheapest kept.
"""

from dataclasses import dataclass, replace

import numpy as np

from protox_ray.envs.actions import Actions
from protox_ray.trees.growth import as_table
from protox_ray.trees.leaves import Leaves, leaves_for
from protox_ray.trees.samples import Samples
from protox_ray.trees.simplify import fidelity, simplest_faithful
from protox_ray.trees.sparse import fit_sparse
from protox_ray.trees.tao import Objective, improved, optimise, pruned
from protox_ray.trees.tree import Split, Tree, joined
from protox_ray.trees.vocabulary import Vocabulary

# A tree is a copy of its agent with this fidelity in states that it hasn't learnt from.
COPY_FIDELITY = 0.997
MOST_LEAVES = 32
# The search begins on this many samples. It goes on only while the tree is as faithful as this
# after each of its rounds, which soon tells a network from a rule.
FIRST_SAMPLES = 4000
PROMISING = (0.9, 0.96, 0.98, 0.99, 0.99, 0.99)
TERM_PRICES = (0.1, 0.02, 1.0)
PRICE = 0.01
# How many of the splits of a subtree are tried at its root.
RAISED = 6
PATCH_SHARE = 0.001


def find_copy(
    samples: Samples, actions: Actions, vocabulary: Vocabulary, depth: int, rng: np.random.Generator
) -> Tree | None:
    """A small tree that is right about nearly every sample, if any. Test it on others."""
    if not actions.discrete and len(np.unique(samples.actions, axis=0)) > MOST_LEAVES:
        return None
    read = vocabulary.read(samples)
    read = replace(read, states=as_table(read.states), importance=None)
    kind = leaves_for(actions, masked=samples.masks is not None)
    search = _Search(kind, vocabulary.packed(), depth, rng)
    taught, tree = read.draw(FIRST_SAMPLES, rng), None
    for promising in PROMISING:
        before, tree = tree, search.round(tree, taught)
        if fidelity(tree, read) < promising or len(tree.leaves) > 3 * MOST_LEAVES:
            return None
        wrong = np.flatnonzero(actions.differ(tree.act(read.states, read.masks), read.actions))
        if before and len(before) <= len(tree) and not len(wrong):
            break
        taught += read[wrong]
    assert tree is not None
    tree = optimise(tree, read, search.vocabulary, PRICE, rng, passes=3)
    tree = vocabulary.unpack(tree, samples.states.shape[1])
    return simplest_faithful(tree, samples, samples) if is_copy(tree, samples) else None


def is_copy(tree: Tree, samples: Samples) -> bool:
    return len(tree.leaves) <= MOST_LEAVES and fidelity(tree, samples) >= COPY_FIDELITY


@dataclass(frozen=True)
class _Search:
    kind: Leaves
    vocabulary: Vocabulary
    depth: int
    rng: np.random.Generator

    def round(self, tree: Tree | None, samples: Samples) -> Tree:
        """The first round grows a tree, and each later one tries to replace every part of it."""
        if tree is None:
            tree = self._grown(samples, self.depth, TERM_PRICES[0], [])
        else:
            objective = Objective.at(PRICE, tree, samples, self.vocabulary)
            tree = self._regrown(tree, samples, self.depth, objective, self._sums_in(tree))
        return optimise(tree, samples, self.vocabulary, PRICE, self.rng, passes=3)

    def _grown(self, samples: Samples, depth: int, term_price: float, known: list[Split]) -> Tree:
        return fit_sparse(
            samples, self.kind, self.vocabulary, depth, term_price, self.rng, len(samples), known
        )

    def _sums_in(self, tree: Tree) -> list[Split]:
        sums = tree.splits[self.vocabulary.terms(tree.weights[tree.splits]) > 1]
        return [tree.split_at(node) for node in sums]

    def _regrown(
        self, tree: Tree, samples: Samples, depth: int, objective: Objective, known: list[Split]
    ) -> Tree:
        """From the root down, a subtree gives way to a new one that is cheaper."""
        if not len(samples) or not depth:
            return tree
        if len(tree.leaves) <= 2 and objective.losses(tree, samples).sum() < objective.price:
            return tree
        options = [tree]
        for term_price in (self.rng.choice(TERM_PRICES[:-1]), TERM_PRICES[-1]):
            grown = self._grown(samples, min(depth, tree.depth + 2), term_price, known)
            options.append(improved(grown, samples, objective, self.rng))
        raised = (self._raised(tree, node, samples, objective) for node in tree.splits[1:][:RAISED])
        options += [option for option in raised if option and option.depth <= depth]
        tree = min(options, key=lambda option: objective.cost(option, samples))
        if tree.is_leaf(0):
            return tree
        split = tree.split_at(0)
        above = split.holds(samples.states)
        branches = (
            self._regrown(tree.compact(child), samples[side], depth - 1, objective, known)
            for child, side in zip(tree.children[0], (~above, above), strict=True)
        )
        return joined(split, *branches)

    def _raised(self, tree: Tree, node: int, samples: Samples, objective: Objective) -> Tree | None:
        """The tree with one of its later questions asked first."""
        above = tree.split_at(node).holds(samples.states)
        if above.all() or not above.any():
            return None
        # Its cut was placed on fewer states, so splits that only patch it have to go.
        dear = replace(objective, price=max(objective.price, PATCH_SHARE * len(samples)))
        branches = (pruned(tree, samples[side], dear) for side in (~above, above))
        return improved(joined(tree.split_at(node), *branches), samples, objective, self.rng)
