"""A tree in words. Numbers are printed in full: they were rounded before the tree was tested."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from protox_ray.envs.observations.categories import Category
from protox_ray.text import one_line
from protox_ray.trees.model.digits import linear_sum, number
from protox_ray.trees.model.leaves import leaves_for
from protox_ray.trees.model.named import NamedTree


def _category_of(named: NamedTree, node: int) -> Category | None:
    """The category that a split reads, if it reads nothing else."""
    columns = np.flatnonzero(named.tree.weights[node]).tolist()
    category = named.categories.get(columns[0]) if columns else None
    return category if category and all(c in category.labels for c in columns) else None


def condition(named: NamedTree, node: int) -> str:
    """A split's rule: in words where it reads one category alone, and otherwise as a sum."""
    weights, threshold = named.tree.weights[node], named.threshold_at(node)
    if category := _category_of(named, node):
        return one_line(category.test(weights, threshold))
    sign = named.sign_at(node)
    return f"{_sum(named, sign * weights)} {'>' if sign > 0 else '<'} {number(sign * threshold)}"


def _sum(named: NamedTree, weights: np.ndarray) -> str:
    terms = [(weights[column], one_line(_term(named, column))) for column in named.by_size(weights)]
    return linear_sum(terms, "·")


def _term(named: NamedTree, column: int) -> str:
    """In a sum, a statement in brackets counts 1 where it is true and 0 where it isn't."""
    category = named.categories.get(column)
    return f"[{category.among({column})}]" if category else named.features[column].name


def phrases(named: NamedTree, leaf: int) -> list[str]:
    """What a leaf does, with a phrase for each part of the action."""
    parts = named.tree.kind.words(named.tree.values[leaf], partial(_sum, named))
    return [one_line(part) for part in parts]


def outcome(named: NamedTree, leaf: int) -> str:
    return ", ".join(phrases(named, leaf))


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def rules(named: NamedTree) -> list[str]:
    """The whole tree, a line to a branch, with the share of visits at each leaf."""
    return [*(text for _, text in _lines(named)), *notes(named)]


def leaf_lines(named: NamedTree) -> list[int]:
    """Where each leaf is in `rules`. Leaves are numbered from 1, in this order."""
    return [index for index, (is_leaf, _) in enumerate(_lines(named)) if is_leaf]


def _lines(named: NamedTree) -> Iterator[tuple[bool, str]]:
    """Each line, after whether it is the one that leads to a leaf."""
    return _leaf(named, 0, "", "always", "") if named.tree.is_leaf(0) else _branches(named, 0, "")


def notes(named: NamedTree) -> list[str]:
    used = [feature for feature in named.nearest if feature in named.used_features]
    far = [f"“{f.name}” is {number(f.otherwise)}" for f in used if f.otherwise]
    said = ", ".join([*far, "its other numbers are 0" if far else "its numbers are 0"])
    missing = [f"Where there is no such row, {said}."] * bool(used)
    return [one_line(note) for note in (*named.tree.kind.notes(), *missing)]


def _leaf(
    named: NamedTree, leaf: int, indent: str, test: str, visits: str
) -> Iterator[tuple[bool, str]]:
    """A controller has a line for each quantity."""
    if named.tree.kind.reads_state:
        yield True, f"{indent}{test} →{visits}"
        yield from ((False, f"{indent}    {part}") for part in phrases(named, leaf))
    else:
        yield True, f"{indent}{test} → {outcome(named, leaf)}{visits}"


def _branches(named: NamedTree, node: int, indent: str) -> Iterator[tuple[bool, str]]:
    below, above = named.tree.children[node]
    for test, child in ((condition(named, node), above), ("otherwise", below)):
        if named.tree.is_leaf(child):
            share = named.share_at(child)
            visits = "" if share is None else f" ({percent(share)})"
            yield from _leaf(named, child, indent, test, visits)
        else:
            yield False, f"{indent}{test}:"
            yield from _branches(named, child, indent + "    ")


def explain_state(
    named: NamedTree, state: np.ndarray, mask: np.ndarray | None = None
) -> dict[str, Any]:
    """A state's way down the tree. A margin is how far a rule holds, or under 0 how far not."""
    tree, node, path = named.tree, 0, []
    while not tree.is_leaf(node):
        margin = float(tree.margins(node, state[None])[0])
        split = {"rule": condition(named, node), "holds": margin > 0, "margin": margin}
        path.append(split | {"categorical": True} if _category_of(named, node) else split)
        node = tree.children[node, int(margin > 0)]
    (action,) = named.act(state[None], None if mask is None else mask[None])
    return {
        "action": action.tolist(),
        "action_name": one_line(", ".join(leaves_for(named.actions).words(np.ravel(action)))),
        "state": dict(zip((f.name for f in named.features), state.tolist(), strict=True)),
        "path": path,
        "leaf_share": named.share_at(node),
    } | ({"controller": parts} if (parts := _controller(named, node, state)) else {})


def _controller(named: NamedTree, leaf: int, state: np.ndarray) -> list[dict[str, Any]]:
    """For each quantity, what each of its terms adds in this state, the largest first."""
    kind = named.tree.kind
    parts = []
    rows = kind.controllers(named.tree.values[leaf])
    for name, rule, row in zip(kind.actions.names, phrases(named, leaf), rows, strict=False):
        added = row[:-1] * np.where(row[:-1], state, 0)  # a reading may be infinite
        order = [column for column in np.argsort(-abs(added), kind="stable") if row[column]]
        terms = {named.features[column].name: float(added[column]) for column in order}
        parts.append({"action": name, "rule": rule, "terms": terms, "offset": float(row[-1])})
    return parts
