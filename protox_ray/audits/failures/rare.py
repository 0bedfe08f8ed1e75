"""Searching for a failure that the random episodes didn't meet.

Few environments let a start be set, but all take a seed, and a reset shows its start without a
step. So we look at the starts of very many seeds, and play only those that are like the ones whose
episodes came nearest to failing. Whatever is found is an ordinary episode, which its seed replays.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri

from protox_ray.audits.failures.counting import MAX_NUMBERS, SLOW
from protox_ray.audits.failures.replays import Player
from protox_ray.audits.outcomes import Outcome, Played
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.progress import bar
from protox_ray.seeds import Purpose, generator
from protox_ray.workers import Map, chunks

# So many starts are looked at for each episode that may be played, or fewer if resets are slow.
STARTS_PER_EPISODE, SLOW_STARTS_PER_EPISODE, MOST_STARTS = 100, 5, 50_000
STARTS_PER_TASK, TIMED_STARTS = 5000, 50
# The first round is all random. A later one has these from the trend, at random, and as neighbours.
FIRST_ROUND, BY_TREND, AT_RANDOM, NEIGHBOURS = 20, 2, 1, 7
# A neighbour is among this share of the starts, the closest to that of an episode which came near.
NEIGHBOURHOOD = 0.1
RIDGE = 3.0
# An episode's extremes are taken from so many of its steps.
WATCHED_STEPS = 2000


class Tried(BaseModel):
    """`extremes` are each feature's highest value, and then each one's lowest, negated."""

    seed: int
    total: float
    nearness: float
    extremes: list[float]


class Search(BaseModel):
    """How far a search has come.

    Attributes:
        first_seed, starts: The seeds whose starts it looks at.
        episodes, most_steps: What it may play.
        failures: Each failed again when it was played alone.
    """

    first_seed: int
    episodes: int
    most_steps: int
    starts: int = 0
    steps: int = 0
    tried: list[Tried] = []
    failures: list[Outcome] = []
    is_over: bool = False


@dataclass
class Searcher:
    """Searches until the first round that has a failure, or goes on doing so.

    Attributes:
        keep: Is handed the steps just taken, whenever the search is fit to be stored.
    """

    player: Player
    search: Search
    workers: Map
    keep: Callable[[int], None]

    def finish(self) -> None:
        search = self.search
        if search.is_over:
            return
        with bar("Searching for a failing start", search.episodes) as advance:
            starts = self._starts()
            search.is_over = not starts.shape[1]  # nothing tells one start from another
            while not search.is_over:
                rng = generator(search.first_seed, Purpose.STRESS, len(search.tried))
                places = np.array([each.seed - search.first_seed for each in search.tried], int)
                chosen = next_starts(starts, places, self._nearness(), rng)
                chosen = chosen[: search.episodes - len(places)]
                before = search.steps
                lasted = self._play([search.first_seed + int(place) for place in chosen])
                is_spent = len(search.tried) >= min(search.episodes, search.starts)
                search.is_over = bool(search.failures) or is_spent or not lasted
                advance(len(chosen))
                self.keep(search.steps - before)

    def _starts(self) -> np.ndarray:
        """(starts, features), standardised, without the features that are the same in all."""
        search, interface = self.search, self.player.observer.interface.original
        if not search.starts:
            timed = range(search.first_seed, search.first_seed + TIMED_STARTS)
            ((_, pace),) = self.workers(partial(_first_observations, interface), [timed])
            each = SLOW_STARTS_PER_EPISODE if pace > SLOW else STARTS_PER_EPISODE
            room = MAX_NUMBERS // len(interface.features or ())
            search.starts = min(each * search.episodes, MOST_STARTS, room)
        tasks = chunks(range(search.first_seed, search.first_seed + search.starts), STARTS_PER_TASK)
        seen = [rows for rows, _ in self.workers(partial(_first_observations, interface), tasks)]
        starts = made_finite(np.concatenate(seen)).astype(float)
        starts = starts[:, np.ptp(starts, axis=0) > 0]
        return (starts - starts.mean(axis=0)) / starts.std(axis=0)

    def _nearness(self) -> np.ndarray:
        """By the condition's numbers. A flag has none: a low return and an odd state take turns."""
        tried = self.search.tried
        own = np.array([each.nearness for each in tried])
        if not tried or len(set(own)) > 2:
            return own
        extremes = np.array([each.extremes for each in tried])
        spread = extremes.std(axis=0)
        far_out = ((extremes - extremes.mean(axis=0)) / np.where(spread, spread, 1)).max(axis=1)
        low_return = -np.array([each.total for each in tried])
        is_returns_turn = len(tried) // (BY_TREND + AT_RANDOM + NEIGHBOURS) % 2 == 0
        return low_return if is_returns_turn and np.ptp(low_return) else far_out

    def _play(self, seeds: Sequence[int]) -> bool:
        """Says whether the steps lasted. An episode's share is kept to play a failure again."""
        search, (policy, usual) = self.search, self.player
        room = (search.most_steps - search.steps) // (len(seeds) + 1)
        if room < 1:
            return False
        events = [event._replace(gauged=True) for event in usual.events]
        observer = replace(usual, events=events).cutting_at(room)
        played = observer.play(policy, seeds, self.workers, kept=range(WATCHED_STEPS))
        search.steps += sum(episode.outcome.steps for episode in played)
        search.tried += map(_tried, played)
        for outcome in (episode.outcome for episode in played if episode.outcome.failed):
            if search.steps + outcome.steps <= search.most_steps:
                # Alone, as a user would: a batch alters a network's last digits.
                alone = usual.cutting_at(search.most_steps - search.steps)
                (again,) = alone.play(policy, [outcome.seed], self.workers)
                search.steps += again.outcome.steps
                search.failures += [again.outcome] * again.outcome.failed
        return room >= usual.interface.horizon or all(e.outcome.ending != "cut" for e in played)


