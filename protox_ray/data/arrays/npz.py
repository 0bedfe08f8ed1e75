"""Demonstrations in a NumPy `.npz` archive."""

import zipfile
from contextlib import ExitStack
from pathlib import Path

from numpy.lib import format as npy

from protox_ray.data.arrays.archives import LazyArray, from_archive
from protox_ray.data.roles import column_key
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.trajectories import Trajectories
from protox_ray.errors import failing_as


def read_npz(path: Path, spec: DataSpec, needs: Needs | None) -> Trajectories:
    with ExitStack() as stack:
        with failing_as(f"{spec.source} isn't a whole .npz file"):
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            stored = {column_key(n.removesuffix(".npy")): _stored(archive, n) for n in names}
        return from_archive(stored, spec, needs)


def _stored(archive: zipfile.ZipFile, name: str) -> LazyArray:
    with archive.open(name) as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return LazyArray(shape, dtype, lambda: npy.read_array(archive.open(name)))
