"""The cells behind the prototype tables: one method on one game, in one setting, with one seed.

They run in order of importance, and a stopped study goes on where it was. A cell that can't run
here, such as Mario's before Python 3.13, is named and skipped. A GPU is used if there is one.
"""

import argparse
import fnmatch
import multiprocessing
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import protox_ray
from benchmarks.baselines.budget import Round, TrainingBudget, train_within
from benchmarks.baselines.cloning import clone
from benchmarks.baselines.fidelity import choices
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import (
    FULL,
    GAMES,
    PUBLISHED,
    TINY,
    Size,
    agent_in,
    demonstrations,
    onnx_path,
)
from benchmarks.subjects import RESULTS, SCRATCH
from protox_ray.data.recording.pictures import cells_at
from protox_ray.data.splits import split_for_learning
from protox_ray.data.trajectories import Trajectories
from protox_ray.distributed.backend import Compute, local_device
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.prototypes.encoder.inputs import has_bfloat16
from protox_ray.prototypes.measure.figures import FidelityScorer, look_up
from protox_ray.trees.learn.samples import Samples
from protox_ray.workers import one_thread

Cell = tuple[str, str, str, int]
LEDGER = Ledger(RESULTS / "prototype_study.csv", ("setting", "game", "method", "seed"))
COLUMNS = """
    fidelity fidelity_ci95 fidelity_flip fidelity_flip_ci95 fidelity_novel fidelity_novel_ci95
    select_fidelity count resemblance medoid_resemblance isometry_error novel_share lookup_fidelity
    neighbour_fidelity_novel map_model map_agent map_busiest map_random test_episodes converged
    device cpu_minutes peak_gb bfloat16 steps episodes verdict return_mean return_ci95
    agent_return_mean agent_return_ci95 random_return noisy_return_mean noisy_return_ci95
    noisy_agent_return_mean noisy_agent_return_ci95
""".split()  # noqa: SIM905

VARIED = ("pong", "seaquest", "mario-1-1")
PAPER_PROTOTYPES = {"pong": 33, "seaquest": 42, "mario-1-1": 17, "mario-8-3": 12}
# Pong's returns vary most, and so need the most episodes.
PLAYED = {"pong": 50, "seaquest": 20, "mario-1-1": 20}
NOISY_EPISODES = 32
# `agent` and `env` stand for the game's own.
RECIPES: dict[str, dict[str, Any]] = {
    "demonstrations": {"agent": True, "agent_steps": 0},  # the agent only checks the maps
    "quadruplet": {"quadruplet": 0.05},
    "agent": {"agent": True},
    "agent-and-env": {"agent": True, "env": True},
    "paper": {"recipe": "paper"},
    "paper-map": {"recipe": "paper", "embedding": "map", "dimensions": 768},
    "authors": {"recipe": "authors"},
}
# Seconds of processor time.
BUDGETS = {"compact-bc": 600, "viper": 600, "resnet-bc": 7200, "gaifo": 1800}


def cells() -> list[Cell]:
    stages = [
        ("varied", VARIED, "agent-and-env", 1),
        ("small", PUBLISHED, "agent", 1),
        ("repeating", GAMES, "authors", 1),
        ("small", PUBLISHED, "authors", 1),
        ("repeating", GAMES, "resnet-bc", 1),
        ("small", PUBLISHED, "demonstrations quadruplet", 3),
        ("repeating", ("pong",), "paper paper-map", 3),
        ("varied", VARIED, "compact-bc", 1),
        ("repeating", ("pong", "seaquest"), "viper", 1),
        ("repeating", GAMES, "gaifo", 1),
    ]
    return [
        (setting, game, method, seed)
        for setting, games, methods, seeds in stages
        for method in methods.split()
        for seed in range(seeds)
        for game in games
    ]


def name_of(cell: Cell) -> str:
    return "/".join(map(str, cell))


def run_folder(cell: Cell, size: Size = FULL) -> Path:
    return SCRATCH / "prototypes" / "runs" / size.name / name_of(cell).replace("/", "-")


def fit(cell: Cell, size: Size = FULL) -> dict[str, Any]:
    """Train a recipe once, with no search."""
    setting, game, method, seed = cell
    settings = RECIPES[method] | {"max_prototypes": PAPER_PROTOTYPES[game], "seed": seed}
    settings |= {"encoder_steps": 2, "projections": 1} if size == TINY else {}
    settings |= {"agent": onnx_path(game)} if "agent" in settings else {}
    if "env" in settings:
        episodes = 1 if size == TINY else PLAYED[game]
        settings |= {"env": agent_in(game, setting).interface.spec, "play_episodes": episodes}
    data = demonstrations(game, setting, size)
    result = protox_ray.fit_prototypes(data, out=run_folder(cell, size), workers=0, **settings)
    figures, (trial,) = result["prototypes"], result["sweep"]["protox"]
    maps = {f"map_{name}": value for name, value in (figures["maps"] or {}).items()}
    if "env" in settings:
        figures |= {f"agent_{name}": value for name, value in result["agent"].items()}
    if figures.get("repeated"):  # one episode says little, so the two also play with noise
        env = settings["env"].replace(wrappers=["benchmarks.prototype_games:RandomActions"])
        for who, player in {"noisy": result.folder, "noisy_agent": settings["agent"]}.items():
            played = protox_ray.evaluate(env, str(player), episodes=NOISY_EPISODES, workers=0)
            figures |= {f"{who}_{name}": value for name, value in played.items()}
    return figures | maps | {"select_fidelity": trial["metrics"]["fidelity"]}


