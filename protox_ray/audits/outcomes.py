"""Playing episodes, and keeping only what an audit needs of each."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.episodes import Columns, Ending, play
from protox_ray.rollouts.loop import Step
from protox_ray.rollouts.runner import batching
from protox_ray.workers import chunks


class Outcome(NamedTuple):
    """How an episode went.

    Attributes:
        flagged: After how many steps the watched key of its info was first true.
        has_key: Whether that key was ever there.
        checksum: Of all its observations.
        pace: CPU seconds a step.
    """

    seed: int
    total: float
    steps: int
    ending: Ending
    flagged: int | None = None
    has_key: bool = False
    checksum: int = 0
    pace: float = 0.0

    @property
    def moment(self) -> int:
        """If this is a failure, after how many steps it became one."""
        return self.flagged or self.steps

    @property
    def result(self) -> tuple[object, ...]:
        """What is the same however the episode is observed."""
        return self.total, self.steps, self.ending, self.flagged

    @property
    def identity(self) -> tuple[object, ...]:
        """Episodes that share this are the same one."""
        return *self.result, self.checksum


class Played(NamedTuple):
    """An episode, step by step.

    Attributes:
        actions: Those that were taken.
        labels: Those of the policy that rode along.
        states, masks: None where the policy sees pictures, and where there are no masks.
        keys: Those of its last info.
    """

    outcome: Outcome
    actions: np.ndarray
    labels: np.ndarray
    states: np.ndarray | None
    masks: np.ndarray | None
    keys: list[str]


class _Notes:
    """What is gathered of a batch while it is played."""

    def __init__(self, key: str | None, traced: bool, features: bool, count: int) -> None:
        self._key, self._traced, self._features = key, traced, features
        self._flagged: list[int | None] = [None] * count
        self._has_key, self._checksums = [False] * count, [0] * count
        self._keys: list[list[str]] = [[]] * count
        self._columns = Columns()

    def read(self, step: Step) -> None:
        for row, episode in enumerate(step.episodes.tolist()):
            info, shown = step.info.of(row), step.seen.observations[row]
            self._checksums[episode] = zlib.crc32(shown.data, self._checksums[episode])
            if self._flagged[episode] is None and self._key in info:
                self._has_key[episode] = True
                self._flagged[episode] = step.time + 1 if np.any(info[self._key]) else None
            if step.ended[row]:
                self._keys[episode] = list(map(str, info))
        if self._traced:
            states = step.seen.states if self._features else None
            self._columns.add(step, step.actions, step.labels, states, step.seen.masks)

    def finish(self) -> list[Any]:
        columns = self._columns.by_episode() if self._traced else [[None] * 4] * len(self._keys)
        watched = zip(self._flagged, self._has_key, self._checksums, strict=True)
        return list(zip(watched, columns, self._keys, strict=True))


@dataclass(frozen=True)
class Observer:
    """Plays in one environment, in the same batches as `evaluate`, and so the same episodes.

    Attributes:
        key: The key of the info to watch.
    """

    interface: Interface
    key: str | None

    def outcomes(self, policy: Policy, seeds: Sequence[int]) -> list[Outcome]:
        return [played.outcome for played in self._play(policy, seeds, None, traced=False)]

    def traces(
        self, policy: Policy, seeds: Sequence[int], labeller: Policy | None = None
    ) -> list[Played]:
        return self._play(policy, seeds, labeller, traced=True)

    def _play(
        self, policy: Policy, seeds: Sequence[int], labeller: Policy | None, traced: bool
    ) -> list[Played]:
        size, width = batching(self.interface, [policy, labeller])
        reader = partial(_Notes, self.key, traced, bool(self.interface.features))
        played = []
        for chunk in chunks(seeds, size):
            for e in play(
                self.interface, policy, chunk, width=width, labeller=labeller, reader=reader
            ):
                watched, columns, keys = e.notes
                outcome = Outcome(e.seed, e.total, e.steps, e.ending, *watched, e.seconds / e.steps)
                played.append(Played(outcome, *columns, keys))
        return played
