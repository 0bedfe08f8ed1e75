"""Remembering what trees have earned, so that a run that was killed needn't play it again.

A search is decided by its seed and by the returns that it is told. Told the same again, it takes
the same course, and is soon where it stopped. So no optimiser's state has to be stored.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from protox_ray.progress import Advance, ignore
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.play.search_runner import SearchRunner

SAVING_SECONDS = 10.0

# By a hash of what was played: the steps that it took, and what came of it.
Entries = dict[str, Any]


class RefinementJournal:
    """What an `earlier` run played, and what this one adds. `save` gets both every few seconds."""

    def __init__(self, earlier: Entries, save: Callable[[Entries], object]) -> None:
        self.earlier, self._save = earlier, save
        self._entries, self._saved_at = dict(earlier), time.monotonic()

    def add(self, key: str, steps: int, outcome: np.ndarray) -> None:
        self._entries[key] = steps, outcome.tolist()
        if time.monotonic() - self._saved_at >= SAVING_SECONDS:
            self.save()

    def save(self) -> None:
        if self._entries:
            self._save(self._entries)
        self._saved_at = time.monotonic()


@dataclass(frozen=True)
class JournalledRunner(SearchRunner):
    """It looks in its journal first. What it finds there counts as steps taken."""

    journal: RefinementJournal | None = None

    def returns(
        self, policies: Sequence[Any], seeds: Sequence[int], advance: Advance = ignore
    ) -> np.ndarray:
        play = partial(super().returns, policies, seeds, advance)
        return self.recalled(str(list(seeds)), policies, play)

    def recalled_trees(self, name: str, tree: Tree, play: Callable[[], list[Tree]]) -> list[Tree]:
        """`recalled`, for trees that come of this one. They are kept with a row for each node."""

        def rows() -> np.ndarray:
            tables = (
                np.column_stack([np.arange(len(t)), t.thresholds, t.children, t.weights, t.values])
                for t in play()
            )
            return np.vstack(list(tables))

        nodes, end = self.recalled(name, [tree], rows), 4 + tree.weights.shape[1]

        def tree_of(table: np.ndarray) -> Tree:
            thresholds, children = table[:, 1].copy(), table[:, 2:4].astype(np.int64, order="C")
            weights, values = table[:, 4:end].copy(), table[:, end:].copy()
            return Tree(weights, thresholds, children, values, tree.kind)

        return list(map(tree_of, np.split(nodes, np.flatnonzero(nodes[:, 0] == 0)[1:])))

    def recalled(
        self, name: str, trees: Sequence[Tree], play: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """What `play` gives. That must depend only on the run, its `name` and the `trees`."""
        if self.journal is None:
            return play()
        digest = hashlib.sha256(name.encode())
        for tree in trees:
            for array in (tree.weights, tree.thresholds, tree.children, tree.values):
                digest.update(array.tobytes())
        key, before, budget = digest.hexdigest()[:32], self.steps, self.budget
        steps, known = self.journal.earlier.get(key, (0, None))
        # Near the limit it is played again, so that the steps run out as they would have.
        if known is not None and budget.affords(steps + self.interface.horizon, 1) > 0:
            budget.spent += steps
            return np.array(known)
        outcome = play()
        self.journal.add(key, self.steps - before, outcome)
        return outcome
