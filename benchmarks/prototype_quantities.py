"""Prototypes for continuous actions, learnt from the agent in play: Pendulum and CarRacing."""

import sys

import numpy as np

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SCRATCH, agent_path
from protox_ray.distributed.backend import Compute, local_device

LEDGER = Ledger(RESULTS / "prototype_quantities.csv", ("task",))
KEPT = """
    count fidelity fidelity_ci95 neighbour_fidelity resemblance medoid_resemblance test_episodes
    episodes verdict return_mean return_ci95 random_return
""".split()  # noqa: SIM905
PLAYED = {"Pendulum-v1": 50, "CarRacing-v3": 16}


def drive(picture: np.ndarray) -> np.ndarray:
    """Steers for the middle of the road ahead, and slows where that bends. Takes (96, 96, 3)."""
    red, green, _ = np.moveaxis(picture.astype(int), -1, 0)
    road = (abs(green - red) < 12) & (red > 80) & (red < 130)
    offsets = np.arange(96) - 47.5

    def middle(rows: slice) -> float:
        columns = road[rows].sum(axis=0)
        return float(offsets @ columns / max(columns.sum(), 1))

    near, far = middle(slice(52, 64)), middle(slice(25, 45))
    speed = picture[84:, 13, 0].sum() / 255  # the height of the white bar
    wanted = 3.2 - min(abs(far) / 10, 1.4)
    pedal = 0.4 * (wanted - speed)
    return np.array([np.clip(near / 18, -1, 1), np.clip(pedal, 0, 0.5), np.clip(-pedal, 0, 0.5)])


TASKS = {
    "Pendulum-v1": ({"id": "Pendulum-v1"}, agent_path("Pendulum-v1"), 30_000),
    "CarRacing-v3": (
        {"id": "CarRacing-v3", "action_names": ["steer", "gas", "brake"]},
        "benchmarks.prototype_quantities:drive",
        15_000,
    ),
}


def main() -> None:
    for (task,) in LEDGER.missing([(task,) for task in sys.argv[1:] or TASKS]):
        (env, agent, steps), folder = TASKS[task], SCRATCH / "prototypes" / task
        data = protox_ray.record(
            env, agent, out=folder / "steps", steps=steps, frames=True, workers=0
        )
        result = protox_ray.fit_prototypes(
            data, env=env, agent=agent, out=folder / "model", play_episodes=PLAYED[task], workers=0
        )
        figures = {key: result["prototypes"][key] for key in KEPT}
        figures |= {f"agent_{key}": result["agent"][key] for key in ("return_mean", "return_ci95")}
        LEDGER.add((task,), **figures, device=local_device(Compute()))


if __name__ == "__main__":
    main()
