"""Telling a list of objects from a grid or a stack of frames, and naming its features."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from protox_ray.envs.observations.nearest import NearestFeature, RowChoice, Test
from protox_ray.envs.observations.spaces import Feature, Keys

# A column with no more values than this holds codes: a lane, a kind, or the cells of a board.
FEW_VALUES = 12
# Lanes are few: at least this share of pairs of objects are in the same one, and in neighbours.
LANE_SHARE = 0.05
# The agent's own coordinates are sought in at most this many places outside the list.
MOST_ORIGINS = 12
# Columns along which a larger number is called "ahead".
FORWARD = ("x", "dx", "s", "position", "pos", "offset", "distance")


@dataclass(frozen=True, eq=False)
class ObjectList:
    """One way to read a part of the observation.

    Attributes:
        frame: Its rows, which of them are absent, and what their coordinates are counted from.
        noun, names: What a row is called, and each column.
        values: For each column that a feature may read, those that objects had.
        lane_widths: For the columns in which objects keep to evenly spaced values.
    """

    frame: RowChoice
    noun: str
    names: tuple[str, ...]
    values: dict[int, np.ndarray]
    lane_widths: dict[int, float]

    @property
    def columns(self) -> list[int]:
        return list(self.values)

    @cached_property
    def codes(self) -> dict[int, np.ndarray]:
        """The values of each column that has few."""
        return {c: np.unique(seen.round(6)) for c, seen in self.values.items() if _are_codes(seen)}

    @cached_property
    def lanes(self) -> dict[int, dict[Test, str]]:
        """For each column that has lanes around 0: the agent's and those beside it, with names."""
        lanes: dict[int, dict[Test, str]] = {}
        for column, step in self.lane_widths.items():
            if column in self.values and np.ptp(np.sign(self.values[column].round(6))) == 2:
                beside = (
                    f"in the next lane ({way} {self.names[column]})" for way in ("higher", "lower")
                )
                bands = ((column, (at - 0.5) * step, (at + 0.5) * step) for at in (0, 1, -1))
                lanes[column] = dict(zip(bands, ("in my lane", *beside), strict=True))
        return lanes

    def features(self, row: RowChoice) -> list[NearestFeature]:
        """Where no row passes, the row is taken to be far off, and its other numbers to be 0."""
        features = []
        for column in (*[None] * (len(row.by) > 1), *self.columns):
            reach = [abs(self.values[c]).max() for c in row.by if column in (c, None)]
            far = float(f"{2 * sum(np.square(reach) if column is None else reach):.1g}")
            is_negative = far and (row.order == "most" or (column, None, 0) in row.tests)
            name, otherwise = self._name(row, column), -far if is_negative else far
            feature = NearestFeature(
                name=name, path=(name,), row=row, column=column, otherwise=otherwise
            )
            if column is None or (column, 0, None) in row.tests:
                feature = feature.replace(low=min(otherwise, 0))
            elif (column, None, 0) in row.tests:
                feature = feature.replace(high=max(otherwise, 0))
            features.append(feature)
        in_lanes = [test[0] for test in row.tests if test in self.lanes.get(test[0], ())]
        return [feature for feature in features if feature.column not in in_lanes]

    def _name(self, row: RowChoice, column: int | None) -> str:
        """Such as `gap to the nearest car ahead in my lane`, or `y of the nearest rock`."""
        by = row.by[0]
        words = {test: word for lanes in self.lanes.values() for test, word in lanes.items()}
        is_lane = not words.keys().isdisjoint(row.tests)
        if row.order == "nearest" and row.by == (by,) and (is_lane or self.names[by] in FORWARD):
            words |= {(by, 0, None): "ahead", (by, None, 0): "behind"}
        where = [words[test] for test in row.tests if test in words]
        tests = [self._test(row, *test) for test in row.tests if test not in words]
        which = f"the {self.noun} with the {row.order} {self._column(row, by)}"
        if row.order == "nearest":
            along = "in " + " and ".join(self.names[each] for each in row.by)
            which = f"the nearest {self.noun}" + f" {along}" * {"ahead", "behind"}.isdisjoint(where)
        what = "squared distance to" if column is None else f"{self._column(row, column)} of"
        what = "gap to" if "ahead" in where and column == by else what
        return " ".join([what, which, *where]) + f" ({', '.join(tests)})" * bool(tests)

    def _column(self, row: RowChoice, column: int) -> str:
        return "relative " * (column in dict(row.origins)) + self.names[column]

    def _test(self, row: RowChoice, column: int, low: float | None, high: float | None) -> str:
        name = self._column(row, column)
        codes = self.codes.get(column, ())
        passing = [c for c in codes if (low is None or c > low) and (high is None or c < high)]
        if len(passing) == 1:
            return f"{name} = {passing[0]:g}"
        if low is None or high is None:
            return f"{name} > {low:g}" if high is None else f"{name} < {high:g}"
        return f"|{name}| < {high:g}" if low == -high else f"{low:g} < {name} < {high:g}"


