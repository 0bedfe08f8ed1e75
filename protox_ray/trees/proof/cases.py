"""A condition as linear inequalities: each way in which it can hold is one region."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from protox_ray.requirements.formulas import (
    MIRRORED,
    OPPOSITE,
    ORDERS,
    And,
    Arithmetic,
    Comparison,
    Formula,
    Not,
    Or,
    Order,
    Reading,
    Term,
    Unary,
)
from protox_ray.trees.proof.linear import ONE, Inequality, Linear, constant, plus, variable
from protox_ray.trees.proof.space import Region, StateSpace


class Output(NamedTuple):
    """One part of an action: a linear function of the variables, clipped to its bounds."""

    value: Linear
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class Cases:
    """Splits formulas into regions, given the `action`'s parts by their positions."""

    space: StateSpace
    action: Mapping[int, Output]

    def of(self, formula: Formula, region: Region, holds: bool = True) -> Iterator[Region]:
        """Regions that together make up the part of `region` where the formula `holds`, or not."""
        match formula:
            case Not(part):
                yield from self.of(part, region, not holds)
            case And(parts) | Or(parts) if isinstance(formula, And) == holds:
                yield from self._all(parts, region, holds)
            case And(parts) | Or(parts):
                for part in parts:
                    yield from self.of(part, region, holds)
            case Comparison(left, order, right):
                order = order if holds else OPPOSITE[order]
                if lone := formula.lone_reading:
                    limit = formula.limit_in(np.float32 if lone.float32 else np.float64)
                    yield from self._against(left, order, limit, region)
                else:
                    for piece, gap in self._pieces(Arithmetic(left, (("-", right),)), region):
                        yield from self._where(piece, Inequality.of(gap, order))

    def _all(self, parts: tuple[Formula, ...], region: Region, holds: bool) -> Iterator[Region]:
        if not parts:
            yield region
            return
        for narrower in self.of(parts[0], region, holds):
            yield from self._all(parts[1:], narrower, holds)

    def _against(self, term: Term, order: Order, limit: float, region: Region) -> Iterator[Region]:
        """A lone reading against a constant, which takes no cases for its sign or its clipping."""
        match term:
            case Unary("-", inner):
                yield from self._against(inner, MIRRORED[order], -limit, region)
            case Unary(_, inner) if order in (">", ">="):
                yield from self._against(inner, order, limit, region)
                yield from self._against(inner, MIRRORED[order], -limit, region)
            case Unary(_, inner):
                for part in self._against(inner, order, limit, region):
                    yield from self._against(inner, MIRRORED[order], -limit, part)
            case Reading():
                value, low, high = self._output(term)
                at_ends = [ORDERS[order](end, limit) for end in (low, high)]
                if all(at_ends):
                    yield region
                elif any(at_ends):
                    yield from self._where(region, Inequality.of(value, order, limit))

    def _pieces(self, term: Term, region: Region) -> Iterator[tuple[Region, Linear]]:
        """The parts of `region` in which a term is linear, each with what it is there."""
        match term:
            case float():
                yield region, constant(term)
            case Reading():
                yield from self._clipped(self._output(term), region)
            case Unary(function, inner):
                for part, value in self._pieces(inner, region):
                    negative = plus({}, value, -1)
                    if function == "-":
                        yield part, negative
                        continue
                    yield from ((r, value) for r in self._where(part, Inequality.of(value, ">=")))
                    yield from ((r, negative) for r in self._where(part, Inequality.of(value, "<")))
            case Arithmetic(first, rest):
                # Not by recursion, since a sum may have hundreds of terms.
                pending = [(0, piece) for piece in self._pieces(first, region)]
                while pending:
                    done, (part, value) = pending.pop()
                    if done == len(rest):
                        yield part, value
                        continue
                    operation, other = rest[done]
                    for smaller, operand in self._pieces(other, part):
                        pending.append((done + 1, (smaller, _apply(operation, value, operand))))

    def _clipped(self, output: Output, region: Region) -> Iterator[tuple[Region, Linear]]:
        value, low, high = output
        ends = [(Inequality.of(value, ">", high), high)] if high < np.inf else []
        ends += [(Inequality.of(value, "<", low), low)] if low > -np.inf else []
        yield from ((r, value) for r in self._where(region, *(past.negated() for past, _ in ends)))
        for past, end in ends:
            yield from ((r, constant(end)) for r in self._where(region, past))

    def _output(self, reading: Reading) -> Output:
        assert isinstance(reading.key, int)
        if reading.source == "actions":
            return self.action[reading.key]
        return Output(variable(int(self.space.true[reading.key])))

    def _where(self, region: Region, *inequalities: Inequality) -> Iterator[Region]:
        if (narrower := self.space.narrowed(region, inequalities)) is not None:
            yield narrower


def _apply(operation: str, left: Linear, right: Linear) -> Linear:
    """A product has a constant for one of its factors, and a quotient for its divisor."""
    if operation in "+-":
        return plus(left, right, 1 if operation == "+" else -1)
    if right.keys() - {ONE}:
        left, right = right, left
    factor = right.get(ONE, Fraction(0))
    return plus({}, left, factor if operation == "*" else 1 / factor)


def is_linear(term: Term) -> bool:
    """Whether it is, but for `abs`. Constant terms have already been worked out to floats."""
    if isinstance(term, Unary):
        return is_linear(term.term)
    if not isinstance(term, Arithmetic):
        return True
    varies = not isinstance(term.first, float)
    for operation, other in term.rest:
        if not isinstance(other, float):
            if operation == "/" or (operation == "*" and varies) or not is_linear(other):
                return False
            varies = True
    return is_linear(term.first)
