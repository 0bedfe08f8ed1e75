"""How much better than expected each step turned out. It guides refinement, and is then dropped."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rollouts.episodes import Episode, trace_of

# γ, and λ for the advantages and for the critic's own targets.
DISCOUNT, ADVANTAGE_TRACE, TARGET_TRACE = 0.995, 0.92, 0.95
# A value is linear in this many random ReLU features of the state (Rajeswaran et al., 2017).
FEATURES = 384
# The ridge is the sum of two: one that grows with a batch's steps, and one for where they are few.
RIDGE, SMALL_BATCH_RIDGE = 1e-4, 30_000
# What is left of the earlier batches' weight after each new one.
MEMORY = 0.7
# Values depend on their own targets, so each batch is fitted this often, and the first more.
SWEEPS, FIRST_SWEEPS = 4, 30
# A state is taken to lie within this many spreads of the middle.
FARTHEST = 6


class Transitions(NamedTuple):
    """Episodes one after another. `last` marks the end of each, and `final` one that terminated."""

    states: np.ndarray
    rewards: np.ndarray
    last: np.ndarray
    final: np.ndarray

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Transitions":
        trace, ends = trace_of(episodes), np.cumsum([episode.steps for episode in episodes]) - 1
        assert trace.rewards is not None
        last, final = np.zeros((2, len(trace)), bool)
        last[ends], final[ends] = True, [episode.ending == "terminated" for episode in episodes]
        return cls(made_finite(trace.states).astype(float), trace.rewards, last, final)


class Critic:
    """It learns from batch after batch of a policy that changes slowly."""

    def __init__(
        self,
        states: np.ndarray,
        rng: np.random.Generator,
        discount: float = DISCOUNT,
        trace: float = ADVANTAGE_TRACE,
    ) -> None:
        self._discount, self._trace, width = discount, trace, states.shape[1]
        self._centre = states.mean(axis=0)
        self._spread = np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), 1.0)
        self._directions = (rng.standard_normal((width, FEATURES)) / width**0.5).astype(np.float32)
        self._biases = rng.normal(0, 0.7, FEATURES).astype(np.float32)
        self._directions[:, 0], self._biases[0] = 0, 1  # the constant, which has no ridge
        self._gram, self._pulls = np.zeros((FEATURES, FEATURES)), np.zeros(FEATURES)
        self._weights: np.ndarray | None = None

    def assess(self, steps: Transitions) -> np.ndarray:
        """The steps' advantages. It learns from them afterwards, unless they are its first."""
        standard = np.clip((steps.states - self._centre) / self._spread, -FARTHEST, FARTHEST)
        features = np.maximum(standard.astype(np.float32) @ self._directions + self._biases, 0)
        earlier = self._weights
        self._weights = self._fitted(features, steps)
        values = features @ (self._weights if earlier is None else earlier)
        return advantages(steps, values, self._discount, self._trace)

    def _fitted(self, features: np.ndarray, steps: Transitions) -> np.ndarray:
        self._gram = MEMORY * self._gram + features.T @ features
        ridge = RIDGE * len(features) + SMALL_BATCH_RIDGE / len(features)
        inverse = np.linalg.inv(self._gram + np.diag([0, *[ridge] * (FEATURES - 1)]))
        weights = _mean_value(steps, self._discount) if self._weights is None else self._weights
        earlier = MEMORY * self._pulls
        for _ in range(FIRST_SWEEPS if self._weights is None else SWEEPS):
            values = features @ weights
            targets = values + advantages(steps, values, self._discount, TARGET_TRACE)
            self._pulls = earlier + targets.astype(np.float32) @ features
            weights = (inverse @ self._pulls).astype(np.float32)
        return weights


def _mean_value(steps: Transitions, discount: float) -> np.ndarray:
    """The weights that give every state the one value that fits best."""
    weights = np.zeros(FEATURES, np.float32)
    weights[0] = steps.rewards.mean() / (1 - discount * (1 - steps.final.mean()))
    return weights


def advantages(steps: Transitions, values: np.ndarray, discount: float, trace: float) -> np.ndarray:
    """GAE (Schulman et al., 2016): `Aₜ = δₜ + γλ·Aₜ₊₁`, with `δₜ = rₜ + γ·Vₜ₊₁ − Vₜ`.

    Past a time limit, the last state's value stands in for the next one's.
    """
    ahead = np.where(steps.last, values * ~steps.final, np.roll(values, -1))
    return _summed_back(steps.rewards + discount * ahead - values, discount * trace * ~steps.last)


@njit(cache=True)
def _summed_back(terms: np.ndarray, decays: np.ndarray) -> np.ndarray:
    for row in range(len(terms) - 2, -1, -1):
        terms[row] += decays[row] * terms[row + 1]
    return terms
