"""Improving a tree on its return. Optimisers propose trees; this checks them and keeps the best."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protox_ray.intervals import ci95
from protox_ray.progress import bar
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint
from protox_ray.trees.search.race import Scored, is_hopeless
from protox_ray.trees.search.selection import Selection

# Where checks are brief, this many of an optimiser's trees go on to play all the episodes.
FINALISTS = 2
# A check may take this share of refinement's steps, but plays no fewer episodes than this.
CHECK_SHARE, LEAST_CHECK = 0.02, 4
# An episode that fails counts as losing this many times the agent's lead over random play besides.
FAILURE_COST = 2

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

    Attributes:
        best: Of the trees that have played all the selection episodes.
        latest: The tree that was checked last, on the first of those.
        length: The mean number of steps in its episodes, or in the agent's if those are longer.
    """

    def __init__(
        self, origin: Scored, selection: Selection, constraint: FidelityConstraint, steps: int
    ) -> None:
        self.best, self.steps = origin, steps
        self.selection, self.constraint = selection, constraint
        self.length = selection.reference.length
        self._start = selection.evaluator.steps
        self._contenders: list[Scored] = []
        self.path: tuple[Checkpoint, ...] = ()
        self._note(Scored(origin.tree, origin.returns[: self._check_episodes]))

    def run(self, optimisers: Iterable[Optimiser]) -> Iterator[Refined]:
        """One optimiser after another. It yields whenever it has more to show."""
        counted = 0
        with bar("Refining", self.steps) as advance:
            yield self._so_far()
            for optimiser in optimisers:
                start = self.best
                for tree in optimiser(self):
                    if tree is not None and self.constraint.allows(tree):
                        self._check(tree)
                        yield self._so_far()
                    advance(self.spent - counted)
                    counted = self.spent
                self._play_finalists(start)
                yield self._so_far()

    @property
    def spent(self) -> int:
        return self.selection.evaluator.steps - self._start

    @property
    def is_losing(self) -> bool:
        """Whether this optimiser's trees are two or more, and all surely worse than `best`."""
        leads = [self._lead(each) for each in self._contenders]
        return len(leads) > 1 and all(map(is_hopeless, leads))

    @property
    def _check_episodes(self) -> int:
        return max(LEAST_CHECK, int(CHECK_SHARE * self.steps / self.length))

    def _penalties(self, returns: np.ndarray) -> np.ndarray:
        """A mean alone would trade a fall now and then for a little more speed."""
        reference = self.selection.reference
        return FAILURE_COST * abs(reference.lead) * (returns < reference.outlier_mark)

    def _worth(self, scored: Scored) -> np.ndarray:
        return scored.returns - self._penalties(scored.returns)

    def _check(self, tree: Tree) -> None:
        seeds, before = self.selection.seeds[: self._check_episodes], self.spent
        scored = replace(self.selection, seeds=seeds).best_of([tree])
        # A better tree's games may last many times as long as the agent's.
        self.length = max((self.spent - before) / len(seeds), self.selection.reference.length)
        self._note(scored)
        self._contenders.insert(0, scored)  # on a tie, the later one wins
        if len(scored.returns) == len(self.selection.seeds) and self._lead(scored).mean() > 0:
            self.best = scored

    def _play_finalists(self, start: Scored) -> None:
        """An optimiser's last tree has learnt most, so another must be clearly better than that."""
        if not self._contenders:
            return
        last = self._contenders[0]
        ranked = sorted(self._contenders, key=lambda each: -self._lead(each).mean())
        others = [each for each in ranked[:FINALISTS] if each is not last][: FINALISTS - 1]
        last, *others = map(self.selection.completed, [last, *others])
        leader = max([self.best, last, *others], key=lambda each: self._lead(each).mean())
        fails_more = self._penalties(last.returns).sum() > self._penalties(leader.returns).sum()
        has_gained = self._worth(last).mean() > self._worth(start).mean()
        is_beaten = fails_more or is_clear(leader.returns - last.returns)
        self.best, self._contenders = last if has_gained and not is_beaten else leader, []

    def _note(self, scored: Scored) -> None:
        faithful = fidelity(scored.tree, self.constraint.samples)
        self.latest = scored
        self.path += (Checkpoint(self.spent, scored.mean, faithful),)

    def _so_far(self) -> Refined:
        leader = max([self.best, *self._contenders], key=lambda each: self._lead(each).mean())
        return Refined(leader.tree, self.path)

    def _lead(self, scored: Scored) -> np.ndarray:
        return self._worth(scored) - self._worth(self.best)[: len(scored.returns)]


def is_clear(lead: np.ndarray) -> bool:
    """Whether a paired lead is over half of its interval, which is about one standard error."""
    return bool(lead.mean() > (ci95(lead) or 0.0) / 2)
