"""Sine and cosine for the compiled step functions, which spend most of their time on them."""

import math
from collections.abc import Callable

import numpy as np
from numba.extending import overload

# π/2 in two parts. The first has 33 bits, so that its multiples are exact.
_QUARTER_HIGH, _QUARTER_LOW = 1.5707963267341256, 6.077100506506192e-11
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(1, 8)))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in reversed(range(1, 9)))


def sincos(angle: float) -> tuple[float, float]:
    """The C library's in Python; compiled, a series that is within 1e-15 of it."""
    return math.sin(angle), math.cos(angle)


@overload(sincos, strict=False, jit_options={"forceinline": True, "fastmath": {"contract"}})
def _compiled(angle: float) -> Callable[[float], tuple[float, float]]:
    def series(angle: float) -> tuple[float, float]:
        quarters = np.rint(angle * (2 / math.pi))
        rest = (angle - quarters * _QUARTER_HIGH) - quarters * _QUARTER_LOW
        square, odd, even = rest * rest, 0.0, 0.0
        for coefficient in _SINE:
            odd = odd * square + coefficient
        for coefficient in _COSINE:
            even = even * square + coefficient
        sine, cosine = rest + rest * square * odd, 1 + square * even
        # Turn by the whole quarters. With no branch and no integer, a loop can be vectorised.
        halves = np.floor(quarters / 2)
        swap, sign = quarters - 2 * halves, 1 - 2 * (halves - 2 * np.floor(halves / 2))
        keep = 1 - swap
        return sign * (sine * keep + cosine * swap), sign * (cosine * keep - sine * swap)

    return series
