"""Recording an agent's episodes as rows of our Parquet layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import ceil
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator

from protox_ray.agents.policy import Agent, ScoringPolicy
from protox_ray.data.splits import split_of
from protox_ray.envs.atari.games import is_plain_game
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance
from protox_ray.rollouts.episodes import batches_for
from protox_ray.rollouts.loop import roll_out
from protox_ray.rollouts.runner import EPISODES_PER_TASK, batching
from protox_ray.rollouts.tape import Tape
from protox_ray.rollouts.trial import workers_for
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.settings import Settings
from protox_ray.workers import Map

# A file ends with the episode that takes it past either.
STEPS_PER_PART, BYTES_PER_PART = 8000, 2**28
# The most episodes that are played side by side. A larger batch saves next to nothing more.
WIDEST = 3
# Episodes of numbers go in fixed groups, each of which takes at most this share of the steps.
GROUP_SHARE = 0.1


class RecordSettings(Settings):
    """How demonstrations are recorded.

    Attributes:
        steps: Whole episodes are recorded until there are this many steps, and three episodes.
        noise: The share of executed actions that are random. The label stays the agent's choice.
        frames: Whether to store a picture of each step. Unset, only if the agent sees pixels.
        seeds: Record exactly the episodes that reset with these seeds, in this order.
    """

    steps: int = Field(30_000, ge=1, le=10**9)
    noise: float = Field(0.0, ge=0, le=1)
    frames: bool | None = None
    seeds: tuple[Annotated[int, Field(ge=0)], ...] | None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        """A command line gives `42,76` as text, and `42` as a number."""
        if isinstance(value, str):
            return value.split(",")
        return [value] if isinstance(value, int | np.integer) else value

    @model_validator(mode="after")
    def _seeds_alone_decide(self) -> Self:
        if self.seeds is not None:
            if not 0 < len(self.seeds) == len(set(self.seeds)):
                raise ValueError("Give at least one seed, and none twice")
            for name in ("steps", "noise"):
                if getattr(self, name) != RecordSettings.model_fields[name].default:
                    raise ValueError(f"seeds records exactly those episodes, so leave out {name}")
        return self

    def is_met_by(self, episodes: int, steps: int) -> bool:
        if self.seeds:
            return episodes >= len(self.seeds)
        return steps >= self.steps and episodes >= len(DataSplit)

    def keeps_frames(self, interface: Interface) -> bool:
        if self.frames and not interface.has_frames:
            raise ProtoxError(
                f"{interface.spec.id} renders no pictures. Record it without --frames."
            )
        keeps = bool(self.frames) or interface.features is None
        if keeps and interface.is_team:
            raise ProtoxError(
                "A recording's pictures are stacked by episode, which would mix the seats of a "
                "game. Record one seat, with --seats."
            )
        return keeps


@dataclass(frozen=True)
class NumberedEpisode:
    number: int
    split: DataSplit
    seed: int

    def __str__(self) -> str:
        return f"the episode with seed {self.seed}"


@dataclass(frozen=True)
class _Group:
    """The episodes that a worker records in one go, side by side."""

    episodes: Sequence[NumberedEpisode]

    def __str__(self) -> str:
        return str(self.episodes[0]) + " and those beside it" * (len(self.episodes) > 1)


class _Schedule(Sequence[_Group]):
    """As many groups as could be needed, each worked out when a worker is free for it.

    Up to `widest` episodes are played side by side, but only those that are needed even if none
    is shorter than the longest so far, and no more than one worker's share of them. No group has
    fewer than `_least_width`.
    """

    def __init__(
        self, settings: RecordSettings, seed: int, interface: Interface, widest: int, cpus: int
    ) -> None:
        self._settings, self._seed, self._copies = settings, seed, interface.copies
        self._least, self._widest, self._cpus = _least_width(settings, interface), widest, cpus
        self._most = len(settings.seeds or ()) or max(settings.steps, len(DataSplit))
        self._firsts = [0]
        self._episodes = self._steps = self._longest = 0

    def note(self, episode: pa.Table) -> None:
        self._episodes, self._steps = self._episodes + 1, self._steps + len(episode)
        self._longest = max(self._longest, len(episode))

    def _needed(self) -> int:
        if self._settings.seeds:
            return self._most
        left = self._settings.steps - self._steps
        return max(len(DataSplit), self._episodes + ceil(left / (self._longest or left)))

    def __len__(self) -> int:
        return ceil(self._most / self._least)

    def __getitem__(self, place: Any) -> Any:
        while len(self._firsts) <= range(len(self))[place] + 1:
            share = ceil((self._needed() - self._firsts[-1]) / self._cpus)
            self._firsts.append(self._firsts[-1] + max(self._least, min(share, self._widest)))
        numbers = range(self._firsts[place], self._firsts[place + 1])
        if given := self._settings.seeds:
            seeds = given[numbers.start : numbers.stop]
        else:
            drawn = {
                split: episode_seeds(
                    self._seed, split, len(numbers), numbers.start, copies=self._copies
                )
                for split in DataSplit
            }
            seeds = tuple(drawn[split_of(number)][i] for i, number in enumerate(numbers))
        pairs = zip(numbers, seeds, strict=False)
        return _Group([NumberedEpisode(n, split_of(n), seed) for n, seed in pairs])

    def share(self, episodes: list[pa.Table]) -> float:
        """How much of the recording a group is."""
        return (len(episodes) if self._settings.seeds else sum(map(len, episodes))) / self._most


def record(
    agent: Agent, settings: RecordSettings, seed: int, workers: Map, advance: Advance, cpus: int = 1
) -> Iterator[pa.Table]:
    """Yield whole episodes in order, a file's worth at a time, so that memory stays level.

    `advance` counts steps, or with `seeds`, episodes. `cpus` changes only how the work is shared.
    """
    workers = workers_for(agent.interface, workers, agent.policy)
    if settings.seeds and not agent.interface.follows_seed:
        raise ProtoxError(
            f"The episodes of {agent.interface.spec.id} don't follow from their seeds, so --seeds "
            "can't bring any back. Seed all of it in reset(), or record --steps."
        )
    widest = WIDEST if _gains_from_batches(agent) else 1
    schedule = _Schedule(settings, seed, agent.interface, widest, cpus)
    tables = chain.from_iterable(workers(partial(_record_group, agent, settings), schedule))
    part: list[pa.Table] = []
    steps = held = 0
    for count, table in enumerate(tables, 1):
        schedule.note(table)
        part.append(table)
        steps += len(table)
        advance(1 if settings.seeds else len(table))
        enough = settings.is_met_by(count, steps)
        held += table.nbytes
        if enough or sum(map(len, part)) >= STEPS_PER_PART or held >= BYTES_PER_PART:
            yield pa.concat_tables(part)
            part, held = [], 0
        if enough:
            return
    if part:  # some games gave the agent no turn
        yield pa.concat_tables(part)


def _least_width(settings: RecordSettings, interface: Interface) -> int:
    """It follows from the settings alone, since a network's last digits vary with its batch."""
    if interface.copies > 1 or settings.seeds or settings.keeps_frames(interface):
        return interface.copies
    affordable = int(GROUP_SHARE * settings.steps / interface.horizon)
    return max(1, min(affordable, batching(interface)[1], EPISODES_PER_TASK))


