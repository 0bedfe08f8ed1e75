"""Making way for new files without losing those that were there."""

from collections.abc import Iterable
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from protox_ray.errors import ProtoxError
from protox_ray.formats import Format, NewerFormatError
from protox_ray.manifest import MANIFEST, Manifest
from protox_ray.progress import log
from protox_ray.report.results import PAGE_FILE, RESULT_FILE, has_own_page
from protox_ray.runs.inputs import check_output
from protox_ray.storage import Location

# Like the manifest's, the name begins with an underscore so that Parquet readers pass over it.
REPLACED = "_replaced"
# Kinds of file that people edit. A second file of another kind could be read as part of a result.
_TEXT = (".py", ".json", ".csv", ".c", ".js", ".yaml")


def kept_in(folder: Location) -> list[Location]:
    """Where the results that `folder` used to hold are, the latest first."""
    return [folder / REPLACED / str(number) for number in sorted(_numbers(folder), reverse=True)]


def set_aside(folder: Location, manifest: Manifest) -> Location:
    """Move a result and its page out of `folder`, and give the place that holds them now."""
    for place in kept_in(folder):
        if Manifest.readable(place) == manifest and not any(map(manifest.damaged, (place, folder))):
            discard(folder, manifest)
            return place
    place = _next_place(folder)
    for name in _names(folder, manifest):
        (folder / name).move_to(place / name)
    if RESULT_FILE in manifest.files and (folder / PAGE_FILE).is_file():  # an edited one
        (folder / PAGE_FILE).move_to(place / PAGE_FILE)
    _remove_empty_folders(folder, manifest.files)
    return place


def discard(folder: Location, manifest: Manifest) -> None:
    """Delete a result and its page, and nothing that its manifest doesn't list."""
    for name in _names(folder, manifest):
        (folder / name).delete()
    if RESULT_FILE in manifest.files and (folder / PAGE_FILE).is_file():
        keep_edited(folder, PAGE_FILE)
    _remove_empty_folders(folder, manifest.files)


def keep_edited(folder: Location, name: str) -> None:
    """Move a file that isn't as we wrote it out of the way, and say where it is."""
    file = folder / name
    place = _beside(file, "edited") if name.endswith(_TEXT) else _next_place(folder) / name
    file.move_to(place)
    log.warning(
        "%s may have been edited, or written by another program. It is kept as %s", file, place
    )


def find_journal(file: Location, format: Format, **run: str) -> dict[str, Any]:
    """What this run had stored in `file` when it was stopped, or nothing.

    Another run's journal is moved out of the way, and comes back when that run does.

    Args:
        run: The entries by which a journal says whose it is.
    """

    def ours(place: Location) -> dict[str, Any]:
        try:
            stored = format.loads(place.read(), str(place)) if place.is_file() else {}
        except NewerFormatError:
            raise
        except ProtoxError:  # damage only costs time
            return {}
        return stored if run.items() <= stored.items() else {}

    if stored := ours(file):
        return stored
    if file.is_file():
        file.move_to(place := _next_place(file.parent) / file.name)
        log.warning("%s isn't this run's. It is kept as %s", file, place)
    for place in kept_in(file.parent):
        if stored := ours(place / file.name):
            (place / file.name).move_to(file)
            return stored
    return {}


def write_output(file: Location, content: bytes, inputs: Iterable[Location]) -> None:
    """Write the one file that `--out` names. No manifest says whose is there, so that is kept."""
    check_output(file, inputs)
    if file.exists() and file.read() != content:
        place = _beside(file, "replaced")
        file.copy_to(place)
        log.warning("Replacing %s. What it held is kept as %s", file, place)
    file.write(content)


def _names(folder: Location, manifest: Manifest) -> list[str]:
    """The manifest comes first, so that what is half removed never counts as finished."""
    page = [PAGE_FILE] if has_own_page(folder) else []
    return [MANIFEST, *page, *(name for name in manifest.files if (folder / name).is_file())]


def _beside(file: Location, word: str) -> Location:
    """The first that is free of `policy.edited.py`, `policy.edited-2.py` and so on."""
    name = PurePosixPath(file.name)
    words = (word if number == 1 else f"{word}-{number}" for number in count(1))
    places = (file.parent / f"{name.stem}.{word}{name.suffix}" for word in words)
    return next(place for place in places if not place.exists())


def _numbers(folder: Location) -> list[int]:
    return [int(name) for name in (folder / REPLACED).children() if name.isdecimal()]


def _next_place(folder: Location) -> Location:
    return folder / REPLACED / str(max(_numbers(folder), default=0) + 1)


def _remove_empty_folders(folder: Location, names: Iterable[str]) -> None:
    inner = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
    for name in sorted(inner, reverse=True):
        if not (folder / name).children():
            (folder / name).delete()
