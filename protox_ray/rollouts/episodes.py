"""Whole episodes, played in one process."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.agents.trained_range import RangeWatch
from protox_ray.envs.batches.batch import EnvBatch
from protox_ray.envs.batches.seats import GameBatch
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.loop import Step, roll_out
from protox_ray.rollouts.views import needs_observations, view_remembers
from protox_ray.rows import Rows

# The task ended it, its time limit did, or we did, at the horizon.
Ending = Literal["terminated", "truncated", "cut"]


@dataclass(frozen=True)
class Trace(Rows):
    """States that were met, a row for each.

    Attributes:
        states: (steps, features), as a tree reads them.
        masks: Where the environment has them.
        labels, scores: What a labeller chose, and its scores if it has any.
        rewards: Those of the steps that were taken from the states.
        seats: In a game, whose turn each was.
    """

    states: np.ndarray
    masks: np.ndarray | None = None
    labels: np.ndarray | None = None
    scores: np.ndarray | None = None
    rewards: np.ndarray | None = None
    seats: np.ndarray | None = None


class Episode(NamedTuple):
    """A finished episode. A game that gave the agent no turn has no steps, trace or notes.

    Attributes:
        total: Its return.
        info: The single numbers and flags in the info of its last step.
        seconds: Its share of the time that playing took.
        trace: There if it was asked for.
        notes: What a `Reader` made of it.
        unfamiliar: The features that were often far outside what the policy was trained on.
    """

    seed: int
    total: float
    steps: int
    ending: Ending
    info: dict[str, float]
    seconds: float
    trace: Trace | None
    notes: Any = None
    unfamiliar: tuple[int, ...] = ()


class Reader(Protocol):
    """Follows one batch. It is made where the batch is played, from its number of episodes."""

    def read(self, step: Step) -> None: ...

    def finish(self) -> Sequence[Any]:
        """Something for each episode."""


class Columns:
    """Gathers arrays that have a row for each running episode, and sorts them by episode."""

    def __init__(self) -> None:
        self._steps: list[tuple[np.ndarray | None, ...]] = []

    def add(self, step: Step, *columns: np.ndarray | None) -> None:
        self._steps.append((step.episodes, *columns))

    def by_episode(self) -> list[tuple[Any, ...]]:
        """For each episode, each column with a row for each of its steps, or None as given."""
        episodes, *columns = (
            None if steps[0] is None else np.concatenate(steps)
            for steps in zip(*self._steps, strict=True)
        )
        assert episodes is not None
        places = np.split(np.argsort(episodes, kind="stable"), np.bincount(episodes).cumsum()[:-1])
        return [tuple(None if c is None else c[rows] for c in columns) for rows in places]


def batches_for(
    interface: Interface,
    seeds: Sequence[int],
    players: Iterable[Policy | None],
    *,
    width: int = 1,
    render: bool = False,
) -> AbstractContextManager[Iterator[EnvBatch]]:
    """`open_batches`, no wider than these policies can play, and showing what they look at."""
    policies = [player for player in players if player is not None]
    if view_remembers(interface) or not all(policy.plays_side_by_side for policy in policies):
        width = 1
    watched = render or needs_observations(interface) or any(p.looks_past_view for p in policies)
    return open_batches(interface, seeds, width=width, render=render, watched=watched)


def play(
    interface: Interface,
    policy: Policy | None,
    seeds: Sequence[int],
    *,
    width: int = 1,
    traced: bool = False,
    labeller: Policy | None = None,
    reader: Callable[[int], Reader] | None = None,
) -> list[Episode]:
    """Play an episode for each seed, `width` in step with each other. No policy acts at random.

    Args:
        labeller: Labels each step. It may be `policy` itself.
    """
    with batches_for(interface, seeds, (policy, labeller), width=width) as batches:
        return [e for batch in batches for e in play_batch(batch, policy, traced, labeller, reader)]


def play_batch(
    batch: EnvBatch,
    policy: Policy | None,
    traced: bool = False,
    labeller: Policy | None = None,
    reader: Callable[[int], Reader] | None = None,
) -> list[Episode]:
    if isinstance(batch, GameBatch) and not len(batch):
        return [Episode(batch.seeds[0], batch.idle_return, 0, "terminated", {}, 0.0, None)]
    count, started = len(batch), time.monotonic()
    totals, columns = np.zeros(count), Columns()
    endings: dict[int, tuple[int, Ending, dict[str, float]]] = {}
    reading = None if reader is None else reader(count)
    watch = RangeWatch(policy.trained_on, count) if policy and policy.trained_on else None
    for step in roll_out(batch, policy, labeller):
        if watch:
            watch.look(step.time, step.episodes, step.seen.observations)
        totals[step.episodes] += step.rewards
        if traced:
            labelled = (None, None) if labeller is None else (step.labels, step.scores)
            seen = step.seen
            columns.add(step, seen.states, seen.masks, *labelled, step.rewards, seats_of(step))
        if reading is not None:
            reading.read(step)
        if len(rows := step.ended.nonzero()[0]):
            # An episode that the task ended at the very time limit counts as terminated.
            kinds = np.where(step.truncated[rows], "truncated", "cut")
            kinds = np.where(step.terminated[rows], "terminated", kinds).tolist()
            ends = zip(repeat(step.time + 1), kinds, step.info.single_numbers(rows))
            endings.update(zip(step.episodes[rows].tolist(), ends, strict=True))
    pace = (time.monotonic() - started) / sum(steps for steps, _, _ in endings.values())
    traces = [Trace(*episode) for episode in columns.by_episode()] if traced else [None] * count
    notes = [None] * count if reading is None else reading.finish()
    far = watch.unfamiliar() if watch else [()] * count
    return [
        Episode(seed, total, *endings[i], pace * endings[i][0], traces[i], notes[i], far[i])
        for i, (seed, total) in enumerate(zip(batch.seeds, totals.tolist(), strict=True))
    ]


def seats_of(step: Step) -> np.ndarray | None:
    return None if step.seen.seat is None else np.array([step.seen.seat], object)


def returns_of(episodes: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.total for episode in episodes])


def trace_of(episodes: Sequence[Episode]) -> Trace:
    """The traces of episodes that have them, one after another."""
    return Trace.joined([episode.trace for episode in episodes if episode.trace is not None])
