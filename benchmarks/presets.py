"""Whether `protox train`, with nothing but its preset, solves each task.

Stop it at any time; it goes on where it was. Delete a row to measure it again.
"""

import argparse
import tempfile

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS
from protox_ray.envs.tasks.standard import TASKS

LEDGER = Ledger(RESULTS / "presets.csv", ("task", "library", "algo", "seed"))
# CartPoleSwingUp is left to the tree study, whose agent for it comes from the same preset.
PRESETS = [
    ("CartPole-v1", "sb3", "ppo"),
    ("MountainCarContinuous-v0", "sb3", "ppo"),
    ("Acrobot-v1", "sb3", "ppo"),
    ("Pendulum-v1", "sb3", "ppo"),
    ("MountainCar-v0", "sb3", "ppo"),
    ("LunarLander-v3", "sb3", "ppo"),
    ("CartPole-v1", "sb3", "dqn"),
    ("Pendulum-v1", "sb3", "td3"),
    ("CartPole-v1", "rllib", "ppo"),
]


def measure(task: str, library: str, algo: str, seed: int) -> dict:
    workers = 1 if library == "rllib" else 0
    with tempfile.TemporaryDirectory() as folder:
        result = protox_ray.train(
            task, out=folder, library=library, algo=algo, seed=seed, workers=workers
        )
        kept = int(result["checkpoint"].partition("_")[0])
        return dict(result["agent"]) | {"solved_at": TASKS[task].solved, "steps_kept": kept}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    seeds = range(parser.parse_args().seeds)
    for cell in LEDGER.missing([(*preset, seed) for seed in seeds for preset in PRESETS]):
        figures = measure(*cell)
        LEDGER.add(cell, **figures)
        print(*cell, f"{figures['return_mean']:.1f}", flush=True)


if __name__ == "__main__":
    main()
