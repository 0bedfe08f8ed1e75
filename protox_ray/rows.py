"""Records of arrays that have a row for each step."""

from collections.abc import Sequence
from typing import Self

import numpy as np


class Rows:
    """A dataclass whose fields are arrays of one length. Any but the first may be None."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(None if c is None else c[rows] for c in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return self.joined([self, other])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after another. A field that one of them lacks is left out."""
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if any(a is None for a in f) else np.concatenate(f) for f in fields))

    def draw(self, count: int, rng: np.random.Generator) -> Self:
        """Up to `count` of the rows, at random."""
        return self[rng.choice(len(self), min(count, len(self)), replace=False)]
