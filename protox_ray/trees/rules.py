"""A tree in words. Numbers are printed in full: they were rounded before the tree was tested."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from protox_ray.trees.digits import number
from protox_ray.trees.leaves import leaves_for

if TYPE_CHECKING:
    from protox_ray.trees.named import NamedTree

MASK_RULE = "If the mask allows none of a leaf's choices, the lowest-numbered allowed one is taken."


def linear_sum(terms: list[tuple[float, str]], times: str) -> str:
    """`[(1, "v"), (-0.5, "x")]` as `v - 0.5·x`; terms with no weight are left out."""
    text = ""
    for weight, name in terms:
        if weight:
            sign = (" - " if weight < 0 else " + ") if text else "-" * int(weight < 0)
            text += sign + (name if abs(weight) == 1 else f"{number(abs(weight))}{times}{name}")
    return text or "0"


def one_line(name: str) -> str:
    """A user's name with control characters spelt out, so that it stays on its line."""
    return name if name.isprintable() else repr(name)[1:-1]


def condition(named: "NamedTree", node: int) -> str:
    """A split's rule: in words where it reads one category alone, and otherwise as a sum."""
    weights, threshold = named.tree.weights[node], named.tree.thresholds[node]
    columns = np.flatnonzero(weights).tolist()
    category = named.categories.get(columns[0]) if columns else None
    if category and all(column in category.labels for column in columns):
        return one_line(category.test(weights, threshold))
    columns.sort(key=lambda column: weights[column] != 1)
    terms = [(weights[column], one_line(_term(named, column))) for column in columns]
    return f"{linear_sum(terms, '·')} > {number(threshold)}"


def _term(named: "NamedTree", column: int) -> str:
    """In a sum, a statement in brackets counts 1 where it is true and 0 where it isn't."""
    category = named.categories.get(column)
    return f"[{category.among({column})}]" if category else named.features[column].name


def outcome(named: "NamedTree", leaf: int) -> str:
    return one_line(", ".join(named.tree.kind.words(named.tree.values[leaf])))


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def rules(named: "NamedTree") -> list[str]:
    """The whole tree, a line to a branch, with the share of visits at each leaf."""
    lines = [f"always → {outcome(named, 0)}"] if named.tree.is_leaf(0) else _branches(named, 0, "")
    return [*lines, *[MASK_RULE] * named.masked]


def _branches(named: "NamedTree", node: int, indent: str) -> Iterator[str]:
    below, above = named.tree.children[node]
    for test, child in ((condition(named, node), above), ("otherwise", below)):
        if named.tree.is_leaf(child):
            share = named.share_at(child)
            visits = "" if share is None else f" ({percent(share)})"
            yield f"{indent}{test} → {outcome(named, child)}{visits}"
        else:
            yield f"{indent}{test}:"
            yield from _branches(named, child, indent + "    ")


def explain_state(
    named: "NamedTree", state: np.ndarray, mask: np.ndarray | None = None
) -> dict[str, Any]:
    """A state's way down the tree. A margin is the rule's left side less its right."""
    tree, node, path = named.tree, 0, []
    while not tree.is_leaf(node):
        margin = float(tree.margins(node, state[None])[0])
        path.append({"rule": condition(named, node), "holds": margin > 0, "margin": margin})
        node = tree.children[node, int(margin > 0)]
    (action,) = named.act(state[None], None if mask is None else mask[None])
    return {
        "action": action.tolist(),
        "action_name": one_line(", ".join(leaves_for(named.actions).words(np.ravel(action)))),
        "state": dict(zip((f.name for f in named.features), state.tolist(), strict=True)),
        "path": path,
        "leaf_share": named.share_at(node),
    }
