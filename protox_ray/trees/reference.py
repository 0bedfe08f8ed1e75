"""The agent's own play: what trees learn from, and what they are measured against."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.progress import Advance, ignore
from protox_ray.rollouts.arena import Arena
from protox_ray.rollouts.episodes import Episode, Trace, returns_of, trace_of
from protox_ray.seeds import Split, episode_seeds
from protox_ray.trees.samplers import rider_for
from protox_ray.trees.settings import TreeSettings

FIRST_EPISODES = 2
RANDOM_EPISODES = 50
EPSILON_SHARE = 0.02


def first_episodes(policy: Policy, arena: Arena, seed: int) -> list[Episode]:
    """The agent's first training episodes, which tell what the rest will cost."""
    return _traced(policy, arena, episode_seeds(seed, Split.TRAIN, FIRST_EPISODES))


def training_states(
    policy: Policy, arena: Arena, seed: int, count: int, played: list[Episode]
) -> Trace:
    """At least `count` states of the agent's training episodes, going on from those `played`."""
    episodes = list(played)
    while (have := sum(episode.steps for episode in episodes)) < count:
        more = min(ceil((count - have) / have * len(episodes)), 10 * len(episodes))
        episodes += _traced(policy, arena, episode_seeds(seed, Split.TRAIN, more, len(episodes)))
    return trace_of(episodes)


def _traced(
    policy: Policy, arena: Arena, seeds: list[int], advance: Advance = ignore
) -> list[Episode]:
    return arena.play([policy], seeds, traced=True, rider=rider_for(policy), advance=advance)[0]


def final_seeds(seed: int, settings: TreeSettings, multiple: int = 1) -> list[int]:
    """Selection episodes that no candidate raced on, for choosing among searches and depths."""
    return episode_seeds(
        seed, Split.SELECT, multiple * settings.test_episodes, settings.select_episodes
    )


@dataclass(frozen=True)
class Reference:
    """Everything that needs the agent in the environment, played before any tree is.

    Attributes:
        visited: The states of its training episodes.
        final_returns: Its returns on `final_seeds`.
        test: Its test episodes, with their states.
    """

    visited: Trace
    final_returns: np.ndarray
    test: list[Episode]
    random_return: float
    epsilon: float

    @classmethod
    def play(
        cls,
        policy: Policy,
        arena: Arena,
        first: list[Episode],
        settings: TreeSettings,
        seed: int,
        advance: Advance = ignore,
    ) -> "Reference":
        """`advance` counts up to twice the test episodes."""
        visited = training_states(policy, arena, seed, settings.samples, first)
        seeds = final_seeds(seed, settings)
        final = returns_of(arena.play([policy], seeds, advance=advance)[0])
        random = float(arena.returns([None], seeds[:RANDOM_EPISODES]).mean())
        test = _traced(
            policy, arena, episode_seeds(seed, Split.TEST, settings.test_episodes), advance
        )
        default = EPSILON_SHARE * max(float(final.mean()) - random, 0.0)
        epsilon = default if settings.epsilon is None else settings.epsilon
        return cls(visited, final, test, random, epsilon)
