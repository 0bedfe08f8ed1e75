"""Trees with linear leaves on continuous control, beside their agents and the zoo's linear maps."""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SHARED

TEST_EPISODES = 50
KEPT = (
    *("parameters", "leaves", "episodes", "return_mean", "return_ci95"),
    *("terminated_share", "fidelity", "verdict"),
)


class Subject(NamedTuple):
    """An agent, the sizes of its tree and of its refined tree, and the zoo's ARS agent."""

    agent: str
    tree: int
    refined: int | None
    ars: str | None = None


SUBJECTS = {
    "HalfCheetah-v5": Subject("sac/HalfCheetah-v3_1", 2000, 500, "ars/HalfCheetah-v3_1"),
    "Hopper-v5": Subject("trpo/Hopper-v3_1", 750, 100, "ars/Hopper-v3_1"),
    "Walker2d-v5": Subject("sac/Walker2d-v3_1", 2000, 500, "ars/Walker2d-v3_1"),
    "Pendulum-v1": Subject("ddpg/Pendulum-v1_1", 40, None),
    "LunarLanderContinuous-v3": Subject("ppo/LunarLanderContinuous-v2_1", 70, 70),
    "Swimmer-v5": Subject("sac/Swimmer-v3_1", 20, 20),
    "BipedalWalker-v3": Subject("a2c/BipedalWalker-v3_1", 300, 300),
}


def agent_at(folder: str) -> Path:
    return SHARED / "agents" / "sb3" / folder


def measure(ledger: Ledger, task: str, seed: int, size: int, kinds: list[str], steps: int) -> None:
    settings = {"leaves": "linear", "max_parameters": size, "seed": seed, "workers": 0}
    settings |= {"refine": True, "refine_steps": steps} if "refined" in kinds else {}
    started = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        result = protox_ray.fit_tree(task, agent_at(SUBJECTS[task].agent), out=out, **settings)
    run = {
        "before": result["tree"]["return_mean"],
        "agent": result["agent"]["return_mean"],
        "agent_terminated_share": result["agent"]["terminated_share"],
        "one_map": result["search"]["by_size"][0]["select_return"],
        "refine_steps": settings.get("refine_steps", 0),
        "env_steps": result["search"]["env_steps"],
        "cpu_seconds": round(time.process_time() - started),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    for kind in kinds:
        figures = {key: result[kind][key] for key in KEPT}
        ledger.add((task, seed, kind), **figures, **run)
        print(task, seed, kind, figures, run, flush=True)


def measure_ars(ledger: Ledger) -> None:
    for (task,) in ledger.missing([(task,) for task in SUBJECTS if SUBJECTS[task].ars]):
        agent = agent_at(SUBJECTS[task].ars or "")
        played = protox_ray.evaluate(task, agent, episodes=TEST_EPISODES, workers=0)
        figures = {key: played[key] for key in ("episodes", "return_mean", "return_ci95")}
        fell = played["endings"].count("terminated") / TEST_EPISODES
        ledger.add((task,), **figures, terminated_share=fell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refine-steps", type=int, default=600_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", default=list(SUBJECTS))
    parser.add_argument("--kinds", nargs="+", default=["tree", "refined", "ars"])
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    ledger = Ledger(given.results / "walkers.csv", ("task", "seed", "kind"))
    for seed in given.seeds:
        for task in given.tasks:
            sizes = {kind: getattr(SUBJECTS[task], kind) for kind in ("tree", "refined")}
            for size in dict.fromkeys(filter(None, sizes.values())):
                cells = [(task, seed, k) for k in sizes if sizes[k] == size and k in given.kinds]
                if kinds := [kind for *_, kind in ledger.missing(cells)]:
                    measure(ledger, task, seed, size, kinds, given.refine_steps)
    if "ars" in given.kinds:
        measure_ars(Ledger(given.results / "walkers_ars.csv", ("task",)))


if __name__ == "__main__":
    main()
