"""Guards: splits under a leaf, which lead to another action where a rule forbids its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from protox_ray.requirements import Rule
from protox_ray.requirements.formulas import Comparison, tests_in
from protox_ray.trees.model.leaves import Leaves
from protox_ray.trees.model.tree import LEAF, Split, Tree
from protox_ray.trees.proof.cases import Cases, Output
from protox_ray.trees.proof.linear import Inequality, Linear, is_short, plus
from protox_ray.trees.proof.search import StateSearch, is_empty
from protox_ray.trees.proof.space import Region, StateSpace

MAX_GUARD_DEPTH = 12
# A border that rounding could cross is moved to the safe side, by a unit of this decimal place.
MARGIN_PLACE = -6

Option = TypeVar("Option", bound=Hashable)


class End(NamedTuple):
    """A leaf, and the rules, by their positions, for which it differs from the one it guards."""

    row: np.ndarray
    rules: frozenset[int] = frozenset()


class Fork(NamedTuple):
    split: Split
    below: "Node"
    above: "Node"


Node = End | Fork


class Breach(NamedTuple):
    """An action may break the rule at this position where the tree reads that all `tests` hold."""

    rule: int
    tests: tuple[Inequality, ...]


class NoActionError(Exception):
    """These `rules` leave no action at these `values` of the variables."""

    def __init__(self, rules: frozenset[int], values: np.ndarray) -> None:
        self.rules, self.values = rules, values


class TooInvolvedError(Exception):
    pass


@dataclass(frozen=True)
class Borders:
    """Rules as tests on what a tree reads.

    Attributes:
        space: Any variables past the first `known` are the parts of a leaf's action.
        margins: Whether to leave room for rounding. Rules whose borders meet leave none.
    """

    rules: Sequence[Rule]
    space: StateSpace
    known: int
    margins: bool

    def breaches(self, action: Mapping[int, Output]) -> list[Breach]:
        return [
            Breach(index, tuple(self._with_margin(row) for row in case.values()))
            for index, rule in enumerate(self.rules)
            for case in Cases(self.space, action).of(rule.event.formula, {})
        ]

    def as_read(self, row: Inequality) -> Inequality:
        """All that the tree may read where `row` holds of the true values."""
        read = {int(true): feature for feature, true in enumerate(self.space.true)}
        total: Linear = {}
        limit = row.limit
        for each, weight in row.terms:
            total = plus(total, {read.get(each, each): weight})
            if each in read:
                limit += abs(weight) * Fraction(self.space.errors[read[each]])
        return Inequality.of(total, "<" if row.strict else "<=", limit)

    def moved_out(self, row: Inequality, units: int) -> Inequality:
        """Wider by a few units of a decimal place that is small beside its limit."""
        size = abs(row.limit) or Fraction(1, 1000)
        size = max(size, Fraction(1)) if self.reads_action(row) else size
        unit = Fraction(10) ** (math.ceil(math.log10(size)) + MARGIN_PLACE)
        return row._replace(limit=(round(row.limit / unit) + units) * unit)

    def reads_action(self, row: Inequality) -> bool:
        return any(each >= self.known for each in row.variables)

    def _with_margin(self, true: Inequality) -> Inequality:
        """In floats, and where that changes nothing, with a positive weight first in its split."""
        row = self.as_read(true)
        if not row.terms:
            return row
        is_plain = row == true and row.has_short_weights and self._is_as_written(row.limit)
        if self.reads_action(row) or (self.margins and not is_plain):
            row = self.moved_out(row, 1)._replace(strict=row.terms[0][1] < 0)
        elif self.space.is_whole(row) and row.terms[0][1] < 0:
            row = Inequality(row.terms, row.limit + 1, strict=True)
        terms = tuple((each, Fraction(float(weight))) for each, weight in row.terms)
        return Inequality(terms, Fraction(float(row.limit)), row.strict)

    def _is_as_written(self, limit: Fraction) -> bool:
        """Whether a rule's judge compares with this very float, and not with a rounded sum."""
        tests = (test for rule in self.rules for test in tests_in(rule.condition.formula))
        written = [
            t.right for t in tests if isinstance(t, Comparison) and isinstance(t.right, float)
        ]
        with np.errstate(over="ignore"):
            return (
                is_short(limit)
                or abs(limit) in np.abs([*written, *np.array(written, np.float32)]).tolist()
            )

    def split_of(self, test: Inequality) -> Split:
        """A strict test holds above its split, and a loose one below."""
        sign = -1 if test.strict else 1
        return Split(sign * self.weights_of(dict(test.terms)) + 0.0, float(sign * test.limit))

    def weights_of(self, linear: Linear) -> np.ndarray:
        """Those of the features, and then of any parts of the action."""
        weights = np.array([float(linear.get(each, 0)) for each in range(len(self.space))])
        return np.append(weights[: len(self.space.true)], weights[self.known :])


