"""Playing episodes, and keeping only what an audit needs of each."""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.game import Ending, Game
from protox_ray.rollouts.loop import Step, new_games, roll_out
from protox_ray.rollouts.runner import EPISODES_PER_TASK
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


@dataclass
class _Notes:
    """What is gathered of a game while it is played."""

    flagged: int | None = None
    has_key: bool = False
    checksum: int = 0
    steps: list[tuple[Any, ...]] = field(default_factory=list)

    def take(self, game: Game, step: Step, key: str | None) -> None:
        self.checksum = zlib.crc32(step.observation.data, self.checksum)
        if self.flagged is None and key in game.info:
            value, self.has_key = game.info[key], True
            if value.any() if isinstance(value, np.ndarray) else value:
                self.flagged = game.steps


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
        together = all(player.plays_side_by_side for player in (policy, labeller or policy))
        width = EPISODES_PER_TASK if self.interface.task and together else 1
        played = []
        for batch in chunks(seeds, EPISODES_PER_TASK if self.interface.features else 1):
            with new_games(self.interface, batch, width=width) as groups:
                for games in groups:
                    played += self._play_together(games, policy, labeller, traced)
        return played

    def _play_together(
        self, games: list[Game], policy: Policy, labeller: Policy | None, traced: bool
    ) -> list[Played]:
        notes = {game: _Notes() for game in games}
        started = time.process_time()
        for game, step in roll_out(games, policy, labeller):
            notes[game].take(game, step, self.key)
            if traced:
                state = step.view if self.interface.features else None
                notes[game].steps.append((step.executed, step.label, state, step.mask))
        pace = (time.process_time() - started) / sum(game.steps for game in games)
        return [self._finished(game, notes[game], pace) for game in games]

    def _finished(self, game: Game, notes: _Notes, pace: float) -> Played:
        watched = notes.flagged, notes.has_key, notes.checksum
        outcome = Outcome(game.seed, game.total, game.steps, game.ending, *watched, pace)
        columns = list(zip(*notes.steps, strict=True)) or [()] * 4
        shape = (-1, *self.interface.actions.shape)
        actions, labels = (np.reshape(column, shape) for column in columns[:2])
        states, masks = (np.array(c) if c and c[0] is not None else None for c in columns[2:])
        return Played(outcome, actions, labels, states, masks, list(map(str, game.info)))
