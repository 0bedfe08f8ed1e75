"""The learner whose leaves are sparse linear controllers, and whose size is a count of numbers."""

from collections.abc import Mapping
from math import ceil
from typing import ClassVar

import numpy as np

from protox_ray.envs.actions import Quantities
from protox_ray.errors import ProtoxError
from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.learn.linear.fitting import Shape, SoftTree
from protox_ray.trees.learn.linear.pruning import most_telling
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.workers import Map

# With no size given, the search gives up past this many parameters, or this many linear maps.
MOST_PARAMETERS, MOST_MAPS, LEAST_MAPS = 4096, 64, 4
# Attempts at one size take these in turn: few leaves with many terms, or many with few.
FULLNESS = (1.6, 0.8, 2.0, 1.2)
# One long split does the work of several short ones, so such trees begin with fewer leaves.
LONG_SPLIT_FULLNESS = (2.0, 1.2, 1.6, 0.8)
# Terms come and go for this many rounds. Each such change brings new mistakes, so later rounds keep
# the terms, and mend the last ones.
OPEN_ROUNDS = 9
# A single map soon has all that it can learn, so it gets this share of the rounds.
ONE_MAP_SHARE = 0.4
# A tree that has no room for a map of all the features reads no more than this many.
MOST_READ = 64


class Linear(Learner):
    """Trains one tree further in each round, and prunes it back to its size."""

    actions: Quantities

    unit = "parameters"
    incremental = simplifies = drops_irrelevant = True
    # Attempts differ so much by luck that only a large step shows what terms are worth.
    usual_terms, widening = 3, 4
    # The agent's own episodes keep to one gait, and don't show how it comes back to that.
    jitter = 0.15
    slack, patience = 0.005, 2
    offline_defaults: ClassVar = {"attempts": 2, "candidates": 3}
    long_episode_limits: ClassVar = {"select_episodes": 16, "candidates": 6}

    def check(self) -> None:
        if self.actions.discrete:
            raise ProtoxError(
                f"--leaves linear is for continuous actions, and there are {self.actions}. "
                "Leave it out."
            )

    @property
    def sizes(self) -> list[int]:
        """One map, and then the size that was given, or else twice as much each time."""
        one_map, split = self._one_map, self._read + 1
        leaves = min(2 ** self.settings.depths[-1], self.settings.most_leaves)
        full = leaves * (one_map + split) - split
        if (given := self.settings.max_parameters) is not None:
            return sorted({min(one_map, given), min(full, given)})
        most = max(min(MOST_PARAMETERS, MOST_MAPS * one_map), LEAST_MAPS * one_map)
        doubled = (one_map * 2**power for power in range(MOST_MAPS.bit_length()))
        return sorted({min(size, full) for size in doubled if size <= most})

    def fit(self, samples: Samples, attempt: Attempt, workers: Map = map) -> list[Tree]:
        if attempt.memory is None:
            is_short = min(self.allowed.max_terms or self._read, self._read) <= self.usual_terms
            turns = FULLNESS if is_short else LONG_SPLIT_FULLNESS
            shape = self._shape(attempt.size, turns[attempt.number % len(turns)])
            allowed = most_telling(self.allowed, samples, self._read)
            attempt.memory = SoftTree(samples, self.actions, allowed, shape, attempt.rng)
        soft = attempt.memory
        return [soft.fit(samples) if attempt.round < OPEN_ROUNDS else soft.settle(samples)]

    @property
    def least_size(self) -> int:
        return len(self.actions) + 1

    @property
    def seeks_smallest(self) -> bool:
        return self.settings.max_parameters is None

    @property
    def exploring_defaults(self) -> Mapping[str, int]:
        """More rounds and larger ones: a gait is learnt from the tree's own stumbles."""
        return {"rounds": 15, "round_samples": round(2 / 15 * self.settings.samples)}

    def attempts(self, size: int, wanted: int) -> int:
        """A single map has no other shape to try."""
        return wanted if size > self._one_map else 1

    def rounds(self, size: int) -> int:
        """Where no round adds samples, the candidates are further fits to the same ones."""
        count = self.settings.rounds + 1 if self.settings.rounds else self.settings.candidates
        return count if size > self._one_map else ceil(ONE_MAP_SHARE * count)

    @property
    def _read(self) -> int:
        """How many features a tree may read."""
        count = len(self.allowed.columns)
        has_room = self.settings.has_room_for(len(self.actions) * (count + 1))
        return count if has_room else min(count, MOST_READ)

    @property
    def _one_map(self) -> int:
        """The size of a single linear controller with all its terms: the baseline."""
        return len(self.actions) * (self._read + 1)

    def _shape(self, size: int, fullness: float) -> Shape:
        """As many leaves as leave each sum `fullness` times the root of all its possible terms."""
        if size <= self._one_map:
            return Shape(size, 1, 0)
        terms, quantities = self._read + 1, len(self.actions)
        per_sum, depth = max(2.0, min(fullness * np.sqrt(terms), terms)), self.settings.depths[-1]
        leaves = round((size / per_sum + 1) / (quantities + 1))
        # Each leaf needs its offsets, and each split a term and a threshold.
        most = min((size + 2) // (quantities + 2), 2**depth, self.settings.most_leaves)
        return Shape(size, max(1, min(leaves, most)), depth)
