"""How a world responds to actions, and how far two worlds are apart once they are aligned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from protox_ray.audits.diagnosis.faults import Alignment

LONGEST_DELAY = 8
# No prediction counts as better than this share of a feature's variance. Otherwise the slightest
# change in the physics would outweigh all else, wherever a relation is exact.
FLOOR = 0.03
RIDGE, PRICE = 1e-3, 0.1
# What it costs, in nats a step, to take a feature that changes for another that doesn't.
MISPLACED = 2.0
# A first state that hardly varies is given this share of the feature's spread over all states.
LEAST_START_SPREAD = 0.1


class Course(NamedTuple):
    """An episode, or its beginning: states (steps, features), and actions (steps, columns)."""

    states: np.ndarray
    actions: np.ndarray


class Spread(NamedTuple):
    """Each column's mean and standard deviation. That of a constant is exactly 0."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Spread":
        varies = np.ptp(rows, axis=0) > 1e-6 * abs(rows).max(axis=0)  # less is only rounding
        return cls(np.where(varies, rows.mean(axis=0), rows[0]), rows.std(axis=0) * varies)

    @property
    def unit(self) -> np.ndarray:
        return np.where(self.deviation > 0, self.deviation, 1.0)


@dataclass(frozen=True)
class Responses:
    """The moments of a world's transitions, from which its linear model follows.

    The inputs of a transition are the state and then the action, and its change is the next state
    less that state.

    Attributes:
        covariance: Of the inputs and then the changes, each in units of its own deviation.
    """

    inputs: Spread
    changes: Spread
    starts: Spread
    covariance: np.ndarray
    episodes: int

    @classmethod
    def of(cls, courses: Sequence[Course], delay: int = 0, stride: int = 1) -> "Responses | None":
        """With actions `delay` steps late, and `stride` steps as one. None if too few."""
        rows = []
        for states, actions in courses:
            now = np.arange(delay, len(states) - stride)
            acting = sum(actions[now + step - delay] for step in range(stride)) / stride
            rows.append(np.hstack([states[now], acting, states[now + stride] - states[now]]))
        table, features = np.concatenate(rows), courses[0].states.shape[1]
        if len(table) < 2 * table.shape[1]:
            return None
        spread = Spread.of(table)
        table = (table - spread.mean) / spread.unit * (spread.deviation > 0)
        inputs, changes = (
            Spread(*(part[span] for part in spread))
            for span in (slice(-features), slice(-features, None))
        )
        starts = Spread.of(np.array([course.states[0] for course in courses]))
        return cls(inputs, changes, starts, table.T @ table / len(table), len(courses))

    @property
    def features(self) -> int:
        return len(self.changes.mean)

    @property
    def states(self) -> Spread:
        return Spread(*(part[: self.features] for part in self.inputs))

    @property
    def blocks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The covariance's parts: inputs by inputs, changes by inputs, and changes by changes."""
        size, whole = len(self.inputs.mean), self.covariance
        return whole[:size, :size], whole[size:, :size], whole[size:, size:]

    def coefficients(self, ridge: float = RIDGE) -> np.ndarray:
        """(features, inputs), of the ridge regression of the changes, in units of deviations."""
        inputs, across, _ = self.blocks
        return np.linalg.solve(inputs + ridge * np.eye(len(inputs)), across.T).T

    @cached_property
    def unexplained(self) -> np.ndarray:
        """The share of each change's variance that its own world's model leaves."""
        return 1 - (self.coefficients() * self.blocks[1]).sum(axis=1)


def lag_strengths(courses: Sequence[Course]) -> np.ndarray:
    """For each delay from 0, how much the features respond to the action of so many steps ago.

    It doesn't depend on their order or their units.
    """
    if not courses:
        return np.zeros(LONGEST_DELAY + 1)
    lags, actions = range(LONGEST_DELAY + 1), courses[0].actions.shape[1]
    lagged = [
        Course(states, np.hstack([np.pad(taken, ((lag, 0), (0, 0)))[: len(taken)] for lag in lags]))
        for states, taken in courses
    ]
    if (responses := Responses.of(lagged)) is None:
        return np.zeros(len(lags))
    by_lag = responses.coefficients(0.03)[:, responses.features :].reshape(-1, len(lags), actions)
    return np.square(by_lag).sum(axis=2).clip(max=1).sum(axis=0)


