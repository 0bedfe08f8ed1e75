"""A tree's nodes, as `tree_diagram.js` lays them out and as the page names them."""

from typing import Any

import numpy as np

from protox_ray.envs.actions import Choice
from protox_ray.report.common.palette import CONTINUOUS, colour_of
from protox_ray.report.common.wording import count, terms
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import condition, outcome, percent

# The page has room for this many characters of rules. The least visited ones give way.
RULE_CHARACTERS = 1_000_000
LEFT_OUT = "(this rule is in tree.json: the page has no room for it)"
CONTROLLER_CHARACTERS = 80


def leaf_numbers(named: NamedTree) -> dict[int, int]:
    """The leaves, counted from 1 in the order of the rules: left to right."""
    leaves, waiting = [], [0]
    while waiting:
        node = waiting.pop()
        if named.tree.is_leaf(node):
            leaves.append(node)
        else:
            waiting += named.tree.children[node].tolist()
    return {leaf: index for index, leaf in enumerate(leaves, 1)}


def path_to(named: NamedTree, leaf: int) -> list[tuple[int, bool]]:
    """The splits from the root down to `leaf`, and whether each one's rule holds."""
    path: list[tuple[int, bool]] = []
    while leaf:
        ((leaf, side),) = np.argwhere(named.tree.children == leaf).tolist()
        path.insert(0, (leaf, bool(side)))
    return path


def leaf_summary(named: NamedTree, leaf: int) -> str:
    """What a leaf does, or for a long controller only its size: its gains have a table."""
    text = outcome(named, leaf)
    if not named.tree.kind.reads_state or len(text) <= CONTROLLER_CHARACTERS:
        return text
    return f"controller of {count(named.tree.kind.parameters(named.tree.values[[leaf]]), 'term')}"


def diagram(named: NamedTree, action_span: tuple[float, float]) -> list[dict[str, Any]]:
    """Each node's `terms` and visits, with a split's `children` or a leaf's `number` and `colour`.

    The first child is where the rule holds.

    Args:
        action_span: The colour scale of a continuous action's first dimension.
    """
    numbers, rules = leaf_numbers(named), _rules(named)
    nodes = []
    for node, share in enumerate(named.shares.tolist()):
        if node in numbers:
            text = leaf_summary(named, node)
            own = {
                "number": numbers[node],
                "colour": _colour(named, node, numbers[node], action_span),
            }
        else:
            text = rules.get(node, LEFT_OUT)
            own = {"children": named.tree.children[node, ::-1].tolist()}
        visits = {"share": round(share, 3), "percent": percent(share)}
        if np.isnan(share):  # an edited tree
            visits = {"share": 0, "percent": ""}
        nodes.append({"terms": terms(text)} | visits | own)
    return nodes


def _rules(named: NamedTree) -> dict[int, str]:
    rules, room = {}, RULE_CHARACTERS
    for node in sorted(named.tree.splits.tolist(), key=lambda split: -named.shares[split]):
        rule = condition(named, node)
        if (room := room - len(rule)) < 0:
            break
        rules[node] = rule
    return rules


def _colour(named: NamedTree, leaf: int, number: int, span: tuple[float, float]) -> str:
    if named.tree.kind.reads_state:  # a controller has no one action
        return colour_of(number - 1)
    action = named.action_at(leaf)
    if isinstance(named.actions, Choice):
        return colour_of(int(named.actions.index(np.array(action))))
    from matplotlib.colors import LinearSegmentedColormap, to_hex  # a summary does without

    scale = LinearSegmentedColormap.from_list("action", CONTINUOUS)
    return to_hex(scale(np.interp(np.ravel(action)[0], span, (0.0, 1.0))))
