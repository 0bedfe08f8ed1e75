"""Conditions, and the steps that meet them.

A step may leave a test open in three ways, and none of them lets a rule pass by accident:

- A number is NaN. The test goes whichever way is worse for the rule.
- The info lacks the key, as many do until the event. The test is false, and `check_seen` refuses
  a key that no step had.
- The value doesn't exist there: the action in a last state, or the return before the end. The row
  meets the condition only if it would whatever that test said.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from protox_ray.errors import ProtoxError
from protox_ray.requirements.formulas import (
    OPERATIONS,
    ORDERS,
    And,
    Arithmetic,
    Comparison,
    Flag,
    Formula,
    Not,
    Or,
    Reading,
    Term,
    Test,
    Unary,
    WordTest,
    readings_in,
    tests_in,
)
from protox_ray.requirements.meaning import formula_of
from protox_ray.requirements.names import Names, listed, nearest
from protox_ray.requirements.steps import Steps
from protox_ray.requirements.syntax import parse, reading

# Pairs of a reading's name and a word that it held. The empty word stands for any value at all.
SeenWords = set[tuple[str, str]]

# A word that never came is taken for a slip if one that did is this like it.
LIKENESS = 0.8
WORDS_KEPT = 100
_UNTRUE_WORDS = ("", "0", "false", "no")


@dataclass(frozen=True)
class Condition:
    """Something that is true or false of a step."""

    text: str
    formula: Formula

    def __str__(self) -> str:
        return self.text

    @cached_property
    def readings(self) -> tuple[Reading, ...]:
        return tuple(dict.fromkeys(r for test in tests_in(self.formula) for r in readings_in(test)))

    @cached_property
    def sources(self) -> frozenset[str]:
        """The fields of `Steps` that it reads."""
        return frozenset(reading.source for reading in self.readings)

    @cached_property
    def info_keys(self) -> tuple[str, ...]:
        return tuple(str(reading.key) for reading in self.readings if reading.source == "info")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(reading.name for reading in self.readings if reading.source == "columns")

    def negated(self) -> "Condition":
        return Condition(f"not ({self.text})", Not(self.formula))

    def met(self, steps: Steps, *, if_nan: bool = True, open_gaps: bool = False) -> np.ndarray:
        """Which rows meet it, (rows,). Those that a NaN leaves open are `if_nan`.

        Args:
            open_gaps: Whether an absent number leaves a comparison open too, as a NaN does.
        """
        with np.errstate(all="ignore"):
            return _truth(self.formula, steps, if_nan, if_unknown=False, open_gaps=open_gaps)

    def nearness(self, steps: Steps) -> np.ndarray:
        """How near each row is to meeting it, (rows,): over 0 where it does, in its own units.

        It is −∞ where no number tells, as for a flag that is false.
        """
        with np.errstate(all="ignore"):
            return _nearness(self.formula, steps, 1)

    def seen(self, steps: Steps) -> SeenWords:
        """What `check_seen` needs of these steps. Join that of many batches with `|`."""
        seen: SeenWords = set()
        for test in () if steps.are_last_states else tests_in(self.formula):
            if isinstance(test, WordTest):
                words = set(np.unique(_words(np.ma.compressed(steps.read(test.reading)))).tolist())
                kept = {*sorted(words)[:WORDS_KEPT], *words & {_normal(test.word)}}
                seen |= {(test.reading.name, word) for word in kept}
            for each in readings_in(test):
                if each.source == "info" and np.ma.count(steps.read(each)):
                    seen.add((each.name, ""))
        return seen

    def check_seen(self, seen: SeenWords, keys: Iterable[str] = ()) -> list[str]:
        """Refuse a key that no step had, or a misspelt word. Gives cautions on other absent words.

        Args:
            keys: Those that the info did have, to suggest.
        """
        with reading("condition", self.text):
            for key in self.info_keys:
                if (f"info.{key}", "") not in seen:
                    had = sorted(set(map(str, keys)))
                    hint = f"It had {listed(had)}." if had else "It was always empty."
                    hint += f" {nearest(key, had)}" if get_close_matches(key, had) else ""
                    raise ProtoxError(f"No step's info had the key {key!r}. {hint}")
            tests = (t for t in tests_in(self.formula) if isinstance(t, WordTest) and not t.quoted)
            return [caution for test in tests if (caution := _check_word(test, seen))]


def read_condition(text: str, names: Names) -> Condition:
    with reading("condition", text) as bare:
        return Condition(bare, formula_of(parse(bare), names))


def check_condition(text: str) -> str:
    """`text`, if it is well formed. Its names aren't looked up."""
    with reading("condition", text) as bare:
        parse(bare)
    return text


def _check_word(test: WordTest, seen: SeenWords) -> str | None:
    name, word = test.reading.name, _normal(test.word)
    words = sorted(held for holder, held in seen if holder == name and held)
    if word in words:
        return None
    if close := get_close_matches(word, words, n=1, cutoff=LIKENESS):
        raise ProtoxError(
            f"{name} is never {test.word!r}. Did you mean {close[0]!r}? If not, put it in quotes."
        )
    if words and all(map(_is_number, words)):
        raise ProtoxError(f"{name} holds numbers, and nothing is called {test.word!r}.")
    return f"{name} was never {test.word}" + (f", only {listed(words)}." if words else ".")


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return word in ("true", "false")
    return True


