"""Prototypes for two tasks with a known answer, which only colour and numbers can show.

The steps are the README's, with the default settings and no search.
"""

import sys
import time
from pathlib import Path

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SCRATCH, SHARED

LEDGER = Ledger(RESULTS / "prototype_cameras.csv", ("task",))
AGENTS = {"Junction-v0": "junction:drive", "Lamp-v0": "junction:is_red"}
STEPS = 10_000
KEPT = """
    count fidelity fidelity_ci95 neighbour_fidelity constant_fidelity resemblance medoid_resemblance
    test_steps
""".split()  # noqa: SIM905


def folder_of(task: str) -> Path:
    """It holds the recording in `steps`, and the run in `model`."""
    return SCRATCH / "prototypes" / task


def main() -> None:
    sys.path.append(str(SHARED / "cases"))
    for (task,) in LEDGER.missing([(task,) for task in sys.argv[1:] or AGENTS]):
        env, agent, folder = f"junction:{task}", AGENTS[task], folder_of(task)
        started = time.process_time()
        data = protox_ray.record(env, agent, out=folder / "steps", steps=STEPS, workers=0)
        result = protox_ray.fit_prototypes(
            data, env=env, agent=agent, out=folder / "model", workers=0
        )
        figures = {key: result["prototypes"][key] for key in KEPT}
        LEDGER.add((task,), **figures, cpu_minutes=(time.process_time() - started) / 60)


if __name__ == "__main__":
    main()
