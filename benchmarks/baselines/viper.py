"""VIPER (Bastani et al., 2018): the agent sees pixels, and its tree the console's RAM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice

import gymnasium
import numpy as np

from benchmarks.baselines.budget import Round
from protox_ray.agents.policy import Agent, Policy, ScoringPolicy
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.console import ram_of
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.loop import roll_out
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.learn.learners import learner_for
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.settings import TreeSettings

DEPTH = 10

Memory = Callable[[gymnasium.Env], np.ndarray | None]


def viper(
    agent: Agent,
    select: Samples,
    seed: int,
    first_steps: int = 30_000,
    round_steps: int = 3000,
    memory: Memory = ram_of,
) -> Iterator[Round]:
    """The agent plays first, and then the latest tree; each round fits a tree to all steps so far.

    A step is drawn in proportion to the gap between the agent's best and worst score there.

    Args:
        select: The selection episodes' RAM, with the agent's actions.
    """
    episodes = (episode_seeds(seed, DataSplit.TRAIN, 1, index)[0] for index in count())
    samples = _gather(agent, None, episodes, first_steps, memory)
    cells = plain_features([f"ram[{cell}]" for cell in range(samples.states.shape[1])])
    cart = learner_for(cells, agent.interface.actions, TreeSettings(learner="cart", candidates=1))
    for number in count():
        (tree,) = cart.fit(samples, Attempt(seed, DEPTH, number))
        fidelity = float(np.mean(tree.act(select.states) == select.actions))
        yield Round(tree, fidelity, len(samples.states))
        samples += _gather(agent, tree, episodes, round_steps, memory)


def _gather(
    agent: Agent, player: Policy | None, episodes: Iterator[int], steps: int, memory: Memory
) -> Samples:
    """Steps played by a tree, or else by the agent, and always labelled by the agent."""
    teacher, interface = agent.policy, agent.interface
    if not isinstance(teacher, ScoringPolicy):
        raise ProtoxError("VIPER needs an agent that gives a score to each discrete action.")

    def visits(seed: int) -> Iterator[tuple[np.ndarray, int, float]]:
        with open_batches(interface, [seed]) as batches:
            batch = next(batches)
            if (ram := memory(batch.env(0))) is None:
                raise ProtoxError(f"{interface.spec.id} has no RAM for VIPER to read.")
            driver = teacher if player is None else _OnMemory(player, partial(memory, batch.env(0)))
            for step in roll_out(batch, driver, teacher):
                yield ram, step.labels[0], np.ptp(step.scores.astype(float))
                ram = memory(batch.env(0))

    taken = islice(chain.from_iterable(map(visits, episodes)), steps)
    rams, labels, stakes = map(np.array, zip(*taken, strict=True))
    return Samples(rams, labels, importance=stakes)


@dataclass(frozen=True)
class _OnMemory(Policy):
    """A tree that reads the console's RAM, whatever the screen shows."""

    tree: Policy
    read: Callable[[], np.ndarray]

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.tree.act(self.read()[None])