def _truth(
    formula: Formula, steps: Steps, if_nan: bool, if_unknown: bool, open_gaps: bool = False
) -> np.ndarray:
    match formula:
        case Not(part):
            return ~_truth(part, steps, not if_nan, not if_unknown, open_gaps)
        case And(parts) | Or(parts):
            joined = np.logical_and if isinstance(formula, And) else np.logical_or
            return joined.reduce(
                [_truth(part, steps, if_nan, if_unknown, open_gaps) for part in parts]
            )
    readings = set(readings_in(formula))
    known = np.logical_and.reduce([steps.known(each) for each in readings])
    if not known.any():
        return np.full(len(steps), if_unknown)
    truth = _tested(formula, steps, if_nan)
    for each in readings:
        if np.ma.is_masked(values := steps.read(each)):
            absent = np.ma.getmaskarray(values).reshape(len(steps), -1).all(axis=1)
            truth = np.where(
                absent, open_gaps and if_nan and isinstance(formula, Comparison), truth
            )
    return np.where(known, truth, if_unknown)


def _nearness(formula: Formula, steps: Steps, sign: int) -> np.ndarray:
    """The robustness of signal temporal logic. With a `sign` of −1, that of the negation."""
    match formula:
        case Not(part):
            return _nearness(part, steps, -sign)
        case And(parts) | Or(parts):
            joined = np.minimum if isinstance(formula, And) == (sign > 0) else np.maximum
            return joined.reduce([_nearness(part, steps, sign) for part in parts])
    is_met = _truth(formula if sign > 0 else Not(formula), steps, True, if_unknown=False)
    told = np.where(is_met, np.inf, -np.inf)
    readings = set(readings_in(formula))
    known = np.logical_and.reduce([steps.known(each) for each in readings])
    is_flag = any(each.source in ("terminated", "truncated") for each in readings)
    if is_flag or not (isinstance(formula, Comparison) and known.any()):
        return told
    for each in readings:
        known &= ~np.ma.getmaskarray(steps.read(each)).reshape(len(steps), -1).all(axis=1)
    gap = np.subtract(_value(formula.left, steps), _value(formula.right, steps))
    return np.where(known & ~np.isnan(gap), gap * (sign if ">" in formula.order else -sign), told)


def _tested(test: Test, steps: Steps, if_nan: bool) -> np.ndarray:
    if isinstance(test, Comparison):
        left, right = _value(test.left, steps), _value(test.right, steps)
        if lone := test.lone_reading:
            dtype = np.float32 if lone.float32 else steps.read(lone).dtype.type
            right = test.limit_in(dtype) if dtype in (np.float16, np.float32) else right
        return np.where(np.isnan(left) | np.isnan(right), if_nan, ORDERS[test.order](left, right))
    values = np.ma.getdata(steps.read(test.reading))
    if isinstance(test, WordTest):
        return (_words(_one_each(values, test.reading)) == _normal(test.word)) == test.equal
    assert isinstance(test, Flag)
    if test.reading.source == "columns" and values.dtype.kind not in "biuf":
        return ~np.isin(_words(values), _UNTRUE_WORDS)
    flags = np.where(values != values, if_nan, values.astype(bool))  # only NaN isn't itself
    return np.asarray(flags.any(axis=tuple(range(1, flags.ndim))))


def _value(term: Term, steps: Steps) -> np.ndarray | float:
    match term:
        case Reading():
            return _numbers(steps.read(term), term)
        case Unary(function, inner):
            return (np.abs if function == "abs" else np.negative)(_value(inner, steps))
        case Arithmetic(first, rest):
            value = _value(first, steps)
            for operation, other in rest:
                value = OPERATIONS[operation](value, _value(other, steps))
            return value
    return term


def _numbers(values: np.ndarray, reading: Reading) -> np.ndarray:
    try:
        return _one_each(np.ma.getdata(values), reading).astype(np.float64)
    except (TypeError, ValueError):
        raise _not_a_number(reading) from None


def _one_each(values: np.ndarray, reading: Reading) -> np.ndarray:
    if values.size != len(values):
        raise _not_a_number(reading)
    return values.ravel()


def _not_a_number(reading: Reading) -> ProtoxError:
    return ProtoxError(
        f"{reading.name} isn't one number in every step, so it can't be compared as one. "
        f"For one of several numbers, write {reading.name}[0]; for a word, {reading.name} == WORD."
    )


def _words(values: np.ndarray) -> np.ndarray:
    """As in tables, letter case, spare spaces and the Unicode form make no difference."""
    distinct, places = np.unique(values.astype(str), return_inverse=True)
    return np.array([_normal(word) for word in distinct.tolist()], str)[places]


def _normal(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).casefold().split())
