"""Linear expressions and inequalities, in exact arithmetic. Every float is a fraction."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from protox_ray.requirements.formulas import Order
from protox_ray.trees.model.tree import Split

# The weight of each variable, by its number, and of `ONE`, which is always 1.
Linear = dict[int, Fraction]
Terms = tuple[tuple[int, Fraction], ...]
Point = Mapping[int, Fraction]

ONE = -1
# A float holds the product of such a weight and a float32, or a count, with no rounding.
SHORT = 2**20


class Inequality(NamedTuple):
    """`Σ weight·variable ≤ limit`, or `<` if it is strict. Its terms are in order."""

    terms: Terms
    limit: Fraction
    strict: bool = False

    @classmethod
    def of(cls, left: Linear, order: Order, right: float | Fraction = 0) -> "Inequality":
        sign = 1 if order in ("<", "<=") else -1
        terms = tuple((v, sign * weight) for v, weight in sorted(left.items()) if v != ONE)
        return cls(terms, sign * (Fraction(right) - left.get(ONE, 0)), order in ("<", ">"))

    @classmethod
    def under(cls, split: Split) -> "Inequality":
        """What holds of the states that go below a split."""
        return cls.of(weighted_sum(split.weights), "<=", split.threshold)

    @property
    def variables(self) -> list[int]:
        return [variable for variable, _ in self.terms]

    @property
    def has_short_weights(self) -> bool:
        return all(is_short(weight) for _, weight in self.terms)

    def negated(self) -> "Inequality":
        return Inequality(tuple((v, -w) for v, w in self.terms), -self.limit, not self.strict)

    def admits(self, total: Fraction | int) -> bool:
        return total < self.limit if self.strict else total <= self.limit

    def holds(self, point: Point) -> bool:
        return self.admits(sum(weight * point[variable] for variable, weight in self.terms))

    def given(self, fixed: Point) -> "Inequality":
        """With the `fixed` variables put in."""
        known = sum(weight * fixed[v] for v, weight in self.terms if v in fixed)
        terms = tuple(term for term in self.terms if term[0] not in fixed)
        return Inequality(terms, self.limit - known, self.strict)


def is_short(number: Fraction) -> bool:
    return SHORT % number.denominator == 0 and abs(number.numerator) <= SHORT


def constant(value: float | Fraction) -> Linear:
    return {ONE: Fraction(value)} if value else {}


def variable(number: int) -> Linear:
    return {number: Fraction(1)}


def weighted_sum(weights: np.ndarray, offset: float = 0.0) -> Linear:
    columns = np.flatnonzero(weights).tolist()
    return {column: Fraction(weights[column]) for column in columns} | constant(offset)


def plus(first: Linear, second: Linear, factor: Fraction | int = 1) -> Linear:
    """`first + factor·second`, without the terms that cancel."""
    total = first | {v: first.get(v, 0) + factor * weight for v, weight in second.items()}
    return {v: weight for v, weight in total.items() if weight}


def equal(left: Linear, right: float | Fraction) -> tuple[Inequality, Inequality]:
    return Inequality.of(left, "<=", right), Inequality.of(left, ">=", right)
