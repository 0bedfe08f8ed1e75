"""Does each learner give back the rule that was planted? See `docs/tree-benchmarks.md`."""

import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from benchmarks.ledger import Ledger
from benchmarks.planted import DEVELOPMENT, HELD_OUT, STEPS, Planted, World
from benchmarks.planted_lists import LISTS
from benchmarks.subjects import RESULTS
from protox_ray.agents.functions import load_function
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.observations.nearest import NearestFeature, nearest_in, with_nearest
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import EnvSpec
from protox_ray.trees.distil import distil
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.object_lists import may_have_lists, object_features
from protox_ray.trees.search.offline import fit_offline
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import one_thread

LEDGER = Ledger(RESULTS / "planted_rules.csv", ("controller", "method"))
CONTROLLERS = DEVELOPMENT | HELD_OUT | LISTS
METHODS = ("sparse", "sparse, from data", "cart", "opct")
# A shorter search than the default, and the same for every learner.
SETTINGS = TreeSettings(
    samples=10_000,
    rounds=2,
    candidates=3,
    attempts=1,
    select_episodes=10,
    test_episodes=50,
    max_depth=6,
)
LIST_METHODS = METHODS[:2]
# This one also has the default search, for the time that it takes.
BY_DEFAULT = ("eight cars", "sparse, by default")
TEST_STATES, AGREEMENT = 10_000, 0.99


def world_of(planted: Planted) -> TimeLimit:
    return TimeLimit(World(planted), STEPS)


def agent_of(planted: Planted) -> Agent:
    return load_function(AgentSpec(source=planted.act), EnvSpec(id=partial(world_of, planted)))


def fresh_samples(planted: Planted, count: int, seed: int) -> Samples:
    world = World(planted)
    seen = [world.reset(seed=None if index else seed)[0] for index in range(count)]
    states = [spaces.flatten(world.observation_space, each) for each in seen]
    return Samples(np.array(states), np.array(list(map(planted.act, seen))))


def fitted(planted: Planted, agent: Agent, method: str) -> tuple[Tree, tuple[Feature, ...]]:
    """The tree, and the features that it reads, which those of a list add to."""
    if method != "sparse, from data":
        settings = TreeSettings() if method == BY_DEFAULT[1] else SETTINGS.replace(learner=method)
        found = distil(agent, settings, 0, lambda: nullcontext(map))
        return found.trees["tree"], found.teacher.interface.features
    samples, interface = fresh_samples(planted, SETTINGS.samples, seed=1), agent.interface
    settings = TreeSettings(candidates=SETTINGS.candidates, max_depth=SETTINGS.max_depth)
    features = interface.features
    with one_thread():
        if may_have_lists(features, settings):
            features += object_features(features, interface.actions, samples[:-1000], settings)
        samples, learner = (
            extended(samples, features),
            learner_for(features, interface.actions, settings),
        )
        return fit_offline(learner, samples[:-1000], samples[-1000:], 0)[0], features


def extended(samples: Samples, features: tuple[Feature, ...]) -> Samples:
    return replace(samples, states=with_nearest(samples.states, nearest_in(features)))


def as_planted(feature: Feature) -> int | str:
    """A feature as `Planted.reads` has it."""
    if isinstance(feature, NearestFeature):
        return "distance" if feature.column is None else feature.column
    key, *index = feature.path
    return index[0] if key == "x" else feature.name.partition("=")[0]


def measure(planted: Planted, method: str, test: Samples) -> dict:
    agent, started = agent_of(planted), time.process_time()
    tree, features = fitted(planted, agent, method)
    seconds = time.process_time() - started
    columns = np.flatnonzero(tree.weights[tree.splits].any(axis=0))
    read = {as_planted(features[column]) for column in columns}
    return {
        "missed": len(planted.reads - read),
        "extra": len(read - planted.reads),
        "errors": round(len(test) * (1 - fidelity(tree, extended(test, features)))),
        "leaves": len(tree.leaves),
        "seconds": seconds,
    }


def summary(names: list[str], method: str) -> str:
    rows = [r for r in LEDGER.rows() if r["method"] == method and r["controller"] in names]
    right = np.array([row["missed"] == row["extra"] == "0" for row in rows])
    agreement = np.array([1 - int(row["errors"]) / TEST_STATES for row in rows])
    growth = np.array([int(row["leaves"]) / CONTROLLERS[row["controller"]].leaves for row in rows])
    met = right, agreement >= AGREEMENT, growth <= 2
    counts = " | ".join(str(flags.sum()) for flags in (*met, np.all(met, axis=0)))
    return f"| {method} | {len(rows)} | {counts} | {agreement.min():.2%} | {growth.max():.1f}× |"


def main() -> None:
    for name, planted in CONTROLLERS.items():
        cells = [(name, method) for method in (LIST_METHODS if name in LISTS else METHODS)]
        cells = LEDGER.missing(cells + [BY_DEFAULT] * (name == BY_DEFAULT[0]))
        test = fresh_samples(planted, TEST_STATES, seed=2) if cells else None
        for cell in cells:
            LEDGER.add(cell, **measure(planted, cell[1], test))
    tables = (DEVELOPMENT | HELD_OUT, METHODS), (HELD_OUT, METHODS), (LISTS, LIST_METHODS)
    for names, methods in tables:
        print(*(summary(list(names), method) for method in methods), "", sep="\n")


if __name__ == "__main__":
    main()
