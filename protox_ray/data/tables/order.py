"""The order of a table's rows: episode after episode, each by its column of steps or of time."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from protox_ray.data.episodes import Episodes, episodes_of
from protox_ray.data.roles import Role, words_of
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables.cells import Chunk, NumberReader
from protox_ray.data.tables.columns import Column
from protox_ray.errors import ProtoxError

# From the surest to the least sure.
_KINDS = {
    "steps": r"(\w+ )?((time ?)?steps?|ticks?|frame|iter|iteration)"
    r"( (index|idx|id|no|nr|num|number|count|counter|in episode))?",
    "dates": r"(\w+ )?(time ?stamp|date|date ?time|ts)( \w+)?",
    "time": r"(\w+ )?(time|t|elapsed)( \w+)?",
}


@dataclass(frozen=True)
class Clock:
    """The column that orders an episode's rows.

    Attributes:
        kind: `steps` count, and `dates` never go back. A mere `time` may, as the hour of day does.
        form: How dates are written, if they are text.
    """

    column: Column
    kind: str
    form: str = ""

    @classmethod
    def among(cls, columns: Sequence[Column], first: Chunk) -> Self | None:
        for kind, pattern in _KINDS.items():
            for column in sorted(columns, key=lambda each: len(each.name)):
                words = " ".join(words_of(column.header))
                if column.role is Role.CLOCK and column.width == 1 and re.fullmatch(pattern, words):
                    if column.head is not None:
                        return cls(column, kind)
                    if form := _form_of(first.column(column.position)):
                        return cls(column, "dates", form)
        return None

    @staticmethod
    def cautions(clock: "Clock | None", columns: Sequence[Column]) -> tuple[str, ...]:
        """For a table whose only times can't be read."""
        unread = [c.name for c in columns if c.role is Role.CLOCK and c.head is None and not clock]
        return tuple(
            f"The rows are taken in the file's order, since {name} isn't dates that can be read "
            "in only one way, such as 2026-01-31 09:30."
            for name in unread[:1]
        )

    def read(self, chunk: Chunk, numbers: NumberReader) -> np.ndarray:
        cells = self.column.cells(chunk)
        without = "To go by the file's order, name the column in --data-arg 'leave_out=[A]'"
        if self.column.head is not None:
            return numbers.read(cells, without)[:, 0]
        seconds = _seconds(cells.values, self.form)
        if np.isnan(seconds).any():
            cells.refuse(int(np.isnan(seconds).argmax()), f"isn't a date like the rest. {without}")
        return seconds

    def order(self, episode: np.ndarray, ticks: np.ndarray, source: str) -> np.ndarray | None:
        """The rows in order, unless they are so already. `episode` never decreases."""
        within = np.diff(episode) == 0
        falls = np.diff(ticks)[within] < 0
        if not falls.any() or (self.kind == "time" and falls.mean() < 0.25):
            return None
        rows = np.lexsort((ticks, episode))
        repeats = np.flatnonzero(within & (np.diff(ticks[rows]) == 0))
        if not len(repeats) or self.kind == "dates":
            return rows
        if self.kind == "time":
            return None
        raise self.disorder(f"an episode has {ticks[rows][repeats[0]]:g} twice", source)

    def disorder(self, fault: str, source: str) -> ProtoxError:
        return ProtoxError(
            f"{source} isn't in the order of its {self.column.name}, and {fault}. Name a column "
            "that tells all episodes apart, with --data-arg episode_column=NAME, or go by the "
            f"file's order, with --data-arg 'leave_out=[{self.column.name}]'."
        )


def _form_of(texts: Sequence[str] | np.ndarray) -> str | None:
    """ISO 8601, or else day or month first, if only one of those fits all the dates."""
    from pandas.tseries.api import guess_datetime_format

    if not np.isnan(_seconds(texts, "ISO8601")).all():
        return "ISO8601"
    with warnings.catch_warnings(action="ignore"):  # that the other order was found
        forms = {guess_datetime_format(str(texts[0]), dayfirst=day) for day in (True, False)}
    fitting = [form for form in forms if form and not np.isnan(_seconds(texts, form)).any()]
    return fitting[0] if len(fitting) == 1 else None


def _seconds(texts: Sequence[str] | np.ndarray, form: str) -> np.ndarray:
    """NaN where a text isn't a date of that form."""
    import pandas as pd

    dates = pd.to_datetime([str(t).strip() for t in texts], "coerce", utc=True, format=form)
    return (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()


def episodes_in(
    marks: Mapping[Column, np.ndarray], clock: Clock | None, ticks: np.ndarray, spec: DataSpec
) -> Episodes:
    """Unlike those in arrays, a table's episodes keep their numbers, and may be interleaved."""
    by_role = {marker.role: mark for marker, mark in marks.items()}
    lane = by_role.get(Role.ENVIRONMENT)
    if (number := by_role.get(Role.EPISODE)) is None:
        return _unnumbered(marks, lane, clock, ticks, spec)
    if lane is not None:  # each may count its episodes from 0
        distinct, renumbered = np.unique(np.c_[number, lane], axis=0, return_inverse=True)
        number = renumbered.ravel() if (np.diff(distinct[:, 0]) == 0).any() else number
    episodes = Episodes(number)
    if (number[1:] < number[:-1]).any():
        episodes = Episodes(number, rows=np.argsort(number, kind="stable"))
        number.sort()
    rows = clock.order(number, episodes.take(ticks), spec.source) if clock else None
    return (
        episodes
        if rows is None
        else Episodes(number, rows=episodes.take(np.arange(len(rows)))[rows])
    )


def _unnumbered(
    marks: Mapping[Column, np.ndarray],
    lane: np.ndarray | None,
    clock: Clock | None,
    ticks: np.ndarray,
    spec: DataSpec,
) -> Episodes:
    """By flags, or else by a count of steps that starts again."""
    named = {marker.header: mark for marker, mark in marks.items()}
    episodes = episodes_of(named, len(ticks), spec)
    if clock is None:
        return episodes
    lane = np.zeros(len(ticks), np.int8) if lane is None else lane
    within = np.diff(episodes.take(lane)) == 0
    falls = within & (np.diff(episodes.take(ticks)) < 0)
    if not falls.any():
        return episodes
    rows = np.lexsort((ticks, lane))
    restarts = ((np.diff(lane[rows]) == 0) & (np.diff(ticks[rows]) == 0)).any()
    if falls[within].all() or (clock.kind == "steps" and not restarts):
        episodes = episodes_of({name: mark[rows] for name, mark in named.items()}, len(rows), spec)
        return replace(episodes, rows=episodes.take(rows))
    if clock.kind != "steps":
        return episodes
    if (np.diff(episodes.take(ticks))[falls] == -1).mean() > 0.9 and falls[within].mean() > 0.5:
        raise clock.disorder("nothing numbers its episodes", spec.source)
    starts = np.r_[False, falls | (np.diff(episodes.number) > 0)]
    return replace(episodes, number=np.cumsum(starts), known=True)