@dataclass(frozen=True)
class GuardBuilder(ABC, Generic[Option]):
    """Splits off each region in which an option breaks a rule, and tries another option there."""

    borders: Borders

    @abstractmethod
    def breaches(self, option: Option) -> Iterable[Breach]: ...

    @abstractmethod
    def alternatives(self, option: Option, breach: Breach, values: np.ndarray) -> Iterable[Option]:
        """The best first, for a region in which these `values` of the variables are typical."""

    @abstractmethod
    def row_of(self, option: Option) -> np.ndarray: ...

    def guard(self, option: Option) -> Node:
        return self._grown({}, (option,), frozenset(), depth=0)

    def _grown(
        self, region: Region, tried: tuple[Option, ...], rules: frozenset[int], depth: int
    ) -> Node:
        space = self.borders.space
        if depth > MAX_GUARD_DEPTH:
            raise TooInvolvedError
        while breach := self._first_breach(region, tried[-1]):
            for test in breach.tests:
                inside, outside = (space.narrowed(region, [t]) for t in (test, test.negated()))
                if inside is not None and outside is not None and not is_empty(space, outside):
                    sides = (outside, inside) if test.strict else (inside, outside)
                    below, above = (self._grown(side, tried, rules, depth + 1) for side in sides)
                    return fork(self.borders.split_of(test), below, above)
            values = StateSearch(space).state_in(region)
            values, rules = space.completed({}) if values is None else values, rules | {breach.rule}
            untried = (o for o in self.alternatives(tried[-1], breach, values) if o not in tried)
            if (option := next(untried, None)) is None:
                raise NoActionError(rules, values)
            tried += (option,)
        return End(self.row_of(tried[-1]), rules)

    def _first_breach(self, region: Region, option: Option) -> Breach | None:
        space = self.borders.space
        met = (
            b for b in self.breaches(option) if not is_empty(space, space.narrowed(region, b.tests))
        )
        return next(met, None)


def fork(split: Split, below: Node, above: Node) -> Node:
    """No split is needed between two leaves that are the same."""
    if isinstance(below, End) and isinstance(above, End) and np.array_equal(below.row, above.row):
        return End(below.row, below.rules | above.rules)
    return Fork(split, below, above)


def reachable(node: Node, space: StateSpace, region: Region) -> Node:
    """Without the branches that no state in `region` takes."""
    if isinstance(node, End):
        return node
    below = Inequality.under(node.split)
    parts = (space.narrowed(region, [side]) for side in (below, below.negated()))
    kept = [
        reachable(child, space, part)
        for child, part in zip((node.below, node.above), parts, strict=True)
        if part is not None and not is_empty(space, part)
    ]
    return fork(node.split, *kept) if len(kept) == 2 else next(iter(kept), node)


def ends_of(node: Node) -> list[End]:
    """In the order in which a tree's leaves are numbered."""
    return [node] if isinstance(node, End) else ends_of(node.above) + ends_of(node.below)


def as_tree(root: Node, kind: Leaves, width: int) -> Tree:
    nodes, following = [root], 1
    for node in nodes:  # grows as it goes: breadth first
        nodes += [node.below, node.above] if isinstance(node, Fork) else []
    weights, thresholds = np.zeros((len(nodes), width)), np.zeros(len(nodes))
    children, values = np.full((len(nodes), 2), LEAF), np.zeros((len(nodes), kind.width))
    for index, node in enumerate(nodes):
        if isinstance(node, End):
            values[index] = node.row
        else:
            weights[index], thresholds[index] = node.split
            children[index], following = (following, following + 1), following + 2
    return Tree(weights, thresholds, children, values, kind)
