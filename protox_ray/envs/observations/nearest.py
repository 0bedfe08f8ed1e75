"""Features of a list of objects that don't depend on the order of its rows.

Each is a number of the nearest row that passes some tests. They are worked out from a state's other
features, its inputs, and come after those.
"""

from collections.abc import Sequence
from itertools import compress, groupby
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from protox_ray.envs.observations.spaces import Feature
from protox_ray.settings import Settings

# A column, and the limits that it must lie strictly between.
Test = tuple[NonNegativeInt, float | None, float | None]


class RowChoice(Settings):
    """Which row of a list is meant. A "column" is a place in a row, counted from 0.

    Attributes:
        rows, width: Where each row starts in the state, and how many columns it has.
        absent: A row is no object if each of these columns has its value.
        origins: Columns, each with the place in the state of what is taken from it in every row.
        tests: All of these must hold, of columns less their origins.
        by: The row has the `least` or the `most` of this column. For the `nearest`, one or two
            columns, whose squares add up to the least. That key has to be less than infinity.
    """

    rows: tuple[NonNegativeInt, ...] = Field(min_length=1)
    width: PositiveInt
    absent: tuple[tuple[NonNegativeInt, float], ...] = ()
    origins: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()
    tests: tuple[Test, ...] = ()
    order: Literal["nearest", "least", "most"] = "nearest"
    by: tuple[NonNegativeInt, ...] = Field((0,), min_length=1, max_length=2)

    @property
    def places(self) -> set[int]:
        """Those of its rows in the state."""
        return {start + column for start in self.rows for column in range(self.width)}

    def cells(self, states: np.ndarray, column: int) -> np.ndarray:
        """A column as the state has it, (rows, batch)."""
        return states.T[np.add(self.rows, column)]

    def readings(self, states: np.ndarray, column: int) -> np.ndarray:
        """A column less its origin, (rows, batch)."""
        cells, origin = self.cells(states, column), dict(self.origins).get(column)
        return cells if origin is None else cells - states[:, origin]

    def present(self, states: np.ndarray) -> np.ndarray:
        """Which rows are objects, (rows, batch)."""
        present = np.full((len(self.rows), len(states)), not self.absent)
        for column, value in self.absent:
            present |= self.cells(states, column) != value
        return present

    def keys(self, states: np.ndarray) -> np.ndarray:
        """The chosen row has the least of these, (rows, batch). One that fails has infinity."""
        terms = [self.readings(states, column) for column in self.by]
        keys = -terms[0] if self.order == "most" else terms[0]
        keys = np.square(terms).sum(axis=0) if self.order == "nearest" else keys
        passes = self.present(states) & (keys < np.inf)
        for column, low, high in self.tests:
            readings = self.readings(states, column)
            passes &= (low is None or readings > low) & (high is None or readings < high)
        return np.where(passes, keys, np.inf)


class NearestFeature(Feature):
    """A number of the chosen row. Of rows that tie, it is the least, so their order can't matter.

    Attributes:
        column: Which number. Unset, it is the row's key: its squared distance.
        otherwise: Its value when no row passes.
    """

    row: RowChoice
    column: NonNegativeInt | None = None
    otherwise: float

    @property
    def columns(self) -> list[int]:
        """All those that it reads in a row."""
        tested = (entry[0] for entry in self.row.absent + self.row.tests)
        return sorted({*tested, *self.row.by, *(() if self.column is None else [self.column])})

    @property
    def sources(self) -> set[int]:
        """The places in the state that it is made from."""
        origins = {origin for column, origin in self.row.origins if column in self.columns}
        return origins | {start + column for start in self.row.rows for column in self.columns}


def nearest_in(features: Sequence[Feature]) -> tuple[NearestFeature, ...]:
    return tuple(feature for feature in features if isinstance(feature, NearestFeature))


def inputs_in(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """Those that have to be given."""
    return tuple(feature for feature in features if not isinstance(feature, NearestFeature))


def inputs_read(features: Sequence[Feature], reads: np.ndarray) -> np.ndarray:
    """From a flag for each feature: which inputs are read, as they are or through a list's."""
    read = reads[: len(inputs_in(features))].copy()
    for feature in nearest_in(list(compress(features, reads))):
        read[list(feature.sources)] = True
    return read


def with_nearest(states: np.ndarray, features: Sequence[NearestFeature]) -> np.ndarray:
    """A batch of inputs, with these features after them. They are worked out in float64."""
    if not features:
        return states
    states, added = states.astype(float, copy=False), []
    with np.errstate(invalid="ignore", over="ignore"):  # padding may be infinite
        for row, of_row in groupby(features, lambda feature: feature.row):
            least = (keys := row.keys(states)).min(axis=0)
            chosen, found = keys == least, least < np.inf
            for feature in of_row:
                values = keys if feature.column is None else row.readings(states, feature.column)
                value = np.where(chosen & (values < np.inf), values, np.inf).min(axis=0)
                added.append(np.where(found, value, feature.otherwise))
    return np.column_stack([states, *added])
