"""The models of `small` data, tested on the `varied` recordings' many test episodes.

A fifth of 30,000 steps is two episodes of Pong, too few to tell a model's worth from their luck.
"""

from itertools import product

import numpy as np

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.prototype_games import FULL, demonstrations
from benchmarks.prototype_study import MAIN_METHODS, SMALL, fit, run_folder
from benchmarks.subjects import RESULTS
from protox_ray.data.splits import split_for_learning
from protox_ray.loading.models import load_model
from protox_ray.prototypes.demonstrations import Steps
from protox_ray.prototypes.figures import fidelities
from protox_ray.storage import Location
from protox_ray.workers import one_thread

LEDGER = Ledger(RESULTS / "prototype_fresh.csv", ("game", "method"))


def steps_of(game: str, setting: str, split: str) -> Steps:
    data = protox_ray.load_trajectories(demonstrations(game, setting, FULL))
    splits = split_for_learning(data)
    return Steps.of(data, getattr(splits, split), splits)


def contents(steps: Steps) -> list[tuple[int, ...]]:
    """Each state as its frames' hashes, which compare across recordings."""
    hashes = np.array([hash(frame.tobytes()) for frame in steps.states.frames])
    return list(map(tuple, hashes[steps.states.stacks]))


def main() -> None:
    for game, method in LEDGER.missing(list(product(SMALL, MAIN_METHODS))):
        cell, test = ("small", game, method), steps_of(game, "varied", "test")
        known = set(contents(steps_of(game, "small", "train")))
        novel = np.array([state not in known for state in contents(test)])
        with one_thread():
            count = fit(cell)["count"]
            agrees = load_model(Location.of(run_folder(cell))).act(test.states) == test.labels
        figures = fidelities("fidelity", agrees, test, novel)
        LEDGER.add((game, method), count=count, **figures, test_episodes=len(np.unique(test.group)))


if __name__ == "__main__":
    main()
