"""Opening the trees and prototype models that we wrote."""

import hashlib
from importlib import import_module
from typing import NamedTuple

from protox_ray.agents.model import Model
from protox_ray.errors import ProtoxError
from protox_ray.manifest import MARKER, Manifest
from protox_ray.storage import Location


class _Kind(NamedTuple):
    """A kind of model. Its class is imported only when one is opened, since torch is slow to load.

    Attributes:
        folder: Where `protox run` keeps it.
        files: What it is stored in. The last, its JSON, is what the class's `load` takes.
    """

    folder: str
    files: tuple[str, ...]
    module: str
    name: str


_TREE = _Kind("tree", ("tree.json",), "protox_ray.trees.model.named", "NamedTree")
_PROTOTYPES = _Kind(
    "prototypes",
    ("model.safetensors", "model.json"),
    "protox_ray.prototypes.model",
    "PrototypeModel",
)
_KINDS = (_TREE, _PROTOTYPES)


def is_model(place: Location) -> bool:
    if place.is_file():
        return place.name.endswith(".json") or place.name in _PROTOTYPES.files
    return bool(_models_in(place))


def load_model(place: Location) -> Model:
    """From an output folder, a run that holds one model, or a model's own file."""
    kind, files = _locate(place)
    return getattr(import_module(kind.module), kind.name).load(files[-1])


def model_digest(place: Location) -> str:
    """Changes when the model's files do."""
    return hashlib.sha256(b"".join(file.read() for file in _locate(place)[1])).hexdigest()


def _locate(place: Location) -> tuple[_Kind, list[Location]]:
    if not place.exists():
        raise ProtoxError(f"{place} doesn't exist. Give the folder of a tree or of prototypes.")
    if place.is_file() and place.name not in _PROTOTYPES.files:  # a tree may have any name
        return _TREE, [place]
    found = _models_in(place.parent if place.is_file() else place)
    if len(found) > 1:
        raise ProtoxError(f"{place} holds two models. Name one: {found[0][1]} or {found[1][1]}.")
    if not found:
        raise ProtoxError(f"{place} holds no finished tree or prototype model.")
    ((kind, folder),) = found
    _check_whole(kind, folder)
    return kind, [folder / name for name in kind.files]


def _models_in(place: Location) -> list[tuple[_Kind, Location]]:
    """The model in a folder, or else those in its subfolders."""
    for folders in ([place] * len(_KINDS), [place / kind.folder for kind in _KINDS]):
        pairs = zip(_KINDS, folders, strict=True)
        if found := [
            (kind, folder) for kind, folder in pairs if (folder / kind.files[-1]).is_file()
        ]:
            return found
    return []


def _check_whole(kind: _Kind, folder: Location) -> None:
    """A model that was copied out of its run has no manifest, and is taken as it is."""
    manifest = Manifest.read(folder)
    if manifest is None:
        in_run = folder.name == kind.folder and (folder.parent / MARKER).exists()
        if in_run or (folder / MARKER).exists():
            raise ProtoxError(f"The run in {folder} didn't finish. Run its command again.")
    elif changed := sorted(set(kind.files).intersection(manifest.damaged(folder))):
        edited = " To use a tree that you edited, name the file itself." * (kind is _TREE)
        raise ProtoxError(
            f"{folder / changed[0]} is damaged or has changed. Run its command again.{edited}"
        )
