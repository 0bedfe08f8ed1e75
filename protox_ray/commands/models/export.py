"""`protox export`: a tree as C, ONNX, JavaScript or Python, or as a sheet to print."""

from os import PathLike
from pathlib import PurePath
from typing import Any, Literal

from protox_ray.errors import ProtoxError, require, suggest
from protox_ray.loading.held import GivenModel, HeldModel, model_of
from protox_ray.manifest import Manifest
from protox_ray.report.results import PAGE_FILE, read_result
from protox_ray.runs.replaced import write_output
from protox_ray.runs.workspace import Place
from protox_ray.settings import Settings
from protox_ray.storage import Location
from protox_ray.trees.export.c import to_c
from protox_ray.trees.export.javascript import to_javascript
from protox_ray.trees.export.python import to_python
from protox_ray.trees.model.named import NamedTree

_FORMATS = {
    ".c": "c",
    ".onnx": "onnx",
    ".js": "js",
    ".mjs": "js",
    ".py": "python",
    ".html": "sheet",
}


class ExportSettings(Settings):
    """`precision` is that of an ONNX graph's numbers. Every other format has float64."""

    precision: Literal["float64", "float32"] = "float64"


def export(model: GivenModel, format: str | None = None, *, out: Place, **settings: Any) -> str:
    """Write a tree as a program that needs nothing of ours, or as a sheet. Gives the file's path.

    Args:
        model: A tree's folder, any `tree.json`, or what `load_tree` gave.
        format: `c`, `onnx`, `js`, `python` or `sheet`. Unset, the ending of `out` tells.
    """
    file = Location.of(out)
    ending = PurePath(file.name).suffix.lower()
    named, format = tree_of(model), _checked(format, ending)
    precision = ExportSettings.parse(settings).precision
    if precision != "float64" and format != "onnx":
        raise ProtoxError(f"precision={precision} is for --format onnx, not {format}.")
    is_sheet = format == "sheet"
    content = _sheet(named, model) if is_sheet else _written(named, format, ending, precision)
    write_output(file, content, _inputs(model))
    return str(file)


def tree_of(model: GivenModel) -> NamedTree:
    loaded = model_of(model)
    if not isinstance(loaded, NamedTree):
        raise ProtoxError("This needs a tree, and was given a prototype model.")
    return loaded


def _inputs(model: GivenModel) -> list[Location]:
    """Where the tree may have been read from, in its own folder or a run's, and its report."""
    if not isinstance(model, str | PathLike):
        return []
    place = Location.of(model)
    folders = [place.parent] if place.is_file() else [place, place / "tree"]
    files = [folder / name for folder in folders for name in ("tree.json", PAGE_FILE)]
    return [place, *files] if place.is_file() else files


def _checked(format: str | None, ending: str) -> str:
    implied = _FORMATS.get(ending)
    format = format or implied
    if format is None:
        raise ProtoxError(f"Give --format, or end --out in one of {', '.join(_FORMATS)}.")
    if format not in _FORMATS.values():
        raise ProtoxError(f"There is no format {format!r}. {suggest(format, {*_FORMATS.values()})}")
    if implied not in (None, format):
        raise ProtoxError(f"--format is {format}, but --out ends in {ending}. Change one of them.")
    return format


def _sheet(named: NamedTree, model: GivenModel) -> bytes:
    """A file may have been edited, so figures come only from a whole run or from `measure`."""
    from protox_ray.report.tree.rule_sheet import rule_sheet

    if isinstance(model, HeldModel):
        return rule_sheet(named, model._figures).encode()
    place = Location.of(model) if isinstance(model, str | PathLike) else None
    folders = [] if place is None or place.is_file() else [place, place / "tree"]
    home = next((folder for folder in folders if (folder / "tree.json").is_file()), None)
    measured = home is not None and (manifest := Manifest.read(home)) and not manifest.damaged(home)
    return rule_sheet(named, read_result(home) if home and measured else None).encode()


def _written(named: NamedTree, format: str, ending: str, precision: str) -> bytes:
    if format == "onnx":
        require("onnx", "onnx", "Exporting to ONNX")
        from protox_ray.trees.export.onnx import to_onnx

        return to_onnx(named, precision)
    if format == "js":
        return to_javascript(named, as_module=ending == ".mjs").encode()
    return (to_c(named) if format == "c" else to_python(named)).encode()
