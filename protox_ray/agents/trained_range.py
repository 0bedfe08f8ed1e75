"""What an agent's own file says of the observations that it was trained on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import Space

from protox_ray.envs.observations.spaces import Feature

# So many deviations from the mean is far. It is also where `VecNormalize` clips.
FAR = 10.0
# Play is looked at once in so many steps, which costs next to nothing.
LOOK_EVERY = 8
# An episode is unfamiliar if a feature is far in more than this share of the looks.
OFTEN = 1 / 3
NAMED = 5


@dataclass(frozen=True, eq=False)
class TrainedRange:
    """A mean and a deviation for each feature. The deviation is infinite where nothing is known.

    Attributes:
        is_measured: (features,), whether those are a normaliser's, or only stand for bounds.
        examples: (rows, features), observations from the end of training, if it kept any.
        spaces: Its observation space and its action space, if it kept those.
    """

    mean: np.ndarray
    deviation: np.ndarray
    is_measured: np.ndarray
    examples: np.ndarray | None = None
    spaces: tuple[Space, Space] | None = None

    def is_far(self, observations: np.ndarray) -> np.ndarray:
        """Rounding to float32 doesn't count, however little a feature varied."""
        return abs(observations - self.mean) > FAR * self.deviation + 1e-6 * abs(self.mean)


class RangeWatch:
    """Counts, for each episode of a batch, how often each feature is far."""

    def __init__(self, trained: TrainedRange, episodes: int) -> None:
        self._trained = trained
        self._far, self._looks = np.zeros((episodes, len(trained.mean))), np.zeros((episodes, 1))

    def look(self, time: int, episodes: np.ndarray, observations: np.ndarray) -> None:
        if time % LOOK_EVERY == 0:
            self._far[episodes] += self._trained.is_far(observations)
            self._looks[episodes] += 1

    def unfamiliar(self) -> list[tuple[int, ...]]:
        """Each episode's features that often were."""
        return [tuple(row.nonzero()[0].tolist()) for row in self._far > OFTEN * self._looks]


UNFAMILIAR = "The agent's inputs are far outside what its file says that it was trained on"


def range_caution(unfamiliar: Sequence[Sequence[int]], features: Sequence[Feature]) -> str | None:
    """A sentence on the features that were unfamiliar in most of these episodes, if any were."""
    counts = Counter(column for episode in unfamiliar for column in episode)
    names = [features[c].name for c in sorted(counts) if 2 * counts[c] > len(unfamiliar)]
    if not names:
        return None
    others = f" and {len(names) - NAMED} more" * (len(names) > NAMED)
    return (
        f"{UNFAMILIAR}: {', '.join(names[:NAMED])}{others}. These may not be the figures of the "
        "agent that you know. Run protox diagnose to find the cause."
    )
