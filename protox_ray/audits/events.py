"""Watching a batch of episodes for the first step at which each meets some conditions."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from math import inf
from typing import Any, NamedTuple

import numpy as np

from protox_ray.requirements import Condition, Steps, info_columns
from protox_ray.requirements.conditions import SeenWords
from protox_ray.requirements.steps import OF_A_STATE, looked_up
from protox_ray.rollouts.loop import Step
from protox_ray.rollouts.seats import SeatSteps

# Steps are judged in blocks of this many rows: one at a time is slow, and an episode may be huge.
BLOCK = 1000


class Event(NamedTuple):
    """A condition to watch for, and whether a step that a NaN leaves open meets it.

    Attributes:
        gauged: Whether to measure, too, how near each episode comes to it.
    """

    condition: Condition
    if_nan: bool = True
    gauged: bool = False

    @property
    def is_goal(self) -> bool:
        """A doubt counts against the agent. In a game, each of its seats has to reach a goal."""
        return not self.if_nan


class Moment(NamedTuple):
    """A step, or a last state, which has no action. There is no state where that is a picture.

    Attributes:
        seat: In a game, whose `step` it is.
    """

    step: int
    state: np.ndarray | None
    action: np.ndarray | None
    seat: str | None = None


class EventReader:
    """Follows `count` episodes, whose states are `numbers` or else pictures.

    Attributes:
        first: For each episode, when each event that has happened first did, by its place.
        last: The last step of each that is over.
        seen: What `Condition.check_seen` needs.
        nearness: For each episode, the nearest that it came to any event that is gauged.
    """

    def __init__(self, events: Sequence[Event], numbers: bool, count: int) -> None:
        self.first: list[dict[int, Moment]] = [{} for _ in range(count)]
        self.last: dict[int, Moment] = {}
        self.seen: SeenWords = set()
        self.nearness = np.full(count, -np.inf)
        self._events, self._numbers, self._totals = events, numbers, np.zeros(count)
        self._sources = {source for event in events for source in event.condition.sources}
        self._info_keys = {key for event in events for key in event.condition.info_keys}
        self._happened = np.zeros((len(events), count), bool)
        self._block: list[dict[str, np.ndarray]] = []
        self._times: list[int] = []
        self._infos: list[dict[str, Any]] = []

    def read(self, step: Step) -> None:
        info = {key: step.info.column(key) for key in self._info_keys}
        if info and all(column is not None for column in info.values()):
            # A vector environment gives whole arrays, which are judged before it writes again.
            self._judge_block()
            self._add_to_block(step)
            self._judge_block(info)
        else:
            self._add_to_block(step)
            for own in map(step.info.of, range(len(step.episodes)) if info else ()):
                self._infos.append({key: copy(looked_up(own, key)) for key in info})
        if np.count_nonzero(step.ended):
            self._judge_block()
            self._read_endings(step)
        elif len(self._block) * len(step.episodes) >= BLOCK:
            self._judge_block()

    def found(self, episode: int) -> list[tuple[int | None, Moment]]:
        """For each event, the step of its first time and that moment, or None and the last step."""
        self._judge_block()
        first, places = self.first[episode], range(len(self._events))
        last = None, self.last.get(episode, Moment(0, None, None))
        return [(first[i].step, first[i]) if i in first else last for i in places]

    def _add_to_block(self, step: Step) -> None:
        columns = {
            "episodes": step.episodes,
            "actions": step.actions,
            "reward": step.rewards,
            "terminated": step.terminated,
            "truncated": step.truncated,
        }
        if self._numbers:
            columns["states"] = step.seen.states
        if "observations" in self._sources:
            columns["observations"] = step.seen.observations
        self._block.append(columns)
        self._times.append(step.time)

    def _read_endings(self, step: Step) -> None:
        for row in np.flatnonzero(step.ended):
            state = step.seen.states[row] if self._numbers else None
            self.last[step.episodes[row]] = Moment(step.time, state, step.actions[row])
        if self._numbers and self._sources.intersection(OF_A_STATE):
            states, observations = step.last_states()
            shown = ~np.isnan(states).all(axis=1)
            steps = Steps(np.full(shown.sum(), step.time + 1), states[shown], observations[shown])
            self._judge(step.episodes[step.ended][shown], steps)

    def _judge_block(self, info: dict[str, Any] | None = None) -> None:
        if self._block:
            columns: dict[str, Any] = {
                name: np.concatenate([rows[name] for rows in self._block])
                for name in self._block[0]
            }
            episodes = columns.pop("episodes")
            times = np.repeat(self._times, [len(rows["episodes"]) for rows in self._block])
            # A return is read only at an episode's last step, with which a block ends.
            np.add.at(self._totals, episodes, columns["reward"])
            info = info or info_columns(self._info_keys, self._infos)
            self._judge(episodes, Steps(times, **columns, total=self._totals[episodes], info=info))
            self._block, self._times, self._infos = [], [], []

    def _judge(self, episodes: np.ndarray, steps: Steps) -> None:
        for index, (condition, if_nan, gauged) in enumerate(self._events if len(steps) else ()):
            self.seen |= condition.seen(steps)
            if gauged:
                np.maximum.at(self.nearness, episodes, condition.nearness(steps))
            met = condition.met(steps, if_nan=if_nan)
            rows = np.flatnonzero(met & ~self._happened[index, episodes])
            self._happened[index, episodes[rows]] = True
            for row in rows[np.unique(episodes[rows], return_index=True)[1]]:
                state, action = (
                    None if column is None else column[row].copy()
                    for column in (steps.states, steps.actions)
                )
                self.first[episodes[row]][index] = Moment(int(steps.step[row]), state, action)


class GameEventReader:
    """Follows one game. A condition is of each seat's own steps, unless it reads the return."""

    def __init__(self, events: Sequence[Event], numbers: bool) -> None:
        self._events, self._steps = events, SeatSteps()
        of_game = [event for event in events if _reads_return(event)]
        of_seats = [event for event in events if not _reads_return(event)]
        self._game = EventReader(of_game, numbers, 1)
        self._seats = defaultdict[Any, EventReader](lambda: EventReader(of_seats, numbers, 1))
        # Where each seat's steps are among the game's.
        self._places = defaultdict[Any, list[int]](list)
        self._totals = defaultdict[Any, float](float)

    @property
    def seen(self) -> SeenWords:
        return self._game.seen.union(*(reader.seen for reader in self._seats.values()))

    @property
    def nearness(self) -> np.ndarray:
        return np.max([reader.nearness for reader in (self._game, *self._seats.values())], axis=0)

    def read(self, step: Step) -> None:
        self._places[step.seen.seat].append(step.time)
        for _, own in self._steps.completed_by(step):
            self._seats[own.seen.seat].read(own)
            self._totals[own.seen.seat] += own.rewards[0]
        self._game.read(step)

    def found(self, episode: int) -> list[tuple[int | None, Moment]]:
        """As an `EventReader`'s. The steps are the game's, and each moment is its seat's own."""
        of_game = iter(self._game.found(0))
        of_seats = {seat: iter(self._seats[seat].found(0)) for seat in self._places}
        return [
            self._of_return(*next(of_game))
            if _reads_return(event)
            else self._of_seats(event, {seat: next(found) for seat, found in of_seats.items()})
            for event in self._events
        ]

    def _of_return(self, step: int | None, moment: Moment) -> tuple[int | None, Moment]:
        """It is put down to the seat that earned least, unless all earned the same."""
        poorest = min(self._totals, key=self._totals.__getitem__, default=None)
        if len(self._totals) > 1 and len({*self._totals.values()}) == 1:
            poorest = None
        seat = poorest or next(iter(self._places))
        return step, self._seats[seat].last.get(0, moment)._replace(seat=poorest)

    def _of_seats(
        self, event: Event, found: dict[Any, tuple[int | None, Moment]]
    ) -> tuple[int | None, Moment]:
        def place(seat: Any) -> float:
            step, places = found[seat][0], self._places[seat]
            return inf if step is None else places[min(step, len(places) - 1)]

        seat = (max if event.is_goal else min)(found, key=place)
        return None if place(seat) == inf else int(place(seat)), found[seat][1]._replace(seat=seat)


def _reads_return(event: Event) -> bool:
    return "total" in event.condition.sources