def _gains_from_batches(agent: Agent) -> bool:
    """Whether it is a network on an Atari game whose scores in a batch are those it gives alone.

    The recording must not depend on how its episodes were grouped, which the workers decide. A
    library that adds up a batch in another order shows that in the last digits of any score.
    """
    interface, policy = agent.interface, agent.policy
    if not (is_plain_game(interface.spec) and isinstance(policy, ScoringPolicy)):
        return False
    if not agent.is_askable:
        return False
    shape = interface.observation_space.shape or ()
    states = np.random.default_rng(0).integers(256, size=(WIDEST, *shape), dtype=np.uint8)
    alone = np.concatenate([policy.scores(state[None]) for state in states])
    widths = range(2, WIDEST + 1)
    return all(np.array_equal(policy.scores(states[:width]), alone[:width]) for width in widths)


def record_episode(agent: Agent, settings: RecordSettings, episode: NumberedEpisode) -> pa.Table:
    return _record_group(agent, settings, _Group([episode]))[0]


def _record_group(agent: Agent, settings: RecordSettings, group: _Group) -> list[pa.Table]:
    """They are played in the order of their seeds, which brings those of one batch together."""
    if not group.episodes:  # earlier groups took all of `seeds`
        return []
    interface, policy = agent.interface, agent.policy
    episodes = {e.seed: e for e in sorted(group.episodes, key=lambda episode: episode.seed)}
    frames, tables = settings.keeps_frames(interface), dict[int, pa.Table]()
    with batches_for(interface, [*episodes], [policy], width=len(episodes), render=frames) as new:
        for batch in filter(len, new):
            tape = Tape(batch, frames)
            for step in roll_out(batch, policy, noise=settings.noise):
                tape.add(step)
            names = [(episodes[seed].number, episodes[seed].split) for seed in batch.seeds]
            tables.update(zip(batch.seeds, tape.tables(names), strict=True))
    return [tables[episode.seed] for episode in group.episodes if episode.seed in tables]
