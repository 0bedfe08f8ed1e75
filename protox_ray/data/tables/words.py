"""Actions that a table gives in words."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from protox_ray.data.limits import MAX_DISCRETE_ACTIONS
from protox_ray.data.roles import column_key
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables.cells import MISSING, TRUTHS, VECTOR, Chunk, Labels
from protox_ray.data.tables.columns import Column
from protox_ray.envs.actions import Choice


class ActionWords:
    """Reads a column of words. They are numbered as the user lists them, or else alphabetically."""

    def __init__(self, column: Column, spec: DataSpec) -> None:
        self._column, self._spec, self._labels = column, spec, Labels(column_key)

    @classmethod
    def of(cls, columns: Sequence[Column], first: Chunk, spec: DataSpec) -> Self | None:
        """None where the actions are meant as numbers, even if they can't be read as such."""
        if len(columns) != 1 or columns[0].head is not None or spec.actions == "continuous":
            return None
        keys = {column_key(str(cell)) for cell in first.column(columns[0].position)}
        words = set(filter(is_word, keys))
        if spec.action_names or spec.actions:
            return cls(columns[0], spec) if words else None
        has_units = all(re.match(r"[-+−.]?\d", word) for word in words)  # as in "0.5 m/s"
        return None if has_units or keys - words - set(MISSING) else cls(columns[0], spec)

    def read(self, chunk: Chunk) -> np.ndarray:
        """A provisional number for each row, which `numbered` makes final."""
        cells, known = self._column.cells(chunk), len(self._labels.codes)
        codes = self._labels.read(cells)
        listed = list(map(column_key, self._spec.action_names or ()))
        for key, code in list(self._labels.codes.items())[known:]:
            row = int(np.argmax(codes == code))
            if key in listed:
                continue
            if key in MISSING and not is_word(key):
                cells.refuse(row, "has no value")
            if listed or not is_word(key):
                among = "among the action names given" if listed else "a word, as the others are"
                cells.refuse(row, f"isn't {among}")
            if code >= MAX_DISCRETE_ACTIONS:
                cells.refuse(row, f"is past the limit of {MAX_DISCRETE_ACTIONS} different actions")
        return codes

    def numbered(self, codes: np.ndarray) -> tuple[np.ndarray, Choice]:
        names = self._spec.action_names or sorted(self._labels.codes)
        keys = list(map(column_key, names))
        numbers = np.array([keys.index(key) for key in self._labels.codes])
        ours = self._spec.action_names is None or None
        actions = Choice.among(range(len(names))).replace(names=names, alphabetical=ours)
        return numbers[codes.astype(np.intp)], actions


def is_word(key: str) -> bool:
    """Whether a cell names something, and is no attempt at a number or at several."""
    if key in TRUTHS or (key in MISSING and key != "none"):
        return False
    numerals = re.fullmatch(r"[-+−.,;|\d e]+", key) or VECTOR.fullmatch(key) or key[0] in "{(["
    return not (numerals and re.search(r"\d|true|false", key))
