"""Prototypes for two tasks with a known answer, which only colour and numbers can show.

The steps are the README's, with the default settings and no search.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.markdown import table
from benchmarks.subjects import RESULTS, SCRATCH, SHARED
from protox_ray.data.splits import split_for_learning
from protox_ray.loading.models import load_model
from protox_ray.storage import Location

LEDGER = Ledger(RESULTS / "prototype_cameras.csv", ("task",))
REASONS = Ledger(RESULTS / "prototype_camera_reasons.csv", ("lamp",))
AGENTS = {"Junction-v0": "junction:drive", "Lamp-v0": "junction:is_red"}
STEPS, EXPLAINED = 10_000, 300
KEPT = """
    count fidelity fidelity_ci95 neighbour_fidelity constant_fidelity resemblance medoid_resemblance
    test_steps
""".split()  # noqa: SIM905


def folder_of(task: str) -> Path:
    """It holds the recording in `steps`, and the run in `model`."""
    return SCRATCH / "prototypes" / task


def add_reasons(folder: Path) -> None:
    """For each colour of the junction's lamp, what the model's explanations of test states say."""
    model, data = (
        load_model(Location.of(folder / "model")),
        protox_ray.load_trajectories(folder / "steps"),
    )
    rows, found = np.random.default_rng(0).permutation(split_for_learning(data).test), []
    for row in rows[:EXPLAINED]:
        state = data.states()[row]
        why, (red, green, _) = model.explain(state), state.pictures[0][0]
        lamp, peak, shares = (red > 150) | (green > 100), why["looks_at"], why["feature_importance"]
        found.append(
            {
                "lamp": "red" if red.max() > 150 else "green",
                "peaks_on_lamp": bool(peak and lamp[peak["y"], peak["x"]]),
                "camera": why["camera_importance"]["camera"],
                "speed": shares["speed"],
                "radio": shares["radio[0]"] + shares["radio[1]"],
            }
        )
    for colour, states in pd.DataFrame(found).groupby("lamp"):
        REASONS.add((colour,), states=len(states), **states.drop(columns="lamp").mean())


def cameras() -> str:
    return table(
        "Task | Prototypes | Fidelity | The nearest training state's | Resemblance (medoids')",
        (
            [
                r["task"],
                r["count"],
                f"**{float(r['fidelity']):.1%}**",
                f"{float(r['neighbour_fidelity']):.1%}",
                f"{float(r['resemblance']):.2f} ({float(r['medoid_resemblance']):.2f})",
            ]
            for r in LEDGER.rows()
        ),
    )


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
        if task == "Junction-v0":
            add_reasons(folder)


if __name__ == "__main__":
    main()
