"""Judging an encoder on selection episodes. Losses can't: a margin changes the loss it is in."""

import numpy as np

from protox_ray.prototypes.demonstrations import Demonstrations
from protox_ray.prototypes.encoder.encoder import Encoder
from protox_ray.prototypes.layers.medoids import by_action, medoids, pairwise_distances
from protox_ray.prototypes.measure.resemblance import MEDOID_SAMPLE, RESEMBLANCE_SLACK, Resemblance
from protox_ray.prototypes.ranking import default_count, limit_penalty

NEIGHBOURS = 6000
SPREADS = (0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.3)


class EncoderScorer:
    """The embedding's per-action medoids stand in for the prototypes that are still to come."""

    def __init__(self, data: Demonstrations) -> None:
        self._data, self._known = data, data.train.sample_rows(NEIGHBOURS)
        self._resemblance = Resemblance(data.train, data.select)
        self._count = default_count(data.train.action_count)
        self._baseline = self._resemblance.of_medoids(self._count)

    def score(self, encoder: Encoder) -> dict[str, float]:
        """Choose the appearance part's spread for an encoder that is calibrated to a spread of 1.

        More appearance costs fidelity, so it is the least that uses up no more than half of the
        slack in resemblance. The other half is for the difference between medoids and prototypes.
        """
        train, select, rows = self._data.train, self._data.select, self._resemblance.rows
        even = [
            encoder.embed(train.states.only(self._known)),
            encoder.embed(select.states.only(rows)),
        ]
        settings = encoder.settings
        is_appearance = np.arange(encoder.width) >= encoder.learnt_width
        spreads = SPREADS if settings.appearance is None else (settings.appearance,)
        for spread in spreads if is_appearance.any() else (0.0,):
            known, asked = (np.where(is_appearance, spread * part, part) for part in even)
            resemblance = self._resemblance_of_medoids(known, asked)
            if resemblance <= self._baseline + RESEMBLANCE_SLACK / 2:
                break
        nearest = np.concatenate(
            [pairwise_distances(block, known).argmin(axis=1) for block in np.array_split(asked, 8)]
        )
        neighbours = train.only(self._known[nearest])
        accuracy = select.only(rows).fidelity(neighbours.labels, neighbours.amounts)
        return {
            "appearance_spread": spread,
            "neighbour_accuracy": accuracy,
            "resemblance": resemblance,
            "score": accuracy - limit_penalty(resemblance, self._baseline),
        }

    def _resemblance_of_medoids(self, known: np.ndarray, asked: np.ndarray) -> float:
        few = np.unique(np.linspace(0, len(known) - 1, MEDOID_SAMPLE).astype(int))
        labels = self._data.train.labels[self._known[few]]
        among = by_action(pairwise_distances(known[few], known[few]), labels, labels)
        chosen = few[medoids(among, self._count)]
        closest = pairwise_distances(asked, known[chosen]).argmin(axis=1)
        return self._resemblance.of(self._known[chosen][closest])
