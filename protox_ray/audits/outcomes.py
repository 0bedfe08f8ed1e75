"""Playing episodes, and keeping of each only whether and when it met some conditions."""

import time
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.audits.events import Event, EventReader, GameEventReader, Moment
from protox_ray.envs.interface import Interface
from protox_ray.progress import Advance, ignore
from protox_ray.requirements.conditions import SeenWords
from protox_ray.requirements.failure import failed_by_ending, is_told_by_ending
from protox_ray.rollouts.episodes import Columns, Ending, Episode, seats_of
from protox_ray.rollouts.loop import Step
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.workers import Map

# Observations wait for their checksums until they take this much, with a kilobyte for each array.
UNSUMMED_BYTES = 2**22


class Outcome(NamedTuple):
    """How an episode went.

    Attributes:
        events: For each one watched, the step of its first time. The last state's is `steps`.
        checksum: Of all its observations.
        seat: In a game, that of the first event, unless that is no one seat's doing.
    """

    seed: int
    total: float
    steps: int
    ending: Ending
    events: tuple[int | None, ...] = ()
    checksum: int = 0
    seat: str | None = None

    @property
    def failed(self) -> bool:
        """Whether any event happened, which in an audit is a failure."""
        return any(step is not None for step in self.events)

    @property
    def is_open(self) -> bool:
        """Whether we cut it before it had failed, so that it is neither good nor bad."""
        return self.ending == "cut" and not self.failed

    @property
    def moment(self) -> int:
        """After how many steps it failed, or else ended."""
        return min([self.steps, *(step + 1 for step in self.events if step is not None)])

    @property
    def result(self) -> tuple[object, ...]:
        """What is the same however the episode is observed."""
        return self.total, self.steps, self.ending

    @property
    def identity(self) -> tuple[object, ...]:
        """Episodes that share this are the same one."""
        return *self.result, self.checksum


class Played(NamedTuple):
    """An episode, with what is too large to keep of every one.

    Attributes:
        moments: For each event, its first time, or else the episode's last step.
        states: Those of the steps that were asked for, by step.
        seen, keys: What `Condition.check_seen` needs.
        pace: CPU seconds a step.
        nearness: The nearest that it came to any event that is gauged.
        actions, labels, masks, seats: For each step, in a replay. The labels are its labeller's.
    """

    outcome: Outcome
    moments: list[Moment]
    states: dict[int, np.ndarray]
    seen: SeenWords
    keys: set[str]
    pace: float
    nearness: float
    actions: np.ndarray = np.empty(0)
    labels: np.ndarray = np.empty(0)
    masks: np.ndarray | None = None
    seats: np.ndarray | None = None


@dataclass(frozen=True)
class Observer:
    """Plays in one environment as `evaluate` does, and watches for `events`."""

    interface: Interface
    events: Sequence[Event] = ()

    def cutting_at(self, steps: int) -> "Observer":
        return replace(self, interface=self.interface.cut_at(steps))

    def play(
        self,
        policy: Policy | None,
        seeds: Sequence[int],
        workers: Map = map,
        *,
        kept: Container[int] = (0,),
        traced: bool = False,
        labeller: Policy | None = None,
        advance: Advance = ignore,
    ) -> list[Played]:
        """An episode for each seed, with the states of the steps that are to be `kept`."""
        numbers = self.interface.features is not None
        in_game = self.interface.seating is not None
        reader = partial(_Reader, self.events, in_game, numbers, kept if numbers else (), traced)
        runner = Runner(self.interface, workers, StepBudget())
        (episodes,) = runner.play(
            [policy], seeds, labeller=labeller, reader=reader, advance=advance
        )
        return [
            Played(Outcome(e.seed, e.total, e.steps, e.ending, *e.notes[:3]), *e.notes[3:])
            if e.steps
            else self._without_turns(e)
            for e in episodes
        ]

    def _without_turns(self, game: Episode) -> Played:
        """Of a game that ended before the agent's first turn, only the ending can be judged."""
        ending = np.array([game.total]), np.array([True])
        events = tuple(
            0 if is_told_by_ending(c) and failed_by_ending([c], *ending)[0] else None
            for c, *_ in self.events
        )
        outcome = Outcome(game.seed, game.total, 0, game.ending, events)
        return Played(outcome, [Moment(0, None, None)] * len(events), {}, set(), set(), 0, -np.inf)


class _Reader:
    """Follows one batch. It gives each episode's fields of `Outcome` and then those of `Played`."""

    def __init__(
        self,
        events: Sequence[Event],
        in_game: bool,
        numbers: bool,
        kept: Container[int],
        traced: bool,
        count: int,
    ) -> None:
        self._watched = bool(events)
        self._events = (
            GameEventReader(events, numbers) if in_game else EventReader(events, numbers, count)
        )
        self._kept, self._states = kept, [dict[int, np.ndarray]() for _ in range(count)]
        self._trace = Columns() if traced else None
        self._checksums, self._unsummed, self._unsummed_bytes = [0] * count, Columns(), 0
        self._keys: set[Any] = set()
        self._steps, self._started = 0, time.process_time()

    def read(self, step: Step) -> None:
        self._steps += len(step.episodes)
        self._keys |= step.info.keys()
        if self._unsummed_bytes > UNSUMMED_BYTES:
            self._sum_up()
        self._unsummed.add(step, step.seen.observations)
        self._unsummed_bytes += step.seen.observations.nbytes + 1000
        if step.time in self._kept:
            for episode, state in zip(step.episodes.tolist(), step.seen.states, strict=True):
                self._states[episode][step.time] = state.copy()
        if self._trace:
            self._trace.add(step, step.actions, step.labels, step.seen.masks, seats_of(step))
        if self._watched:
            self._events.read(step)

    def _sum_up(self) -> None:
        for episode, (shown,) in enumerate(self._unsummed.by_episode()):
            self._checksums[episode] = zlib.crc32(shown.tobytes(), self._checksums[episode])
        self._unsummed, self._unsummed_bytes = Columns(), 0

    def finish(self) -> list[tuple[Any, ...]]:
        self._sum_up()
        pace, events = (time.process_time() - self._started) / self._steps, self._events
        traces = self._trace.by_episode() if self._trace else [()] * len(self._states)
        keys = set(map(str, self._keys))
        return [
            (
                tuple(step for step, _ in found),
                self._checksums[episode],
                _first_seat(found),
                [moment for _, moment in found],
                *(self._states[episode], events.seen, keys, pace, events.nearness[episode]),
                *traces[episode],
            )
            for episode, found in enumerate(map(events.found, range(len(self._states))))
        ]


def _first_seat(found: Sequence[tuple[int | None, Moment]]) -> str | None:
    happened = {step: moment.seat for step, moment in reversed(found) if step is not None}
    return happened[min(happened)] if happened else None