def _are_codes(values: np.ndarray) -> bool:
    return len(np.unique(values.round(6))) <= FEW_VALUES


def tables_in(features: Sequence[Feature]) -> list[np.ndarray]:
    """The places in the state (rows, columns) of each part that is a 2-D array of numbers."""
    parts: dict[Keys, dict[Keys, int]] = {}
    for place, feature in enumerate(features):
        if feature.equals is None and [*map(type, feature.path[-2:])] == [int, int]:
            parts.setdefault(feature.path[:-2], {})[feature.path[-2:]] = place
    tables = []
    for keys, places in parts.items():
        shape = np.add(max(places), 1)
        # The slices of a 3-D array have the paths of a Tuple's parts, but are all alike.
        slices = [parts.get((*keys[:-1], index), {}).keys() for index in (0, 1)]
        is_slice = bool(keys) and slices[0] == slices[1] == places.keys()
        if shape[0] > 1 and len(places) == shape.prod() and not is_slice:
            tables.append(np.reshape([*places.values()], shape))
    return tables


def lists_in(
    features: Sequence[Feature], states: np.ndarray, allowed: Collection[int], insist: bool
) -> Iterator[ObjectList]:
    """Each way in which a part may be a list. Only the agent's answers can tell which is right.

    Args:
        states: Finite, and in the order in which they were met.
        allowed: The places in the state that may be read.
        insist: Whether what looks like a grid or a stack of frames is taken for a list too.
    """
    tables = tables_in(features)
    others = [place for place in allowed if not any(place in table for table in tables)]
    for table in tables:
        values = states[:, table]
        absent, marks = _absence(values)
        readable = [set(places).issubset(allowed) for places in table.T.tolist()]
        absent = tuple((column, value) for column, value in absent if readable[column])
        frame = RowChoice(rows=table[:, 0].tolist(), width=table.shape[1], absent=absent)
        objects = values[frame.present(states).T]
        if not insist and (_is_stack(values) or (not marks and _is_grid(objects))):
            continue
        columns = [c for c in np.flatnonzero(readable).tolist() if len({*objects[:, c]}) > 1]
        widths = {c: w for c in columns if (w := _lane_width(frame, states, c))}
        # A row that is unlike the rest is the agent's own. If none is, the first or last may be.
        always = np.flatnonzero(frame.present(states).all(axis=1)).tolist()
        odd = [row for row in always if _stands_out(values[..., columns], row)][:1]
        frames = [] if odd else [frame]
        for own in odd or {0, len(table) - 1}.intersection(always):
            rest = frame.replace(rows=np.delete(table[:, 0], own).tolist())
            origins = [(c, int(table[own, c])) for c in columns if np.ptp(values[:, own, c])]
            frames += [rest, rest.replace(origins=origins)]
        for shift in range(1 - len(columns), min(len(others), MOST_ORIGINS)):
            pairs = zip(columns[max(-shift, 0) :], others[max(shift, 0) :], strict=False)
            alike = [(c, at) for c, at in pairs if _are_alike(objects[:, c], states[:, at])]
            frames.append(frames[0].replace(origins=alike))
        for each in dict.fromkeys(frames):
            seen = {c: each.readings(states, c)[each.present(states)] for c in columns}
            if varied := {c: values for c, values in seen.items() if len(np.unique(values)) > 1}:
                yield ObjectList(each, *_names(features, table), varied, widths)


