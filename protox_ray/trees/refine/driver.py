"""Improving a tree on its return. Optimisers propose trees; this checks them and keeps the best."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protox_ray.progress import bar
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint
from protox_ray.trees.search.race import Scored, is_hopeless
from protox_ray.trees.search.selection import Selection

# Where checks are brief, this many of an optimiser's trees go on to play all the episodes.
FINALISTS = 2

# It yields each tree that it wants checked, and None to say that it has only used some steps.
Optimiser = Callable[["Refinement"], Iterable[Tree | None]]


class Checkpoint(NamedTuple):
    """A tree on refinement's way, after `steps` of it."""

    steps: int
    select_return: float
    fidelity: float


class Refined(NamedTuple):
    """The best tree so far, and the way to it."""

    tree: Tree
    path: tuple[Checkpoint, ...]


class Refinement:
    """What optimisers share.

    Args:
        check_episodes: How many of the selection episodes a check plays. Unset, all.

    Attributes:
        best: Of the trees that have played all the selection episodes.
    """

    def __init__(
        self,
        origin: Scored,
        selection: Selection,
        constraint: FidelityConstraint,
        steps: int,
        check_episodes: int | None = None,
    ) -> None:
        self.best, self.steps = origin, steps
        self.selection, self.constraint = selection, constraint
        self._checks = replace(selection, seeds=selection.seeds[:check_episodes])
        self._start = selection.evaluator.steps
        self._contenders: list[Scored] = []
        self.path: tuple[Checkpoint, ...] = ()
        self._note(Scored(origin.tree, origin.returns[:check_episodes]))

    def run(self, optimisers: Iterable[Optimiser]) -> Iterator[Refined]:
        """One optimiser after another. It yields whenever it has more to show."""
        counted = 0
        with bar("Refining", self.steps) as advance:
            yield self._so_far()
            for optimiser in optimisers:
                for tree in optimiser(self):
                    if tree is not None and self.constraint.allows(tree):
                        self._check(tree)
                        yield self._so_far()
                    advance(self.spent - counted)
                    counted = self.spent
                self._play_finalists()
                yield self._so_far()

    @property
    def spent(self) -> int:
        return self.selection.evaluator.steps - self._start

    @property
    def is_losing(self) -> bool:
        """Whether this optimiser's trees are two or more, and all surely worse than `best`."""
        leads = [self._lead(each) for each in self._contenders]
        return len(leads) > 1 and all(map(is_hopeless, leads))

    def _check(self, tree: Tree) -> None:
        scored = self._checks.best_of([tree])
        self._note(scored)
        if len(scored.returns) < len(self.selection.seeds):
            self._contenders.insert(0, scored)  # on a tie, the later one wins
        elif scored.mean > self.best.mean:
            self.best = scored

    def _play_finalists(self) -> None:
        ranked, self._contenders = sorted(self._contenders, key=lambda each: -each.mean), []
        finalists = map(self.selection.completed, ranked[:FINALISTS])
        self.best = max([self.best, *finalists], key=lambda each: each.mean)

    def _note(self, scored: Scored) -> None:
        faithful = fidelity(scored.tree, self.constraint.samples)
        self.path += (Checkpoint(self.spent, scored.mean, faithful),)

    def _so_far(self) -> Refined:
        leader = max([self.best, *self._contenders], key=lambda each: self._lead(each).mean())
        return Refined(leader.tree, self.path)

    def _lead(self, scored: Scored) -> np.ndarray:
        return scored.returns - self.best.returns[: len(scored.returns)]
