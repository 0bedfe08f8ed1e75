"""The faults that would make here respond as home does, the likeliest first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from protox_ray.audits.diagnosis.faults import Alignment, Fault, Faults, complexity
from protox_ray.audits.diagnosis.matching import matches
from protox_ray.audits.diagnosis.responses import Course, Responses, WorldComparison, lag_strengths
from protox_ray.audits.diagnosis.units import UnitFit
from protox_ray.envs.actions import Choices, Quantities
from protox_ray.envs.interface import Interface

# At so many times the price, play is given sparser and fuller proposals to try.
PRICE_FACTORS = (1, 4, 0.25)
# A recording has other states than the probes, so its price is this share of what is explicable.
RECORDING_PRICE = 0.01
STRIDES = (2, 3, 4, 5)
MOST_GAIN = 200
# Of the features' pairs, so many are tried in each other's place.
MOST_SWAPS = 300


@dataclass(frozen=True)
class Freedom:
    """What a fault may do to each node: the features, and then the actions.

    Attributes:
        may_be: (nodes, nodes), whether one may be in the other's place. A category may not move.
        may_scale: (nodes,), whether it is an amount.
    """

    features: int
    may_be: np.ndarray
    may_scale: np.ndarray

    @classmethod
    def of(cls, interface: Interface) -> "Freedom":
        features, actions = interface.features or (), interface.actions
        sorts = ["number" if f.equals is None or f.whole else f.name + "=" for f in features]
        sorts += map(str, actions.options if isinstance(actions, Choices) else [()] * len(actions))
        amounts = [feature.equals is None and not feature.whole for feature in features]
        amounts += [isinstance(actions, Quantities)] * len(actions)
        return cls(len(features), np.equal.outer(sorts, sorts), np.array(amounts))

    @property
    def sizes(self) -> tuple[int, int]:
        return self.features, len(self.may_scale) - self.features

    def neighbours(self, alignment: Alignment, spreads: np.ndarray) -> Iterator[Alignment]:
        """Those that differ in one sign, or by one swap. Features are swapped with their likes."""
        count, sizes = self.features, np.log(spreads + 1e-12)
        for kind, first in (("action_scale", count), ("scale", 0)):
            flipped = enumerate(alignment.flipped(kind), first)
            yield from (each for node, each in flipped if self.may_scale[node])
        for one, other in combinations(range(self.sizes[1]), 2):
            if self.may_be[count + one, count + other]:
                yield alignment.swapped("action_order", one, other)
        ones, others = np.nonzero(np.triu(self.may_be[:count, :count], 1))
        for pair in abs(sizes[ones] - sizes[others]).argsort(kind="stable")[:MOST_SWAPS]:
            yield alignment.swapped("order", ones[pair], others[pair])


class Proposal(NamedTuple):
    """Faults, with what they leave unexplained and what they cost, in nats a step."""

    faults: Faults
    score: float
    comparison: WorldComparison


def proposals(
    home: Sequence[Course], here: Sequence[Course], freedom: Freedom, probed_alike: bool
) -> list[Proposal]:
    """There are none where the courses are too few."""
    home_lag, here_lag = lags(home, here, probed_alike)
    delay = (Fault("delay", (), (here_lag - home_lag,)),) * (here_lag > home_lag)

    def compared(home_stride: int, here_stride: int) -> WorldComparison | None:
        ours = Responses.of(home, home_lag, home_stride)
        theirs = Responses.of(here, here_lag, here_stride)
        is_alike = probed_alike and home_stride == here_stride
        return WorldComparison(ours, theirs, is_alike) if ours and theirs else None

    if (plain := compared(1, 1)) is None:
        return []
    if not probed_alike:
        plain = replace(plain, price=max(plain.price, RECORDING_PRICE * plain.explicable))
    propose = partial(_proposal, plain)
    found = [Alignment.of(*freedom.sizes), *matches(plain, freedom.may_be, freedom.may_scale)]
    fitted = _fitted(plain, {match.faults(): match for match in found}.values(), freedom)
    made = [propose(plain, alignment, delay) for alignment in fitted]
    timed = []
    for stride in STRIDES:
        for rate, comparison in ((stride, compared(stride, 1)), (1 / stride, compared(1, stride))):
            timing = (*delay, Fault("rate", (), (rate,)))
            timed += [(comparison, each, timing) for each in (*found, *fitted) if comparison]
    for comparison, each, timing in sorted(timed, key=lambda parts: propose(*parts).score)[:2]:
        refitted = UnitFit(comparison, each, freedom.may_scale).fitted(comparison.price)
        made += [propose(comparison, each, timing), propose(comparison, refitted, timing)]
    return sorted({each.faults: each for each in made}.values(), key=lambda each: each.score)


def _fitted(
    comparison: WorldComparison, found: Iterable[Alignment], freedom: Freedom
) -> list[Alignment]:
    """Each match with its units, and the best of them at each price, and without units."""
    amounts, starts = freedom.may_scale, list(found)
    is_action = np.arange(len(amounts)) >= freedom.features
    if not comparison.probed_alike:  # a recording's own model is too vague to match by
        starts.append(_polished(comparison, starts[0], freedom))
    fitted = [UnitFit(comparison, match, amounts).fitted(comparison.price) for match in starts]
    best = _polished(comparison, min(fitted, key=partial(_score, comparison)), freedom)
    fitted += [
        best,
        *(UnitFit(comparison, best, amounts).fitted(f * comparison.price) for f in PRICE_FACTORS),
    ]
    # Stronger actions spread the states wider, which is no fault of the features.
    unlike = replace(comparison, probed_alike=False)
    fitted += [
        UnitFit(unlike, best, amounts & free).fitted(comparison.price)
        for free in (is_action, False)
    ]
    # An endless gain would only say to leave an action out, as a wrong match is glad to.
    return [
        each for each in fitted if abs(np.log(abs(each.action_scale))).max() < np.log(MOST_GAIN)
    ]


def _polished(comparison: WorldComparison, best: Alignment, freedom: Freedom) -> Alignment:
    """After each flip or swap that pays its price, of one feature or action or of a whole joint."""
    joints = _joints(comparison.here, freedom)
    while True:
        around = [*freedom.neighbours(best, comparison.spreads), *_with_joints_moved(best, joints)]
        if (better := min([best, *around], key=partial(_score, comparison))) is best:
            return best
        best = better


def _joints(here: Responses, freedom: Freedom) -> dict[int, np.ndarray]:
    """For each quantity here, the features that it drives almost alone, the narrowest first."""
    effects = here.coefficients(0.03)[:, freedom.features :] ** 2
    is_own = (effects > effects.sum(axis=1, keepdims=True) / 2) & (effects > 0.01)
    is_own &= np.outer(*np.split(freedom.may_scale, [freedom.features]))
    ranked = here.states.deviation.argsort(kind="stable")
    return {action: ranked[own[ranked]] for action, own in enumerate(is_own.T) if own.any()}


def _with_joints_moved(alignment: Alignment, joints: dict[int, np.ndarray]) -> Iterator[Alignment]:
    for action, features in joints.items():
        yield alignment.replace(
            scale=np.where(np.isin(alignment.order, features), -1, 1) * alignment.scale,
            action_scale=np.where(alignment.action_order == action, -1, 1) * alignment.action_scale,
        )
    for (one, ours), (other, theirs) in combinations(joints.items(), 2):
        if len(ours) == len(theirs):
            places, actions = (
                np.arange(len(alignment.order)),
                np.arange(len(alignment.action_order)),
            )
            places[ours], places[theirs], actions[[one, other]] = theirs, ours, (other, one)
            yield alignment.replace(
                order=places[alignment.order], action_order=actions[alignment.action_order]
            )


def _score(comparison: WorldComparison, alignment: Alignment) -> float:
    return comparison.misfit(alignment) + comparison.price * complexity(alignment.faults())


def lags(home: Sequence[Course], here: Sequence[Course], probed_alike: bool) -> tuple[int, int]:
    """How many steps an action takes to have its effect, at home and here."""
    ours, theirs = lag_strengths(home), lag_strengths(here)
    usual = int(ours.argmax())
    # A feature that shows the last action may be on time though the motors aren't.
    lag = int((theirs - probed_alike * ours).argmax())
    is_new = theirs[lag] > max(theirs.max() / 4, 2 * probed_alike * ours[lag])
    return (usual, lag) if lag > usual and is_new else (min(usual, int(theirs.argmax())),) * 2


def _proposal(
    plain: WorldComparison, comparison: WorldComparison, alignment: Alignment, timing: Faults = ()
) -> Proposal:
    """Longer steps are harder to predict, and so would leave less to miss."""
    faults = (*alignment.faults(), *timing)
    misfit = comparison.misfit(alignment) * plain.explicable / max(comparison.explicable, 1e-9)
    return Proposal(faults, misfit + plain.price * complexity(faults), comparison)
