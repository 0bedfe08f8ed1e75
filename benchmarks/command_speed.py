"""Each command from the shell and from Python, once small and once at ten times the work (Linux).

Run it on an idle machine. It goes on where it stopped; name some rows to run no others. The row
`job` needs a head that was started as `docs/clusters.md` shows, and runs only when it is named.
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.markdown import table
from benchmarks.subjects import RESULTS, SCRATCH, SHARED

LEDGER = Ledger(RESULTS / "command_speed.csv", ("row", "scale"))
FOLDER = SCRATCH / "commands"
ENV, AGENT = "LunarLanderContinuous-v3", str(SHARED / "agents/sb3/ppo/LunarLanderContinuous-v2_1")
SCALES = (1, 10)
FUNCTIONS = {"tree": "fit_tree", "prototypes": "fit_prototypes", "report": "draw_report"}
POSITIONAL = ("model", "folder", "first", "second", "configs")
FLAGS = ("env", "agent", "data", "step", "home")


class Work(NamedTuple):
    """A command with its keywords, and how much that is at the small scale."""

    command: str
    keywords: dict[str, Any]
    small: str


def works(n: int) -> dict[str, Work]:
    """Later rows read what earlier ones wrote."""
    steps, frames, tree, model = (
        str(FOLDER / f"{row}-{n}") for row in ("record", "record --frames", "tree", "prototypes")
    )
    playing, limit = {"env": ENV, "agent": AGENT, "workers": 0}, {"max_env_steps": 50_000 * n}
    counted, rule = playing | {"episodes": 150 * n}, "return < 200"
    late = {"env": "benchmarks.command_speed:late", "home": ENV, "test_episodes": 20 * n}
    pipeline = {"record.steps": 10_000 * n, "tree.max_env_steps": 50_000 * n, "prototypes": False}
    training = {"data": frames, "workers": 0, "encoder_steps": 40 * n}
    swept = {"configs": str(space_file(n)), "max_env_steps": 50_000}
    return {
        "train": Work("train", {"env": ENV, "workers": 0, "steps": 10_000 * n}, "10,000 steps"),
        "evaluate": Work("evaluate", counted, "150 episodes"),
        "record": Work("record", playing | {"steps": 30_000 * n}, "30,000 steps"),
        "record --frames": Work(
            "record", playing | {"steps": 400 * n, "frames": True}, "400 steps"
        ),
        "tree": Work("tree", playing | limit, "50,000 steps"),
        "prototypes": Work("prototypes", training, "400 rows, 40 updates"),
        "audit": Work("audit", counted | {"fail": rule}, "150 episodes"),
        "check": Work("check", counted | {"require": "mean return > 200"}, "150 episodes"),
        "stress": Work("stress", playing | limit, "50,000 steps"),
        "diagnose": Work("diagnose", playing | late, "20 test episodes"),
        "sweep": Work("sweep", playing | swept | {"workers": 2}, "2 trials"),
        "run": Work("run", playing | pipeline, "60,000 steps"),
        "job": Work("run", {"env": ENV, "agent": AGENT} | pipeline, "60,000 steps"),
        "predict": Work("predict", {"model": tree, "data": steps}, "30,000 rows"),
        "explain": Work("explain", {"model": tree, "data": steps, "step": 5}, "30,000 rows"),
        "compare": Work(
            "compare", {"first": model, "second": model, "data": frames, "step": 5}, "400 rows"
        ),
        "export": Work("export", {"model": tree}, "the tree"),
        "report": Work("report", {"folder": tree}, "the tree"),
    }


def space_file(scale: int) -> Path:
    return FOLDER / f"space-{scale}.yaml"


def late() -> Any:
    """The task with a mistake to diagnose."""
    import gymnasium

    return gymnasium.wrappers.DelayObservation(gymnasium.make(ENV), 6)


def with_out(work: Work, name: str) -> dict[str, Any]:
    """Its keywords, with a place to write that holds no earlier result."""
    if work.command in ("evaluate", "explain", "report"):
        return work.keywords
    out = FOLDER / (name + {"predict": ".npy", "export": ".c"}.get(work.command, ""))
    shutil.rmtree(out, ignore_errors=True) if out.is_dir() else out.unlink(missing_ok=True)
    return work.keywords | {"out": str(out)}


def arguments(work: Work, name: str) -> Iterator[str]:
    for key, value in with_out(work, name).items():
        if key in POSITIONAL:
            yield value
        elif key == "out" or (key in FLAGS and work.command != "run"):
            yield from (f"--{key}", str(value))
        else:
            yield from ("--set", f"{key}={json.dumps(value)}")


def timed(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def from_shell(work: Work, name: str) -> dict[str, float | None]:
    file = FOLDER / f"{name}.seconds.json"
    sampled = [sys.executable, "-m", "benchmarks.useful_time", str(file), work.command]
    seconds, noted = timed([*sampled, *arguments(work, name)]), json.loads(file.read_text())
    if work.keywords.get("workers"):  # other processes did the work, and aren't looked at
        return {"shell_seconds": seconds, "megabytes": None, "overhead": None}
    overhead = 1 - noted.get("useful", 0) / seconds
    return {"shell_seconds": seconds, "megabytes": noted["megabytes"], "overhead": overhead}


def from_python(work: Work, name: str) -> float:
    keywords: dict[str, Any] = {}
    for key, value in with_out(work, f"{name}-python").items():
        section, _, setting = key.partition(".")
        keywords[section] = {setting: value} if setting else value
    started = time.perf_counter()
    getattr(protox_ray, FUNCTIONS.get(work.command, work.command))(**keywords)
    return time.perf_counter() - started


def measure(row: str, scale: int) -> dict[str, float | None]:
    work, name = works(scale)[row], f"{row}-{scale}"
    if row != "job":
        return from_shell(work, name) | {"python_seconds": from_python(work, name)}
    job = ["ray", "job", "submit", "--", "python", "jobs/full_pipeline.py"]
    seconds = timed([*job, *arguments(work, name)])
    return {"shell_seconds": seconds} | dict.fromkeys(("megabytes", "overhead", "python_seconds"))


def added_overhead(small: dict[str, str], large: dict[str, str]) -> float:
    """The overhead's share of the seconds that the large run adds, which leaves out start-up."""
    seconds = [float(run["shell_seconds"]) for run in (small, large)]
    lost = [
        float(run["overhead"]) * each for run, each in zip((small, large), seconds, strict=True)
    ]
    return (lost[1] - lost[0]) / (seconds[1] - seconds[0])


