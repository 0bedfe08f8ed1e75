"""Finding the very rule that an agent follows, where it is itself a small tree.

Greedy growth meets a rule's boundaries in any order, and often by way of splits that only look
right. So trees are grown again and again, on the states that they got wrong, and the cheapest kept.
"""

from dataclasses import dataclass, replace

import numpy as np

from protox_ray.envs.actions import Actions
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.growth import as_table
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.sparse import fit_sparse
from protox_ray.trees.learn.tao import Objective, improved, optimise, pruned
from protox_ray.trees.model.leaves import Leaves, leaves_for
from protox_ray.trees.model.simplify import fidelity, simplest_faithful
from protox_ray.trees.model.tree import Tree, joined

# A tree is a copy of its agent with this fidelity in states that it hasn't learnt from.
COPY_FIDELITY = 0.997
MOST_LEAVES = 32
# The search begins on this many samples, and adds those that each round's tree gets wrong.
FIRST_SAMPLES, FIRST_DEPTH, ROUNDS = 4000, 6, 8
# It is given up, as it soon is for a network, once a tree is this far from being a copy, or once
# a round leaves it with more than this share of its errors and parameters.
HOPELESS_FIDELITY, STALLED = 0.9, 0.7
TERM_PRICES = (0.1, 0.02, 1.0)
PRICE = 0.01
# How many of the splits of a subtree are tried at its root. With none, the planted rules' copies
# have 10 needless leaves among them, and with these 3.
RAISED = 6
PATCH_SHARE = 0.001


def find_copy(
    samples: Samples,
    actions: Actions,
    allowed: AllowedFeatures,
    depth: int,
    rng: np.random.Generator,
) -> Tree | None:
    """A small tree that is right about nearly every sample, if any. Test it on others."""
    if not actions.discrete and len(np.unique(samples.actions, axis=0)) > MOST_LEAVES:
        return None
    read = allowed.read(samples)
    read = replace(read, states=as_table(read.states), importance=None, costs=None)
    kind = leaves_for(actions, masked=samples.masks is not None)
    search = _Search(kind, allowed.packed(), depth, rng)
    taught, flaws = read.draw(FIRST_SAMPLES, rng), np.inf
    tree = search.first(taught)
    for _ in range(ROUNDS):
        wrong = np.flatnonzero(actions.differ(tree.act(read.states, read.masks), read.actions))
        before, flaws = flaws, len(wrong) + tree.parameters
        near = is_copy(tree, read)
        if not near and (fidelity(tree, read) < HOPELESS_FIDELITY or flaws > STALLED * before):
            return None
        if near and (flaws >= before or len(wrong) + len(tree.splits) <= 1):
            break
        taught += read[wrong[:FIRST_SAMPLES]]
        tree = search.again(tree, taught)
    tree = optimise(tree, read, search.allowed, PRICE, rng, passes=3)
    tree = allowed.unpack(tree, samples.states.shape[1])
    by_action = actions.agreement_by_action(
        tree.act(samples.states, samples.masks), samples.actions
    )
    # A rare action may be there for a danger, so each one has to be followed.
    lost = any(
        row["fidelity"] is not None and row["fidelity"] < HOPELESS_FIDELITY for row in by_action
    )
    return (
        simplest_faithful(tree, samples, samples) if is_copy(tree, samples) and not lost else None
    )


def is_copy(tree: Tree, samples: Samples) -> bool:
    return len(tree.leaves) <= MOST_LEAVES and fidelity(tree, samples) >= COPY_FIDELITY


@dataclass(frozen=True)
class _Search:
    kind: Leaves
    allowed: AllowedFeatures
    depth: int
    rng: np.random.Generator

    def first(self, samples: Samples) -> Tree:
        """One split if that will do, and otherwise a deep tree."""
        for depth in (1, min(self.depth, FIRST_DEPTH)):
            tree = self._optimised(self._grown(samples, depth, TERM_PRICES[0]), samples)
            if is_copy(tree, samples):
                break
        return tree

    def again(self, tree: Tree, samples: Samples) -> Tree:
        objective = Objective.at(PRICE, tree, samples, self.allowed)
        tree = self._regrown(tree, samples, self.depth, objective)
        return self._optimised(tree, samples)

    def _optimised(self, tree: Tree, samples: Samples) -> Tree:
        return optimise(tree, samples, self.allowed, PRICE, self.rng, passes=3)

    def _grown(self, samples: Samples, depth: int, term_price: float) -> Tree:
        return fit_sparse(
            samples, self.kind, self.allowed, depth, term_price, self.rng, len(samples)
        )

    def _regrown(self, tree: Tree, samples: Samples, depth: int, objective: Objective) -> Tree:
        """From the root down, a subtree gives way to a new one that is cheaper."""
        if not len(samples) or not depth:
            return tree
        if len(tree.leaves) <= 2 and objective.losses(tree, samples).sum() < objective.price:
            return tree
        options = [tree]
        for term_price in (self.rng.choice(TERM_PRICES[:-1]), TERM_PRICES[-1]):
            grown = self._grown(samples, min(depth, tree.depth + 2), term_price)
            options.append(improved(grown, samples, objective, self.rng))
        raised = (self._raised(tree, node, samples, objective) for node in tree.splits[1:][:RAISED])
        options += [option for option in raised if option and option.depth <= depth]
        tree = min(options, key=lambda option: objective.cost(option, samples))
        if tree.is_leaf(0):
            return tree
        split = tree.split_at(0)
        above = split.holds(samples.states)
        branches = (
            self._regrown(tree.compact(child), samples[side], depth - 1, objective)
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
