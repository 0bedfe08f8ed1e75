"""The cells behind Tables 1 to 3 of the ProtoX paper, in each setting.

A cell is one method on one game. They run in order of importance, and a stopped study goes on
where it was. A cell that can't run here, such as Mario's before Python 3.13, is named and skipped.
"""

import argparse
import fnmatch
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import protox_ray
from benchmarks.baselines.budget import Round, TrainingBudget, train_within
from benchmarks.baselines.cloning import clone
from benchmarks.baselines.fidelity import agreement
from benchmarks.baselines.gaifo import gaifo
from benchmarks.baselines.viper import viper
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import FULL, GAMES, TINY, Size, agent_in, demonstrations
from benchmarks.subjects import RESULTS, SCRATCH
from protox_ray.data.pictures import cells_at
from protox_ray.data.splits import split_for_learning
from protox_ray.data.trajectories import Trajectories
from protox_ray.prototypes.demonstrations import Demonstrations, Steps
from protox_ray.prototypes.figures import fidelities, look_up
from protox_ray.trees.samples import Samples
from protox_ray.workers import one_thread

Cell = tuple[str, str, str]
KEYS = ("setting", "game", "method")
LEDGER = Ledger(RESULTS / "prototype_study.csv", KEYS)
COLUMNS = """
    fidelity fidelity_ci95 fidelity_flip fidelity_flip_ci95 fidelity_novel fidelity_novel_ci95
    count resemblance medoid_resemblance isometry_error novel_share lookup_fidelity
    neighbour_fidelity neighbour_fidelity_flip neighbour_fidelity_novel
    test_episodes flip_points converged budget seconds
""".split()  # noqa: SIM905

SMALL = ("pong", "seaquest", "mario-1-1")
MAIN_METHODS = ("supervised", "more")
MAX_PROTOTYPES = {"pong": 24, "seaquest": 36, "mario-1-1": 14, "mario-8-3": 12}
PAPER_PROTOTYPES = {"pong": 33, "seaquest": 42, "mario-1-1": 17, "mario-8-3": 12}
RECIPES: dict[str, dict[str, Any]] = {
    "supervised": {},
    "more": {},  # prototypes: as many as the paper has
    "longer": {"encoder_steps": 8000},
    "no-isometry": {"isometry_layer": False},
    "no-appearance": {"appearance": 0},
    "no-scores": {"soft_labels": 0},
    "no-quadruplet": {"quadruplet": 0},
    "paper": {"recipe": "paper"},
    "paper-longer": {"recipe": "paper", "encoder_steps": 16_000},
    "paper-no-quadruplet": {"recipe": "paper", "quadruplet": 0},
    "paper-resnet18": {"recipe": "paper", "encoder": "resnet18", "encoder_steps": 400},
}
# Seconds of processor time.
BUDGETS = {"compact-bc": 600, "viper": 600, "resnet-bc": 480, "gaifo": 420}


def cells() -> list[Cell]:
    """Every cell, the most important first."""
    atari = ("pong", "seaquest")
    stages = [
        ("repeating", GAMES, "supervised"),
        ("varied", SMALL, "supervised more"),
        ("small", SMALL, "supervised more"),
        ("repeating", GAMES, "no-isometry"),
        ("varied", SMALL, "no-isometry"),
        ("repeating", atari, "viper"),
        ("repeating", GAMES, "paper compact-bc"),
        ("varied", SMALL, "compact-bc longer no-scores no-appearance paper"),
        ("varied", atari, "viper"),
        ("varied", SMALL, "no-quadruplet"),
        ("small", ("mario-1-1",), "no-quadruplet"),
        ("repeating", GAMES, "paper-no-quadruplet"),
        ("repeating", ("pong",), "paper-longer"),
        ("varied", ("mario-8-3",), "supervised compact-bc paper"),
        ("repeating", GAMES, "resnet-bc"),
        ("repeating", ("mario-1-1",), "paper-resnet18"),
        ("repeating", GAMES, "gaifo"),
    ]
    return [
        (setting, game, method)
        for setting, games, methods in stages
        for method in methods.split()
        for game in games
    ]


