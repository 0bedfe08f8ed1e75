"""How far a refined tree has left its agent, and the limit that `min_fidelity` puts on that."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.samplers import labelled

MOST_STATES = 30_000
# Steps in a row are much alike, so fidelity's interval is that over this many stretches of them.
STRETCHES = 50
HALVINGS = 6


@dataclass(frozen=True)
class FidelityConstraint:
    """Fidelity in the agent's training states, and the `least` that its interval may reach."""

    samples: Samples
    least: float = -np.inf

    @classmethod
    def of(
        cls, agent: Policy, visited: Trace, origin: Tree, wanted: float | None
    ) -> "FidelityConstraint":
        """It asks for a 95% interval more than is `wanted`, so that the test gives as much.

        A tree that is under that already may fall no further.
        """
        samples = labelled(agent, visited[:MOST_STATES])
        if wanted is None:
            return cls(samples)
        return cls(samples, min(wanted, _least_fidelity(origin, samples)))

    def shortfall(self, tree: Tree) -> float:
        if self.least == -np.inf:
            return 0.0
        return max(0.0, self.least - _least_fidelity(tree, self.samples))

    def allows(self, tree: Tree) -> bool:
        return not self.shortfall(tree)

    def projected(
        self, vector: np.ndarray, decode: Callable[[np.ndarray], Tree], home: np.ndarray
    ) -> np.ndarray:
        """`vector`, or else about the nearest to it that is allowed on the line to `home`."""
        if self.least == -np.inf or self.allows(decode(vector)):
            return vector
        for _ in range(HALVINGS):
            middle = (home + vector) / 2
            home, vector = (middle, vector) if self.allows(decode(middle)) else (home, middle)
        return home


def _least_fidelity(tree: Tree, samples: Samples) -> float:
    """The lower end of its interval. That widens as a tree leaves its agent."""
    acted, actions = tree.act(samples.states, samples.masks), tree.kind.actions
    stretches = np.arange(len(samples)) * STRETCHES // len(samples)
    margin = actions.fidelity_ci95(acted, samples.actions, stretches) or 0.0
    return actions.fidelity(acted, samples.actions) - margin