def _absence(values: np.ndarray) -> tuple[tuple[tuple[int, float], ...], bool]:
    """What marks padding, which is a row that recurs, and whether that is a presence column."""
    rows = values.reshape(-1, values.shape[2])
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    blank = distinct[counts.argmax()]
    objects = rows[(rows != blank).any(axis=1)]
    is_repeated = ((values == blank).all(axis=2).sum(axis=1) > 1).any()
    if marks := np.flatnonzero((objects == 1).all(axis=0) & np.isin(blank, (0, 1))).tolist():
        return ((marks[0], 0.0),), True  # also where no row has been absent so far
    if not (is_repeated or np.ptp(blank) == 0):
        return (), False
    # On a small board, two objects may well share a cell.
    is_padding = len(distinct) > 2 and counts.max() > 3 * np.sort(counts)[-2]
    return tuple(enumerate(blank.tolist())) if is_padding else (), False


def _stands_out(values: np.ndarray, row: int) -> bool:
    """Whether in some column its usual value is one that the other rows hardly ever reach."""
    low, high = np.quantile(np.delete(values, row, axis=1), [0.01, 0.99], axis=(0, 1))
    usual = np.median(values[:, row], axis=0)
    return bool(((usual < low) | (usual > high)).any())


def _lane_width(frame: RowChoice, states: np.ndarray, column: int) -> float | None:
    """The commonest difference between two rows, if many have it or none, and few half of it."""
    present = frame.present(states)
    gaps = abs(np.diff(frame.cells(states, column), axis=0))[present[1:] & present[:-1]]
    if not gaps.any():
        return None
    sizes, counts = np.unique((gaps / gaps.max()).round(2), return_counts=True)
    usual = gaps[(gaps / gaps.max()).round(2) == sizes[(counts * (sizes > 0.05)).argmax()]]
    width = float(f"{np.median(usual):.2g}")
    none, half, one = (np.mean(abs(gaps / width - at) < 0.1) for at in (0, 0.5, 1))
    return width if min(none, one) > max(LANE_SHARE, 3 * half) else None


def _is_stack(values: np.ndarray) -> bool:
    """Whether most steps move every row along by one."""
    before, after = values[:-1], values[1:]
    moved = (before != after).any(axis=(1, 2))
    shifts = before[:, 1:] == after[:, :-1], before[:, :-1] == after[:, 1:]
    return any(2 * same[moved].all(axis=(1, 2)).sum() >= moved.sum() for same in shifts)


def _is_grid(rows: np.ndarray) -> bool:
    """Whether its columns are of one kind: the same few codes, or samples of a smooth field."""
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    if rows.shape[1] < 3 or 2 * np.ptp(rows, axis=0).min() < np.ptp(rows):
        return False
    return _are_codes(rows) or np.diag(np.corrcoef(rows.T), 1).min() > 0.5


def _are_alike(column: np.ndarray, own: np.ndarray) -> bool:
    """Whether the two may be one quantity, of an object and of the agent."""
    is_within = abs(own - column.mean()).max() <= np.ptp(column)
    moves = own.std() > column.std() / 20
    return bool(is_within and moves and _are_codes(column) == _are_codes(own))


def _names(features: Sequence[Feature], table: np.ndarray) -> tuple[str, tuple[str, ...]]:
    """`car` and `speed`, from the last row's `cars[6].speed` or `car6_speed`."""
    last = [re.search(r"(?:\d[_ ]|\.)([^.\[]+)$", features[place].name) for place in table[-1]]
    names = tuple(ending[1] for ending in last if ending)
    if len(set(names)) < len(last):
        names = tuple(f"column {column}" for column in range(len(last)))
    stem = re.split(r"_?[\d\[]|\.", features[table[-1, 0]].name)[0]
    noun = re.sub(r"(?<![su])s$", "", re.sub("ies$", "y", stem))
    is_shared = features[table[-2, 0]].name.startswith(stem)
    return noun if is_shared and noun not in ("", "x", "observation") else "row", names
