"""Peak memory of checking and auditing a log, against its rows (Linux).

Each command runs in a new process, without Ray. The runs are interleaved, as a fleet's are.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS
from benchmarks.table_memory import resident

LEDGER = Ledger(RESULTS / "log_memory.csv", ("command", "rows"))
STEPS, FEATURES = 100, 30
CAUSE = "f0 > 0.9 and f1 < 0.05"


def write(file: Path, runs: int) -> None:
    random = np.random.default_rng(0)
    with file.open("w") as text:
        print("episode", *(f"f{index}" for index in range(FEATURES)), "failed", sep=",", file=text)
        for first in range(0, runs, 400):
            seen = random.random((STEPS, 400, FEATURES)).round(4)
            failed = ((seen[..., 0] > 0.9) & (seen[..., 1] < 0.05)).any(axis=0)
            for step in seen:
                np.savetxt(text, np.c_[first + np.arange(400), step, failed], "%g", ",")


def measure(command: str, file: Path) -> tuple[int, float]:
    """The process's peak bytes, and its CPU seconds."""
    asked = {"require": f"never {CAUSE}"} if command == "check" else {"fail": "failed"}
    getattr(protox_ray, command)(data=file, out=file.with_name("out"), workers=0, **asked)
    return resident("VmHWM"), time.process_time()


def main() -> None:
    for command, rows in LEDGER.missing(list(product(("check", "audit"), (40_000, 400_000)))):
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            write(file := Path(folder, "log.csv"), rows // STEPS)
            peak, seconds = fresh.submit(measure, command, file).result()
        LEDGER.add((command, rows), peak_megabytes=peak / 1e6, cpu_seconds=seconds)


if __name__ == "__main__":
    main()
