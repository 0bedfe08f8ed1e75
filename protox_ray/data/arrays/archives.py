"""Demonstrations as arrays under the usual names, whatever file holds them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.data.arrays.layout import Lanes, layout_of, padded_episodes
from protox_ray.data.arrays.steps import from_arrays
from protox_ray.data.episodes import (
    LENGTHS,
    OFFSETS,
    Episodes,
    episodes_listed,
    episodes_of,
    is_rlds_end,
)
from protox_ray.data.limits import check_inflated
from protox_ray.data.roles import FLAGS, MARKERS, Role, column_key, role_of
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.spaces import Feature, is_picture, plain_features
from protox_ray.errors import ProtoxError, failing_as, suggest

OBSERVATIONS = ("observations", "observation", "obs", "states", "state", "frames", "images")
ACTIONS = ("actions", "action", "acts", "act")

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class LazyArray:
    """An array of which only the header has been read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class _StepArrays:
    """The arrays that we read, by what they hold. An observation may be in several parts."""

    seen: Arrays
    acted: Arrays
    masks: Arrays
    marks: Arrays

    def changed(self, change: Callable[[np.ndarray, str], np.ndarray]) -> "_StepArrays":
        groups = self.seen, self.acted, self.masks, self.marks
        return _StepArrays(
            *({name: change(a, name) for name, a in group.items()} for group in groups)
        )


def from_archive(
    stored: Mapping[str, LazyArray], spec: DataSpec, needs: Needs | None
) -> Trajectories:
    """`stored` is by `column_key`. The arrays in a group are named `group/part`."""
    steps = _read(stored, spec, needs)
    first = next(iter(steps.seen.values())).shape
    acted = _shape_of_actions(steps, first, spec)
    layout = layout_of(first, acted, steps.marks, spec)
    if layout == "steps":
        steps, episodes = _in_rows(steps, acted[0], spec)
    else:
        steps, episodes = _from_lanes(steps, acted, layout, spec)
    if (fillers := _fillers(steps, spec)) is not None:
        steps = steps.changed(lambda values, _: values[~fillers])
        episodes = episodes.without_fillers(fillers)
    seen = _by_part(steps.seen)
    wanted = steps.acted and (needs is None or needs.with_actions)
    data = from_arrays(
        seen,
        _joined(steps.acted) if wanted else None,
        next(iter(steps.masks.values()), None),
        episodes,
        spec,
        needs,
    )
    count = acted[0] if layout == "steps" else math.prod(acted[:2])
    used = {*steps.seen, *steps.acted, *map(column_key, spec.leave_out or ())}
    others = {name: array for name, array in stored.items() if name not in used}
    data = replace(data, columns={n: episodes.take(a) for n, a in _one_a_step(others, count)})
    if len(seen) == 1:
        return data
    features = tuple(_features_of(seen))
    # A 2-D part may be a list of objects, and then has to keep its rows and columns.
    if data.stored is None and all(part.ndim != 3 for part in seen.values()):
        return replace(data, features=plain_features([feature.name for feature in features]))
    return data.with_features(features or None)


def _read(stored: Mapping[str, LazyArray], spec: DataSpec, needs: Needs | None) -> _StepArrays:
    source = spec.source
    unwanted = _chosen(stored, spec.leave_out or (), source)
    stored = {name: array for name, array in stored.items() if name not in unwanted}
    seen = _chosen(stored, spec.feature_columns or _only(stored, OBSERVATIONS, source), source)
    has_actions = needs is None or not stored.keys().isdisjoint(ACTIONS)
    named = spec.action_columns or (_only(stored, ACTIONS, source) if has_actions else ())
    masks = [name for name in stored if role_of(name) is Role.MASK][:1]
    if spec.episode_column:
        marks = _chosen(stored, [spec.episode_column], source)
    else:
        marks = [name for name, array in stored.items() if _may_mark(name, array)]
    groups = seen, _chosen(stored, named, source), masks, marks
    arrays = {name: stored[name] for group in groups for name in group}
    check_inflated(sum(math.prod(a.shape) * a.dtype.itemsize for a in arrays.values()), source)
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise ProtoxError(
                f"{source}: {name} holds pickled Python objects, or rows of unequal length. Save "
                "it as one array of numbers, with np.concatenate."
            )
    with failing_as(f"{source} isn't a whole file"):
        return _StepArrays(
            *({name: np.atleast_1d(stored[name].read()) for name in g} for g in groups)
        )


