"""A tree with its names, which is what `tree.json` holds."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from protox_ray.envs.spaces import Actions, Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.settings import Settings
from protox_ray.trees.tree import LEAF, MAX_DEPTH, Tree

TREE_FORMAT = Format("protox-tree", 1)


@dataclass(frozen=True)
class NamedTree:
    """A tree as users meet it.

    Attributes:
        shares: For each node, the share of visits that pass through it.
        preprocessing: What was done to the environment's observations before the tree saw them.
    """

    tree: Tree
    features: tuple[Feature, ...]
    actions: Actions
    shares: np.ndarray
    preprocessing: Preprocessing

    def act(self, states: np.ndarray) -> np.ndarray:
        return self.tree.act(states)

    @property
    def used_features(self) -> list[Feature]:
        """Those that some rule gives a weight."""
        return list(compress(self.features, self.tree.weights[self.tree.splits].any(axis=0)))

    def action_at(self, leaf: int) -> int | list[float]:
        values = self.tree.values[leaf]
        return int(values[0]) if self.tree.discrete else values.tolist()

    def dumps(self) -> bytes:
        return TREE_FORMAT.dumps(
            {
                "features": [f.model_dump(mode="json", exclude_none=True) for f in self.features],
                "actions": self.actions.model_dump(mode="json", exclude_none=True),
                "preprocessing": self.preprocessing.model_dump(mode="json", exclude_defaults=True),
                "root": self._describe(0),
            }
        )

    def _describe(self, node: int) -> dict[str, Any]:
        share = {"share": round(float(self.shares[node]), 6)}
        if self.tree.is_leaf(node):
            return share | {"action": self.action_at(node)}
        below, above = self.tree.children[node]
        return share | {
            "weights": (self.tree.weights[node] + 0.0).tolist(),  # adding zero turns −0.0 to 0.0
            "threshold": float(self.tree.thresholds[node] + 0.0),
            "above": self._describe(above),
            "below": self._describe(below),
        }

    @classmethod
    def loads(cls, text: bytes, source: str) -> Self:
        stored = _StoredTree.parse(TREE_FORMAT.loads(text, source), source)
        nodes, children = [stored.root], []
        for node in nodes:  # grows as it goes: breadth first
            children.append([len(nodes), len(nodes) + 1] if node.above else [LEAF, LEAF])
            nodes += [node.below, node.above] if node.below and node.above else []
        width, outputs = len(stored.features), 1 if stored.actions.discrete else len(stored.actions)
        weights, values = np.zeros((len(nodes), width)), np.zeros((len(nodes), outputs))
        for index, node in enumerate(nodes):
            if node.weights is not None and len(node.weights) == width:
                weights[index] = node.weights
            elif node.weights is None and _is_action(node.action, stored.actions):
                values[index] = node.action
            else:
                raise ProtoxError(f"{source}: node {index} doesn't fit the features and actions.")
        thresholds = np.array([node.threshold or 0.0 for node in nodes])
        tree = Tree(weights, thresholds, np.array(children), values, stored.actions.discrete)
        if tree.depth > MAX_DEPTH:
            raise ProtoxError(f"{source} is deeper than the limit of {MAX_DEPTH}.")
        shares = np.array([node.share for node in nodes])
        return cls(tree, stored.features, stored.actions, shares, stored.preprocessing)


def _is_action(action: int | tuple[float, ...] | None, actions: Actions) -> bool:
    if actions.values is not None:
        return action in actions.values
    return isinstance(action, tuple) and len(action) == len(actions)


class _StoredNode(Settings):
    share: float = Field(ge=0, le=1)
    action: int | tuple[float, ...] | None = None
    weights: tuple[float, ...] | None = None
    threshold: float | None = None
    above: "_StoredNode | None" = None
    below: "_StoredNode | None" = None

    @model_validator(mode="after")
    def _leaf_or_split(self) -> Self:
        present = {
            part is not None for part in (self.weights, self.threshold, self.above, self.below)
        }
        if present != {self.action is None}:
            raise ValueError("a node has an action, or else weights, threshold, above and below")
        return self


class _StoredTree(Settings):
    features: tuple[Feature, ...]
    actions: Actions
    preprocessing: Preprocessing
    root: _StoredNode
