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
# A `StumbleCritic` keeps this many usual states, and reads the distance from them this many times
# over, so that its features weigh it. It foresees more, so its advantages have a shorter trace.
LANDMARKS, DISTANCE_COPIES, STUMBLE_TRACE = 1000, 6, 0.8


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

    trace = ADVANTAGE_TRACE

    def __init__(self, states: np.ndarray, rng: np.random.Generator) -> None:
        width = states.shape[1]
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
        return advantages(steps, values, DISCOUNT, self.trace)

    def _fitted(self, features: np.ndarray, steps: Transitions) -> np.ndarray:
        self._gram = MEMORY * self._gram + features.T @ features
        ridge = RIDGE * len(features) + SMALL_BATCH_RIDGE / len(features)
        inverse = np.linalg.inv(self._gram + np.diag([0, *[ridge] * (FEATURES - 1)]))
        weights = _mean_value(steps) if self._weights is None else self._weights
        earlier = MEMORY * self._pulls
        for _ in range(FIRST_SWEEPS if self._weights is None else SWEEPS):
            values = features @ weights
            targets = values + advantages(steps, values, DISCOUNT, TARGET_TRACE)
            self._pulls = earlier + targets.astype(np.float32) @ features
            weights = (inverse @ self._pulls).astype(np.float32)
        return weights


class StumbleCritic(Critic):
    """For a controller that falls. It also reads how far a state is from all the usual ones.

    A fall begins with a stumble off the gait, in whichever direction, and random features don't see
    that. Far from the gait, advantages are mostly luck, so they count for less there.
    """

    trace = STUMBLE_TRACE

    def __init__(self, usual: np.ndarray, noisy: np.ndarray, rng: np.random.Generator) -> None:
        """The states of `noisy` play show how far a stumble goes."""
        self._scale = np.where(np.ptp(usual, axis=0) > 0, usual.std(axis=0), 1.0)
        self._landmarks = rng.permutation(usual)[:LANDMARKS] / self._scale
        super().__init__(self._with_distances(np.vstack([usual, noisy])), rng)

    def assess(self, steps: Transitions) -> np.ndarray:
        states = self._with_distances(steps.states)
        far = np.maximum(states[:, -1], np.quantile(states[:, -1], 0.25) or 1.0)
        return np.asarray(super().assess(steps._replace(states=states)) / far)

    def _with_distances(self, states: np.ndarray) -> np.ndarray:
        from sklearn.metrics import pairwise_distances_argmin_min

        _, distances = pairwise_distances_argmin_min(states / self._scale, self._landmarks)
        return np.column_stack([states, *[distances] * DISTANCE_COPIES])


def _mean_value(steps: Transitions) -> np.ndarray:
    """The weights that give every state the one value that fits best."""
    weights = np.zeros(FEATURES, np.float32)
    weights[0] = steps.rewards.mean() / (1 - DISCOUNT * (1 - steps.final.mean()))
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