def fit_baseline(cell: Cell, size: Size = FULL, seconds: float | None = None) -> dict[str, Any]:
    """`seconds` replaces the method's own budget."""
    setting, game, method, seed = cell
    device = local_device(Compute())
    data = protox_ray.load_trajectories(demonstrations(game, setting, size))
    splits = split_for_learning(data)
    train, select, test = (
        LabelledSteps.of(data, rows, splits) for rows in (splits.train, splits.select, splits.test)
    )
    shown = Demonstrations(train, select)
    rounds: Iterator[Round]
    if method == "viper":
        from benchmarks.baselines.viper import viper

        selection = Samples(_ram(data, splits.select), data.action[splits.select])
        rounds = viper(agent_in(game, setting), selection, seed, first_steps=size.train_steps)
    elif method == "gaifo":
        from benchmarks.baselines.gaifo import gaifo

        # The plain game: sampled actions are how the agent was recorded, not part of the task.
        env = agent_in(game, setting).interface.spec.replace(wrappers=[])
        rounds = gaifo(shown, env, seed, device, updates=1 if size == TINY else 8)
    else:
        compact = method == "compact-bc"
        rounds = clone(shown, "compact" if compact else "resnet18", seed, device, soft=compact)
    budget = TrainingBudget(seconds=1 if size == TINY else seconds or BUDGETS[method])
    fitted = train_within(budget, rounds)
    if method == "viper":
        acted = fitted.policy.act(_ram(data, splits.test))
    else:
        acted = choices(fitted.policy, test)
    scorer = FidelityScorer(data.actions, test, test.labels, novel=look_up(train, test)[1])
    return scorer.fidelities("fidelity", acted) | {
        "converged": fitted.converged,
        "steps": fitted.steps,
    }


def _ram(data: Trajectories, rows: np.ndarray) -> np.ndarray:
    return np.array([np.frombuffer(cell, np.uint8) for _, cell in cells_at(data, "ram", rows)])


def measure(cell: Cell, size: Size, seconds: float | None = None) -> dict[str, Any]:
    """Call it in a new process, whose time and memory are then the cell's."""
    with one_thread():
        figures = fit(cell, size) if cell[2] in RECIPES else fit_baseline(cell, size, seconds)
    device = "cpu" if cell[2] == "viper" else local_device(Compute())
    figures |= {
        "device": device,
        "bfloat16": has_bfloat16(device),
        "cpu_minutes": time.process_time() / 60,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }
    return {column: figures.get(column) for column in COLUMNS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help="such as 'small/*/agent/0'")
    parser.add_argument("--jobs", type=int, default=1, help="processes, each with one core")
    parser.add_argument("--tiny", action="store_true", help="try the script, and store nothing")
    parser.add_argument("--seconds", type=float, help="of processor time for each baseline")
    asked = parser.parse_args()
    size, waiting = (TINY, cells()) if asked.tiny else (FULL, LEDGER.missing(cells()))
    chosen = [c for c in waiting if any(fnmatch.fnmatch(name_of(c), p) for p in asked.only)]
    processes = partial(ProcessPoolExecutor, asked.jobs, multiprocessing.get_context("spawn"))
    with processes() as pool:
        for setting, game in dict.fromkeys(cell[:2] for cell in chosen):
            try:
                demonstrations(game, setting, size, pool.map)
            except protox_ray.ProtoxError as error:
                print(f"{setting}/{game}: skipped. {error}", flush=True)
                chosen = [cell for cell in chosen if cell[:2] != (setting, game)]
    with processes(max_tasks_per_child=1) as pool:
        running = {pool.submit(measure, cell, size, asked.seconds): cell for cell in chosen}
        for done in as_completed(running):
            cell = running[done]
            if error := done.exception():
                print(f"{name_of(cell)}: failed. {error!r}", flush=True)
                continue
            if not asked.tiny:
                LEDGER.add(cell, **done.result())
            print(f"{name_of(cell)}: fidelity {done.result()['fidelity']:.3f}", flush=True)


if __name__ == "__main__":
    main()
