"""Whether prototypes look like the states that they explain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.layers.medoids import by_action, medoids, pairwise_distances

# A model may resemble its states this much less than the pixel medoids do.
RESEMBLANCE_SLACK = 0.05
MEDOID_SAMPLE = 1500
MEASURED_STATES = 6000


def half_size(frames: np.ndarray) -> np.ndarray:
    """Frames (rows, ..., 84, 84) averaged over 2×2 blocks, each row flattened."""
    rows = frames[..., ::2, :].astype(np.float32) + frames[..., 1::2, :]
    return ((rows[..., ::2] + rows[..., 1::2]) / 4).reshape(len(frames), -1)


def _newest(steps: LabelledSteps, rows: np.ndarray) -> np.ndarray:
    return half_size(steps.states.frames[steps.states.stacks[rows, -1]])


@dataclass(frozen=True)
class Resemblance:
    """Measures, on `rows` of the held-out steps, how alike states and their prototypes look.

    The figure is the mean pixel distance from a state's newest frame, at half size, to its
    prototype's, over that to a random training state of the same action. Lower is better; at 1 a
    prototype tells nothing beyond the action.
    """

    train: LabelledSteps
    held_out: LabelledSteps

    @cached_property
    def rows(self) -> np.ndarray:
        return self.held_out.sample_rows(MEASURED_STATES)

    @cached_property
    def _frames(self) -> np.ndarray:
        return _newest(self.held_out, self.rows)

    @cached_property
    def _chance(self) -> float:
        rng, labels = np.random.default_rng(0), self.held_out.labels[self.rows]
        partners = rng.integers(len(self.train), size=len(labels))
        for action in np.intersect1d(labels, self.train.labels):
            same = np.flatnonzero(self.train.labels == action)
            partners[labels == action] = rng.choice(same, np.sum(labels == action))
        return self._distance_to(partners)

    def _distance_to(self, train_rows: np.ndarray) -> float:
        return float(np.linalg.norm(self._frames - _newest(self.train, train_rows), axis=1).mean())

    def of(self, train_rows: np.ndarray) -> float:
        """The figure when each of `rows` is explained by the training state in `train_rows`."""
        return self._distance_to(train_rows) / self._chance if self._chance else 1.0

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Training rows that may be medoids, their frames, and the distances among them."""
        sample = self.train.sample_rows(MEDOID_SAMPLE)
        frames, labels = _newest(self.train, sample), self.train.labels[sample]
        return sample, frames, by_action(pairwise_distances(frames, frames), labels, labels)

    def of_medoids(self, count: int) -> float:
        """The baseline: per-action pixel medoids, each state taking its own action's nearest."""
        sample, frames, among = self._candidates
        chosen = medoids(among, count)
        distances = pairwise_distances(self._frames, frames[chosen])
        labels = self.held_out.labels[self.rows], self.train.labels[sample[chosen]]
        return self.of(sample[chosen][by_action(distances, *labels).argmin(axis=1)])