def commands() -> str:
    measured = {(r["row"], int(r["scale"])): r for r in LEDGER.rows()}

    def cells(row: str, work: Work) -> list[str]:
        small, large = (measured[row, scale] for scale in SCALES)

        def growth(key: str) -> str:
            return f"{float(small[key]):.1f}→{float(large[key]):.1f}" if large[key] else ""

        used = large["megabytes"] and f"{float(large['megabytes']):,.0f}"
        overhead = large["overhead"] and f"{float(large['overhead']):.0%}"
        plays = overhead and "workers" in work.keywords and row != "diagnose"
        added = f"{added_overhead(small, large):.0%}" if plays else ""
        times = growth("shell_seconds"), growth("python_seconds")
        return [f"`{row}`", work.small, *times, used, overhead, added]

    return table(
        "Command | Small work | Shell, s | Python, s | Peak MB | Overhead | Of the added work",
        (cells(row, work) for row, work in works(1).items() if (row, SCALES[-1]) in measured),
    )


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for scale in SCALES:
        space = {
            "target": "tree",
            "samples": 2 * scale,
            "space": {"rounds": {"choice": [6, 9, 12]}},
        }
        space_file(scale).write_text(json.dumps({"format_version": 1} | space))
    rows = sys.argv[1:] or [row for row in works(1) if row != "job"]
    for row, scale in LEDGER.missing([(row, scale) for row in rows for scale in SCALES]):
        LEDGER.add((row, scale), **measure(row, scale))


if __name__ == "__main__":
    main()
