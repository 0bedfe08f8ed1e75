"""What a search asks of a learner: to list its sizes, to fit a tree of one, and to prune it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Literal, Self

import numpy as np

from protox_ray.envs.actions import Actions
from protox_ray.errors import ProtoxError
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.allowed_features import AllowedFeatures, Group
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# How a search spends steps: as its settings say; less where that promises little; or, under a tight
# limit, by playing one tree in each round and learning from all that it meets.
Effort = Literal["fixed", "adaptive", "frugal"]


@dataclass
class Attempt:
    """One try at a size. It goes on for some rounds, each of which may bring more samples.

    Attributes:
        memory: What a learner that doesn't race keeps from one round to the next.
    """

    seed: int
    size: int
    number: int = 0
    round: int = 0
    memory: Any = None

    @cached_property
    def rng(self) -> np.random.Generator:
        """One stream for all the rounds."""
        return generator(self.seed, Purpose.FIT, self.size, self.number)

    def rng_of(self, candidate: int) -> np.random.Generator:
        """A stream for one of this round's trees, wherever that is fitted."""
        return generator(self.seed, Purpose.FIT, self.size, self.number, self.round, candidate)


@dataclass(frozen=True)
class Learner(ABC):
    """A way to fit trees.

    Attributes:
        permitted: What the user lets a rule read.
        irrelevant: Of those, the features on which the agent hasn't been seen to act.
        fallback: The learner that is tried if this one's trees fall short.
    """

    actions: Actions
    permitted: AllowedFeatures
    settings: TreeSettings
    irrelevant: tuple[Group, ...] = ()
    fallback: "Learner | None" = None
    effort: Effort = "fixed"

    # What a size counts: `depth` or `parameters`.
    unit: ClassVar[str]
    # The most terms in a split, unless the user gives a limit or more earn their place.
    usual_terms: ClassVar[int | None] = None
    # How many times as many they may then have, each time that more are tried.
    widening: ClassVar[int] = 2
    # Whether a round trains one tree further, or fits new candidates that then race.
    incremental: ClassVar[bool] = False
    # Whether its trees come pruned and rounded, with nothing left to simplify.
    simplifies: ClassVar[bool] = False
    # Whether the agent is asked which features are `irrelevant`.
    drops_irrelevant: ClassVar[bool] = False
    # If set, each state gets a twin with noise of this share of each number's spread.
    jitter: ClassVar[float] = 0.0
    # On demonstrations: the fidelity that a smaller size may give up, and how many further sizes
    # must gain no more than that for the search to end.
    slack: ClassVar[float] = 0.01
    patience: ClassVar[int] = 3
    # What takes the place of the usual defaults on demonstrations, and where episodes are long.
    offline_defaults: ClassVar[Mapping[str, int]] = {"attempts": 1}
    long_episode_limits: ClassVar[Mapping[str, int]] = {"select_episodes": 12, "candidates": 5}

    @cached_property
    def allowed(self) -> AllowedFeatures:
        relevant = self.permitted.without(set(chain(*self.irrelevant)))
        return relevant if relevant.columns else self.permitted

    @property
    @abstractmethod
    def sizes(self) -> list[int]:
        """Those to try, rising."""

    @abstractmethod
    def fit(self, samples: Samples, attempt: Attempt, workers: Map = map) -> list[Tree]:
        """The candidates of the attempt's present round."""

    @abstractmethod
    def check(self) -> None:
        """Refuse the actions that it can't learn, and the settings that it can't obey."""

    @property
    def weighs_mistakes(self) -> bool:
        """Whether it learns by the costs of samples. The papers' learners don't."""
        return False

    @property
    def races(self) -> bool:
        """Whether a round's candidates are compared by play."""
        return not self.incremental and self.effort != "frugal"

    @property
    def keeps_samples(self) -> bool:
        """Whether it learns from every step that was played, in earlier attempts too."""
        return not self.incremental and self.effort == "frugal"

    @property
    def least_size(self) -> int:
        return self.sizes[0]

    @property
    def seeks_smallest(self) -> bool:
        """Whether the smallest tree that is good enough is wanted, or the best of all sizes."""
        return True

    @property
    def exploring_defaults(self) -> Mapping[str, int]:
        """What takes the place of the usual defaults under a sampler that explores."""
        return {}

    def attempts(self, size: int, wanted: int) -> int:
        return wanted

    def rounds(self, size: int) -> int:
        """How many times an attempt fits."""
        return self.settings.rounds + 1

    def wider(self, tree: Tree) -> Self | None:
        """With more terms to a split, if `tree` has reached a limit that isn't the user's."""
        most = self.allowed.max_terms
        if self.settings.max_terms or most is None or most >= len(self.allowed.numbers):
            return None
        if self.effort == "frugal":  # too few episodes would be left to show that they earn more
            return None
        if not (self.allowed.terms(tree.weights[tree.splits]) >= most).any():
            return None
        return replace(self, permitted=replace(self.permitted, max_terms=self.widening * most))

    def improved(
        self, tree: Tree, samples: Samples, rng: np.random.Generator, passes: int = 1
    ) -> Tree | None:
        """The tree optimised as a whole, if this learner can do that."""
        return None

    def within_limit(self, tree: Tree, samples: Samples, rng: np.random.Generator) -> Tree:
        """The tree within `max_parameters` and `max_leaves`, if `fit` doesn't see to that."""
        if not self.settings.allows(tree):
            raise ProtoxError("This learner can't keep to --max-parameters or --max-leaves.")
        return tree

    def pruned(self, tree: Tree, samples: Samples, rng: np.random.Generator) -> list[Tree]:
        """Trees like this one with fewer terms and leaves, the smallest first."""
        return []

    def copy(self, samples: Samples, rng: np.random.Generator) -> Tree | None:
        """The agent's own rule, if that is a small tree and this learner can find it."""
        return None

    def free_weights(self, tree: Tree) -> np.ndarray:
        """Which weights refinement may change, (splits, features). The rest stay as they are."""
        read, free = tree.weights[tree.splits] != 0, self._refinable(tree)
        most = self.settings.max_terms  # the usual limit gives way to return
        if self.settings.max_parameters is not None or (most is not None and free.sum() > most):
            return read & free
        return (read & free).any(axis=1, keepdims=True) & free

    def _refinable(self, tree: Tree) -> np.ndarray:
        """The columns that a split may take in."""
        return np.isin(np.arange(tree.weights.shape[1]), self.allowed.columns)
