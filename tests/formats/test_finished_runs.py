"""What earlier releases finished is never lost, and is used again only where it still holds."""

import json
import sys
import tarfile
from pathlib import Path

import pytest

from tests.formats.finished_runs import COMMANDS, call

RUNS = Path(__file__).parent / "runs"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Works inside an unpacked fixture, and gives the default folder of each of its commands."""

    def unpacked(release):
        with tarfile.open(RUNS / f"{release}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        names = json.loads(Path("folders.json").read_text())
        return {command: tmp_path / "storage" / name for command, name in names.items()}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROTOX_STORAGE", "storage")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("protox_ray.report.page.render", lambda _: "")  # slow, and not at issue
    yield unpacked
    sys.modules.pop("sides_task", None)


def stored(folder):
    files = (path for path in folder.rglob("*") if path.suffix not in (".html", ".lock"))
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files if path.is_file()}


@pytest.mark.parametrize("release", sorted(a.name.partition(".")[0] for a in RUNS.iterdir()))
@pytest.mark.parametrize("command", ["record", "tree", "tree from data"])
def test_figures_from_before_a_fix_are_made_again_and_the_old_ones_kept(unpack, release, command):
    folder = unpack(release)[command]
    earlier = json.loads((folder / "_manifest.json").read_text())
    contents = {name: (folder / name).read_bytes() for name in earlier["files"]}
    call(command, out=folder)
    assert "revision" in json.loads((folder / "_manifest.json").read_text())["inputs"]
    holders = [folder, folder / "_replaced" / "1"]
    assert contents in [
        {name: (place / name).read_bytes() for name in contents if (place / name).exists()}
        for place in holders
    ]


def test_a_trained_agent_is_found_and_kept(unpack):
    folder = unpack("second_release")["train"]
    before = stored(Path("storage"))
    assert call("train") == folder
    assert stored(Path("storage")) == before


@pytest.mark.slow
@pytest.mark.parametrize("command", [name for name in COMMANDS if name.startswith("run")])
def test_a_whole_run_keeps_its_agent_and_its_earlier_explanations(unpack, command):
    folder = unpack("second_release")[command]
    models = ("agent.zip", "tree.json", "model.safetensors")
    before = {file: found for file, found in stored(folder).items() if file.name in models}
    call(command, out=folder)
    after = stored(folder)
    assert {content for _, content in before.values()} <= {content for _, content in after.values()}
    assert all(after[file] == before[file] for file in before if file.name == "agent.zip")
