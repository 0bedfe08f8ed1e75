"""Playing many episodes, and counting those that fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from protox_ray.agents.policy import Agent
from protox_ray.audits.criterion import Criterion, outliers
from protox_ray.audits.failures import screening
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.failures.tally import Record, Tally
from protox_ray.audits.outcomes import Observer, Outcome
from protox_ray.progress import Advance, bar, log
from protox_ray.rollouts.runner import EPISODES_PER_TASK
from protox_ray.trees.model.digits import rounded
from protox_ray.workers import Map, WorkerLostError

# The first episodes tell what one costs. The first few hundred tell what is an outlier.
PILOT, SAMPLE = 20, 500
# CPU seconds a step, past which an environment counts as slow.
SLOW = 0.002
STEPS_PER_TASK, SCREENED_PER_TASK = 2000, 2500


class Effort(NamedTuple):
    """What is spent unless the user says: these steps, within these numbers of episodes."""

    steps: int
    least: int
    most: int

    def episodes(self, length: float) -> int:
        return int(np.clip(rounded(self.steps / length, 1), self.least, self.most))


ON_NUMBERS = Effort(400_000, 100, 20_000)
ON_PICTURES = Effort(50_000, PILOT, 2000)
WHERE_SLOW = Effort(10_000, 100, 1000)
SCREENED = Effort(4_000_000, SAMPLE, 100_000)


class Census(BaseModel):
    """How far the count has come.

    Attributes:
        sample: The first episodes: for each seed, each policy's.
        planned: How many episodes there are to be.
        screened: Whether those after the sample go through the simulator.
        confirmed: How many of those were then played in the real environment.
        tally: There once the sample is whole.
    """

    sample: list[tuple[Outcome, ...]] = []
    effort: Effort = ON_NUMBERS
    planned: int = 0
    screened: bool = False
    confirmed: int = 0
    tally: Tally | None = None

    @property
    def played(self) -> int:
        return self.tally.episodes if self.tally else len(self.sample)

    @property
    def length(self) -> float:
        """The steps that a seed takes, all policies together."""
        pilot = self.sample[:PILOT]
        return sum(outcome.steps for outcomes in pilot for outcome in outcomes) / len(pilot)


@dataclass(frozen=True)
class Seeds:
    """A worker's task."""

    seeds: Sequence[int]

    def __str__(self) -> str:
        first, last = self.seeds[0], self.seeds[-1]
        return f"the episode with seed {first}" if first == last else f"seeds {first} to {last}"


