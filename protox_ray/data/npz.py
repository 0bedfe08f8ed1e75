"""Demonstrations in a NumPy `.npz` archive, under the usual key names."""

import math
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from protox_ray.data.arrays import from_arrays
from protox_ray.data.limits import check_inflated
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import Trajectories
from protox_ray.errors import ProtoxError, failing_as

OBSERVATIONS = ("observations", "observation", "obs", "states", "state", "frames", "images")
ACTIONS = ("actions", "action", "acts", "act")
STARTS = ("episode_starts", "episode_start", "is_first")
ENDS = (
    *("dones", "done", "is_last", "terminals", "terminal", "terminated", "terminations"),
    *("truncated", "truncations", "timeouts"),
)
EPISODES = ("episode", "episodes", "episode_id", "episode_ids", "episode_index")
OFFSETS = "indices"  # the `imitation` library's: where each episode but the first begins


def read_npz(path: Path, spec: DataSpec) -> Trajectories:
    source = spec.source
    with failing_as(f"{source} isn't a whole .npz file"), zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy").strip().lower(): name for name in archive.namelist()}
        keys = [_only_key(members, names, source) for names in (OBSERVATIONS, ACTIONS)]
        marks = [key for key in members if key in (*STARTS, *ENDS, *EPISODES, OFFSETS)]
        check_inflated(sum(_size(archive, members[key], source) for key in keys + marks), source)
        arrays = {key: npy.read_array(archive.open(members[key])) for key in keys + marks}
    observations, actions = (np.atleast_1d(arrays.pop(key)) for key in keys)
    if observations.ndim > 2 and observations.shape[1] == 1:  # from a vector of one environment
        observations = observations[:, 0]
    if observations.ndim > 2 and actions.ndim > 1 and observations.shape[1] == actions.shape[1] > 1:
        raise ProtoxError(
            f"{source} has {keys[0]} of shape {observations.shape} and {keys[1]} of shape "
            f"{actions.shape}. Give one row a step, episode after episode, with no axis for "
            "episodes or for parallel environments."
        )
    starts = _starts(arrays, len(actions), source)
    episode = None if starts is None else np.cumsum(starts) - 1
    if episode is not None and len(actions) and len(observations) == len(actions) + episode[-1] + 1:
        observations = observations[np.arange(len(actions)) + episode]  # T + 1 to an episode
    if len(observations) != len(actions):
        raise ProtoxError(
            f"{source} has {len(observations):,} {keys[0]} but {len(actions):,} {keys[1]}. "
            "There must be one of each for every step."
        )
    return from_arrays(observations, actions, episode, spec)


def _only_key(members: dict[str, str], names: tuple[str, ...], source: str) -> str:
    found = [name for name in names if name in members]
    if len(found) != 1:
        raise ProtoxError(
            f"{source} must hold exactly one of {', '.join(names)}; "
            f"it holds {', '.join(members) or 'nothing'}."
        )
    return found[0]


def _size(archive: zipfile.ZipFile, name: str, source: str) -> int:
    """The bytes that an array's header says that it will take."""
    with archive.open(name) as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ProtoxError(
            f"{source}: {name} holds pickled Python objects. Save it as one array of numbers, "
            "with np.concatenate."
        )
    return math.prod(shape) * dtype.itemsize


def _starts(marks: dict[str, np.ndarray], steps: int, source: str) -> np.ndarray | None:
    """Whether each step begins an episode, by all the markers that the file has."""
    if not marks:
        return None
    starts = np.arange(steps) == 0
    if OFFSETS in marks:  # its other markers have a row for each episode
        offsets = marks[OFFSETS]
        if offsets.dtype.kind != "i" or (np.diff(offsets, prepend=0, append=steps) <= 0).any():
            raise ProtoxError(f"{source}: {OFFSETS} must be the rows at which episodes begin.")
        starts[offsets] = True
        return starts
    for key, mark in marks.items():
        if mark.size != steps:
            raise ProtoxError(
                f"{source} has {key} of shape {mark.shape} but {steps:,} actions. "
                "Every array needs one row a step, episode after episode."
            )
        mark = mark.ravel()
        if key in EPISODES:
            starts[1:] |= mark[1:] != mark[:-1]
            if (mark[1:] != mark[:-1]).sum() >= len(np.unique(mark)) > 0:
                raise ProtoxError(
                    f"{source}: the episodes are interleaved. Sort the rows by {key}."
                )
        elif not np.isin(mark, (0, 1)).all():
            raise ProtoxError(f"{source}: {key} must hold only true and false.")
        elif key in STARTS:
            starts |= mark.astype(bool)
        else:
            starts[1:] |= mark[:-1].astype(bool)
    return starts
