"""Demonstrations in an HDF5 file: D4RL's flat arrays, or arrays for each episode."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.data.arrays.archives import ACTIONS, OBSERVATIONS, LazyArray, from_archive
from protox_ray.data.roles import MARKERS, column_key, role_of
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.trajectories import Trajectories
from protox_ray.errors import ProtoxError, failing_as, require

# d3rlpy 2 writes `observations_7`, and `observations_7_0` for a part of a tuple.
_D3RLPY = re.compile(r"(?P<name>[a-z_]+?)_(?P<episode>\d+)(?:_(?P<part>\d+))?")
# robomimic and Isaac Lab write `data/demo_7/obs/speed`, and Minari `episode_7/observations`.
_GROUPED = re.compile(r"(?:data/)?(?:demo|episode|traj)_(?P<episode>\d+)/(?P<name>.+)(?P<part>)")


def read_hdf5(path: Path, spec: DataSpec, needs: Needs | None) -> Trajectories:
    require("h5py", "hdf5", spec.source)
    import h5py

    with ExitStack() as stack:
        with failing_as(f"{spec.source} isn't a whole HDF5 file"):
            file = stack.enter_context(h5py.File(path, "r"))
            nodes: dict[str, Any] = {}
            file.visititems(nodes.__setitem__)  # which follows no link to another file
            stored = {
                column_key(name): LazyArray(
                    node.shape or (), node.dtype, partial(_read, node, spec)
                )
                for name, node in nodes.items()
                if isinstance(node, h5py.Dataset)
            }
        if "discrete_action" in stored and spec.actions is None:  # d3rlpy 1's
            discrete = np.all(stored["discrete_action"].read())
            spec = spec.replace(actions="discrete" if discrete else "continuous")
        if joined := _episodes_joined(stored, spec):
            stored, spec = joined, spec.replace(layout="steps")
        return from_archive(stored, spec, needs)


def _read(dataset: Any, spec: DataSpec) -> np.ndarray:
    if dataset.external or dataset.is_virtual:
        raise ProtoxError(
            f"{spec.source} keeps {dataset.name} in other files. Copy the data into one file."
        )
    return dataset[()]


def _episodes_joined(stored: dict[str, LazyArray], spec: DataSpec) -> dict[str, LazyArray]:
    """Arrays that are stored episode by episode, as flat ones. Empty if there are none."""
    pattern = _D3RLPY if "num_episodes" in stored else _GROUPED
    pieces: dict[str, dict[int, LazyArray]] = defaultdict(dict)
    for key, array in stored.items():
        if (match := pattern.fullmatch(key)) and array.shape:
            name = match["name"] + (f"/{match['part']}" if match["part"] else "")
            pieces[name][int(match["episode"])] = array
    if not pieces:
        return {}
    episodes = sorted(set().union(*pieces.values()))
    if any(name.startswith("obs") for name in pieces):  # then `states` are the simulator's
        pieces = {name: of for name, of in pieces.items() if not name.startswith("states")}
    counted = [
        name
        for names in (spec.action_columns or ACTIONS, OBSERVATIONS)
        for name in pieces
        if name.partition("/")[0] in names
    ]
    for name in counted:
        if missing := set(episodes).difference(pieces[name]):
            raise ProtoxError(f"{spec.source}: episode {min(missing)} lacks its {name}.")
    lengths = np.array([pieces[(counted or [*pieces])[0]][e].shape[0] for e in episodes])
    joined = {
        name: _joined([of[e] for e in episodes], lengths, f"{spec.source}: {name}")
        for name, of in pieces.items()
        if len(of) == len(episodes) and role_of(name) not in MARKERS
    }
    return joined | {
        "lengths": LazyArray(lengths.shape, lengths.dtype, lambda: lengths[lengths > 0])
    }


def _joined(pieces: Sequence[LazyArray], lengths: np.ndarray, source: str) -> LazyArray:
    def read() -> np.ndarray:
        parts = []
        for piece, length in zip(pieces, lengths, strict=True):
            if piece.shape[0] not in (length, length + 1):
                raise ProtoxError(
                    f"{source} has {piece.shape[0]:,} rows in an episode of {length:,} steps."
                )
            parts.append(piece.read()[:length])
        return np.concatenate(parts)

    largest = max(pieces, key=lambda piece: np.prod(piece.shape[1:]) * piece.dtype.itemsize)
    return LazyArray((int(lengths.sum()), *largest.shape[1:]), largest.dtype, read)
