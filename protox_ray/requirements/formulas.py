"""What a condition means: terms, which are numbers, and formulas, which are true or false."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Order = Literal["<", "<=", ">", ">="]
Source = Literal[
    "states", "observations", "actions", "step", "reward", "terminated", "truncated", "total",
    "info", "columns",
]  # fmt: skip

ORDERS: dict[Order, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MIRRORED: dict[Order, Order] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
OPPOSITE: dict[Order, Order] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@dataclass(frozen=True)
class Reading:
    """A value of a step.

    Attributes:
        source: The field of `Steps` that holds it.
        key: Its column or key there, if that field has several.
        float32: Whether it has that precision, even in an array of a wider type.
    """

    name: str
    source: Source
    key: int | str | None = None
    float32: bool = False


@dataclass(frozen=True)
class Unary:
    function: Literal["abs", "-"]
    term: "Term"


@dataclass(frozen=True)
class Arithmetic:
    """`first`, and then each of `OPERATIONS` in turn, in float64."""

    first: "Term"
    rest: tuple[tuple[str, "Term"], ...]


Term = float | Reading | Unary | Arithmetic


@dataclass(frozen=True)
class Comparison:
    """If a side is a constant, it is the right one."""

    left: Term
    order: Order
    right: Term

    @property
    def lone_reading(self) -> Reading | None:
        """The reading that is compared with a constant, where no arithmetic is done on it."""
        term = self.left
        while isinstance(term, Unary):
            term = term.term
        return term if isinstance(term, Reading) and isinstance(self.right, float) else None

    def limit_in(self, precision: type[np.floating]) -> float:
        """The constant for a reading of that precision, in which 0.4 is 0.4000000059….

        Such a reading is neither more nor less than 0.4, here as in NumPy.
        """
        assert isinstance(self.right, float)
        if abs(self.right) > float(np.finfo(precision).max):
            return self.right
        outer = max if self.order in (">", "<=") else min
        return outer(self.right, float(precision(self.right)))


@dataclass(frozen=True)
class Flag:
    """That a value of the info or of a log is true, whatever its type."""

    reading: Reading


@dataclass(frozen=True)
class WordTest:
    """That a value of the info or of a log is, or isn't, a word.

    Attributes:
        quoted: The user put it in quotes, and so vouches for its spelling.
    """

    reading: Reading
    word: str
    equal: bool
    quoted: bool


@dataclass(frozen=True)
class Not:
    part: "Formula"


@dataclass(frozen=True)
class And:
    parts: tuple["Formula", ...]


@dataclass(frozen=True)
class Or:
    parts: tuple["Formula", ...]


Test = Comparison | Flag | WordTest
Formula = Test | Not | And | Or


def tests_in(formula: Formula) -> Iterator[Test]:
    if isinstance(formula, And | Or):
        for part in formula.parts:
            yield from tests_in(part)
    elif isinstance(formula, Not):
        yield from tests_in(formula.part)
    else:
        yield formula


def readings_in(part: Test | Term) -> Iterator[Reading]:
    inner: tuple[Term, ...] = ()
    match part:
        case Reading():
            yield part
        case Flag(term) | WordTest(term) | Unary(_, term):
            inner = (term,)
        case Comparison(left, _, right):
            inner = left, right
        case Arithmetic(first, rest):
            inner = first, *(term for _, term in rest)
    for term in inner:
        yield from readings_in(term)
