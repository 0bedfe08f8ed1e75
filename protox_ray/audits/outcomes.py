"""Playing episodes, and keeping of each only whether and when it met some conditions."""

import time
import zlib
from collections.abc import Container, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import Interface
from protox_ray.progress import Advance, ignore
from protox_ray.requirements import Condition, Steps, info_columns
from protox_ray.requirements.conditions import Seen
from protox_ray.requirements.steps import looked_up
from protox_ray.rollouts.episodes import Columns, Ending
from protox_ray.rollouts.loop import Step
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.workers import Map

# Steps are judged in blocks of this many rows: one at a time is slow, and an episode may be huge.
BLOCK = 1000
# Observations wait for their checksums until they take this much, with a kilobyte for each array.
UNSUMMED_BYTES = 2**22


class Event(NamedTuple):
    """A condition to watch for, and whether a step that a NaN leaves open meets it."""

    condition: Condition
    if_nan: bool = True


class Outcome(NamedTuple):
    """How an episode went.

    Attributes:
        events: For each one watched, the step of its first time. The last state's is `steps`.
        checksum: Of all its observations.
    """

    seed: int
    total: float
    steps: int
    ending: Ending
    events: tuple[int | None, ...] = ()
    checksum: int = 0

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


class Moment(NamedTuple):
    """A step, or a last state, which has no action. There is no state where that is a picture."""

    step: int
    state: np.ndarray | None
    action: np.ndarray | None


class Played(NamedTuple):
    """An episode, with what is too large to keep of every one.

    Attributes:
        moments: For each event, its first time, or else the episode's last step.
        states: Those of the steps that were asked for, by step.
        seen, keys: What `Condition.check_seen` needs.
        pace: CPU seconds a step.
        actions, labels, masks: For each step, in a replay. The labels are its labeller's.
    """

    outcome: Outcome
    moments: list[Moment]
    states: dict[int, np.ndarray]
    seen: Seen
    keys: set[str]
    pace: float
    actions: np.ndarray = np.empty(0)
    labels: np.ndarray = np.empty(0)
    masks: np.ndarray | None = None


