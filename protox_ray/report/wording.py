"""Figures and users' names as text."""

import math
from collections.abc import Mapping
from typing import Any

from protox_ray.trees.rules import one_line

_NO_BREAK = "\u00a0"


def amount(value: float, ci95: float | None = None) -> str:
    """`−101.7 ± 1.4`: two digits of the interval, or four of a value that has none."""
    if not ci95:
        text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"
        return _typeset(text if ci95 is None else f"{text} ± 0")
    decimals = min(max(1 - math.floor(math.log10(ci95)), 0), 6)
    return _typeset(f"{value:z,.{decimals}f} ± {ci95:,.{decimals}f}")


def rough(value: float) -> str:
    """To three digits."""
    return amount(float(f"{value:.3g}"))


def share(value: float, ci95: float | None = None) -> str:
    """`92.6% ± 0.8`, the interval in points. Only all is 100%, and only none is 0%."""
    text = f"{value:.1%}".replace(".0%", "%") if value in (0, 1) else f"{value:.1%}"
    text = {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)
    if ci95 is None:
        return text
    return _typeset(f"{text} ± {100 * ci95:.1f}" if ci95 <= 1 else f"{text} ± >100")


def ratio(value: float, ci95: float | None = None) -> str:
    """`0.68 ± 0.03`, for R² and its like."""
    return _typeset(f"{value:z.2f}" + ("" if ci95 is None else f" ± {ci95:.2f}"))


def one_in(rate: float) -> str:
    """`1 in 1,700`, to two digits."""
    return f"1 in {float(f'{1 / rate:.2g}'):,g}" if rate > 1e-6 else "under 1 in a million"


def signed(value: float, decimals: int = 3) -> str:
    return _typeset(f"{value:+z.{decimals}f}")


def returns(figures: Mapping[str, Any]) -> str:
    return amount(figures["return_mean"], figures["return_ci95"])


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shortened(name: str, length: int) -> str:
    """A user's name on one line of at most `length` characters."""
    text = one_line(name)
    return text if len(text) <= length else text[: length - 1] + "…"


def _typeset(text: str) -> str:
    return text.replace("-", "−").replace(" ", _NO_BREAK)
