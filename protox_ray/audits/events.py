"""Watching a batch of episodes for the first step at which each meets some conditions."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from protox_ray.requirements import Condition, Steps, info_columns
from protox_ray.requirements.conditions import Seen
from protox_ray.requirements.steps import OF_A_STATE, looked_up
from protox_ray.rollouts.loop import Step

# Steps are judged in blocks of this many rows: one at a time is slow, and an episode may be huge.
BLOCK = 1000


class Event(NamedTuple):
    """A condition to watch for, and whether a step that a NaN leaves open meets it."""

    condition: Condition
    if_nan: bool = True


class Moment(NamedTuple):
    """A step, or a last state, which has no action. There is no state where that is a picture."""

    step: int
    state: np.ndarray | None
    action: np.ndarray | None


class EventReader:
    """Follows `count` episodes, whose states are `numbers` or else pictures.

    Attributes:
        first: For each episode, when each event that has happened first did, by its place.
        last: The last step of each that is over.
        seen: What `Condition.check_seen` needs.
    """

    def __init__(self, events: Sequence[Event], numbers: bool, count: int) -> None:
        self.first: list[dict[int, Moment]] = [{} for _ in range(count)]
        self.last: dict[int, Moment] = {}
        self.seen: Seen = set()
        self._events, self._numbers, self._totals = events, numbers, np.zeros(count)
        self._sources = {source for event in events for source in event.condition.sources}
        self._info_keys = {key for event in events for key in event.condition.info_keys}
        self._happened = np.zeros((len(events), count), bool)
        self._block: list[dict[str, np.ndarray]] = []
        self._infos: list[dict[str, Any]] = []

    def read(self, step: Step) -> None:
        self._totals[step.episodes] += step.rewards
        info = {key: step.info.column(key) for key in self._info_keys}
        if info and all(column is not None for column in info.values()):
            # A vector environment gives whole arrays, which are judged before it writes again.
            self._judge_block()
            self._block.append(self._columns_of(step))
            self._judge_block(info)
        else:
            self._block.append(self._columns_of(step))
            for own in map(step.info.of, range(len(step.episodes)) if info else ()):
                self._infos.append({key: copy(looked_up(own, key)) for key in info})
        if step.ended.any():
            self._judge_block()
            self._read_endings(step)
        elif len(self._block) * len(step.episodes) >= BLOCK:
            self._judge_block()

    def _columns_of(self, step: Step) -> dict[str, np.ndarray]:
        columns = {
            "episodes": step.episodes,
            "step": np.full(len(step.episodes), step.time),
            "actions": step.actions,
            "reward": step.rewards,
            "terminated": step.terminated,
            "truncated": step.truncated,
            "total": self._totals[step.episodes],
        }
        if self._numbers:
            columns["states"] = step.seen.states
        if "observations" in self._sources:
            columns["observations"] = step.seen.observations
        return columns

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
            info = info or info_columns(self._info_keys, self._infos)
            self._judge(episodes, Steps(**columns, info=info))
            self._block, self._infos = [], []

    def _judge(self, episodes: np.ndarray, steps: Steps) -> None:
        for index, (condition, if_nan) in enumerate(self._events if len(steps) else ()):
            self.seen |= condition.seen(steps)
            met = condition.met(steps, if_nan=if_nan)
            rows = np.flatnonzero(met & ~self._happened[index, episodes])
            self._happened[index, episodes[rows]] = True
            for row in rows[np.unique(episodes[rows], return_index=True)[1]]:
                state, action = (
                    None if column is None else column[row].copy()
                    for column in (steps.states, steps.actions)
                )
                self.first[episodes[row]][index] = Moment(int(steps.step[row]), state, action)
