"""The tables of speed and scaling, and of the training presets."""

import json
from collections import defaultdict

import numpy as np

from benchmarks import log_memory, presets, scaling_frames, scaling_workers, table_memory
from benchmarks.ledger import Ledger
from benchmarks.markdown import signed, table
from benchmarks.subjects import RESULTS


def training_presets() -> str:
    return table(
        "Task | Library | Algorithm | Return | Solved at | Steps of the kept checkpoint",
        (
            [
                *(r["task"], r["library"], r["algo"]),
                f"{signed(r['return_mean'])} ± {signed(r['return_ci95'])}",
                *(signed(r[key], 0) for key in ("solved_at", "steps_kept")),
            ]
            for r in presets.LEDGER.rows()
        ),
    )


def workers() -> str:
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    for r in scaling_workers.LEDGER.rows():
        rates[r["subject"], r["workers"]].append(float(r["amount"]) / float(r["seconds"]))

    def cells(subject: str, workers: str) -> list[str]:
        ratios = np.divide(rates[subject, workers], rates[subject, "0"])
        spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if np.ptp(ratios) else ""
        rate = signed(np.median(rates[subject, workers]))
        return [subject.replace("_", " "), workers, rate, f"{np.median(ratios):.2f}×{spread}"]

    return table(
        "Work | Workers | Steps or episodes a second | Against in-process",
        (cells(*key) for key in sorted(rates)),
    )


def frames() -> str:
    rows = scaling_frames.LEDGER.rows()

    def growth(stage: str, key: str, digits: int) -> str:
        few, many = (float(r[key]) for r in rows if r["stage"] == stage)
        return f"{few:.{digits}f} → {many:.{digits}f} ({many / few:.2f}×)"

    return table(
        "30,000 → 300,000 frames | Seconds | Peak GB, all processes | Peak GB, the driver",
        (
            [
                s,
                growth(s, "seconds", 0),
                growth(s, "gigabytes", 2),
                growth(s, "driver_gigabytes", 2),
            ]
            for s in scaling_frames.STAGES
            if rows
        ),
    )


def recording() -> str:
    rates = json.loads((RESULTS / "recording_speed.json").read_text())
    names = {
        "recording": "`protox record`, with everything stored",
        "plain_loop": "A plain Gymnasium loop that stores nothing",
        "emulator": "The emulator alone",
    }
    return table(
        "Pong | Steps a second | Against the plain loop",
        (
            [n, signed(rates[k], 0), f"{rates[k] / rates['plain_loop']:.2f}×"]
            for k, n in names.items()
        ),
    )


def playing() -> str:
    return table(
        "Work | `evaluate`, steps a CPU second | A plain loop | Ratio",
        (
            [r["work"], signed(r["evaluate"], 0), signed(r["plain"], 0), f"{float(r['ratio']):.2f}"]
            for r in Ledger(RESULTS / "playing_speed.csv", ("work",)).rows()
        ),
    )


def vector_tree() -> str:
    return table(
        "Default tree for | CPU seconds | Its return | The agent's",
        (
            [f"`{r['env']}`", *(signed(r[key], 1) for key in ("cpu_seconds", "tree", "agent"))]
            for r in Ledger(RESULTS / "vector_tree.csv", ("env",)).rows()
        ),
    )


def csv_memory() -> str:
    return table(
        "A CSV file of | MB | Peak memory, against its size",
        (
            [r["table"], signed(r["megabytes"], 0), f"{float(r['times_its_size']):.1f}×"]
            for r in table_memory.LEDGER.rows()
        ),
    )


def logs() -> str:
    keys = "rows", "peak_megabytes", "cpu_seconds"
    return table(
        "Command | Rows of 32 columns | Peak memory, MB | CPU seconds",
        (
            [f"`{r['command']} --data`", *(signed(r[key], 0) for key in keys)]
            for r in log_memory.LEDGER.rows()
        ),
    )


TABLES = (
    training_presets,
    recording,
    playing,
    vector_tree,
    csv_memory,
    logs,
    workers,
    frames,
)
