"""What `protox tree` delivers with its defaults, at fixed small depths, on three seeds."""

import tempfile
from typing import NamedTuple

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, agent_path

LEDGER = Ledger(RESULTS / "tree_targets.csv", ("task", "seed", "kind"))
SEEDS = range(3)


class Depths(NamedTuple):
    tree: int
    refined: int


DEPTHS = {
    "LunarLander-v3": Depths(2, 2),
    "CartPole-v1": Depths(1, 1),
    "Acrobot-v1": Depths(1, 1),
    "MountainCar-v0": Depths(2, 3),
    "MountainCarContinuous-v0": Depths(1, 1),
    "Pendulum-v1": Depths(6, 3),
    "CartPoleSwingUp-v1": Depths(6, 3),
}
KEPT = ("depth", "parameters", "return_mean", "return_ci95", "fidelity", "verdict")


def measure(task: str, seed: int, depth: int, kinds: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        settings = {"depth": depth, "refine": "refined" in kinds, "seed": seed, "workers": 0}
        settings["leaves"] = "constant"
        result = protox_ray.fit_tree(task, agent_path(task), out=out, **settings)
    for kind in kinds:
        figures = {key: result[kind][key] for key in KEPT}
        LEDGER.add((task, seed, kind), **figures, agent=result["agent"]["return_mean"])
        print(task, seed, kind, figures, flush=True)


def main() -> None:
    for seed in SEEDS:
        for task, depths in DEPTHS.items():
            for depth in sorted(set(depths)):
                cells = [(task, seed, k) for k, d in depths._asdict().items() if d == depth]
                if kinds := [kind for *_, kind in LEDGER.missing(cells)]:
                    measure(task, seed, depth, kinds)


if __name__ == "__main__":
    main()
