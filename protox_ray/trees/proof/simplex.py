"""Whether inequalities have a common point, with no rounding and no tolerance.

This is the simplex method of Dutertre and de Moura, "A Fast Linear-Arithmetic Solver for DPLL(T)"
(2006). `x < c` is taken as `x ≤ c − δ` for a δ that is as small as need be, so each value is a
pair: a number and a multiple of δ. Pairs compare as tuples do.
"""

from collections.abc import Sequence
from fractions import Fraction

from protox_ray.trees.proof.linear import Inequality, Linear, Point, plus

Value = tuple[Fraction, Fraction]


def common_point(inequalities: Sequence[Inequality], start: Point) -> dict[int, Fraction] | None:
    """A point that meets them all, if there is one. `start` has a guess for each variable."""
    if not all(each.admits(0) for each in inequalities if not each.terms):
        return None
    lower: dict[int, Value] = {}
    upper: dict[int, Value] = {}
    # Each sum of several terms is a new variable. `basic` has those that follow from the others.
    basic: dict[int, Linear] = {}
    for name, each in enumerate(inequalities, start=max(start, default=0) + 1):
        weight = Fraction(1)
        if len(each.terms) == 1:
            ((name, weight),) = each.terms
        elif each.terms:
            basic[name] = dict(each.terms)
        bound = each.limit / weight, -each.strict / weight
        side, tighter = (upper, min) if weight > 0 else (lower, max)
        side[name] = tighter(bound, side.get(name, bound))
    if any(lower[name] > upper[name] for name in lower.keys() & upper.keys()):
        return None

    def clipped(name: int, value: Value) -> Value:
        value = max(value, lower.get(name, value))
        return min(value, upper.get(name, value))

    free = {name: clipped(name, (guess, Fraction(0))) for name, guess in start.items()}
    # Always taking the variable with the lowest number (Bland's rule) ensures that this ends.
    while True:
        values = {name: _value(row, free) for name, row in basic.items()}
        leaving = min(
            (n for n, value in values.items() if clipped(n, value) != value), default=None
        )
        if leaving is None:
            return _concrete({name: (free | values)[name] for name in start}, inequalities)
        target = clipped(leaving, values[leaving])
        rises = target > values[leaving]
        movable = (
            name
            for name, weight in basic[leaving].items()
            if free[name] != (upper if (weight > 0) == rises else lower).get(name)
        )
        if (entering := min(movable, default=None)) is None:
            return None
        _pivot(basic, leaving, entering)
        del free[entering]
        free[leaving] = target


def _value(row: Linear, free: dict[int, Value]) -> Value:
    number = sum((weight * free[name][0] for name, weight in row.items()), Fraction(0))
    deltas = (weight * free[name][1] for name, weight in row.items() if free[name][1])
    return number, sum(deltas, Fraction(0))


def _pivot(basic: dict[int, Linear], leaving: int, entering: int) -> None:
    """Solve the row of `leaving` for `entering`, and put that into the other rows."""
    row = basic.pop(leaving)
    weight = row.pop(entering)
    solved = plus({leaving: 1 / weight}, row, -1 / weight)
    for name, other in basic.items():
        if factor := other.pop(entering, 0):
            basic[name] = plus(other, solved, factor)
    basic[entering] = solved


def _concrete(values: dict[int, Value], inequalities: Sequence[Inequality]) -> dict[int, Fraction]:
    """With δ as a power of two, which keeps the point's numbers floats where it can."""
    delta = Fraction(1)
    while True:
        point = {name: number + deltas * delta for name, (number, deltas) in values.items()}
        if all(each.holds(point) for each in inequalities):
            return point
        delta /= 4
