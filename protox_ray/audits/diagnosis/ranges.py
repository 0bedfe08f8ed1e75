"""Without a home: the faults that would bring the agent's inputs back to what its file knows."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from protox_ray.agents.trained_range import FAR, TrainedRange
from protox_ray.audits.diagnosis.faults import Alignment, Fault, Faults
from protox_ray.audits.diagnosis.proposals import Freedom
from protox_ray.audits.diagnosis.responses import Course, Spread
from protox_ray.audits.diagnosis.units import USUAL_FACTORS, significant

# A normaliser's deviation is this small only for a feature that was constant: it is its epsilon.
CONSTANT = 1e-3
# A feature is a suspect if its size is off by this factor, and such a gap sets groups apart.
OFF = 3
SINGLES, FACTORS_TRIED = 3, 4
# What it costs a feature to be in another place.
MOVING = 1.0


class Ranges:
    """The features as they are here, beside what the agent's file says of them."""

    def __init__(self, trained: TrainedRange, courses: Sequence[Course], freedom: Freedom) -> None:
        count = freedom.features  # of a stack, the latest frame
        self.freedom, self.is_measured = freedom, trained.is_measured[-count:]
        self.seen = Spread.of(np.concatenate([course.states for course in courses]))
        mean, deviation = trained.mean[-count:], trained.deviation[-count:]
        if trained.examples is not None:  # one observation gives no more than a rough size
            sizes = np.sqrt(np.square(trained.examples[:, -count:]).mean(axis=0))
            deviation = np.where(np.isinf(deviation) & (sizes > 0), sizes, deviation)
        self.known = Spread(mean, deviation.clip(1e-12))
        self.was_constant = self.is_measured & (deviation < CONSTANT)
        self.spreads = self.seen.deviation

    def misfit(self, alignment: Alignment) -> float:
        return float(self._unlikeness(alignment).diagonal().sum())

    def _unlikeness(self, alignment: Alignment) -> np.ndarray:
        """(the agent's features, here's), once here's are aligned."""
        mean, deviation = (part[:, None] for part in self.known)
        centre = (self.seen.mean[alignment.order] - alignment.offset) / alignment.scale
        width = self.seen.deviation[alignment.order] / abs(alignment.scale) / deviation
        narrow = self.is_measured[:, None] * np.log(width.clip(0.01, 1)) ** 2 / 4
        return np.log1p(((centre - mean) / deviation) ** 2 + width**2) + narrow

    def proposals(self) -> Iterator[Faults]:
        known, seen, sound = self.known, self.seen, Alignment.of(*self.freedom.sizes)
        count = self.freedom.features
        far = np.hypot(seen.mean - known.mean, seen.deviation) / known.deviation
        moved = self.was_constant & (far > FAR)
        # The agent learnt nothing from any of them, and the others may move later in an episode.
        frozen = (Fault.of("constant", self.was_constant, known.mean),) * bool(moved.any())
        yield frozen
        costs = self._unlikeness(sound) + 1e6 * ~self.freedom.may_be[:count, :count]
        order = linear_sum_assignment(costs - MOVING * np.eye(count))[1]
        yield *frozen, *sound.replace(order=order).faults()
        is_amount = (
            self.freedom.may_scale[:count] & ~self.was_constant & np.isfinite(known.deviation)
        )
        is_amount &= seen.deviation > 0
        with np.errstate(all="ignore"):
            ratios = np.hypot(*seen) / np.hypot(*known)
            shifts = np.array([significant(shift, 3) for shift in seen.mean - known.mean])
            shifted = abs(shifts) / np.maximum(known.deviation, seen.deviation)
            for group in _suspects(is_amount * 3 * shifted):
                yield *frozen, Fault.of("offset", group, shifts)
            for group in (*_suspects(is_amount * ratios), *_suspects(is_amount / ratios)):
                distances = abs(np.log(USUAL_FACTORS / np.median(ratios[group])))
                for factor in USUAL_FACTORS[distances.argsort()[:FACTORS_TRIED]]:
                    yield *frozen, Fault.of("scale", group, np.full(count, factor))


def _suspects(factors: np.ndarray) -> Iterator[np.ndarray]:
    """Flags for the features that are off by much, together and then the worst alone."""
    factors = np.nan_to_num(factors, posinf=0)
    worst = (-factors).argsort(kind="stable")
    ranked, is_off = factors[worst], factors > OFF
    # A failing agent drives other features out of range too, but by less than the cause is.
    groups = [is_off & (factors >= least) for least in ranked[:-1][ranked[:-1] > OFF * ranked[1:]]]
    alone = (np.arange(len(factors)) == column for column in worst[:SINGLES])
    groups = [*groups[:SINGLES], is_off, *(is_off & one for one in alone)]
    return (group for group in groups if group.any())
