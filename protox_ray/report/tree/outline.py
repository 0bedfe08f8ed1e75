"""A tree as a table for a notebook, with the number by which each node is edited."""

from collections.abc import Iterator, Mapping
from html import escape
from itertools import islice

import numpy as np

from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import condition, notes, outcome, percent

MAX_ROWS = 255


def outline(named: NamedTree, title: str, leaves: Mapping[int, int] | None = None) -> str:
    """It has no script and sets no colour, so it suits any notebook's theme.

    Args:
        leaves: Numbers for the leaves, to show in place of those of the nodes.
    """
    numbers = leaves or {node: node for node in range(len(named.tree))}
    below, counted = notes(named), not np.isnan(named.shares).all()
    if len(named.tree) > MAX_ROWS:
        below.append(f"These are {MAX_ROWS} of its {len(named.tree):,} nodes. See .rules for all.")
    return (
        f'<table><caption style="caption-side:top">{escape(title)}</caption>'
        f"<tr><th>{'Leaf' if leaves else 'Node'}</th>"
        f'<th style="text-align:left">Rule or action</th><th>{"Visits" * counted}</th></tr>'
        f"{''.join(islice(_rows(named, numbers, 0, 0, ''), MAX_ROWS))}</table>"
    ) + "".join(f"<p>{escape(note)}</p>" for note in below)


def _rows(
    named: NamedTree, numbers: Mapping[int, int], node: int, depth: int, answer: str
) -> Iterator[str]:
    leaf, share = named.tree.is_leaf(node), named.share_at(node)
    text = f"<b>{escape(outcome(named, node))}</b>" if leaf else escape(condition(named, node))
    visits = "" if share is None else f'{escape(percent(share))} <meter value="{share}"></meter>'
    yield (
        f"<tr><td>{numbers.get(node, '')}</td>"
        f'<td style="text-align:left;padding-left:min({0.5 + 1.5 * depth}em,{1 + 2 * depth}vw)">'
        f"{answer}{text}</td><td>{visits}</td></tr>"
    )
    if not leaf:
        below, above = named.tree.children[node]
        yield from _rows(named, numbers, above, depth + 1, "<i>yes:</i> ")
        yield from _rows(named, numbers, below, depth + 1, "<i>no:</i> ")
