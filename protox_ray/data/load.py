"""Opening demonstrations of any format that we know."""

import os
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from protox_ray.data import minari, parquet
from protox_ray.data.npz import read_npz
from protox_ray.data.spec import DataSpec
from protox_ray.data.tables import from_table, read_csv
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.spaces import renamed
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.manifest import Manifest
from protox_ray.storage import Location

_FILE_READERS = {".npz": read_npz, ".csv": read_csv, ".tsv": read_csv, ".txt": read_csv}


def load_data(spec: DataSpec, read_parts: parquet.ReadParts = parquet.read_parts) -> Trajectories:
    """Read and check demonstrations. Nothing at `spec.source` is changed."""
    data = _read(_locate(spec.source), spec, read_parts)
    actions = data.actions.renamed(spec.action_names)
    if spec.feature_names is None:
        return replace(data, actions=actions)
    features = renamed(data.features or (), spec.feature_names)
    return replace(data, actions=actions, features=features, named_features=True)


def _locate(source: str) -> Location:
    minari_root = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    place = Location.of(source)
    if place.exists():
        whole_run = not place.is_file() and (place / "trajectories").exists()
        return place / "trajectories" if whole_run else place
    if place.is_local and (dataset := Location.of(Path(minari_root, source))).exists():
        return dataset
    raise ProtoxError(f"{source} doesn't exist. Give --data a file or folder of demonstrations.")


def _read(place: Location, spec: DataSpec, read_parts: parquet.ReadParts) -> Trajectories:
    suffix = Path(place.name).suffix.lower()
    if place.is_file() and suffix in _FILE_READERS:
        with place.reading_locally() as path:
            return _FILE_READERS[suffix](path, spec)
    if place.is_local and (folder := minari.data_folder(Path(place.path))):
        return minari.read_minari(folder, spec)
    files = parquet.parts_of(place) if suffix in (".parquet", ".pq") or not place.is_file() else []
    if not files:
        raise ProtoxError(
            f"{spec.source} isn't demonstrations that we know: Parquet, .npz, CSV or Minari."
        )
    if header := parquet.read_header(files):
        data = parquet.to_trajectories(read_parts(files), header, spec.source)
        recording = None if place.is_file() else Manifest.read(place)
        untouched = recording and len(recording.files) == len(files)
        return replace(data, parts=tuple(files)) if untouched else data
    with failing_as(f"Can't read {spec.source} as one table"):
        table = pa.concat_tables(parquet.read_parts(files)).to_pandas()
    named_index = any(table.index.names)
    return from_table(table.reset_index(drop=not named_index), spec)
