"""Actions that a table gives in words."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from protox_ray.data.limits import MAX_DISCRETE_ACTIONS
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables.cells import MISSING, Chunk, Labels, is_word, word_key
from protox_ray.data.tables.columns import Column
from protox_ray.envs.actions import Choice


class ActionWords:
    """Reads a column of words. They are numbered as the user lists them, or else alphabetically."""

    def __init__(self, column: Column, spec: DataSpec) -> None:
        self._column, self._listed = column, spec.action_names
        self._labels = Labels(known=spec.action_names or ())

    @classmethod
    def of(cls, columns: Sequence[Column], first: Chunk, spec: DataSpec) -> Self | None:
        """None where the actions are meant as numbers, even if they can't be read as such."""
        if len(columns) != 1 or columns[0].head is not None or spec.actions == "continuous":
            return None
        keys = {word_key(str(cell)) for cell in first.column(columns[0].position)}
        words = set(filter(is_word, keys))
        if spec.action_names or spec.actions:
            return cls(columns[0], spec) if words else None
        has_units = all(re.match(r"[-+−.]?\d", word) for word in words)  # as in "0.5 m/s"
        return None if has_units or keys - words - set(MISSING) else cls(columns[0], spec)

    def read(self, chunk: Chunk) -> np.ndarray:
        """A provisional number for each row, which `numbered` makes final."""
        return self._labels.read(self._column.cells(chunk), self._fault_of)

    def _fault_of(self, key: str) -> str | None:
        if self._listed:
            return "isn't among the action names given"
        if len(self._labels.codes) == MAX_DISCRETE_ACTIONS:
            return f"is past the limit of {MAX_DISCRETE_ACTIONS} different actions"
        return None if is_word(key) else "isn't a word, as the others are"

    def numbered(self, codes: np.ndarray) -> tuple[np.ndarray, Choice]:
        actions = Choice.among(range(len(self._labels.spellings)))
        if self._listed:
            return codes, actions.renamed(self._listed)
        names, numbers = np.unique(list(self._labels.codes), return_inverse=True)
        return numbers[codes.astype(int)], actions.replace(names=names.tolist(), alphabetical=True)
