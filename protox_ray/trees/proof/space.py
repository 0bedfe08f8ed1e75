"""The states that a proof ranges over, and regions of them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from protox_ray.envs.observations.categories import categories_of
from protox_ray.requirements.names import Names
from protox_ray.requirements.reading_errors import error_sizes
from protox_ray.trees.proof.linear import Inequality, Terms, equal, variable

# Inequalities that all hold: of those with the same terms, the tightest.
Region = dict[Terms, Inequality]


@dataclass(frozen=True)
class StateSpace:
    """The variables of a proof. The first are the features, as the tree reads them.

    A feature that may be misread has a second variable for its true value. Only that one keeps to
    the feature's bounds, and it is the one that rules speak of.

    Attributes:
        low, high, whole, float32: (variables,).
        categories: Groups of variables of which exactly one is 1.
        true: For each feature, the variable of its true value.
        errors: For each feature, how far off it may be read.
    """

    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray
    float32: np.ndarray
    categories: tuple[tuple[int, ...], ...]
    true: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, names: Names, errors: Mapping[str, float]) -> Self:
        features = names.features
        low = np.array([-np.inf if f.low is None else f.low for f in features], float)
        high = np.array([np.inf if f.high is None else f.high for f in features], float)
        whole = np.array([bool(f.whole) for f in features], bool)
        # A view may give any number, whatever those that it is made from.
        float32 = np.isin(range(len(features)), [] if names.original else [*names.float32])
        categories = categories_of(features)
        low[[*categories]], high[[*categories]], whole[[*categories]] = 0, 1, True
        groups = {tuple(c.labels) for c in categories.values() if None not in c.labels}

        sizes = error_sizes(names, errors)
        misread, true = np.flatnonzero(sizes), np.arange(len(features))
        true[misread] = len(features) + np.arange(len(misread))
        low, high, whole, float32 = (np.append(a, a[misread]) for a in (low, high, whole, float32))
        # `within_errors` is what binds a reading. These only let HiGHS's answers be checked fast.
        low[misread] = np.nextafter(low[misread] - 2 * sizes[misread], -np.inf)
        high[misread] = np.nextafter(high[misread] + 2 * sizes[misread], np.inf)
        whole[misread] = float32[misread] = False
        return cls(low, high, whole, float32, tuple(sorted(groups)), true, sizes)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.low)

    def unbounded(self) -> Self:
        """For an environment that overruns its bounds. A flag is still 0 or 1."""
        flags = self.whole & (self.low == 0) & (self.high == 1)
        return replace(self, low=np.where(flags, 0, -np.inf), high=np.where(flags, 1, np.inf))

    def with_variables(self, low: np.ndarray, high: np.ndarray) -> Self:
        """With more variables, which are numbered after the others."""
        no = np.zeros(len(low), bool)
        return replace(
            self,
            low=np.append(self.low, low),
            high=np.append(self.high, high),
            whole=np.append(self.whole, no),
            float32=np.append(self.float32, no),
        )

    def is_whole(self, inequality: Inequality) -> bool:
        """Whether its sum takes separate values, which floats hold exactly."""
        return all(self.whole[v] for v in inequality.variables) and inequality.has_short_weights

    def narrowed(self, region: Region, inequalities: Iterable[Inequality]) -> Region | None:
        """The part of `region` that meets these too, or None where that is plainly empty."""
        region = dict(region)
        for each in map(self._normal, inequalities):
            if not each.terms:
                if not each.admits(0):
                    return None
                continue
            known = region.get(each.terms, each)
            region[each.terms] = min(each, known, key=lambda i: (i.limit, not i.strict))
            opposite = each.negated().terms
            others = [region[opposite]] if opposite in region else []
            if len(opposite) == 1:
                others += [b for b in self.bounds(each.variables) if b.terms == opposite]
            if any(_exclude(self.snapped(each), self.snapped(other)) for other in others):
                return None
        return region

    def _normal(self, each: Inequality) -> Inequality:
        """In lowest terms, where that can't change how a float's rounding falls."""
        weights = [weight for _, weight in each.terms]
        if weights and self.is_whole(each):
            scale = math.lcm(*(weight.denominator for weight in weights))
            unit = Fraction(math.gcd(*(int(weight * scale) for weight in weights)), scale)
            limit = math.ceil(each.limit / unit) - 1 if each.strict else each.limit // unit
            return Inequality(tuple((v, w / unit) for v, w in each.terms), Fraction(limit))
        if len(weights) == 1 and (weights[0].numerator * weights[0].denominator).bit_count() == 1:
            unit = abs(weights[0])  # a power of two
            terms = ((each.terms[0][0], weights[0] / unit),)
            return Inequality(terms, each.limit / unit, each.strict)
        return each

    def snapped(self, each: Inequality) -> Inequality:
        """A limit on one variable, moved in to the nearest value that the variable can have."""
        if len(each.terms) != 1 or abs(each.terms[0][1]) != 1:
            return each
        precision = np.float32 if self.float32[each.terms[0][0]] else np.float64
        if abs(each.limit) >= float(np.finfo(precision).max):
            return each
        value = precision(float(each.limit))
        if not each.admits(Fraction(float(value))):
            value = np.nextafter(value, precision(-np.inf))
        return Inequality(each.terms, Fraction(float(value)))

    def bounds(self, variables: Iterable[int]) -> Iterator[Inequality]:
        for each in variables:
            if math.isfinite(self.low[each]):
                yield Inequality.of(variable(each), ">=", self.low[each])
            if math.isfinite(self.high[each]):
                yield Inequality.of(variable(each), "<=", self.high[each])

    def one_of_each_category(self, variables: set[int]) -> Iterator[Inequality]:
        for group in self.categories:
            if not variables.isdisjoint(group):
                yield from equal(dict.fromkeys(group, Fraction(1)), 1)

    def within_errors(self, variables: set[int]) -> Iterator[Inequality]:
        for read in np.flatnonzero(self.errors).tolist():
            if {read, true := int(self.true[read])} & variables:
                gap = {read: Fraction(1), true: Fraction(-1)}
                yield Inequality.of(gap, "<=", self.errors[read])
                yield Inequality.of(gap, ">=", -self.errors[read])

    def completed(self, point: Mapping[int, float | Fraction]) -> np.ndarray:
        """A value for every variable: that of `point` as nearly as can be, or else a plain one."""
        values = np.clip(0.0, self.low, self.high)
        values[[group[0] for group in self.categories]] = 1
        values[: len(self.true)] = values[self.true]
        largest = float(np.finfo(float).max)
        values[[*point]] = [float(min(max(v, -largest), largest)) for v in point.values()]
        with np.errstate(over="ignore"):
            values = np.where(self.float32, values.astype(np.float32), values)
        return np.clip(np.where(self.whole, values.round(), values), self.low, self.high) + 0.0

    def contains(self, values: np.ndarray) -> bool:
        """For values that are `completed`: whether they also agree with one another."""
        if not np.isfinite(values).all():
            return False
        everything = set(range(len(self)))
        ties = (*self.one_of_each_category(everything), *self.within_errors(everything))
        return all(meets(values, tie) for tie in ties)


def meets(values: np.ndarray, inequality: Inequality) -> bool:
    return inequality.holds({v: Fraction(values[v]) for v in inequality.variables})


def _exclude(one: Inequality, opposite: Inequality) -> bool:
    width = one.limit + opposite.limit
    return width < 0 or (width == 0 and (one.strict or opposite.strict))
