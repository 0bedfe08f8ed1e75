"""Whether prototypes look like the states that they explain."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from protox_ray.data.states import StoredStates
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.prototypes.encoder.appearance import thumbnails
from protox_ray.prototypes.layers.medoids import by_action, medoids, pairwise_distances

# A model may resemble its states this much less than the pixel medoids do.
RESEMBLANCE_SLACK = 0.05
MEDOID_SAMPLE = 1500
MEASURED_STATES = 6000
# States are read at their full size so many at a time.
BATCH = 128


def thumbnails_at(states: StoredStates, rows: np.ndarray, age: int = 0) -> np.ndarray:
    """Those of the newest frames, or of the frames `age` steps older where a stack has them."""
    cameras = []
    for camera, pixels in zip(states.parts.cameras, states.cameras, strict=True):
        end = max(camera.stack - age, 1) * camera.colours
        cameras.append(replace(pixels, stacks=pixels.stacks[:, end - camera.colours : end]))
    frames = replace(states, cameras=tuple(cameras))
    batches = np.split(rows, range(BATCH, len(rows), BATCH))
    return np.concatenate([thumbnails(frames[batch], states.parts) for batch in batches])


@dataclass(frozen=True)
class Resemblance:
    """Measures, on `rows` of the held-out steps, how alike states and their prototypes look.

    The figure is the mean pixel distance from a state's thumbnails to its prototype's, over that
    to a random training state of the same action. Lower is better; at 1 a prototype's pictures
    tell nothing beyond the action.
    """

    train: LabelledSteps
    held_out: LabelledSteps

    @cached_property
    def rows(self) -> np.ndarray:
        return self.held_out.sample_rows(MEASURED_STATES)

    @cached_property
    def _frames(self) -> np.ndarray:
        return thumbnails_at(self.held_out.states, self.rows)

    @cached_property
    def _chance(self) -> float:
        rng, labels = np.random.default_rng(0), self.held_out.labels[self.rows]
        partners = rng.integers(len(self.train), size=len(labels))
        for action in np.intersect1d(labels, self.train.labels):
            same = np.flatnonzero(self.train.labels == action)
            partners[labels == action] = rng.choice(same, np.sum(labels == action))
        return self._distance_to(partners)

    def _distance_to(self, train_rows: np.ndarray) -> float:
        return float(
            np.linalg.norm(
                self._frames - thumbnails_at(self.train.states, train_rows), axis=1
            ).mean()
        )

    def of(self, train_rows: np.ndarray) -> float:
        """The figure when each of `rows` is explained by the training state in `train_rows`."""
        return self._distance_to(train_rows) / self._chance if self._chance else 1.0

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Training rows that may be medoids, their frames, and the distances among them."""
        sample = self.train.sample_rows(MEDOID_SAMPLE)
        frames, labels = thumbnails_at(self.train.states, sample), self.train.labels[sample]
        return sample, frames, by_action(pairwise_distances(frames, frames), labels, labels)

    def of_medoids(self, count: int) -> float:
        """The baseline: per-action pixel medoids, each state taking its own action's nearest."""
        sample, frames, among = self._candidates
        chosen = medoids(among, count)
        distances = pairwise_distances(self._frames, frames[chosen])
        labels = self.held_out.labels[self.rows], self.train.labels[sample[chosen]]
        return self.of(sample[chosen][by_action(distances, *labels).argmin(axis=1)])