def run_folder(cell: Cell, size: Size = FULL) -> Path:
    return SCRATCH / "prototypes" / "runs" / size.name / "-".join(cell)


def fit(cell: Cell, size: Size = FULL) -> dict[str, Any]:
    """Train a recipe once, with no search."""
    setting, game, method = cell
    folder, default = run_folder(cell, size), run_folder((setting, game, "supervised"), size)
    if default.exists() and not folder.exists():
        shutil.copytree(default, folder)  # a run keeps the stages that its settings leave alone
    limits = PAPER_PROTOTYPES if method.startswith(("paper", "more")) else MAX_PROTOTYPES
    settings = RECIPES[method] | {"max_prototypes": limits[game], "workers": 0}
    settings |= {"encoder_steps": 2, "projections": 1} if size == TINY else {}
    data = demonstrations(game, setting, size)
    return protox_ray.fit_prototypes(data, out=folder, **settings)["prototypes"]


def fit_baseline(cell: Cell, size: Size = FULL) -> dict[str, Any]:
    setting, game, method = cell
    data = protox_ray.load_trajectories(demonstrations(game, setting, size))
    splits = split_for_learning(data)
    train, select, test = (
        Steps.of(data, rows, splits) for rows in (splits.train, splits.select, splits.test)
    )
    shown = Demonstrations(train, select)
    rounds: Iterator[Round]
    if method == "viper":
        selection = Samples(_ram(data, splits.select), data.action[splits.select])
        rounds = viper(agent_in(game, setting), selection, 0, first_steps=size.train_steps)
    elif method == "gaifo":
        # The plain game: sampled actions are how the agent was recorded, not part of the task.
        env = agent_in(game, setting).interface.spec.replace(wrappers=[])
        rounds = gaifo(shown, env, 0, updates=1 if size == TINY else 8)
    else:
        compact = method == "compact-bc"
        rounds = clone(shown, "compact" if compact else "resnet18", 0, soft=compact)
    budget = TrainingBudget(seconds=1 if size == TINY else BUDGETS[method])
    fitted = train_within(budget, rounds)
    if method == "viper":
        agrees = fitted.policy.act(_ram(data, splits.test)) == data.action[splits.test]
    else:
        agrees = agreement(fitted.policy, test)
    return fidelities("fidelity", agrees, test, novel=look_up(train, test)[1]) | {
        "converged": fitted.converged,
        "budget": round(budget.seconds),
        "seconds": round(fitted.seconds),
    }


def _ram(data: Trajectories, rows: np.ndarray) -> np.ndarray:
    return np.array([np.frombuffer(cell, np.uint8) for _, cell in cells_at(data, "ram", rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help="such as 'small/*/supervised'")
    parser.add_argument("--hours", type=float, default=8, help="no cell starts after this long")
    parser.add_argument("--tiny", action="store_true", help="try the script, and store nothing")
    asked = parser.parse_args()
    deadline = time.monotonic() + 3600 * asked.hours
    for cell in cells():
        name = "/".join(cell)
        if not any(fnmatch.fnmatch(name, pattern) for pattern in asked.only):
            continue
        if not (asked.tiny or LEDGER.missing([cell])):
            continue
        if time.monotonic() > deadline:
            print(f"{name}: cut for time", flush=True)
            continue
        measure = fit if cell[2] in RECIPES else fit_baseline
        try:
            with one_thread():
                figures = measure(cell, TINY if asked.tiny else FULL)
        except protox_ray.ProtoxError as error:
            print(f"{name}: skipped. {error}", flush=True)
            continue
        if not asked.tiny:
            LEDGER.add(cell, **{column: figures.get(column) for column in COLUMNS})
        print(f"{name}: fidelity {figures['fidelity']:.3f}", flush=True)


if __name__ == "__main__":
    main()
