"""What a tree's leaves can do, and where, in the terms of a proof."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from protox_ray.trees.model.leaves import Leaves, LinearLeaves, RankedLeaves
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.proof.cases import Output
from protox_ray.trees.proof.linear import Inequality, constant, weighted_sum
from protox_ray.trees.proof.space import Region, StateSpace


class Behaviour(NamedTuple):
    """One thing that a leaf may do.

    Attributes:
        action: The parts that were asked about, by their positions.
        flags: The flags of the mask that make it do so, by their positions. Others don't matter.
    """

    action: dict[int, Output]
    flags: dict[int, bool]


def leaf_regions(tree: Tree, space: StateSpace) -> Iterator[tuple[int, Region]]:
    """Each leaf with the states that reach it, but for those that plainly none do."""
    pending: list[tuple[int, Region | None]] = [(0, {})]
    while pending:
        node, region = pending.pop()
        if region is None:
            continue
        if tree.is_leaf(node):
            yield node, region
            continue
        below = Inequality.under(tree.split_at(node))
        for child, side in zip(tree.children[node].tolist(), (below, below.negated()), strict=True):
            pending.append((child, space.narrowed(region, [side])))


def behaviours(kind: Leaves, row: np.ndarray, parts: Sequence[int]) -> Iterator[Behaviour]:
    """All that a leaf may do in these parts of the action. Only a mask makes that several."""
    if isinstance(kind, LinearLeaves):
        sums = kind.controllers(row)
        outputs = {
            part: Output(weighted_sum(sums[part, :-1], sums[part, -1]), *kind.bounds[:, part])
            for part in parts
        }
        yield Behaviour(outputs, {})
    elif isinstance(kind, RankedLeaves):
        for picks in product(*(_picks(kind, row, part) for part in parts)):
            action = {
                p: Output(constant(value)) for p, (value, _) in zip(parts, picks, strict=True)
            }
            yield Behaviour(action, {flag: on for _, flags in picks for flag, on in flags.items()})
    else:
        yield Behaviour({part: Output(constant(row[part])) for part in parts}, {})


def _picks(kind: RankedLeaves, row: np.ndarray, part: int) -> Iterator[tuple[int, dict[int, bool]]]:
    """A value is taken where the mask allows none before it. Where it allows none, the first is."""
    ranking, values = kind.rankings(row)[part], kind.actions.parts[part].values
    start = sum(map(len, kind.actions.parts[:part]))
    refused: dict[int, bool] = {}
    for value in ranking:
        flag = start + values.index(value)
        yield value, refused | {flag: True}
        refused[flag] = False
    if len(refused) < len(values):
        yield ranking[0], refused
