"""Opening demonstrations of any format that we know."""

import os
from dataclasses import replace
from pathlib import Path

from protox_ray.data import lerobot
from protox_ray.data.arrays import minari
from protox_ray.data.arrays.hdf5 import read_hdf5
from protox_ray.data.arrays.npz import read_npz
from protox_ray.data.limits import MAX_TABLE_BYTES, check_inflated
from protox_ray.data.logs.log import ArrayLog, Log
from protox_ray.data.logs.tables import TableLog
from protox_ray.data.recording import parquet
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.tables.files import is_text, open_table, table_files
from protox_ray.data.tables.reading import from_table
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.names import with_names
from protox_ray.errors import ProtoxError
from protox_ray.manifest import Manifest
from protox_ray.storage import Location

_ARCHIVE_READERS = {".npz": read_npz, ".h5": read_hdf5, ".hdf5": read_hdf5, ".hdf": read_hdf5}


def load_data(
    spec: DataSpec, read_parts: parquet.ReadParts = parquet.read_parts, needs: Needs | None = None
) -> Trajectories:
    """Read and check demonstrations: to learn from, or for a finished model that has `needs`.

    Nothing at `spec.source` is changed.
    """
    data = _read(place_of(spec.source), spec, read_parts, needs)
    for name in ("stack", "longest_side"):
        if getattr(spec, name) and not data.has_pictures:
            raise ProtoxError(f"{spec.source} holds no pictures, so leave out {name}.")
    if not data.action.size:
        return data
    return replace(data, actions=data.actions.renamed(spec.action_names))


def open_log(spec: DataSpec) -> Log:
    """Any demonstrations as a log. A table of any size is read later, and never whole."""
    place = place_of(spec.source)
    if _holds_arrays(place):
        data = load_data(spec)
        if not data.has_episodes:
            raise ProtoxError(
                f"Nothing tells the runs in {spec.source} apart. Name the array that does, with "
                "--data-arg episode_column=NAME."
            )
        return ArrayLog(source=spec.source, files=[place], data=data)
    files = table_files(place, spec.source)
    if header := None if is_text(files[0]) else parquet.read_header(files):
        _refuse_choices(spec, "one of our recordings")
    return TableLog.open(place, files, spec, header)


def _holds_arrays(place: Location) -> bool:
    is_archive = place.is_file() and Path(place.name).suffix.lower() in _ARCHIVE_READERS
    return is_archive or (place.is_local and minari.data_folder(Path(place.path)) is not None)


def place_of(source: str) -> Location:
    """The file or folder that holds the demonstrations."""
    minari_root = os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")
    place = Location.of(source)
    if place.exists():
        whole_run = not place.is_file() and (place / "trajectories").exists()
        return place / "trajectories" if whole_run else place
    if place.is_local and (dataset := Location.of(Path(minari_root, source))).exists():
        return dataset
    raise ProtoxError(f"{source} doesn't exist. Give --data a file or folder of demonstrations.")


def _read(
    place: Location, spec: DataSpec, read_parts: parquet.ReadParts, needs: Needs | None
) -> Trajectories:
    suffix = Path(place.name).suffix.lower() if place.is_file() else None
    if place.is_local and (folder := minari.data_folder(Path(place.path))):
        only_mask = set(spec.leave_out or ()) <= set(MASK_KEYS)
        _refuse_choices(spec.replace(leave_out=None) if only_mask else spec, "a Minari dataset")
        return _with_names(minari.read_minari(folder, spec, needs), spec)
    if suffix in _ARCHIVE_READERS:
        with place.reading_locally() as path:
            return _with_names(_ARCHIVE_READERS[suffix](path, spec, needs), spec)
    files = table_files(place, spec.source)
    _check_sizes(files, spec.source)
    if is_text(files[0]) or not (header := parquet.read_header(files)):

        def read_table(chosen: DataSpec) -> Trajectories:
            return from_table(open_table(place, files, chosen, needs), chosen, needs)

        robot = lerobot.DataSet.at(place, files, spec)
        return robot.read(read_table) if robot else read_table(spec)
    for file in files:  # frames go to disk file by file, so they don't count towards the total
        check_inflated(parquet.inflated_size(file, pictures=True), str(file))
    _refuse_choices(spec, "one of our recordings")
    data = parquet.to_trajectories(read_parts(files), header, spec.source)
    recorded, data = data.stored, _with_names(data, spec)
    if data.stored and (spec.stack or spec.longest_side):
        cameras = tuple(map(spec.as_asked, data.stored.parts.cameras))
        data = replace(data, stored=data.states(data.stored.parts.replace(cameras=cameras)))
    data = replace(data, cautions=(*data.cautions, *parquet.read_cautions(files[-1])))
    recording = None if place.is_file() else Manifest.read(place)
    untouched = recording and len(recording.files) == len(files) and data.stored is recorded
    return replace(data, parts=tuple(files)) if untouched else data


def _check_sizes(files: list[Location], source: str) -> None:
    if not is_text(files[0]):
        check_inflated(sum(parquet.inflated_size(file, pictures=False) for file in files), source)
    elif sum(file.filesystem.get_file_info(file.path).size for file in files) > MAX_TABLE_BYTES:
        raise ProtoxError(f"{source} is past the limit of {MAX_TABLE_BYTES >> 30} GiB for CSV.")


def _with_names(data: Trajectories, spec: DataSpec) -> Trajectories:
    """Under the user's names, in order. A table's reader matches them with its headers instead."""
    if spec.feature_names is None:
        return data
    features = with_names(data.features or (), spec.feature_names)
    return data.with_features(features)


def _refuse_choices(spec: DataSpec, what: str) -> None:
    columns = "feature_columns", "action_columns", "leave_out", "categories", "episode_column"
    for name in (*columns, "layout"):
        if getattr(spec, name) is not None:
            raise ProtoxError(f"{spec.source} is {what}, which needs no {name}. Leave that out.")
