"""Which episode each step belongs to, from whatever marks them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from protox_ray.data.roles import FLAGS, Role, role_of, words_of
from protox_ray.data.spec import DataSpec
from protox_ray.errors import ProtoxError

# Arrays with an entry for each episode. `indices` is the `imitation` library's.
LENGTHS = ("episode_lengths", "episode_length", "traj_lengths", "lengths")
OFFSETS = ("indices", "episode_starts", "episode_ends")


@dataclass(frozen=True)
class Episodes:
    """The steps of a file, episode after episode.

    Attributes:
        number: Each step's episode, which never decreases.
        known: Whether the file told episodes apart.
        rows: Each step's row in the file, unless they are all the rows in order.
        cautions: Sentences on how the file was corrected.
    """

    number: np.ndarray
    known: bool = True
    rows: np.ndarray | None = None
    cautions: tuple[str, ...] = ()

    def take(self, values: np.ndarray) -> np.ndarray:
        return values if self.rows is None else values[self.rows]

    def without_fillers(self, is_last: np.ndarray) -> "Episodes":
        """In RLDS an episode's last row holds its final observation, and no real action."""
        caution = (
            f"The {is_last.sum():,} rows marked is_last were left out, as their actions are "
            "fillers in RLDS. If they are real, pass --data-arg episode_column=is_last."
        )
        rows = np.flatnonzero(~is_last) if self.rows is None else self.rows[~is_last]
        return Episodes(self.number[~is_last], self.known, rows, (*self.cautions, caution))


def is_rlds_end(name: str, spec: DataSpec) -> bool:
    return words_of(name) == ["is", "last"] and spec.episode_column is None


def episodes_of(marks: Mapping[str, np.ndarray], steps: int, spec: DataSpec) -> Episodes:
    """By all of a file's markers together. Each has a value for every step."""
    lane = next((mark for name, mark in marks.items() if role_of(name) is Role.ENVIRONMENT), None)
    rows, first = None, np.arange(steps) == 0
    if lane is not None:
        rows = np.argsort(lane, kind="stable") if (lane[1:] < lane[:-1]).any() else None
        first = _changes(lane if rows is None else lane[rows])
    starts, numbered, held = first.copy(), False, {}
    for name, mark in marks.items():
        mark, role = mark if rows is None else mark[rows], role_of(name)
        if role is Role.ENVIRONMENT:
            continue
        if spec.episode_column and role not in (Role.EPISODE, *FLAGS):
            role = role_by_values(mark)
        if role is Role.EPISODE:
            if lane is None and _changes(mark).sum() > len(np.unique(mark)):
                raise ProtoxError(
                    f"{spec.source}: the episodes are interleaved. Sort the rows by {name}."
                )
            starts, numbered = starts | _changes(mark), True
            continue
        flags = as_flags(mark, name, spec.source)
        if role is Role.START:
            starts |= flags
        elif spec.episode_column is None and stays_true(flags):
            held[name] = flags
        else:
            starts[1:] |= flags[:-1]
    others_tell = (starts != first).any()
    for flags in () if others_tell else held.values():
        starts[1:] |= flags[:-1] & ~flags[1:]
    how = "the other markers end episodes" if others_tell else "each stretch ends one episode"
    cautions = tuple(
        f"The data's {name} stays true for steps on end, so {how}. If every such step ends an "
        f"episode, pass --data-arg episode_column={name}."
        for name in held
    )
    return Episodes(np.cumsum(starts) - 1, numbered or bool(starts[1:].any()), rows, cautions)


def episodes_listed(name: str, listed: np.ndarray, steps: int, source: str) -> Episodes:
    """From the episodes' lengths, or the rows at which they begin or end."""
    if name in LENGTHS:
        return Episodes(np.repeat(np.arange(listed.size), listed.ravel().astype(np.intp)))
    rows = listed.ravel().astype(np.int64) if listed.dtype.kind in "iu" else np.array([-1])
    if name == "episode_ends" and rows[-1:].tolist() == [steps - 1]:  # last rows, not those after
        rows = rows + 1
    if (np.diff(rows, prepend=-1, append=steps + 1) <= 0).any():
        raise ProtoxError(
            f"{source}: {name} must be the rows at which episodes begin, of {steps:,}."
        )
    return Episodes(np.searchsorted(rows[rows > 0], np.arange(steps), side="right"))


def as_flags(mark: np.ndarray, name: str, source: str) -> np.ndarray:
    if not are_flags(mark):
        raise ProtoxError(f"{source}: {name} must hold only true and false.")
    return mark.astype(bool)


def are_flags(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def _changes(values: np.ndarray) -> np.ndarray:
    """Where a value differs from the one before it. The first does."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def role_by_values(mark: np.ndarray) -> Role:
    """For a marker that the user names, under a name that we don't know."""
    if not are_flags(mark) or _changes(mark).sum() <= 2:
        return Role.EPISODE
    return Role.START if mark[0] else Role.END


def stays_true(flags: np.ndarray) -> bool:
    """Whether a flag describes a state, as "at the goal" does, and not the end of an episode.

    Episodes of one step also give true twice running, as in Blackjack. But there an end is about
    as likely after an end as after any other step.
    """
    after_true, after_false = flags[1:][flags[:-1]], flags[1:][~flags[:-1]]
    if after_true.sum() < 3 or not len(after_false):
        return False
    return bool(after_true.mean() > max(0.3, min(0.9, 4 * after_false.mean())))
