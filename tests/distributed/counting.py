"""A training run whose every figure is known beforehand, for testing what runs trials."""

import os
from functools import partial
from pathlib import Path

from protox_ray.distributed.search_space import SearchSpace
from protox_ray.distributed.trials import Experiment
from protox_ray.storage import Location
from protox_ray.workers import DivergedError, Report

REPORTS = 4
DIES_ONCE, DIVERGES, ALWAYS_DIES = 101, 102, 103


def count(notes, config, device, state):
    """Scores `x` times the step, and notes each step that it computes. Some `x` go wrong."""
    x = config["x"]
    for step in range(int(state or 0) + 1, REPORTS + 1):
        with Path(notes).open("a") as file:
            file.write(f"{x} {step}\n")
        first_try = computed(notes).count((x, step)) == 1
        if step == 3 and (x == ALWAYS_DIES or (x == DIES_ONCE and first_try)):
            os._exit(1)
        if step == 3 and x == DIVERGES:
            raise DivergedError("The loss is NaN.")
        yield Report({"score": x * step, "steps": step}, b"%d" % step, last=step == REPORTS)


def computed(notes):
    """Each (x, step) so far."""
    lines = Path(notes).read_text().splitlines()
    return [(float(x), int(step)) for x, step in map(str.split, lines)]


def experiment(folder, x, seed=0, train=count, **options):
    space = SearchSpace.parse({"target": "protox", "space": {"x": x}} | options)
    place = Location.of(folder / "search")
    return Experiment(place, partial(train, folder / "notes"), space, {"x": 1.0}, seed)


def unwatched(number, metrics):
    pass
