"""The cells behind Tables I and II of Engelhardt et al., under the paper's protocol.

A cell is one search, with none of the product's extras (no second attempt, no rounding), and then
100 test episodes in the real environment. Stop it at any time; it goes on where it was.
"""

import argparse
import time
from functools import lru_cache
from multiprocessing import get_context

import numpy as np

from benchmarks.ledger import Ledger
from benchmarks.subjects import AGENTS, RESULTS, agent_path, load_agent
from protox_ray.intervals import ci95
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.rollouts.verdict import verdict_of
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.play.fastest import fastest
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.reference import Reference, training_episodes
from protox_ray.trees.search.sizes import last_of
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import one_thread

LEDGER = Ledger(RESULTS / "tree_study.csv", ("task", "repeat", "method", "depth"))
PROTOCOL = TreeSettings(learner="opct", test_episodes=100)
METHODS = {
    "episodes": PROTOCOL.replace(sampler="episodes"),
    "box": PROTOCOL.replace(sampler="box"),
    "iterative": PROTOCOL,
    "cart": PROTOCOL.replace(learner="cart"),
    "viper": PROTOCOL.replace(sampler="viper"),
}
CONTINUOUS = {"MountainCarContinuous-v0", "Pendulum-v1"}


def repeats(task: str, method: str) -> int:
    if method == "viper" and task in CONTINUOUS:
        return 0
    return 3 if task == "LunarLander-v3" or method in ("cart", "viper") else 10


@lru_cache(maxsize=1)
def prepare(task: str, repeat: int):
    agent = load_agent(task)
    runner = Runner(agent.interface, map, StepBudget())
    with one_thread():
        training = training_episodes(agent.policy, runner, repeat, PROTOCOL.samples)
        return (
            agent,
            runner,
            Reference.play(agent.policy, runner, training, PROTOCOL, repeat, fastest(runner)),
        )


def measure(cell: tuple[str, int, str, int]) -> dict:
    task, repeat, method, depth = cell
    agent, runner, reference = prepare(task, repeat)
    evaluator = fastest(runner)
    started = time.process_time()
    with one_thread():
        dagger = Dagger(
            agent, planned(agent, METHODS[method]), reference.visited, evaluator, repeat
        )
        last = last_of(dagger.rounds(dagger.first, Attempt(repeat, depth)))
    tree = last.best.tree
    (returns,) = runner.returns(
        [tree], episode_seeds(repeat, DataSplit.TEST, PROTOCOL.test_episodes)
    )
    agent_returns = np.array([episode.total for episode in reference.test])
    return {
        "select": last.best.mean,
        "test": float(returns.mean()),
        "agent": float(agent_returns.mean()),
        "lead_ci95": ci95(returns - agent_returns),
        "epsilon": reference.epsilon,
        "verdict": verdict_of(returns, agent_returns, reference.epsilon),
        "parameters": tree.parameters,
        "agent_parameters": agent.parameters,
        "seconds": time.process_time() - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=2)
    processes = parser.parse_args().processes
    cells = LEDGER.missing(
        [
            (task, repeat, method, depth)
            for repeat in range(10)
            for task in AGENTS
            for method in METHODS
            for depth in range(1, 11)
            if repeat < repeats(task, method)
        ]
    )
    # A repeat of LunarLander, which isn't compiled, costs more than three of all the others.
    cells.sort(key=lambda cell: cell[0] == "LunarLander-v3" and cell[1] > 0)
    agent_path("CartPoleSwingUp-v1")  # trained once, before the processes need it
    with get_context("spawn").Pool(processes) as pool:
        for cell, figures in zip(cells, pool.imap(measure, cells, chunksize=10), strict=True):
            LEDGER.add(cell, **figures)
            print(*cell, f"{figures['test']:.1f}", flush=True)


if __name__ == "__main__":
    main()
