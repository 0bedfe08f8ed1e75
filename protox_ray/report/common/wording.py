"""Figures and users' names as text."""

import math
import re
from collections.abc import Sequence

from protox_ray.formats import Returns
from protox_ray.text import one_line

# A product is worked out from its factors as they are shown, so that a calculator agrees with it.
WEIGHT_DECIMALS = 3

# What is this small, beside 1 or beside the values that it came from, is left over from rounding.
ROUNDING = 1e-12

NAME_LENGTH = 60
_NO_BREAK = "\u00a0"


def amount(value: float, ci95: float | None = None) -> str:
    """`−101.7 ± 1.4`: two digits of the interval, or four of a value that has none."""
    value = 0.0 if abs(value) < ROUNDING else value
    if not ci95 or ci95 < ROUNDING or ci95 < 1e-9 * abs(value):  # less is only rounding
        text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"
        return _typeset(text if ci95 is None else f"{text} ± 0")
    decimals = max(_first_decimal(ci95) + 1, 0)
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
    return _typeset(f"{text} ± {_interval(100 * ci95, 1)}" if ci95 <= 1 else f"{text} ± >100")


def ratio(value: float, ci95: float | None = None) -> str:
    """`0.68 ± 0.03`, for R² and its like, with more digits where the interval needs them."""
    decimals = min(max(_first_decimal(ci95), 2), 4) if ci95 else 2
    text = f"{value:z.{decimals}f}"
    return _typeset(text if ci95 is None else f"{text} ± {_interval(ci95, decimals)}")


def _first_decimal(value: float) -> int:
    """The place of a number's first digit: 2 for 0.03."""
    return -math.floor(math.log10(value))


def _interval(ci95: float, decimals: int) -> str:
    """One that would round to nothing gets its first digit."""
    return f"{ci95:.{max(decimals, _first_decimal(ci95))}f}" if ci95 > ROUNDING else "0"


def one_in(rate: float) -> str:
    """`1 in 1,700`, to two digits. What is commoner than 1 in 2 is a percentage."""
    if rate > 0.5:
        return f"{math.ceil(100 * rate)}%"
    return f"1 in {float(f'{1 / rate:.2g}'):,g}" if rate > 1e-6 else "under 1 in a million"


def signed(value: float, decimals: int = WEIGHT_DECIMALS) -> str:
    return _typeset(f"{value:+z.{decimals}f}")


def returns(figures: Returns) -> str:
    return amount(figures.return_mean, figures.return_ci95)


def paired(who: str, lead: float, ci95: float | None) -> str:
    """How one policy's return compares with another's, episode by episode."""
    if not (lead or ci95):
        return "From the same starts, the two earn the same"
    side = "leads" if lead >= 0 else "trails"
    return f"From the same starts, {who} {side} by {amount(abs(lead), ci95)}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def shortened(name: str, length: int) -> str:
    """A user's name on one line of at most `length` characters."""
    text = one_line(name)
    return text if len(text) <= length else text[: length - 1] + "…"


def alike(groups: Sequence[Sequence[str]]) -> str:
    """Groups of actions that count as one."""
    return "; ".join(" = ".join(shortened(name, NAME_LENGTH) for name in group) for group in groups)


def numbered_rules(rules: Sequence[str], leaf_lines: Sequence[int]) -> list[str]:
    """With each leaf's number in the margin, as cautions and the diagram name it."""
    numbers = {line: f"leaf {number}" for number, line in enumerate(leaf_lines, 1)}
    width = max(map(len, numbers.values()), default=0)
    return [f"{numbers.get(line, ''):{width}}  {rule}" for line, rule in enumerate(rules)]


def terms(text: str) -> list[str]:
    """A rule or an action in the pieces between which a line may break: a sign keeps its term."""
    return re.split(r" (?=[-+>] )|(?<=,) ", text)


def _typeset(text: str) -> str:
    return text.replace("-", "−").replace(" ", _NO_BREAK)
