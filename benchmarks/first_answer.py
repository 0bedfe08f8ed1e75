"""`protox tree` on the zoo's CartPole agent, start to finish, against the first release.

Each turn copies both versions of the package to new folders, where numba has cached nothing. The
first run there is a first run, and the second an ordinary one. Run it on an idle machine, from a
clone that has the project's history.
"""

import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.ledger import Ledger
from benchmarks.markdown import table
from benchmarks.subjects import RESULTS, agent_path

LEDGER = Ledger(RESULTS / "first_answer.csv", ("turn",))
ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "7a2d412"
TURNS, RUNS = 2, ("first", "later")


def unpack(version: str, folder: Path) -> None:
    if version == "today":
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "protox_ray", folder / "protox_ray", ignore=ignored)
    else:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "protox_ray"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")


def seconds(folder: Path, out: str) -> float:
    command = ["tree", "--env", "CartPole-v1", "--agent", agent_path("CartPole-v1"), "--out", out]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "protox_ray", *command],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - started


def first_answer() -> str:
    def cells(run: str) -> list[str]:
        then, now = (
            [float(row[f"{version}_{run}"]) for row in LEDGER.rows()]
            for version in ("released", "today")
        )
        ratios = [old / new for old, new in zip(then, now, strict=True)]
        medians = (f"{statistics.median(times):.1f}" for times in (then, now))
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        return [run.capitalize(), *medians, f"{statistics.median(ratios):.1f}× ({spread})"]

    return table(
        "Run | The first release, s | Today, s | Faster by",
        map(cells, RUNS if LEDGER.rows() else ()),
    )


if __name__ == "__main__":
    for cell in LEDGER.missing([(turn,) for turn in range(TURNS)]):
        figures = {}
        for version in ("released", "today"):
            with tempfile.TemporaryDirectory() as scratch:
                unpack(version, Path(scratch))
                figures |= {f"{version}_{run}": seconds(Path(scratch), run) for run in RUNS}
        LEDGER.add(cell, **figures)
