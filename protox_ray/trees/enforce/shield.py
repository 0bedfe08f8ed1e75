"""A shield changes an action where a rule forbids it, and nowhere else.

The same shield is put on the agent while it teaches, and on every tree while it plays. So a tree
learns from states and answers in which the rules are kept, and is chosen for how it does with
them kept. What it still gets wrong is caught by guards under its leaves.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protox_ray.agents.policy import Decision
from protox_ray.errors import ProtoxError
from protox_ray.requirements import Names, Rule
from protox_ray.trees.enforce.guards import Node, as_tree, ends_of, fork, reachable
from protox_ray.trees.model.leaves import Leaves
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.proof import Proof, StateSpace, prove


class Enforced(NamedTuple):
    """A tree with its guards, and for each rule its proof and the numbers of its leaves."""

    tree: Tree
    rules: Sequence[Rule]
    proofs: list[Proof]
    leaves: list[list[int]]


@dataclass
class Shield(ABC):
    """Keeps `rules`, even where features are read with `errors`."""

    rules: Sequence[Rule]
    names: Names
    errors: Mapping[str, float]

    @abstractmethod
    def guard(self, kind: Leaves, row: np.ndarray) -> Node:
        """What takes the place of one leaf."""

    @abstractmethod
    def corrected(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> Decision:
        """An agent's decisions, with the best allowed action in place of each forbidden one."""

    @abstractmethod
    def hardest_leaf(self) -> tuple[Leaves, np.ndarray]:
        """A leaf on which to try the guards, before any time is spent on learning."""

    def taught(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> Decision:
        """What a leaf should hold, for its guard to give the `corrected` action.

        Where the guard would itself make the right correction, that is the agent's own action: a
        tree shouldn't spend its splits on learning a rule that it will be given.
        """
        return wanted

    @property
    def needs_linear_leaves(self) -> bool:
        return False

    def kind_for(self, kind: Leaves) -> Leaves:
        return kind

    def prefer(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> None:  # noqa: B027
        """Learn from an agent's decisions what a guard should do in place of a forbidden action."""

    def on(self, tree: Tree) -> Tree:
        """The tree with a guard under each leaf. This is quick, and may leave idle branches."""
        return as_tree(self._guarded(tree), self.kind_for(tree.kind), tree.weights.shape[1])

    def enforced(self, tree: Tree) -> Enforced:
        """The tree that acts as `on` does, with no idle branch, and its proofs; or a refusal."""
        root = reachable(self._guarded(tree), StateSpace.of(self.names, {}).unbounded(), {})
        tree = as_tree(root, self.kind_for(tree.kind), tree.weights.shape[1])
        proofs = [prove(tree, rule, self.names, self.errors) for rule in self.rules]
        for rule, proof in zip(self.rules, proofs, strict=True):
            if proof.status != "proved":
                raise ProtoxError(
                    f"No tree can be proved to keep {rule.text!r}, since rounding might cross its "
                    "border. Give its features bounds in the observation space, or write it with "
                    "no division and with whole numbers for its factors."
                )
        ends = list(enumerate(ends_of(root), start=1))
        leaves = [[n for n, end in ends if index in end.rules] for index in range(len(self.rules))]
        return Enforced(tree, self.rules, proofs, leaves)

    def _guarded(self, tree: Tree, node: int = 0) -> Node:
        if tree.is_leaf(node):
            return self.guard(tree.kind, tree.values[node])
        below, above = (self._guarded(tree, child) for child in tree.children[node])
        return fork(tree.split_at(node), below, above)
