"""Whole episodes, played in one process."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.game import Ending, Game
from protox_ray.rollouts.loop import new_games, roll_out
from protox_ray.rows import Rows


@dataclass(frozen=True)
class Trace(Rows):
    """States that were met, a row for each.

    Attributes:
        states: (steps, features), as a tree reads them.
        masks: Where the environment has them.
        labels, scores: What a policy that rode along chose, and its scores if it has any.
        rewards: Those of the steps that were taken from the states.
    """

    states: np.ndarray
    masks: np.ndarray | None = None
    labels: np.ndarray | None = None
    scores: np.ndarray | None = None
    rewards: np.ndarray | None = None

    @classmethod
    def of(cls, steps: Sequence[tuple[Any, ...]], labelled: bool) -> Self:
        """From each step's `traced`."""
        views, masks, labels, scores, rewards = zip(*steps, strict=True)
        columns = (masks, labels, scores, rewards) if labelled else (masks, [None], [None], rewards)
        return cls(np.array(views), *(None if c[0] is None else np.array(c) for c in columns))


class Episode(NamedTuple):
    """A finished episode.

    Attributes:
        total: Its return.
        info: The single numbers and flags in the info of its last step.
        seconds: Its share of the time that playing took.
        trace: There if it was asked for.
    """

    seed: int
    total: float
    steps: int
    ending: Ending
    info: dict[str, float]
    seconds: float
    trace: Trace | None


def play(
    interface: Interface,
    policy: Policy | None,
    seeds: Sequence[int],
    *,
    width: int = 1,
    traced: bool = False,
    labeller: Policy | None = None,
) -> list[Episode]:
    """Play an episode for each seed, `width` in step with each other. No policy acts at random.

    Args:
        labeller: Labels each step of the traces. It may be `policy` itself.
    """
    if not all(player.plays_side_by_side for player in (policy, labeller) if player is not None):
        width = 1
    noise = float(policy is None)
    with new_games(
        interface, seeds, width=width, noise=noise, players=(policy, labeller)
    ) as groups:
        return [e for games in groups for e in _play_together(games, policy, traced, labeller)]


def _play_together(
    games: list[Game], policy: Policy | None, traced: bool, labeller: Policy | None
) -> list[Episode]:
    taken: dict[Game, list[tuple[Any, ...]]] = {game: [] for game in games}
    started = time.monotonic()
    for game, step in roll_out(games, policy, labeller):
        if traced:
            taken[game].append(step.traced)
    pace = (time.monotonic() - started) / sum(game.steps for game in games)
    return [
        finished(game, pace, Trace.of(steps, labeller is not None) if traced else None)
        for game, steps in taken.items()
    ]


def finished(game: Game, pace: float = 0.0, trace: Trace | None = None) -> Episode:
    """A game that is over, whose steps took `pace` seconds each."""
    numbers = int | float | np.bool_ | np.integer | np.floating
    info = {key: float(value) for key, value in game.info.items() if isinstance(value, numbers)}
    return Episode(game.seed, game.total, game.steps, game.ending, info, pace * game.steps, trace)


def returns_of(episodes: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.total for episode in episodes])


def trace_of(episodes: Sequence[Episode]) -> Trace:
    """The traces of episodes that have them, one after another."""
    return Trace.joined([episode.trace for episode in episodes if episode.trace is not None])
