"""Remembering what trees have earned, so that a run that was killed needn't play it again.

A search is decided by its seed and by the returns that it is told. Told the same again, it takes
the same course, and is soon where it stopped. So no optimiser's state has to be stored.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.rollouts.arena import Arena
from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.tree import Tree

SAVING_SECONDS = 10.0

# By a hash of the trees and the seeds: the steps that they took, and their returns.
Entries = dict[str, Any]


@dataclass
class Journal:
    """`save` is given the entries every few seconds."""

    entries: Entries
    save: Callable[[Entries], None]
    _saved_at: float = field(default_factory=time.monotonic)

    def add(self, key: str, steps: int, returns: np.ndarray) -> None:
        self.entries[key] = steps, returns.tolist()
        if time.monotonic() - self._saved_at >= SAVING_SECONDS:
            self.save(self.entries)
            self._saved_at = time.monotonic()


@dataclass(frozen=True)
class JournalledArena:
    """A `Judge` that looks in its journal first. What it finds there counts as steps taken."""

    arena: Arena
    journal: Journal

    @property
    def steps(self) -> int:
        return self.arena.steps

    def returns(self, trees: Sequence[Tree], seeds: Sequence[int]) -> np.ndarray:
        digest = hashlib.sha256(np.array(seeds).tobytes())
        for tree in trees:
            for array in (tree.weights, tree.thresholds, tree.children, tree.values):
                digest.update(array.tobytes())
        key, before = digest.hexdigest()[:32], self.steps
        if key not in self.journal.entries:
            returns = self.arena.returns(trees, seeds)
            self.journal.add(key, self.steps - before, returns)
            return returns
        steps, known = self.journal.entries[key]
        if self.arena.budget.affords(steps + self.arena.interface.horizon, 1) < 1:
            return self.arena.returns(trees, seeds)  # so that the steps run out as they would have
        self.arena.budget.spent += steps
        return np.array(known)

    def visits(self, tree: Tree, seeds: Sequence[int], rider: Policy | None = None) -> Trace:
        return self.arena.visits(tree, seeds, rider)

    def outing(
        self, tree: Tree, seeds: Sequence[int], rider: Policy | None = None
    ) -> tuple[np.ndarray, Trace]:
        return self.arena.outing(tree, seeds, rider)