@dataclass(frozen=True)
class WorldComparison:
    """Home's transitions, under a linear model of here.

    The model is of here because there we can always try any action, while home may be a recording.

    Attributes:
        probed_alike: Whether both were given the same random actions, so that their states should
            be spread alike too.
        price: What a fault must explain, in nats a step.
    """

    home: Responses
    here: Responses
    probed_alike: bool
    price: float = PRICE

    @cached_property
    def _model(self) -> np.ndarray:
        here = self.here
        return here.coefficients() * here.changes.deviation[:, None] / here.inputs.unit

    @property
    def spreads(self) -> np.ndarray:
        return self.home.states.deviation

    @property
    def explicable(self) -> float:
        """The misfit of a model that predicts nothing."""
        shares = self.home.unexplained[self.home.changes.deviation > 0]
        return float(np.log((1 + FLOOR) / (shares + FLOOR)).sum() / 2)

    def misfit(self, alignment: Alignment) -> float:
        return float(self.by_feature(alignment)[0].sum())

    def by_feature(self, alignment: Alignment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each feature's misfit, in nats a step, and the gradients of their sum.

        Those are by the logarithm of each scale, the features' and then the actions', and by each
        offset.
        """
        costs, by_scale, by_offset = self._of_changes(alignment)
        home, here = self.home, self.here
        unit = here.states.unit[alignment.order]
        live = (home.states.deviation > 0) & (here.states.deviation[alignment.order] > 0)
        # Otherwise a feature that is hard to predict could hide in the place of a constant.
        is_unlike = (home.changes.deviation > 0) != (here.changes.deviation[alignment.order] > 0)
        costs += MISPLACED * is_unlike * (alignment.order != np.arange(len(unit)))
        trust = home.episodes / (home.episodes + 20)
        for ours, theirs, weight in (
            (home.starts, here.starts, trust / 2),
            (home.states, here.states, self.probed_alike / 2),
        ):
            # The squared Wasserstein distance between two normals, in units of here's variance.
            mean, deviation = (part[alignment.order] for part in theirs)
            variance = deviation**2 + (LEAST_START_SPREAD * unit) ** 2
            centre, width = alignment.scale * ours.mean, abs(alignment.scale) * ours.deviation
            apart, wider = centre + alignment.offset - mean, width - deviation
            total = variance + apart**2 + wider**2
            costs += weight * live * np.log(total / variance) / 2
            by_scale[: len(unit)] += weight * live * (apart * centre + wider * width) / total
            by_offset += weight * live * apart / total
        return costs, by_scale, by_offset

    def _of_changes(self, alignment: Alignment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Half the log of how much more variance here's model leaves than home's own does."""
        home, here, count = self.home, self.here, self.home.features
        places = np.concatenate([alignment.order, count + alignment.action_order])
        scales = np.concatenate([alignment.scale, 1 / alignment.action_scale])
        units = alignment.scale * home.changes.unit
        model = self._model[np.ix_(alignment.order, places)] / units[:, None]
        centres = scales * home.inputs.mean
        shifts = centres - here.inputs.mean[places]
        shifts[:count] += alignment.offset
        predicted = model @ shifts + here.changes.mean[alignment.order] / units
        bias = home.changes.mean / home.changes.unit - predicted
        inputs, across, _ = home.blocks
        coefficients = model * (scales * home.inputs.deviation)
        errors = coefficients @ inputs - across
        left = 1 + ((errors - across) * coefficients).sum(axis=1) + bias**2 + FLOOR
        moves = home.changes.deviation > 0
        weights, pulls = moves / left, errors * coefficients
        by_shift = -(weights * bias) @ model
        by_scale = weights @ pulls + by_shift * centres
        by_scale[:count] += weights * (bias * predicted - pulls.sum(axis=1))
        by_scale[count:] *= -1
        return moves * np.log(left / (home.unexplained + FLOOR)) / 2, by_scale, by_shift[:count]
