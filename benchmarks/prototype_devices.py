"""How long a step of pre-training takes on one core, and on a GPU if there is one."""

import time
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import torch

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import FULL, demonstrations
from benchmarks.subjects import RESULTS
from protox_ray.data.splits import split_for_learning
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.prototypes.encoder import pretraining
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.workers import one_thread

LEDGER = Ledger(RESULTS / "prototype_devices.csv", ("device", "encoder"))
TIMED_STEPS = {"compact": 100, "resnet18": 20}


class _TimedError(Exception):
    """Ends training before its first report, which takes longer than the steps that are timed."""


def step_seconds(shown: Demonstrations, device: str, encoder: str) -> float:
    """The median. Each step asks once for its learning rate, and that reads the clock."""
    times = []

    def rate(step: int, _: int) -> float:
        times.append(time.perf_counter())
        if step == TIMED_STEPS[encoder]:
            raise _TimedError
        return 0.1

    with patch.object(pretraining, "warm_cosine", rate), one_thread(), suppress(_TimedError):
        next(pretraining.pretrain(shown, EncoderSettings(encoder=encoder), 0, device, None))
    return float(np.median(np.diff(times)))


def main() -> None:
    data = protox_ray.load_trajectories(demonstrations("pong", "small", FULL))
    splits = split_for_learning(data)
    shown = Demonstrations(
        *(LabelledSteps.of(data, rows, splits).compact() for rows in (splits.train, splits.select))
    )
    devices = ["cuda"] * torch.cuda.is_available() + ["cpu"]
    for cell in LEDGER.missing([(device, name) for device in devices for name in TIMED_STEPS]):
        LEDGER.add(cell, milliseconds=1000 * step_seconds(shown, *cell))


if __name__ == "__main__":
    main()