def _one_a_step(stored: Mapping[str, LazyArray], count: int) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays with a number or a word for each step. No figure needs one that can't be read."""
    for name, array in stored.items():
        if math.prod(array.shape) == count and array.dtype.kind in "biufUS":
            with suppress(ProtoxError), failing_as(name):
                yield name, np.ravel(array.read())


def _may_mark(name: str, array: LazyArray) -> bool:
    """A `trajectory` or an `env` may hold anything, and so counts only as a list of ids."""
    if role_of(name) in FLAGS or name in OFFSETS or _names_episodes(name):
        return bool(array.shape)
    if name in LENGTHS:
        return array.dtype.kind in "iu"
    return role_of(name) in MARKERS and array.dtype.kind in "iuUS"


def _names_episodes(name: str) -> bool:
    return role_of(name) is Role.EPISODE and name.startswith("episode")


def _only(stored: Iterable[str], usual: Sequence[str], source: str) -> list[str]:
    present = dict.fromkeys(name.partition("/")[0] for name in stored)
    found = [name for name in usual if name in present]
    if len(found) != 1:
        setting = "action_columns" if usual is ACTIONS else "feature_columns"
        raise ProtoxError(
            f"{source} must hold exactly one of {', '.join(usual)}; it holds "
            f"{', '.join(present)[:200] or 'nothing'}. Choose with --data-arg {setting}=NAME."
        )
    return found


def _chosen(stored: Mapping[str, LazyArray], names: Iterable[str], source: str) -> list[str]:
    """The arrays with these names, or in groups with these names."""
    chosen = []
    for key in map(column_key, names):
        found = [name for name in stored if f"{name}/".startswith(f"{key}/")]
        if not found:
            raise ProtoxError(f"{source} has no array named {key!r}. {suggest(key, stored)}")
        chosen += found
    return chosen


def _shape_of_actions(steps: _StepArrays, seen: tuple[int, ...], spec: DataSpec) -> tuple[int, ...]:
    """Or, where there are none, what the other arrays show of it."""
    flags = (mark for name, mark in steps.marks.items() if role_of(name) in FLAGS)
    for array in (*steps.acted.values(), *(flags if "indices" not in steps.marks else ())):
        return array.shape
    return seen[: 1 if spec.layout in (None, "steps") else 2]


def _in_rows(steps: _StepArrays, count: int, spec: DataSpec) -> tuple[_StepArrays, Episodes]:
    """For arrays with a row for each step, or with one more for each episode."""
    source = spec.source
    if not count:
        raise ProtoxError(f"{source} holds no steps.")
    marks, listed = _by_step_and_by_episode(steps.marks, count, source)
    if listed and (not marks or listed == "indices"):  # imitation's flags are for each episode
        marks, episodes = {}, episodes_listed(listed, steps.marks[listed], count, source)
    else:
        episodes = episodes_of(marks, count, spec)
    has_finals = bool(marks or listed) and episodes.rows is None

    def in_order(values: np.ndarray, name: str) -> np.ndarray:
        if values.ndim > 2 and values.shape[1] == 1:  # from a vector of one environment
            values = values[:, 0]
        if has_finals and len(values) == count + episodes.number[-1] + 1:
            return values[np.arange(count) + episodes.number]
        if len(values) != count:
            raise ProtoxError(
                f"{source} has {len(values):,} {name} but {count:,} "
                f"{next(iter(steps.acted), 'steps')}. There must be one of each for every step."
            )
        return episodes.take(values)

    if any(len(part) != count for part in steps.seen.values()):
        marks = {}  # the final observations are apart, so no row is a filler
    return replace(steps, marks=marks).changed(in_order), episodes


