"""Batches of nearby steps, and the quadruplets within them (Figure 3)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from protox_ray.prototypes.demonstrations import LabelledSteps

WINDOWS = 16
STEPS_PER_WINDOW = 4


@dataclass(frozen=True)
class QuadrupletSampler:
    """Draws from `steps`; states at most `window` steps apart in one episode are close in time."""

    steps: LabelledSteps
    window: int

    @cached_property
    def _cumulative_weight(self) -> np.ndarray:
        """Each distinct state is equally likely, however often the agent came by it."""
        identity = self.steps.states.identities()
        return np.cumsum(1 / np.bincount(identity)[identity])

    def batch(self, rng: np.random.Generator) -> np.ndarray:
        """Rows in small groups, each around one state and inside its episode."""
        weight, group = self._cumulative_weight, self.steps.group
        centres = np.searchsorted(weight, rng.random(WINDOWS) * weight[-1])
        reach = max(1, self.window // 2)
        first = np.maximum(np.searchsorted(group, group[centres], "left"), centres - reach)
        stop = np.minimum(np.searchsorted(group, group[centres], "right"), centres + reach + 1)
        others = rng.integers(first, stop, (STEPS_PER_WINDOW - 1, WINDOWS))
        return np.concatenate([centres, others.ravel()])

    def mine(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Positions (4, quadruplets) in `rows` of anchors, positives, near and far negatives.

        A positive is close in time with the same action, a near negative is close with another,
        and a far negative isn't close. An anchor that lacks any of them is left out.
        """
        labels, group = self.steps.labels[rows], self.steps.group[rows]
        gap = abs(rows[:, None] - rows)
        close = (group[:, None] == group) & (gap <= self.window)
        same = labels[:, None] == labels
        options = np.stack([close & same & (gap > 0), close & ~same, ~close])
        anchors = np.flatnonzero(options.any(axis=2).all(axis=0))
        picks = (options * (1 + rng.random(options.shape))).argmax(axis=2)
        return np.vstack([anchors, picks[:, anchors]])
