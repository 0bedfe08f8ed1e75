"""Rounding a tree's numbers to few digits, and printing them exactly."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

MAX_DIGITS = 9
# Where no play checks it, rounding a number may move its sum by this share of the sum's spread.
SLACK = 0.003


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def roundings(value: float) -> Iterator[float]:
    """From the roughest, which is zero, to the finest."""
    yield 0.0
    yield from (rounded(value, digits) for digits in range(1, MAX_DIGITS + 1))


def number(value: float) -> str:
    """The shortest text that reads back as exactly `value`."""
    return repr(float(value) + 0.0).removesuffix(".0")


def is_plain(weights: ArrayLike) -> bool:
    """Whether a sum is one feature by itself, or its negative."""
    return bool(np.count_nonzero(weights) == 1 == np.abs(weights).sum())


def past_float32(threshold: float) -> float:
    """The least threshold that neither this number is over, nor its float32.

    A float32 0.4 is 0.400000006, which is over 0.4. Whoever writes `x > 0.4` doesn't mean that.
    """
    with np.errstate(over="ignore"):
        single = float(np.float32(threshold))
    return single if threshold < single < np.inf else threshold


def as_written(threshold: float) -> float:
    """The number that `past_float32` made this threshold from, or else itself."""
    with np.errstate(over="ignore"):
        short = float(str(np.float32(threshold)))
    return short if past_float32(short) == threshold else threshold


def roughest(value: float, slack: float) -> float:
    """`value` with as few digits as keep it within `slack`."""
    return next((rough for rough in roundings(value) if abs(rough - value) <= slack), value)


def roughest_weights(weights: np.ndarray, spreads: np.ndarray, slack: float) -> np.ndarray:
    """Each with as few digits as move its term by `slack`, for a feature of that spread."""
    rough = weights.copy()
    for column in np.flatnonzero(weights):
        rough[column] = roughest(weights[column], slack / (spreads[column] or 1e-300))
    return rough


def linear_sum(terms: list[tuple[float, str]], times: str) -> str:
    """`[(1, "v"), (-0.5, "x")]` as `v - 0.5·x`; terms with no weight are left out."""
    text = ""
    for weight, name in terms:
        if weight:
            sign = (" - " if weight < 0 else " + ") if text else "-" * int(weight < 0)
            text += sign + (name if abs(weight) == 1 else f"{number(abs(weight))}{times}{name}")
    return text or "0"


def with_offset(text: str, offset: float) -> str:
    """A `linear_sum` with a number added."""
    if text == "0":
        return number(offset)
    return f"{text} {'-' if offset < 0 else '+'} {number(abs(offset))}" if offset else text
