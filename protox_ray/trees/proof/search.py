"""Finding a real state in a region, or showing that the region is empty.

HiGHS proposes, in floats and within its tolerances, and is never taken at its word. A state counts
once the caller has accepted it. A region is empty once exact arithmetic agrees: mostly, the
inequalities that HiGHS blames add up to one that can't hold (Farkas' lemma). Where they don't, or
the region is too thin for HiGHS, the exact simplex decides.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from protox_ray.trees.proof.linear import ONE, Inequality, Linear, Point, equal, plus, variable
from protox_ray.trees.proof.simplex import common_point
from protox_ray.trees.proof.space import Region, StateSpace, meets

# A region within this of being empty, or of not being, only touches: rounding could tip it.
TOUCHING = 1e-10
# Whole numbers can make a search endless. It gives up after this many parts of one region.
MAX_BRANCHES = 500
# The binary places to which a point on a border is rounded, in the hope that it stays on it.
PLACES = (0, 2, 4, 8, 16)
# That is tried in this many regions, and in this many orders of the variables.
MOST_BORDERS, MOST_ORDERS = 20, 4

_TINY, _HUGE = Fraction(1, 2**400), Fraction(2**400)


class _Centre(NamedTuple):
    """The point that is deepest in a region, or least far from meeting its inequalities.

    Attributes:
        depth: How deep, in shares of the variables' ranges. It is negative outside.
        binding: The inequalities that keep it from being deeper.
        blame: Those with the weights of the dual solution.
    """

    point: dict[int, Fraction]
    depth: float
    binding: list[Inequality]
    blame: Sequence[tuple[Inequality, float]] = ()


@dataclass
class StateSearch:
    """Looks for states, and remembers how sure it was of the regions in which it found none.

    Attributes:
        unsettled: Some region had points in exact arithmetic, or too many parts to try.
        touching: Some region was empty, but only just.
    """

    space: StateSpace
    unsettled: bool = False
    touching: bool = False
    _borders_left: int = MOST_BORDERS

    def state_in(
        self, region: Region, accept: Callable[[np.ndarray], bool] | None = None
    ) -> np.ndarray | None:
        """Values for all the variables, which the caller accepts or else which are in `region`."""
        pending = deque([region])
        for _ in range(MAX_BRANCHES):
            if not pending:
                return None
            for values in map(self.space.completed, self._points(pending.popleft(), pending)):
                if self.space.contains(values) and (
                    accept(values) if accept else all(meets(values, i) for i in region.values())
                ):
                    return values
        self.unsettled = True
        return None

    def _points(self, region: Region, pending: deque[Region]) -> Iterator[Point]:
        """Points worth trying, the likeliest first. Parts still to be searched go to `pending`."""
        space, rows = self.space, list(region.values())
        rows += space.within_errors(_variables(rows))
        ties = list(space.one_of_each_category(_variables(rows)))
        centre = self._centre(rows, ties)
        if centre.depth < -TOUCHING and self._contradicts(centre, rows):
            return
        always = [*ties, *space.bounds(centre.point)]
        has_inside = centre.depth >= TOUCHING
        empty = not has_inside and common_point(centre.binding + always, centre.point) is None
        if empty and centre.depth < -TOUCHING:
            return
        if self._branched(region, centre.point, pending, tolerance=1e-6):
            return
        counts = {v: Fraction(round(x)) for v, x in centre.point.items() if space.whole[v]}
        rest = [row for row in (row.given(counts) for row in rows) if row.terms]
        yield centre.point | (self._centre(rest, []).point if counts else {})

        # Counts land right on borders, where rounding decides. So each such point is tried.
        rounded = _variables([row for row in centre.binding if not row.has_short_weights])
        if self._singled_out(region, {v: counts[v] for v in rounded & {*counts}}, pending):
            return
        point = None if empty else common_point(rows + always, centre.point)
        if point is None:
            self.touching |= any(self._is_rounded(row) for row in centre.binding)
        elif not self._branched(region, point, pending, tolerance=0):
            yield point
            if common_point([*map(space.snapped, rows), *always], point) is None:
                return  # it is too thin to hold a float
            self.unsettled = True
            if self._borders_left:
                self._borders_left -= 1
                yield from self._on_borders(rows + always, point)
                self._singled_out(region, {v: point[v] for v in counts}, pending)

    def _contradicts(self, centre: _Centre, rows: Sequence[Inequality]) -> bool:
        """Whether the weighted sum of the inequalities fails everywhere within the bounds."""
        excess: Linear = {}
        for row, weight in centre.blame:
            excess = plus(excess, dict(row.terms) | {ONE: -row.limit}, Fraction(weight))
        least = excess.pop(ONE, Fraction(0))
        for each, factor in excess.items():
            if math.isinf(end := self._range(each, rows)[factor < 0]):
                return False
            least += factor * Fraction(end)
        return least > 0

    def _singled_out(self, region: Region, counts: Point, pending: deque[Region]) -> bool:
        """Whether one of these could have another value, and the region was split around it."""
        for each, value in sorted(counts.items()):
            low, high = self._range(each, list(region.values()))
            if low < high:
                at = equal(variable(each), value)
                self._split(region, pending, at, *([side.negated()] for side in at))
                return True
        return False

    def _is_rounded(self, row: Inequality) -> bool:
        return [abs(weight) for _, weight in row.terms] != [1] and not self.space.is_whole(row)

    def _branched(
        self, region: Region, point: Point, pending: deque[Region], tolerance: float
    ) -> bool:
        """Whether a whole variable had a fraction, and the region was split on either side."""
        for each, value in point.items():
            if self.space.whole[each] and abs(value - round(value)) > tolerance:
                under = Inequality.of(variable(each), "<=", math.floor(value))
                self._split(region, pending, [under], [under.negated()])
                return True
        return False

    def _split(self, region: Region, pending: deque[Region], *parts: Sequence[Inequality]) -> None:
        narrower = (self.space.narrowed(region, part) for part in parts)
        pending.extend(part for part in narrower if part is not None)

    def _range(self, each: int, rows: Sequence[Inequality]) -> tuple[float, float]:
        """The bounds of a variable. A whole one's include those that `rows` put on it alone."""
        rows = rows if self.space.whole[each] else ()
        lows = (-float(row.limit) for row in rows if row.terms == ((each, -1),))
        highs = (float(row.limit) for row in rows if row.terms == ((each, 1),))
        return max([self.space.low[each], *lows]), min([self.space.high[each], *highs])

    def _centre(self, rows: Sequence[Inequality], ties: Sequence[Inequality]) -> _Centre:
        """The unknowns are the variables, in shares of their ranges, and then the depth."""
        from scipy.optimize import linprog  # slow to import, and most trees have no rules

        space, variables = self.space, sorted(_variables([*rows, *ties]))
        if not variables:
            return _Centre({}, math.inf, [])
        bounds = np.array([self._range(each, rows) for each in variables])
        ranges = space.high[variables] - space.low[variables]
        unit = np.where((ranges > 0) & (ranges < 1e6), ranges, 1.0)
        limiting = [r for r in rows if len(r.terms) == 1 and space.is_whole(r)]
        rows = [r for r in rows if r not in limiting]
        table = np.zeros((len(rows) + len(ties), len(variables) + 1))
        columns = {each: column for column, each in enumerate(variables)}
        for line, row in zip(table, [*rows, *ties], strict=True):
            line[[columns[v] for v in row.variables]] = [_float(w) for _, w in row.terms]
            line[-1] = _float(row.limit)
        table[:, :-1] *= unit
        table /= (norms := abs(table[:, :-1]).sum(axis=1))[:, None]
        deepens = np.arange(len(table)) < len(rows)
        solved = linprog(
            np.append(np.zeros(len(variables)), -1),
            A_ub=np.column_stack([table[:, :-1], deepens]),
            b_ub=np.clip(table[:, -1], -1e19, 1e19),
            bounds=[*bounds / unit[:, None], (None, 1)],
        )
        if not solved.success:  # so the exact simplex has to do all the work
            return _Centre(dict.fromkeys(variables, Fraction(0)), 0.0, [*rows, *limiting])
        values = np.clip(solved.x[:-1] * unit, *bounds.T)
        duals = -solved.ineqlin.marginals / norms
        blame = [pair for pair in zip([*rows, *ties], duals, strict=True) if pair[1] > 0]
        point = dict(zip(variables, map(Fraction, values), strict=True))
        return _Centre(point, solved.x[-1], [row for row, _ in blame] + limiting, blame)

    def _on_borders(self, rows: list[Inequality], point: Point) -> Iterator[Point]:
        """A region with no inside may still hold floats. Its variables are rounded one by one."""
        variables = sorted(point, key=lambda v: not self.space.whole[v])
        for last in variables[-MOST_ORDERS:]:
            held, nearby = rows, point
            for each in (v for v in variables if v != last):
                for value in _binary_roundings(nearby[each]):
                    fixed = [*held, *equal(variable(each), value)]
                    if (moved := common_point(fixed, nearby)) is not None:
                        held, nearby = fixed, moved
                        break
            yield nearby


def _binary_roundings(value: Fraction) -> list[Fraction]:
    units = (2**places for places in PLACES)
    both = (Fraction(to(value * unit), unit) for unit in units for to in (math.floor, math.ceil))
    return list(dict.fromkeys(both))


def is_empty(space: StateSpace, region: Region | None) -> bool:
    """Whether it surely is."""
    search = StateSearch(space)
    return region is None or (search.state_in(region) is None and not search.unsettled)


def _variables(rows: Sequence[Inequality]) -> set[int]:
    return {each for row in rows for each in row.variables}


def _float(number: Fraction) -> float:
    """Only HiGHS's guess depends on it, so a number near the ends of the floats is moved in."""
    size = min(max(abs(number), _TINY), _HUGE) if number else 0
    return float(size if number > 0 else -size)
