"""Several stages in one folder, and the one result that sums them up and is never stale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from protox_ray.manifest import Manifest
from protox_ray.progress import log
from protox_ray.report.registry import carried_by
from protox_ray.report.results import RESULT_FILE, read_result
from protox_ray.report.stored import is_stale
from protox_ray.runs.replaced import set_aside
from protox_ray.runs.result import result_file
from protox_ray.runs.stage import UNFINISHED, Stage
from protox_ray.runs.workspace import Workspace
from protox_ray.storage import Location

# The subfolders that a report is drawn from.
_PARTS = ("tree", "prototypes")
# What a stage's result says of itself, which the whole's says in its own way.
_NOT_FIGURES = ("settings", "versions", "checkpoint", "sweep", "cautions")


class Substage(NamedTuple):
    """A stage in a subfolder. `feeds` are the subfolders whose results are made from it."""

    folder: str
    run: Callable[[Workspace, Location], None]
    feeds: Sequence[str] = ()


def run_stages(
    workspace: Workspace, whole: Stage, stages: Iterable[Substage], settings: dict[str, Any]
) -> None:
    """Wherever this is stopped, no result is left beside another that it doesn't belong with."""
    root, whole, done = whole.folder, replace(whole, derived=True), list[str]()
    for stage in stages:
        before = _contents(root / stage.folder)
        try:
            stage.run(workspace, root / stage.folder)
            done.append(stage.folder)
        finally:
            if _contents(root / stage.folder) != before:
                for name in stage.feeds:
                    _withdraw(root / name, stage.folder)
                _mark_unfinished(root, done, settings)
    if not whole.stands() or is_stale(root):
        whole.commit(result_file(_summary(root, done), root, **settings))


def _contents(folder: Location) -> str | None:
    manifest = Manifest.read(folder)
    return manifest.contents if manifest else None


def _withdraw(folder: Location, source: str) -> None:
    if manifest := Manifest.read(folder):
        place = set_aside(folder, manifest)
        log.warning("%s was made from the earlier %s. It is now in %s", folder, source, place)


def _mark_unfinished(root: Location, done: list[str], settings: dict[str, Any]) -> None:
    """In place of an earlier result of the whole, put what is known to belong together."""
    manifest = Manifest.read(root)
    if manifest and not manifest.damaged(root):
        earlier = read_result(root)
        stale = [name for name in earlier["parts"] + earlier.get("stale", []) if name not in done]
        result = result_file(_summary(root, done) | {"stale": stale}, root, **settings)
        Stage(root, UNFINISHED, derived=True).commit(result)


def _summary(root: Location, done: list[str]) -> dict[str, Any]:
    figures: dict[str, Any] = {"parts": [name for name in done if name in _PARTS]}
    # Where several stages have played the agent, the tree's figures are the fullest, and stand.
    folders = [root / name for name in sorted(done, key=lambda name: name == "tree")]
    results = [read_result(folder) for folder in folders if (folder / RESULT_FILE).is_file()]
    for result in results:
        figures |= {key: value for key, value in result.items() if key not in _NOT_FIGURES}
    carried = [text for result in results for text in carried_by(result)]
    return figures | {
        "input_cautions": list(dict.fromkeys(carried)),
        "made_from": {name: _contents(root / name) for name in done},
    }
