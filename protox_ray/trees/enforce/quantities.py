"""The shield for continuous actions, which moves a forbidden one to the border of what is allowed.

A limit that holds in every state only narrows the clipping. For the other rules there is one guard
over states and actions together, whose leaves are projections. A leaf's own action is put into it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, combinations, islice

import numpy as np

from protox_ray.agents.policy import Decision
from protox_ray.envs.actions import Quantities
from protox_ray.trees.enforce.guards import (
    Borders,
    Breach,
    End,
    GuardBuilder,
    NoActionError,
    Node,
    TooInvolvedError,
    as_tree,
    fork,
)
from protox_ray.trees.enforce.shield import Shield
from protox_ray.trees.model.leaves import Leaves, LinearLeaves
from protox_ray.trees.model.tree import Split
from protox_ray.trees.proof.cases import Cases, Output
from protox_ray.trees.proof.linear import ONE, SHORT, Inequality, Linear, is_short, plus, variable
from protox_ray.trees.proof.space import meets

MAX_PROJECTIONS = 500
# The decimal places of a threshold that is worked out from a leaf. The margin covers the rest.
PLACES = 9

# The positions of the walls on which an action is put. With none, it stays as it is.
Walls = tuple[int, ...]


@dataclass
class QuantityShield(Shield):
    """`borders` has a variable for each part of the action, before it is clipped."""

    actions: Quantities
    borders: Borders

    def __post_init__(self) -> None:
        walls, limits = self._walls()
        builder = _QuantityGuardBuilder(self.borders, self.actions, walls)
        self._root, self._limits = builder.guard(()), limits
        width = len(self.names.features) + len(self.actions)
        self._joint = as_tree(self._root, LinearLeaves(self.actions, width), width)
        # An action's gains are added to a rule's weights. With no bound on a feature, the least
        # rounding of that sum matters somewhere, so the gains must be such that there is none.
        space, weights = self.borders.space, self._joint.weights
        mixed = weights[:, -len(self.actions) :].any(axis=1) & (np.count_nonzero(weights, 1) > 1)
        self._exact_gains = mixed.any() and np.isinf((space.high - space.low)[space.true]).any()

    def _walls(self) -> tuple[list[Linear], dict[int, set[int]]]:
        """The rules' borders on actions, each as a sum that is 0 just on the allowed side.

        Those that hold in every state become the bounds of `actions` instead. For each part, the
        second result has the rules that narrowed it.
        """
        borders, known = self.borders, self.borders.known
        free = {part: Output(variable(known + part)) for part in range(len(self.actions))}
        walls, limits = [], dict[int, set[int]]()
        bounds = np.array(self.actions.bounds())
        for index, rule in enumerate(self.rules):
            for case in Cases(borders.space, free).of(rule.event.formula, {}):
                rows = [self._safe(row) for row in case.values() if borders.reads_action(row)]
                if len(case) == len(rows) == 1 and len(rows[0].terms) == 1:
                    ((each, weight),), part = rows[0].terms, rows[0].variables[0] - known
                    side, tighter = (0, max) if weight > 0 else (1, min)
                    bounds[side, part] = tighter(bounds[side, part], rows[0].limit / weight)
                    limits.setdefault(each - known, set()).add(index)
                else:
                    walls += [dict(row.terms) | {ONE: -row.limit} for row in rows]
        for part in np.flatnonzero(bounds[0] > bounds[1]).tolist():
            raise NoActionError(frozenset(limits[part]), borders.space.completed({}))
        low, high = np.where(np.isinf(bounds), None, bounds).tolist()  # type: ignore[call-overload]
        self.actions = self.actions.replace(low=low, high=high)
        for part in sorted({each - known for wall in walls for each in wall if each >= known}):
            ends = (end for end in (low[part], high[part]) if end is not None)
            walls += [{known + part: Fraction(1), ONE: -Fraction(end)} for end in ends]
        return [wall for index, wall in enumerate(walls) if wall not in walls[:index]], limits

    def _safe(self, true: Inequality) -> Inequality:
        """A breach, widened until its border is allowed, also once it is rounded to float32."""
        row = self.borders.as_read(true)
        is_plain = len(true.terms) == 1 and is_short(true.limit / true.terms[0][1])
        if row.strict and (is_plain or not self.borders.margins):
            return row
        return self.borders.moved_out(row, 2)

    @property
    def needs_linear_leaves(self) -> bool:
        maps = self._joint.values.reshape(len(self._joint), len(self.actions), -1)
        return bool(maps[..., : len(self.names.features)].any())

    def kind_for(self, kind: Leaves) -> Leaves:
        return replace(kind, actions=self.actions)

    def hardest_leaf(self) -> tuple[Leaves, np.ndarray]:
        kind = LinearLeaves(self.actions, len(self.names.features))
        row = np.zeros((len(self.actions), kind.features + 1))
        read = self._joint.reads[: kind.features].nonzero()[0]
        row[:, [0, *read, -1]] = np.linspace(0.1, 0.7, len(self.actions))[:, None]
        return kind, row.ravel()

    def corrected(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> Decision:
        actions = self._joint.act(np.hstack([states, wanted.actions]))
        return Decision(actions.astype(np.result_type(wanted.actions, np.float32)))

    def guard(self, kind: Leaves, row: np.ndarray) -> Node:
        features, linear = len(self.names.features), isinstance(kind, LinearLeaves)
        controller = np.zeros((len(self.actions), features + 1))
        controller[:, 0 if linear else -1 :] = row.reshape(len(self.actions), -1)
        if self._exact_gains:
            controller[:, :-1] = np.round(controller[:, :-1] * SHORT) / SHORT
        return self._composed(self._root, controller, linear)

    def _composed(self, node: Node, controller: np.ndarray, linear: bool) -> Node:
        features = len(self.names.features)
        if isinstance(node, End):
            maps = node.row.reshape(len(self.actions), -1)
            new = np.delete(maps, np.s_[features:-1], axis=1) + maps[:, features:-1] @ controller
            clipped = np.clip(new[:, -1], *self.actions.bounds())
            limited = np.flatnonzero(new[:, :-1].any(axis=1) | (clipped != new[:, -1])).tolist()
            rules = node.rules.union(*(self._limits.get(part, ()) for part in limited))
            return End(new.ravel() if linear else clipped, rules)
        weights, threshold = node.split
        through = weights[features:] @ controller
        if weights[features:].any():
            threshold = round(threshold - through[-1], PLACES)
        split = Split(weights[:features] + through[:-1], threshold)
        if not split.weights.any():
            return self._composed(node.above if threshold < 0 else node.below, controller, linear)
        below, above = (self._composed(n, controller, linear) for n in (node.below, node.above))
        return fork(split, below, above)


@dataclass(frozen=True)
class _QuantityGuardBuilder(GuardBuilder[Walls]):
    actions: Quantities
    walls: Sequence[Linear]
    _breaches: dict[Walls, list[Breach]] = field(default_factory=dict)

    @cached_property
    def _projections(self) -> dict[Walls, list[Linear]]:
        """The nearest allowed action lies on some of the walls, at most one for each part."""
        sizes = range(len(self.actions) + 1)
        sets = chain.from_iterable(combinations(range(len(self.walls)), size) for size in sizes)
        found = {walls: self._projected(walls) for walls in islice(sets, MAX_PROJECTIONS)}
        return {walls: parts for walls, parts in found.items() if parts}

    def _projected(self, walls: Walls) -> list[Linear] | None:
        """The nearest action on all these walls, if they meet. By Gram and Schmidt's method."""
        unknowns = range(self.borders.known, len(self.borders.space))

        def dot(one: Linear, other: Linear) -> Fraction:
            return Fraction(sum(one.get(u, 0) * other.get(u, 0) for u in unknowns))

        parts, done = [variable(u) for u in unknowns], list[Linear]()
        for wall in (self.walls[index] for index in walls):
            for earlier in done:
                wall = plus(wall, earlier, -dot(wall, earlier) / dot(earlier, earlier))
            if not (length := dot(wall, wall)):
                return None
            moves = (-wall.get(u, 0) / length for u in unknowns)
            parts = [plus(part, wall, move) for part, move in zip(parts, moves, strict=True)]
            done.append(wall)
        return parts

    def breaches(self, option: Walls) -> list[Breach]:
        if option not in self._breaches:
            outputs = map(Output, self._projections[option], *self.actions.bounds())
            self._breaches[option] = self.borders.breaches(dict(enumerate(outputs)))
        return self._breaches[option]

    def alternatives(self, option: Walls, breach: Breach, values: np.ndarray) -> Iterator[Walls]:
        """Those that are allowed at `values` come first, and of those the one that moves least."""
        point = np.append(self.borders.weights_of(dict(enumerate(map(Fraction, values)))), 1)

        def cost(walls: Walls) -> tuple[bool, float]:
            breaks = any(all(meets(values, t) for t in b.tests) for b in self.breaches(walls))
            move = (self.row_of(walls) - self.row_of(())).reshape(len(self.actions), -1) @ point
            return breaks, float(move @ move)

        yield from sorted(self._projections, key=cost)
        if len(self._projections) > MAX_PROJECTIONS // 2:  # there may be more than were tried
            raise TooInvolvedError

    def row_of(self, option: Walls) -> np.ndarray:
        parts = self._projections[option]
        return np.ravel([[*self.borders.weights_of(p), float(p.get(ONE, 0))] for p in parts])
