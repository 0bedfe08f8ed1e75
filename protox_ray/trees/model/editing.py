"""A user's changes to a tree.

Each is made to the nodes as `tree.json` has them, and the result is loaded as that file would be.
So an edit is checked as a file is, and a tree acts the same before and after it is saved.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from protox_ray.envs.actions import Choice, Quantities
from protox_ray.errors import ProtoxError, failing_as, suggest
from protox_ray.settings import plain
from protox_ray.trees.model.digits import is_plain, past_float32
from protox_ray.trees.model.named import NamedTree

JsonNode = dict[str, Any]


def with_action(named: NamedTree, node: int, action: Any) -> NamedTree:
    """The node as a leaf. Whatever was under it goes."""
    return _replaced(named, node, _leaf(named, node, action))


def with_rule(
    named: NamedTree, node: int, weights: Mapping[str, float] | None, threshold: float | None
) -> NamedTree:
    """A split with other weights or another threshold. None leaves one as it is."""
    if named.tree.is_leaf(node):
        raise ProtoxError(f"Node {node} is a leaf. Give it an action, or split it with `add_rule`.")
    split = _without_shares(named.stored(node))
    split |= {} if weights is None else {"weights": _weights(named, weights)}
    split["threshold"] = named.threshold_at(node) if threshold is None else threshold
    return _replaced(named, node, _true_for_float32(split))


def with_exception(
    named: NamedTree, node: int, weights: Mapping[str, float], threshold: float, action: Any
) -> NamedTree:
    """A new split in the node's place: `action` where it holds, and else the node as it was."""
    split = {
        "weights": _weights(named, weights),
        "threshold": threshold,
        "above": _leaf(named, node, action),
        "below": _without_shares(named.stored(node)),
    }
    return _replaced(named, node, _true_for_float32(split))


def _true_for_float32(split: JsonNode) -> JsonNode:
    with failing_as("A rule's weights and its threshold must be numbers"):
        if not is_plain(np.array(split["weights"], float)):
            return split
        return split | {"threshold": past_float32(float(split["threshold"]))}


def _replaced(named: NamedTree, node: int, new: JsonNode) -> NamedTree:
    """The same states come to the new node, so it has the old one's share."""
    nodes = {0: named.stored(0)}
    for split in named.tree.splits:
        below, above = named.tree.children[split]
        nodes |= {below: nodes[split]["below"], above: nodes[split]["above"]}
    nodes[node].clear()
    nodes[node] |= plain(new) | {"share": named.share_at(node)}
    edited = NamedTree.loads(named.dumps(nodes[0]), "The edited tree")
    return edited.with_view(named.preprocessing.view)  # a file has only its name


def _without_shares(stored: JsonNode) -> JsonNode:
    """Below a changed split, nobody knows the shares of visits."""
    return {
        key: _without_shares(value) if isinstance(value, dict) else value
        for key, value in stored.items()
        if key != "share"
    }


def _weights(named: NamedTree, weights: Mapping[str, float]) -> list[float]:
    names = [feature.name for feature in named.features]
    if not isinstance(weights, Mapping):
        raise ProtoxError(f"Give weights by the features' names, as in {{{names[0]!r}: 1}}.")
    for name in weights:
        if name not in names:
            raise ProtoxError(f"The tree has no feature {name!r}. {suggest(str(name), names)}")
    return [weights.get(name, 0) for name in names]


def _leaf(named: NamedTree, node: int, action: Any) -> JsonNode:
    """In a masked tree, the other actions follow as in the most visited leaf that was there."""
    while not named.tree.is_leaf(node):
        node = max(named.tree.children[node], key=lambda child: named.share_at(child) or 0)
    return {"action": _action(named, action), "ranking": named.stored(node).get("ranking")}


def _action(named: NamedTree, action: Any) -> Any:
    actions = named.actions
    if isinstance(actions, Choice) and isinstance(action, str):
        if action not in actions.names:
            raise ProtoxError(
                f"The tree has no action {action!r}. {suggest(action, actions.names)}"
            )
        return actions.values[actions.names.index(action)]
    with failing_as(f"Can't use {action!r:.80} as an action: the tree has {actions}"):
        numbers = np.array(action, float).reshape(actions.shape)
    if isinstance(actions, Quantities):
        low, high = actions.bounds()
        if (numbers < low).any() or (numbers > high).any():
            raise ProtoxError(f"Can't use {action} as an action: those run from {low} to {high}.")
    return numbers
