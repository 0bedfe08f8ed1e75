"""Opening the trees and prototype models that we wrote."""

from typing import TYPE_CHECKING

from protox_ray.errors import ProtoxError
from protox_ray.manifest import MARKER, Manifest
from protox_ray.storage import Location

if TYPE_CHECKING:
    from protox_ray.prototypes.model import PrototypeModel
    from protox_ray.trees.named import NamedTree

_TREE = "tree.json"
_PROTOTYPES = ("model.json", "model.safetensors")


def is_model(place: Location) -> bool:
    if place.is_file():
        return place.name.endswith(".json") or place.name in _PROTOTYPES
    return bool(_folders_with_models(place))


def load_model(place: Location) -> "NamedTree | PrototypeModel":
    """From an output folder, a run that holds one model, or a model's own file."""
    if not place.exists():
        raise ProtoxError(f"{place} doesn't exist. Give the folder of a tree or of prototypes.")
    if place.is_file() and place.name not in _PROTOTYPES:
        return _load_tree(place)
    folders = _folders_with_models(place.parent if place.is_file() else place)
    if len(folders) > 1:
        raise ProtoxError(f"{place} holds two models. Name one: {folders[0]} or {folders[1]}.")
    if not folders:
        raise ProtoxError(f"{place} holds no finished tree or prototype model.")
    (folder,) = folders
    _check_whole(folder)
    if (folder / _TREE).exists():
        return _load_tree(folder / _TREE)
    from protox_ray.prototypes.model import PrototypeModel

    return PrototypeModel.load(folder)


def _load_tree(file: Location) -> "NamedTree":
    from protox_ray.trees.named import NamedTree

    return NamedTree.loads(file.read(), str(file))


def _folders_with_models(place: Location) -> list[Location]:
    def has_model(folder: Location) -> bool:
        return (folder / _TREE).is_file() or (folder / _PROTOTYPES[0]).is_file()

    if has_model(place):
        return [place]
    return [folder for folder in (place / "tree", place / "prototypes") if has_model(folder)]


def _check_whole(folder: Location) -> None:
    """A model that was copied out of its run has no manifest, and is taken as it is."""
    manifest = Manifest.read(folder)
    if manifest is None:
        in_run = folder.name in ("tree", "prototypes") and (folder.parent / MARKER).exists()
        if in_run or (folder / MARKER).exists():
            raise ProtoxError(f"The run in {folder} didn't finish. Run its command again.")
    elif changed := sorted({_TREE, *_PROTOTYPES}.intersection(manifest.damaged(folder))):
        edited = " To use a tree that you edited, name the file itself." * (changed == [_TREE])
        raise ProtoxError(
            f"{folder / changed[0]} is damaged or has changed. Run its command again.{edited}"
        )
