"""The runs that earlier releases finished are found and kept, and are never made again."""

import json
import sys
import tarfile
from pathlib import Path

import pytest

from protox_ray.trees.settings import TreeSettings
from tests.formats.finished_runs import COMMANDS, call

ARCHIVES = sorted((Path(__file__).parent / "runs").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name, autouse=True)
def folders(request, tmp_path, monkeypatch):
    """Works inside an unpacked fixture, and gives the default folder of each of its commands."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROTOX_STORAGE", "storage")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("protox_ray.report.page.render", lambda _: "")  # slow, and not at issue
    names = json.loads(Path("folders.json").read_text())
    yield {command: tmp_path / "storage" / name for command, name in names.items()}
    sys.modules.pop("sides_task", None)


def stored(folder):
    files = (path for path in folder.rglob("*") if path.suffix not in (".html", ".lock"))
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_same_command_finds_its_folder_and_changes_nothing(folders, command):
    before = stored(Path("storage"))
    assert call(command) == folders[command]
    assert stored(Path("storage")) == before


@pytest.mark.parametrize("command", ["record", "tree from data"])
def test_another_seed_goes_to_another_folder(folders, command):
    before = stored(folders[command])
    assert call(command, seed=7) != folders[command]
    assert stored(folders[command]) == before


def test_a_default_that_has_changed_matters_only_to_one_who_asks_for_it(folders, monkeypatch):
    class Later(TreeSettings):
        rounds: int = 3

    Later.__name__ = "TreeSettings"
    monkeypatch.setattr("protox_ray.commands.tree.TreeSettings", Later)
    folder = folders["tree from data"]
    assert call("tree from data") == call("tree from data", rounds=10) == folder
    assert call("tree from data", rounds=3) != folder


def test_a_run_that_was_stopped_goes_on_in_its_folder(folders):
    folder = folders["run"]
    for name in ("_manifest.json", "result.json"):
        (folder / name).unlink()
    before = stored(folder)
    assert call("run") == folder
    assert before.items() < stored(folder).items()
