"""Peak memory of reading a CSV file, against its size (Linux).

Each table is read in a new process. Its figure is how far reading raises that process's peak
resident size above its size with the imports done.
"""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS
from protox_ray.data.load import load_data
from protox_ray.data.spec import DataSpec

LEDGER = Ledger(RESULTS / "table_memory.csv", ("table",))
# Rows, features, and how a feature is written. The fewer its characters, the higher the ratio.
TABLES = {
    "8 features to six decimals": (400_000, 8, "%.6f"),
    "2 features to two decimals": (1_500_000, 2, "%.2f"),
    "2 features to two decimals, shuffled": (1_500_000, 2, "%.2f"),
    "4,000 features to two decimals": (1_500, 4000, "%.2f"),
    "20 features of one digit": (500_000, 20, "%d"),
}


def write(file: Path, rows: int, features: int, style: str, shuffled: bool) -> None:
    random = np.random.default_rng(0)
    episode = np.arange(rows) // 1000
    table = np.c_[episode, random.uniform(0, 10, (rows, features)), random.integers(3, size=rows)]
    header = ",".join(["episode", *(f"f{index}" for index in range(features)), "action"])
    styles = ["%d", *[style] * features, "%d"]
    np.savetxt(file, random.permutation(table) if shuffled else table, styles, ",", header=header)


def resident(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def read(file: Path) -> tuple[int, float]:
    """The bytes and the CPU seconds that it takes."""
    before, started = resident("VmRSS"), time.process_time()
    load_data(DataSpec(source=str(file)))
    return resident("VmHWM") - before, time.process_time() - started


def main() -> None:
    for (name,) in LEDGER.missing([(name,) for name in TABLES]):
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            file = Path(folder, "table.csv")
            write(file, *TABLES[name], shuffled="shuffled" in name)
            size, (peak, seconds) = file.stat().st_size, fresh.submit(read, file).result()
        LEDGER.add((name,), megabytes=size / 1e6, times_its_size=peak / size, cpu_seconds=seconds)


if __name__ == "__main__":
    main()
