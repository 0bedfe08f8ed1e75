"""What `protox prototypes --workers 0` and `protox explain` cost. Run it on an idle machine.

The baseline is a ResNet-18 classifier's epoch on the same training states and cores.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import FULL, PUBLISHED, demonstrations
from benchmarks.subjects import RESULTS
from protox_ray.data.splits import split_for_learning

LEDGER = Ledger(RESULTS / "prototype_speed.csv", ("game",))
# The epoch's time is scaled up from this many training steps.
TIMED_STEPS = 2560


def run(*arguments: object) -> tuple[float, float, str]:
    """A command's seconds, its peak resident memory in MB, and its progress messages."""
    command = [sys.executable, "-m", "protox_ray", *map(str, arguments)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(messages)
    return time.perf_counter() - started, usage.ru_maxrss / 1024, messages


def resnet_epoch(path: Path) -> float:
    from benchmarks.baselines.cloning import clone
    from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps

    data = protox_ray.load_trajectories(path)
    splits = split_for_learning(data)
    few = (
        LabelledSteps.of(data, rows, splits)
        for rows in (splits.train[:TIMED_STEPS], splits.select[:1])
    )
    rounds = clone(Demonstrations(*few), "resnet18", seed=0)
    steps = next(rounds).steps  # the first round also builds the network
    started = time.perf_counter()
    next(rounds)
    return (time.perf_counter() - started) * len(splits.train) / steps


def measure(data: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        seconds, memory, messages = run("prototypes", "--data", data, "--workers", 0, "--out", out)
        explaining, _, _ = run("explain", out, "--data", data, "--step", 100)
    stages = dict(re.findall(r"^(.+): (\d+) s$", messages, re.MULTILINE))
    return {
        "seconds": seconds,
        "peak_mb": memory,
        "pretraining_seconds": int(stages["Pre-training encoders"]),
        "trial_seconds": int(stages["Training prototypes"]),
        "explain_seconds": explaining,
        "cores": os.cpu_count(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=PUBLISHED)
    games = [game for (game,) in LEDGER.missing([(game,) for game in parser.parse_args().games])]
    # Commands first: a child's peak memory starts at its parent's, which torch would swell.
    measured = {game: measure(demonstrations(game, "small", FULL)) for game in games}
    for game, figures in measured.items():
        epoch = resnet_epoch(demonstrations(game, "small", FULL))
        LEDGER.add((game,), **figures, resnet_epoch_seconds=epoch)
        print(game, f"{figures['seconds'] / epoch:.2f} ResNet-18 epochs", flush=True)


if __name__ == "__main__":
    main()
