"""How far a refined tree has left its agent, and the limit that `min_fidelity` puts on that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.samplers import labelled

MOST_STATES = 30_000
# Steps in a row are much alike, so fidelity's interval is that over this many stretches of them.
STRETCHES = 50
HALVINGS = 6


class Point(NamedTuple):
    """A tree on refinement's way, after `steps` of it."""

    steps: int
    select_return: float
    fidelity: float


class Progress(NamedTuple):
    """A refinement as far as it has come."""

    best: Scored
    path: tuple[Point, ...]


@dataclass(frozen=True)
class Leash:
    """Fidelity in the agent's training states, and the `least` that is allowed there."""

    samples: Samples
    least: float = -np.inf

    @classmethod
    def of(cls, agent: Policy, visited: Trace, origin: Tree, wanted: float | None) -> "Leash":
        """It asks for a 95% interval more than is `wanted`, so that the test gives as much."""
        samples = labelled(agent, visited[:MOST_STATES])
        if wanted is None:
            return cls(samples)
        acted, actions = origin.act(samples.states, samples.masks), origin.kind.actions
        stretches = np.arange(len(samples)) * STRETCHES // len(samples)
        margin = actions.fidelity_ci95(acted, samples.actions, stretches) or 0.0
        if (start := fidelity(origin, samples)) < wanted:
            log.warning(
                "The tree's fidelity is %.3f before it is refined, which is already under "
                "min_fidelity=%g. Refinement will keep at least that; a larger tree may have more.",
                start,
                wanted,
            )
        return cls(samples, min(wanted + margin, start))

    def shortfall(self, tree: Tree) -> float:
        if self.least == -np.inf:
            return 0.0
        return max(0.0, self.least - fidelity(tree, self.samples))

    def allows(self, tree: Tree) -> bool:
        return not self.shortfall(tree)

    def pulled_in(
        self, vector: np.ndarray, decode: Callable[[np.ndarray], Tree], home: np.ndarray
    ) -> np.ndarray:
        """`vector`, or else about the nearest to it that is allowed on the line to `home`."""
        if self.allows(decode(vector)):
            return vector
        for _ in range(HALVINGS):
            middle = (home + vector) / 2
            home, vector = (middle, vector) if self.allows(decode(middle)) else (home, middle)
        return home

    def point(self, scored: Scored, steps: int) -> Point:
        return Point(steps, scored.mean, fidelity(scored.tree, self.samples))
