"""The paper's open question: do samples from the agent's training give worse trees?

Each repeat trains a PPO agent and keeps every step that it took while learning. Trees are fitted
to 30,000 of those steps, with the actions taken then and with the finished agent's, and compared
with the Episodes and Iterative samplers on the same agent.
"""

import tempfile
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS
from protox_ray.agents.policy import Agent, label
from protox_ray.agents.sb3.loading import load_sb3
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.training.sb3 import build_model, train_sb3
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.progress import ignore
from protox_ray.rollouts.episodes import trace_of
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.reference import training_episodes
from protox_ray.trees.search.sizes import last_of
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import one_thread

LEDGER = Ledger(RESULTS / "tree_training_samples.csv", ("task", "repeat", "samples", "depth"))
TASKS = {"CartPole-v1": (1, 2, 4), "Pendulum-v1": (4, 6, 8)}
ARMS = ("training", "training, relabelled", "episodes", "iterative")
REPEATS = 3
TRAINING_STEPS = 100_000
TEST_EPISODES = 100


class Diary(gymnasium.Wrapper):
    """Appends each state, with the action taken in it, to `steps`."""

    def __init__(self, env: gymnasium.Env, steps: list) -> None:
        super().__init__(env)
        self._steps = steps

    def reset(self, **arguments):
        self._state, info = self.env.reset(**arguments)
        return self._state, info

    def step(self, action):
        self._steps.append((self._state, action))
        self._state, *outcome = self.env.step(action)
        return self._state, *outcome


def train(task: str, seed: int) -> tuple[Agent, Samples]:
    """A finished agent, and every step of its training."""
    spec, settings, steps = EnvSpec(id=task), TrainSettings(), []
    interface = inspect_env(spec)
    model = build_model(interface, settings, seed, "cpu")
    copies = model.get_env().unwrapped
    copies.envs = [Diary(env, steps) for env in copies.envs]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (path,) = train_sb3(model, TRAINING_STEPS, 1, folder, folder, ignore)
        agent = load_sb3(path, AgentSpec(source=path), spec)
    return agent, Samples(*map(np.array, zip(*steps, strict=True)))


def measure(task: str, repeat: int, cells: list[tuple]) -> None:
    agent, taken = train(task, repeat)
    runner = Runner(agent.interface, map, StepBudget())
    settings = TreeSettings(learner="opct")
    count = settings.samples
    visited = trace_of(training_episodes(agent.policy, runner, repeat, count))
    once, iterative = (
        Dagger(agent, planned(agent, each), visited, Simulator.of(runner), repeat)
        for each in (settings.replace(sampler="episodes"), settings)
    )
    rows = np.random.default_rng(repeat).choice(len(taken.states), count, replace=False)
    states = taken.states[rows]
    arms = {
        "training": (once, Samples(states, taken.actions[rows])),
        "training, relabelled": (once, Samples(states, label(agent.policy, states))),
        "episodes": (once, once.first),
        "iterative": (iterative, iterative.first),
    }
    seeds = episode_seeds(repeat, DataSplit.TEST, TEST_EPISODES)
    agent_return = float(runner.returns([agent.policy], seeds).mean())
    for cell in cells:
        (search, samples), depth = arms[cell[2]], cell[3]
        last = last_of(search.rounds(samples, Attempt(repeat, depth)))
        LEDGER.add(
            cell, test=float(runner.returns([last.best.tree], seeds).mean()), agent=agent_return
        )


def main() -> None:
    for repeat in range(REPEATS):
        for task, depths in TASKS.items():
            cells = LEDGER.missing([(task, repeat, arm, d) for arm in ARMS for d in depths])
            if cells:
                with one_thread():
                    measure(task, repeat, cells)


if __name__ == "__main__":
    main()