def next_starts(
    starts: np.ndarray, played: np.ndarray, nearness: np.ndarray, rng: np.random.Generator
) -> list[int]:
    """Which starts (starts, features) to play next, given how near the `played` ones came."""
    free = np.ones(len(starts), bool)
    free[played] = False
    chosen: list[int] = []

    def choose(costs: np.ndarray, rank: int = 0) -> None:
        if len(left := np.flatnonzero(free)):
            rank = min(rank, len(left) - 1)
            chosen.append(int(left[np.argpartition(costs[left], rank)[rank]]))
            free[chosen[-1]] = False

    for _ in range(AT_RANDOM if len(played) else FIRST_ROUND):
        choose(rng.random(len(starts)))
    if len(played):
        trend, importance = _trend(starts, played, nearness)
        for _ in range(BY_TREND):
            choose(-trend)
        nearest, weighted = played[np.argsort(-nearness, kind="stable")], starts * importance
        for _ in range(NEIGHBOURS):
            # Both ranks are even on a log scale, so that no one hill or radius takes every episode.
            episode, rank = np.array([len(played), NEIGHBOURHOOD * len(starts)]) ** rng.random(2)
            choose(((weighted - weighted[nearest[int(episode) - 1]]) ** 2).sum(axis=1), int(rank))
    return chosen


def _trend(
    starts: np.ndarray, played: np.ndarray, nearness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each start's nearness by a parabola in each feature, and how much each feature matters.

    It is fitted to the normal scores of the ranks, so that one far episode doesn't decide it.
    """
    from scipy.stats import rankdata

    terms = np.hstack([starts, starts**2 / np.sqrt(2)])
    known, scores = terms[played], ndtri(rankdata(nearness) / (len(played) + 1))
    known = known - known.mean(axis=0)
    weights = np.linalg.solve(known.T @ known + RIDGE * np.eye(known.shape[1]), known.T @ scores)
    return terms @ weights, np.hypot(*np.split(weights, 2))


def _first_observations(interface: Interface, seeds: Sequence[int]) -> tuple[np.ndarray, float]:
    """With the CPU seconds that each took."""
    with open_batches(interface, seeds, width=interface.copies) as batches:
        started = time.process_time()
        seen = np.concatenate([batch.observe()[1] for batch in batches])
        return seen, (time.process_time() - started) / len(seeds)


def _tried(played: Played) -> Tried:
    states = made_finite(np.array(list(played.states.values()))).astype(float)
    return Tried(
        seed=played.outcome.seed,
        total=played.outcome.total,
        nearness=np.clip(played.nearness, -1e300, 1e300),
        extremes=[*states.max(axis=0), *-states.min(axis=0)],
    )