@dataclass(frozen=True)
class _Tasks(Sequence[Seeds]):
    """A range of seeds in pieces, which are made as they are wanted."""

    seeds: range
    size: int

    def __len__(self) -> int:
        return -(-len(self.seeds) // self.size)

    def __getitem__(self, index: int) -> Seeds:  # type: ignore[override]
        start = range(0, len(self.seeds), self.size)[index]
        return Seeds(self.seeds[start : start + self.size])


@dataclass(frozen=True)
class CensusTaker:
    """Takes a census, or goes on with one. Episode `i` resets with `seed + i`.

    Attributes:
        keep: Called whenever the census is fit to be stored.
    """

    agents: Sequence[Agent]
    settings: AuditSettings
    seed: int
    workers: Map
    keep: Callable[[], None]

    def count(self, census: Census) -> Tally:
        if census.tally is None:
            self._play_sample(census)
            census.tally = self._tally_of(census.sample)
            self._consider_screening(census, census.tally.criterion)
            self.keep()
        tally, left = census.tally, census.planned - census.tally.episodes
        if left:
            doing = "Screening" if census.screened else "Playing"
            with bar(f"{doing} {left:,} more episodes", left) as advance:
                self._play_rest(census, tally, advance)
        return tally

    def _play_sample(self, census: Census) -> None:
        if not census.planned:
            self._extend_sample(census, min(PILOT, self.settings.episodes or PILOT))
            pace = sum(min(o.pace for o in played) for played in zip(*census.sample, strict=True))
            if not all(agent.interface.features for agent in self.agents):
                census.effort = ON_PICTURES
            elif pace / len(self.agents) > SLOW and not self.agents[0].interface.task:
                census.effort = WHERE_SLOW
            census.planned = self.settings.episodes or census.effort.episodes(census.length)
        self._extend_sample(census, min(SAMPLE, census.planned))

    def _extend_sample(self, census: Census, size: int) -> None:
        seeds = range(self.seed + len(census.sample), self.seed + size)
        if not seeds:
            return
        with bar(f"Playing {len(seeds):,} episodes", len(seeds)) as advance:
            for task, played in self._run(self._player, seeds, self._task_size(census)):
                census.sample += played
                advance(len(task.seeds))
                self.keep()

    def _tally_of(self, sample: Sequence[tuple[Outcome, ...]]) -> Tally:
        criterion = self.settings.criterion or outliers([outcomes[0].total for outcomes in sample])
        records = [Record() for _ in self.agents]
        tally = Tally(criterion=criterion, records=records, episodes=len(sample))
        for outcomes in sample:
            tally.add(outcomes)
        return tally

    def _consider_screening(self, census: Census, criterion: Criterion) -> None:
        wanted = self.settings.episodes or SCREENED.episodes(census.length)
        if (
            self.settings.simulate
            and wanted > max(SAMPLE, census.effort.episodes(census.length))
            and screening.can_screen(self.agents, criterion)
        ):
            samples = list(zip(self.agents, zip(*census.sample, strict=True), strict=True))
            census.screened = all(
                list(self.workers(partial(screening.is_worth_screening, criterion), samples))
            )
            census.planned = wanted if census.screened else census.planned

    def _play_rest(self, census: Census, tally: Tally, advance: Advance) -> None:
        seeds = range(self.seed + tally.episodes, self.seed + census.planned)
        work, size = self._player, self._task_size(census)
        if census.screened:
            work, size = partial(_screen, self.agents, tally.criterion), SCREENED_PER_TASK
        for task, played in self._run(work, seeds, size):
            for outcomes in played:
                tally.add(outcomes, picked=census.screened)
            tally.episodes += len(task.seeds)
            census.confirmed += len(played) * census.screened
            advance(len(task.seeds))
            self.keep()

    @property
    def _player(self) -> Callable[[Seeds], list[tuple[Outcome, ...]]]:
        return partial(_play, self.agents, self.settings.key)

    def _task_size(self, census: Census) -> int:
        """Whole batches of `evaluate`'s, and enough of them to be worth a worker's while."""
        batch = EPISODES_PER_TASK if all(a.interface.features for a in self.agents) else 1
        if not census.planned or census.effort != ON_NUMBERS:
            return batch
        return batch * max(1, int(STEPS_PER_TASK / census.length / batch))

    def _run(
        self, work: Callable[[Seeds], list[tuple[Outcome, ...]]], seeds: range, size: int
    ) -> Iterator[tuple[Seeds, list[tuple[Outcome, ...]]]]:
        tasks = _Tasks(seeds, size)
        try:
            yield from zip(tasks, self.workers(work, tasks), strict=True)
        except WorkerLostError as error:
            if isinstance(error.task, Seeds) and len(error.task.seeds) > 1:
                log.warning("Playing %s apart, to find the episode at fault.", error.task)
                list(self.workers(work, [Seeds([seed]) for seed in error.task.seeds]))
            raise


def plays_as_before(
    agents: Sequence[Agent], settings: AuditSettings, census: Census, workers: Map
) -> bool:
    """Whether the first episodes of a census, and the worst, are still just what they were."""
    records = census.tally.records if census.tally else [Record() for _ in agents]
    for policy, (agent, record) in enumerate(zip(agents, records, strict=True)):
        first = [outcomes[policy] for outcomes in census.sample[:EPISODES_PER_TASK]]
        before = [*first, *record.worst[:EPISODES_PER_TASK]]
        play = partial(_play, [agent], settings.key)
        now = [outcome for ((outcome,),) in workers(play, [Seeds([o.seed]) for o in before])]
        if [o.identity for o in now] != [o.identity for o in before]:
            return False
    return True


def _play(agents: Sequence[Agent], key: str | None, task: Seeds) -> list[tuple[Outcome, ...]]:
    played = (Observer(agent.interface, key).outcomes(agent.policy, task.seeds) for agent in agents)
    return list(zip(*played, strict=True))


def _screen(
    agents: Sequence[Agent], criterion: Criterion, task: Seeds
) -> list[tuple[Outcome, ...]]:
    return _play(agents, None, Seeds(screening.suspects(agents, criterion, task.seeds)))
