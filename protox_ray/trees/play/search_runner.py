"""The runner on which a search plays. Tests are left to the environment that was named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from protox_ray.agents.policy import Policy
from protox_ray.rollouts.episodes import Episode
from protox_ray.rollouts.runner import Runner
from protox_ray.trees.model.tree import Tree


@dataclass(frozen=True)
class SearchRunner(Runner):
    """A `Runner` of a search's trees. Its subclasses have quicker ways to the same episodes.

    Attributes:
        guarded: Gives the tree that plays in each one's place.
    """

    guarded: Callable[[Tree], Tree] = lambda tree: tree

    @classmethod
    def of(cls, runner: Runner, **changes: Any) -> Self:
        return cls(**vars(runner) | changes)

    def simulates(self, policy: Policy | None) -> bool:
        """Whether its returns cost no real steps."""
        return False

    def play(
        self, policies: Sequence[Policy | None], seeds: Sequence[int], **options: Any
    ) -> list[list[Episode]]:
        playing = [self.guarded(p) if isinstance(p, Tree) else p for p in policies]
        return super().play(playing, seeds, **options)