def _by_step_and_by_episode(marks: Arrays, count: int, source: str) -> tuple[Arrays, str | None]:
    """The markers with a value for each of `count` steps, and the name of a list of episodes."""
    by_step = {
        name: mark.ravel()
        for name, mark in marks.items()
        if mark.size == count and name not in (*LENGTHS, "indices")
    }
    lists = [name for name in OFFSETS if name in marks and name not in by_step]
    lists += [n for n in LENGTHS if n in marks and marks[n].sum() == count and marks[n].min() > 0]
    misfits = [name for name in marks if role_of(name) in FLAGS or _names_episodes(name)]
    if misfits and not (by_step or lists):
        raise ProtoxError(
            f"{source} has {misfits[0]} of shape {marks[misfits[0]].shape} but {count:,} actions. "
            "Every array needs one row a step, episode after episode."
        )
    return by_step, next(iter(lists), None)


def _from_lanes(
    steps: _StepArrays, acted: tuple[int, ...], layout: str, spec: DataSpec
) -> tuple[_StepArrays, Episodes]:
    source, grid = spec.source, acted[:2]
    marks = {name: m.reshape(grid) for name, m in steps.marks.items() if m.size == math.prod(grid)}
    lengths = next((steps.marks[name] for name in LENGTHS if name in steps.marks), None)
    if layout == "environments":
        lanes = Lanes(np.ones(grid[::-1], bool), time_first=True)
    elif lengths is not None and lengths.shape == grid[:1]:
        lanes = Lanes(np.arange(grid[1]) < lengths[:, None], time_first=False)
    else:
        ends = [
            (name, m) for name, m in marks.items() if role_of(name) in (Role.TERMINAL, Role.END)
        ]
        real = padded_episodes(next(iter(steps.seen.values())), grid[1], ends, source)
        lanes = Lanes(real, time_first=False)
    steps = replace(steps, marks=marks).changed(lambda a, name: lanes.flatten(a, name, source))
    within = {name: m for name, m in steps.marks.items() if role_of(name) is not Role.ENVIRONMENT}
    episodes = episodes_of(within | {"env": lanes.lane}, len(lanes.lane), spec)
    if padding := np.sum(~lanes.real):
        caution = f"{padding:,} steps were left out, as they only pad episodes to one length."
        episodes = replace(episodes, cautions=(*episodes.cautions, caution))
    in_file_order = layout == "episodes" and lanes.real.all()
    return steps, replace(episodes, rows=None if in_file_order else lanes.rows)


def _fillers(steps: _StepArrays, spec: DataSpec) -> np.ndarray | None:
    """The rows marked `is_last`, if the file is RLDS's or if their actions look made up.

    Others use the name for a plain end of episode, on a step like any other.
    """
    last = next((mark != 0 for name, mark in steps.marks.items() if is_rlds_end(name, spec)), None)
    if last is None or not last.any():
        return None
    rows = np.flatnonzero(last)
    made_up = (
        (acted[rows] != acted[rows]).any()
        or (acted[rows] == acted[rows[0]]).all()
        or (acted[rows] == acted[rows - 1]).all()
        for acted in steps.acted.values()
    )
    return last if "is_terminal" in steps.marks or (steps.acted and all(made_up)) else None


def _joined(parts: Arrays) -> np.ndarray:
    if len(parts) == 1:
        return next(iter(parts.values()))
    return np.hstack([part.reshape(len(part), -1) for part in parts.values()])


def _by_part(seen: Arrays) -> Arrays:
    """Under the names that the parts of a Dict observation have, unless two would share one."""
    named = {name.split("/", 1)[-1].replace("/", "."): part for name, part in seen.items()}
    return named if len(named) == len(seen) else seen


def _features_of(parts: Arrays) -> Iterator[Feature]:
    for stem, part in parts.items():
        shape = part.shape[1:] or (1,)
        for number, index in enumerate(() if is_picture(shape) else np.ndindex(shape)):
            name = f"{stem}[{number}]" if math.prod(shape) > 1 else stem
            yield Feature(name=name, path=(stem, *index))
