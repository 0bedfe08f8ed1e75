"""From a condition's syntax to its formula: each name is looked up, and each word checked."""

import ast
import math
from dataclasses import dataclass
from itertools import pairwise

from protox_ray.errors import ProtoxError
from protox_ray.requirements.formulas import (
    MIRRORED,
    OPERATIONS,
    And,
    Arithmetic,
    Comparison,
    Flag,
    Formula,
    Not,
    Or,
    Order,
    Reading,
    Term,
    Unary,
    WordTest,
)
from protox_ray.requirements.names import Meaning, Names, listed, nearest
from protox_ray.requirements.syntax import LISTS, Name, Syntax, chain

_ORDERS: dict[type, Order] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPERATIONS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_TRUTHS = {"True": 1.0, "true": 1.0, "False": 0.0, "false": 0.0}


def formula_of(syntax: Syntax, names: Names) -> Formula:
    return _Translation(syntax.names, names).formula(syntax.root)


@dataclass(frozen=True)
class _Translation:
    placeholders: dict[str, Name]
    names: Names

    def formula(self, node: ast.expr) -> Formula:
        match node:
            case ast.BoolOp(op, values):
                return (And if isinstance(op, ast.And) else Or)(tuple(map(self.formula, values)))
            case ast.UnaryOp(ast.Not(), operand):
                return Not(self.formula(operand))
            case ast.Compare(left, ops, others):
                pairs = zip(ops, pairwise([left, *others]), strict=True)
                return And(tuple(self._comparison(op, *sides) for op, sides in pairs))
            case ast.Name(placeholder):
                return self._flag(self.placeholders[placeholder])
        raise ProtoxError("A number or a word is neither true nor false. Compare it with a name.")

    def _flag(self, name: Name) -> Formula:
        meaning = self.names.find(name)
        if meaning is None:
            raise self.names.unknown(name)
        if meaning.values and set(meaning.values.values()) != {0, 1}:
            raise ProtoxError(f"Compare {name.text} with one of {listed([*meaning.values])}.")
        if meaning.values and (truths := _truths_among(meaning.values)):
            return _equality(meaning.term, truths[1.0], equal=True)
        if isinstance(meaning.term, Reading) and meaning.term.source in ("info", "columns"):
            return Flag(meaning.term)
        return _equality(meaning.term, 0.0, equal=False)

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Formula:
        if type(op) in _ORDERS:
            return _ordered(self._term(left), _ORDERS[type(op)], self._term(right))
        equal = isinstance(op, ast.Eq | ast.Is | ast.In)
        if not isinstance(op, ast.In | ast.NotIn):
            return self._sameness(left, right, equal)
        members = right.elts if isinstance(right, LISTS) else [right]
        if not members:
            raise ProtoxError("After `in` comes a list that isn't empty, such as (left, right).")
        return (Or if equal else And)(tuple(self._sameness(left, m, equal) for m in members))

    def _sameness(self, left: ast.expr, right: ast.expr, equal: bool) -> Formula:
        """Beside a choice, a name is first looked for among that choice's words."""
        for subject, other in ((left, right), (right, left)):
            name, word = self._name(subject), self._name(other)
            meaning = name and self.names.find(name)
            if name and meaning and meaning.values:
                value = self._value(name, meaning, other)
                if meaning.marks and isinstance(value, float):
                    return Comparison(meaning.marks[value], ">" if equal else "<=", 0.0)
                return _equality(meaning.term, value, equal)
            if meaning and meaning.any_word and word and self._is_word(word):
                assert isinstance(meaning.term, Reading)
                return WordTest(meaning.term, word.text, equal, word.is_word)
        return _equality(self._term(left), self._term(right), equal)

    def _is_word(self, name: Name) -> bool:
        return name.is_word or not (name.text in _TRUTHS or self.names.find(name))

    def _value(self, choice: Name, meaning: Meaning, node: ast.expr) -> Term:
        assert meaning.values is not None
        words, name = meaning.values, self._name(node)
        if name and name.text in words:
            return words[name.text]
        if name and name.text in _TRUTHS and (truths := _truths_among(words)):
            return truths[_TRUTHS[name.text]]
        if name and self._is_word(name):
            raise ProtoxError(
                f"{choice.text} is never {name.text!r}. {nearest(name.text, [*words])}"
            )
        value = self._term(node)
        if isinstance(value, float) and value not in words.values():
            raise ProtoxError(f"{choice.text} is never {value:g}. It is one of {listed([*words])}.")
        return value

    def _name(self, node: ast.expr) -> Name | None:
        return self.placeholders[node.id] if isinstance(node, ast.Name) else None

    def _term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value):
                return _finite(float(str(value)))  # through text, so a huge integer is infinite
            case ast.Name(placeholder):
                return self._number(self.placeholders[placeholder])
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._term(operand)
            case ast.UnaryOp(ast.USub(), operand):
                term = self._term(operand)
                return -term if isinstance(term, float) else Unary("-", term)
            case ast.Call(_, [operand]):
                term = self._term(operand)
                return abs(term) if isinstance(term, float) else Unary("abs", term)
            case ast.BinOp():
                first, rest = chain(node)
                operations = [(_OPERATIONS[type(op)], self._term(term)) for op, term in rest]
                return _arithmetic(self._term(first), operations)
        raise ProtoxError("It has a list or a test where a number belongs.")

    def _number(self, name: Name) -> Term:
        meaning = self.names.find(name)
        if meaning is None and not name.quote and name.text in _TRUTHS:
            return _TRUTHS[name.text]
        if meaning is None:
            raise self.names.unknown(name)
        if self.names.columns.get(name.text):
            raise ProtoxError(f"{name.text} holds words. Compare it with a word, by == or in.")
        return meaning.term


def _truths_among(values: dict[str, float]) -> dict[float, float] | None:
    """For a choice between words such as yes and no, the numbers of true and of false."""
    by_word = {word.lower(): value for word, value in values.items()}
    for yes, no in (("true", "false"), ("yes", "no")):
        if by_word.keys() == {yes, no}:
            return {1.0: by_word[yes], 0.0: by_word[no]}
    return None


def _arithmetic(first: Term, rest: list[tuple[str, Term]]) -> Term:
    """Constants at the start are worked out now, so that `10 / 100` is just like `0.1`."""
    if ("/", 0.0) in rest:
        raise ProtoxError("It divides by zero.")
    while rest and isinstance(first, float) and isinstance(rest[0][1], float):
        operation, term = rest.pop(0)
        first = _finite(OPERATIONS[operation](first, term))
    return Arithmetic(first, tuple(rest)) if rest else first


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ProtoxError("It has a number that is too large to work with.")
    return value


def _ordered(left: Term, order: Order, right: Term) -> Comparison:
    if not isinstance(left, float):
        return Comparison(left, order, right)
    if isinstance(right, float):
        raise ProtoxError("It compares two constants. Name a feature or an action.")
    return Comparison(right, MIRRORED[order], left)


def _equality(left: Term, right: Term, equal: bool) -> Formula:
    if equal:
        return And((_ordered(left, ">=", right), _ordered(left, "<=", right)))
    return Or((_ordered(left, "<", right), _ordered(left, ">", right)))
