"""Trees for continuous control, beside their agents and the zoo's linear maps.

Each run is a row, so a stopped study goes on where it was. `--runs` names those to make.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SHARED
from protox_ray.progress import log

LEDGER = Ledger(RESULTS / "walkers.csv", ("run", "seed"))
ARS_LEDGER = Ledger(RESULTS / "walkers_ars.csv", ("task",))
ARS_EPISODES = 50
KEPT = ("parameters", "leaves", "return_mean", "terminated_share", "fidelity", "verdict")

AGENTS = {
    "Pendulum-v1": "ddpg/Pendulum-v1_1",
    "LunarLanderContinuous-v3": "ppo/LunarLanderContinuous-v2_1",
    "Swimmer-v5": "sac/Swimmer-v3_1",
    "BipedalWalker-v3": "a2c/BipedalWalker-v3_1",
    "Hopper-v5": "trpo/Hopper-v3_1",
    "Walker2d-v5": "sac/Walker2d-v3_1",
    "HalfCheetah-v5": "sac/HalfCheetah-v3_1",
    "LunarLander-v3": "ppo/LunarLander-v2_1",
}
ARS_AGENTS = {f"{name}-v5": f"ars/{name}-v3_1" for name in ("Hopper", "Walker2d", "HalfCheetah")}


class Run(NamedTuple):
    """Whatever isn't among the `settings` has its default."""

    task: str
    settings: dict[str, Any]


def linear(task: str, size: int, refine_steps: int | None = None) -> Run:
    refined = {"refine": True, "refine_steps": refine_steps} if refine_steps else {}
    return Run(task, {"leaves": "linear", "max_parameters": size} | refined)


RUNS = {
    "pendulum-40": linear("Pendulum-v1", 40),
    "lander-70": linear("LunarLanderContinuous-v3", 70, 3_000_000),
    "swimmer-20": linear("Swimmer-v5", 20, 1_000_000),
    "biped-300": linear("BipedalWalker-v3", 300, 3_000_000),
    "hopper-750": linear("Hopper-v5", 750),
    "hopper-100": linear("Hopper-v5", 100, 3_000_000),
    "walker-2000": linear("Walker2d-v5", 2000),
    "walker-500": linear("Walker2d-v5", 500, 3_000_000),
    "cheetah-2000": linear("HalfCheetah-v5", 2000),
    "cheetah-500": linear("HalfCheetah-v5", 500, 1_000_000),
    "lander-held": Run("LunarLander-v3", {"depth": 2, "refine": True, "min_fidelity": 0.75}),
}


def agent_at(folder: str) -> Path:
    return SHARED / "agents" / "sb3" / folder


def measure(run: Run, seed: int) -> dict[str, Any]:
    settings = run.settings | {"seed": seed, "workers": 0, "pictures": False}
    started = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        result = protox_ray.fit_tree(run.task, agent_at(AGENTS[run.task]), out=out, **settings)
    search, agent = result["search"], result["agent"]
    maps = [row["select_return"] for row in search.get("by_size", ()) if row["leaves"] == 1]
    return {
        "episodes": agent["episodes"],
        "agent_return_mean": agent["return_mean"],
        "agent_terminated_share": agent["terminated_share"],
        **{f"{t}_{key}": result.get(t, {}).get(key) for t in ("tree", "refined") for key in KEPT},
        "one_map_return": max(maps, default=None),
        "refine_steps": result["settings"]["tree"].get("refine_steps"),
        "env_steps": search["env_steps"],
        "cpu_seconds": round(time.process_time() - started),
    }


def measure_ars(task: str) -> dict[str, Any]:
    played = protox_ray.evaluate(task, agent_at(ARS_AGENTS[task]), episodes=ARS_EPISODES, workers=0)
    fell = played["endings"].count("terminated") / ARS_EPISODES
    return {
        "episodes": ARS_EPISODES,
        "return_mean": played["return_mean"],
        "terminated_share": fell,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    log.setLevel(logging.INFO)
    for name, seed in LEDGER.missing([(name, seed) for seed in given.seeds for name in given.runs]):
        LEDGER.add((name, seed), **measure(RUNS[name], seed))
    for (task,) in ARS_LEDGER.missing([(task,) for task in ARS_AGENTS]):
        ARS_LEDGER.add((task,), **measure_ars(task))


if __name__ == "__main__":
    main()
