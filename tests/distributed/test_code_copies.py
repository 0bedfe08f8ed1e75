"""The copies of a user's code that workers on other machines make."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect

WORKER = """
import sys
from pathlib import Path
from protox_ray.imports import LocalCode

LocalCode(Path(sys.argv[1]), {"mine.py": b"ANSWER = 42"}).install()
import mine
print(mine.ANSWER, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The machine's temporary folder."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


@contextmanager
def worker(drivers_folder):
    command, pipe = [sys.executable, "-c", WORKER, drivers_folder], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout.readline() == "42\n"
        yield process


def run_any_command():
    with connect(Compute(workers=0)):
        pass


def test_a_killed_workers_copy_is_cleared_and_a_live_ones_is_kept(scratch, tmp_path):
    with worker(tmp_path):
        (live,) = scratch.iterdir()
        with worker(tmp_path) as doomed:
            doomed.kill()
        assert len(list(scratch.iterdir())) == 2
        run_any_command()
        assert list(scratch.iterdir()) == [live]
        assert (live / "mine.py").exists()
    assert list(scratch.iterdir()) == []


def test_a_folder_of_the_same_name_that_isnt_ours_is_kept(scratch):
    file = scratch / "protox-code-review" / "notes.py"
    file.parent.mkdir()
    file.touch()
    run_any_command()
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(("content", "copies"), [("ANSWER = 42", 0), ("ANSWER = 0", 1)])
def test_no_copy_is_made_where_the_very_same_files_lie(scratch, tmp_path, content, copies):
    (tmp_path / "mine.py").write_text(content)
    with worker(tmp_path):
        assert len(list(scratch.iterdir())) == copies
