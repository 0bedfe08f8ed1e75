"""Scales and offsets for a match: few of them, and round ones."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from protox_ray.audits.diagnosis.faults import Alignment
from protox_ray.audits.diagnosis.responses import WorldComparison

# Degrees for radians, g for m/s², turns for radians, and what prefixes and slips of the pen give.
_FACTORS = np.array([180 / np.pi, 9.81, 2 * np.pi, 2, 3, 4, 5, 10, 20, 50, 100, 255, 1000])
USUAL_FACTORS = np.array([float(f"{factor:.4g}") for factor in (*_FACTORS, *1 / _FACTORS)])
# A logarithm of a scale, or an offset in deviations, that is under this is none.
NEGLIGIBLE = 0.15
# Sizes within this share of each other may be one.
ALIKE = 0.25
ITERATIONS = 40


class UnitFit:
    """Fits the free numbers of an alignment, with a `price` in nats for each that it uses.

    They are the logarithm of each feature's scale and each action's, that of a scale for all
    actions, and each offset in deviations.

    Args:
        may_scale: (nodes,), the features and actions that are amounts.
    """

    def __init__(
        self, comparison: WorldComparison, match: Alignment, may_scale: np.ndarray
    ) -> None:
        self.comparison, self.match, self.count = comparison, match, len(match.order)
        home, here = comparison.home.states, comparison.here.states
        self.unit = here.unit[match.order]
        live = may_scale[: self.count] & (home.deviation > 0) & (here.deviation[match.order] > 0)
        self.free = np.concatenate([live, may_scale[self.count :], may_scale[-1:], live])

    def alignment(self, numbers: np.ndarray) -> Alignment:
        count, match = self.count, self.match
        scales, common = numbers[: -count - 1].clip(-20, 20), numbers[-count - 1].clip(-20, 20)
        return match.replace(
            scale=np.sign(match.scale) * np.exp(scales[:count]),
            action_scale=np.sign(match.action_scale) * np.exp(scales[count:] + common),
            offset=numbers[-count:] * self.unit,
        )

    def fitted(self, price: float) -> Alignment:
        starts = list(self._starts())[: 3 if self.free[: self.count].any() else 1]
        fits = [self._descended(start * self.free, self.free, price) for start in starts]
        numbers = min(fits, key=lambda fit: fit[1])[0]
        used = abs(numbers) > NEGLIGIBLE
        if used.any():  # the price has shrunk them
            numbers = self._descended(numbers * used, used, 0)[0]
        return _rounded(self.comparison, self.alignment(numbers * used), price / 2)

    def _starts(self) -> Iterator[np.ndarray]:
        """Nothing changed; then the spreads made to agree, by a scale alone and with an offset."""
        home, here = self.comparison.home.states, self.comparison.here.states
        mean, none = here.mean[self.match.order], np.zeros(len(self.match.action_order) + 1)
        yield np.zeros(len(self.free))
        by_size = np.log(np.hypot(mean, self.unit) / np.hypot(home.mean, home.unit))
        yield np.concatenate([by_size * (abs(by_size) > 0.4), none, 0 * mean])
        ratios = self.unit / home.unit
        ratios[abs(np.log(ratios)) < 0.4] = 1
        offsets = (mean - np.sign(self.match.scale) * ratios * home.mean) / self.unit
        yield np.concatenate([np.log(ratios), none, offsets * (abs(offsets) > 0.4)])

    def _descended(
        self, start: np.ndarray, free: np.ndarray, price: float
    ) -> tuple[np.ndarray, float]:
        def cost(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            misfits, by_scale, by_offset = self.comparison.by_feature(self.alignment(numbers))
            slope = np.concatenate(
                [by_scale, [by_scale[self.count :].sum()], by_offset * self.unit]
            )
            near = numbers**2 + NEGLIGIBLE**2  # a smooth count of the numbers that aren't 0
            slope += price * 2 * numbers * NEGLIGIBLE**2 / near**2
            return misfits.sum() + price * (numbers**2 / near).sum(), slope * free

        options = {"maxiter": ITERATIONS, "ftol": 1e-4}
        found = minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
        return found.x, found.fun


def _rounded(comparison: WorldComparison, alignment: Alignment, slack: float) -> Alignment:
    """Each group of like sizes gets the roundest that costs under `slack` for each member."""
    for kind, sound in (("action_scale", 1), ("scale", 1), ("offset", 0)):
        sizes = abs(vars(alignment)[kind])
        for group in _groups(sizes, sizes != sound):
            values, middle = vars(alignment)[kind], float(np.median(sizes[group]))
            usual = USUAL_FACTORS[np.argsort(abs(np.log(USUAL_FACTORS / middle)))[: 2 * sound]]
            usual = usual[abs(np.log(usual / middle)) < ALIKE / 2]
            options = [sound, *usual, *(significant(middle, digits) for digits in (2, 3))]
            most = comparison.misfit(alignment) + slack * np.sqrt(group.sum())
            for size in [*options, np.array([significant(size, 4) for size in sizes])]:
                alignment = alignment.replace(
                    **{kind: np.where(group, np.sign(values) * size, values)}
                )
                if comparison.misfit(alignment) < most:
                    break
    return alignment


def _groups(sizes: np.ndarray, among: np.ndarray) -> Iterator[np.ndarray]:
    """Flags for each run of sizes in which one is like the next."""
    ranked = np.sort(sizes[among])
    for run in np.split(ranked, 1 + np.flatnonzero(ranked[1:] > (1 + ALIKE) * ranked[:-1])):
        if len(run):
            yield among & np.isin(sizes, run)


def next_factors(factor: float) -> list[float]:
    """The usual ones on either side of it, with its sign, that aren't just like it."""
    larger = USUAL_FACTORS[abs(factor) * (1 + ALIKE) < USUAL_FACTORS]
    smaller = USUAL_FACTORS[abs(factor) / (1 + ALIKE) > USUAL_FACTORS]
    return (np.sign(factor) * np.r_[np.sort(larger)[:1], np.sort(smaller)[-1:]]).tolist()


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