@dataclass(frozen=True)
class Observer:
    """Plays in one environment as `evaluate` does, and watches for `events`."""

    interface: Interface
    events: Sequence[Event] = ()

    def cutting_at(self, steps: int) -> "Observer":
        """Its caller deals with the episodes that this cuts, so they cause no caution."""
        if steps >= self.interface.horizon:
            return self
        return replace(self, interface=replace(self.interface, horizon=steps, capped=False))

    def play(
        self,
        policy: Policy,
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
        reader = partial(_Reader, self.events, numbers, kept if numbers else (), traced)
        runner = Runner(self.interface, workers, StepBudget())
        (episodes,) = runner.play(
            [policy], seeds, labeller=labeller, reader=reader, advance=advance
        )
        return [
            Played(Outcome(e.seed, e.total, e.steps, e.ending, *e.notes[:2]), *e.notes[2:])
            for e in episodes
        ]


class _Reader:
    """Follows one batch. It gives each episode's fields of `Outcome` and then those of `Played`."""

    def __init__(
        self, events: Sequence[Event], numbers: bool, kept: Container[int], traced: bool, count: int
    ) -> None:
        self._events, self._numbers, self._kept = events, numbers, kept
        self._sources = {source for event in events for source in event.condition.sources}
        self._info_keys = {key for event in events for key in event.condition.info_keys}
        self._trace = Columns() if traced else None
        self._totals, self._checksums = np.zeros(count), [0] * count
        self._unsummed, self._unsummed_bytes = Columns(), 0
        self._met = np.zeros((len(events), count), bool)
        self._states: list[dict[int, np.ndarray]] = [{} for _ in range(count)]
        self._first: list[dict[int, Moment]] = [{} for _ in range(count)]
        self._last: dict[int, Moment] = {}
        self._block: list[dict[str, np.ndarray]] = []
        self._infos: list[dict[str, Any]] = []
        self._seen: Seen = set()
        self._keys: set[Any] = set()
        self._steps, self._started = 0, time.process_time()

    def read(self, step: Step) -> None:
        episodes, states = step.episodes, step.seen.states
        self._steps += len(episodes)
        self._keys |= step.info.keys()
        if self._unsummed_bytes > UNSUMMED_BYTES:
            self._sum_up()
        self._unsummed.add(step, step.seen.observations)
        self._unsummed_bytes += step.seen.observations.nbytes + 1000
        if step.time in self._kept:
            for episode, state in zip(episodes.tolist(), states, strict=True):
                self._states[episode][step.time] = state.copy()
        if self._trace:
            self._trace.add(step, step.actions, step.labels, step.seen.masks)
        if self._events:
            self._watch(step)

    def _sum_up(self) -> None:
        for episode, (shown,) in enumerate(self._unsummed.by_episode()):
            self._checksums[episode] = zlib.crc32(shown.tobytes(), self._checksums[episode])
        self._unsummed, self._unsummed_bytes = Columns(), 0

    def _watch(self, step: Step) -> None:
        self._totals[step.episodes] += step.rewards
        states = step.seen.states if self._numbers else None
        columns = {
            "episodes": step.episodes,
            "step": np.full(len(step.episodes), step.time),
            "states": states,
            "observations": step.seen.observations if "observations" in self._sources else None,
            "actions": step.actions,
            "reward": step.rewards,
            "terminated": step.terminated,
            "truncated": step.truncated,
            "total": self._totals[step.episodes],
        }
        info = {key: step.info.column(key) for key in self._info_keys}
        in_arrays = bool(info) and all(column is not None for column in info.values())
        if in_arrays:  # as a vector environment gives it, so it is judged at once
            self._judge_block()
        self._block.append({name: rows for name, rows in columns.items() if rows is not None})
        if in_arrays:
            self._judge_block(info)
        for row in range(len(step.episodes)) if info and not in_arrays else ():
            own = step.info.of(row)  # the environment may write to its values again
            self._infos.append({key: copy(looked_up(own, key)) for key in self._info_keys})
        if step.ended.any():
            self._end(step, states)
        elif len(self._block) * len(step.episodes) >= BLOCK:
            self._judge_block()

    def _end(self, step: Step, states: np.ndarray | None) -> None:
        for row in np.flatnonzero(step.ended):
            state = None if states is None else states[row]
            self._last[step.episodes[row]] = Moment(step.time, state, step.actions[row])
        self._judge_block()
        if states is not None and self._sources & {"states", "observations"}:
            last, observations = step.last_states()
            shown = ~np.isnan(last).all(axis=1)
            times = np.full(shown.sum(), step.time + 1)
            steps = Steps(times, last[shown], observations[shown])
            self._judge(step.episodes[step.ended][shown], steps)

    def _judge_block(self, info: dict[str, Any] | None = None) -> None:
        if not self._block:
            return
        columns: dict[str, Any] = {
            name: np.concatenate([rows[name] for rows in self._block]) for name in self._block[0]
        }
        episodes = columns.pop("episodes")
        self._judge(
            episodes, Steps(**columns, info=info or info_columns(self._info_keys, self._infos))
        )
        self._block, self._infos = [], []

    def _judge(self, episodes: np.ndarray, steps: Steps) -> None:
        for index, (condition, if_nan) in enumerate(self._events if len(steps) else ()):
            self._seen |= condition.seen(steps)
            rows = np.flatnonzero(condition.met(steps, if_nan=if_nan) & ~self._met[index, episodes])
            self._met[index, episodes[rows]] = True
            for row in rows[np.unique(episodes[rows], return_index=True)[1]]:
                state, action = (
                    None if column is None else column[row].copy()
                    for column in (steps.states, steps.actions)
                )
                moment = Moment(int(steps.step[row]), state, action)
                self._first[episodes[row]][index] = moment

    def finish(self) -> list[tuple[Any, ...]]:
        self._sum_up()
        pace = (time.process_time() - self._started) / self._steps
        traces = self._trace.by_episode() if self._trace else [()] * len(self._first)
        watched, keys = range(len(self._events)), set(map(str, self._keys))
        return [
            (
                tuple(first[index].step if index in first else None for index in watched),
                self._checksums[episode],
                [first.get(index, self._last[episode]) for index in watched],
                *(self._states[episode], self._seen, keys, pace, *traces[episode]),
            )
            for episode, first in enumerate(self._first)
        ]
