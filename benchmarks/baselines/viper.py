"""VIPER (Bastani et al., 2018): the agent sees pixels, and its tree the console's RAM."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, islice

import gymnasium
import numpy as np

from benchmarks.baselines.budget import Round
from protox_ray.agents.policy import Agent, Policy, ScoringPolicy
from protox_ray.envs.console import ram_of
from protox_ray.envs.make import make_env
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.game import Game
from protox_ray.seeds import Split, episode_seeds
from protox_ray.trees.learners import Samples, fit_tree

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
    episodes = (episode_seeds(seed, Split.TRAIN, 1, index)[0] for index in count())
    samples = _gather(agent, None, episodes, first_steps, memory)
    for number in count():
        tree = fit_tree(samples, DEPTH, "cart", (seed, number))
        fidelity = float(np.mean(tree.act(select.states) == select.actions))
        yield Round(tree, fidelity, len(samples.states))
        samples += _gather(agent, tree, episodes, round_steps, memory)


def _gather(
    agent: Agent, player: Policy | None, episodes: Iterator[int], steps: int, memory: Memory
) -> Samples:
    """Steps played by a tree, or else by the agent, and always labelled by the agent."""
    teacher, actions = agent.policy, agent.interface.actions.values
    if not (isinstance(teacher, ScoringPolicy) and actions):
        raise ProtoxError("VIPER needs an agent that gives a score to each discrete action.")

    def visits(env: gymnasium.Env) -> Iterator[tuple[np.ndarray, int, float]]:
        for seed in episodes:
            game = Game(env, seed)
            while not game.over:
                if (ram := memory(env)) is None:
                    raise ProtoxError(f"{agent.interface.spec.id} has no RAM for VIPER to read.")
                (scores,) = teacher.scores(game.observation[None]).astype(float)
                action = actions[scores.argmax()]
                yield ram, action, np.ptp(scores)
                game.step(action if player is None else player.act(ram[None])[0])

    with closing(make_env(agent.interface.spec)) as env:
        return Samples(*map(np.array, zip(*islice(visits(env), steps), strict=True)))
