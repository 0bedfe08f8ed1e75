"""Turning a counterexample in the features of a list of objects into one with real rows."""

from collections.abc import Sequence
from itertools import cycle, groupby

import numpy as np

from protox_ray.envs.observations.nearest import NearestFeature, RowChoice


def with_rows(state: np.ndarray, features: Sequence[NearestFeature]) -> np.ndarray:
    """The inputs of `state`, with rows that may well give these features their values there.

    Each choice gets a row of its own, and the other rows repeat those. Check what comes of it.
    """
    inputs, objects = state[: -len(features)].copy(), dict[tuple[int, ...], list[np.ndarray]]()
    valued = zip(features, state[-len(features) :], strict=True)
    for row, of_row in groupby(valued, lambda pair: pair[0].row):
        wanted = {feature.column: value for feature, value in of_row}
        objects.setdefault(row.rows, []).append(_row_with(wanted, row, inputs))
    for starts, rows in objects.items():
        for start, cells in zip(starts, cycle(rows)):
            inputs[start : start + len(cells)] = cells
    return inputs


def _row_with(wanted: dict[int | None, float], row: RowChoice, inputs: np.ndarray) -> np.ndarray:
    cells = np.zeros(row.width)
    for column, value in row.absent[:1]:
        cells[column] = value + 1
    for column, low, high in row.tests:
        inner = (high or 0) - 1 if low is None else low + 1
        cells[column] = inner if low is None or high is None else (low + high) / 2
    if (squared := wanted.pop(None, None)) is not None:
        across = np.array([wanted.get(column, 1.0) for column in row.by])
        wanted |= zip(row.by, across * np.sqrt(squared / (across @ across or 1)), strict=True)
    cells[np.array([*wanted], int)] = [*wanted.values()]
    for column, origin in row.origins:
        cells[column] += inputs[origin]
    return cells
