"""Rounding a tree's numbers to few digits, and printing them exactly."""

from collections.abc import Iterator

MAX_DIGITS = 9


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def roundings(value: float) -> Iterator[float]:
    """From the roughest, which is zero, to the finest."""
    yield 0.0
    yield from (rounded(value, digits) for digits in range(1, MAX_DIGITS + 1))


def number(value: float) -> str:
    """The shortest text that reads back as exactly `value`."""
    return repr(float(value) + 0.0).removesuffix(".0")
