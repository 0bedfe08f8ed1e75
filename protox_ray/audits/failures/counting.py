"""Playing many episodes, and counting those that fail."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from protox_ray.agents.policy import Agent
from protox_ray.audits.census import Census, CensusTaker
from protox_ray.audits.events import Event
from protox_ray.audits.failures import screening
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.failures.tally import KEPT_SEEDS, PolicyTally, Tally
from protox_ray.audits.outcomes import Observer, Outcome, Played
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance, bar, log
from protox_ray.requirements.failure import Failure, own_failure, own_failures
from protox_ray.workers import chunks

# The first episodes tell what one costs. The first few hundred tell whether there is `is_success`.
PILOT, SAMPLE = 20, 500
# CPU seconds a step, past which an environment counts as slow, unless the user gives a size.
SLOW = 0.002
SCREENED_PER_TASK, SCREENED_PER_ROUND = 2500, 100_000
# An audit's steps, unless the user says. The count plans for the first share of them and stops at
# the second, and the rest are for replays.
DEFAULT_STEPS, PLANNED_SHARE, COUNTED_SHARE = 600_000, 2 / 3, 3 / 4
# Patterns are fitted to at most so many numbers.
MAX_NUMBERS = 4_000_000


class Effort(NamedTuple):
    """What is played unless the user says: these steps, within these numbers of episodes."""

    steps: int
    least: int
    most: int

    def episodes(self, length: float) -> int:
        return int(np.clip(float(f"{self.steps / length:.1g}"), self.least, self.most))


ON_NUMBERS = Effort(400_000, 100, 20_000)
ON_PICTURES = Effort(50_000, PILOT, 2000)
WHERE_SLOW = Effort(10_000, 100, 1000)
SCREENED = Effort(4_000_000, SAMPLE, 100_000)


class Count(BaseModel):
    """How far the count has come.

    Attributes:
        sample: The first episodes: for each seed, each policy's.
        planned: How many episodes there are to be.
        screened: Whether those after the sample go through the simulator.
        confirmed: How many of those were then played in the real environment.
        tally: There once the sample is whole.
    """

    census: Census = Census()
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


def observers_for(agents: Sequence[Agent], failures: Sequence[Failure | None]) -> list[Observer]:
    """Each agent's, which watches for the conditions of all these failures."""
    return [
        Observer(face, [Event(c) for failure in failures if failure for c in failure.read(face)])
        for face in (agent.interface for agent in agents)
    ]


def candidate_failures(agent: Agent, settings: AuditSettings) -> list[Failure]:
    return [Failure(settings.fail)] if settings.fail else own_failures(agent.interface)


def counting_limit(settings: AuditSettings) -> int | None:
    """Episodes that the user asked for come before replays."""
    if settings.episodes:
        return settings.max_env_steps
    return int(COUNTED_SHARE * (settings.max_env_steps or DEFAULT_STEPS))


def most_starts(agent: Agent) -> int:
    """How many starts of each kind a pattern is fitted to."""
    return min(KEPT_SEEDS, MAX_NUMBERS // len(agent.interface.features or [0]) // 2)


@dataclass
class FailureCounter:
    """Counts, or goes on counting. Episode `i` resets with `seed + i`.

    Attributes:
        keep: Called whenever the count is fit to be stored.
        starts: First states, by policy and seed, for the patterns. They are too large to store.
    """

    agents: Sequence[Agent]
    settings: AuditSettings
    seed: int
    taker: CensusTaker
    count: Count
    keep: Callable[[], None]
    starts: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    def finish(self) -> Tally:
        count = self.count
        if count.tally is None:
            self._play_sample()
            count.tally = self._tally_of_sample()
            self._consider_screening()
            self.keep()
        if seeds := range(self.seed + count.played, self.seed + count.planned):
            doing = "Screening" if count.screened else "Playing"
            with bar(f"{doing} {len(seeds):,} more episodes", len(seeds)) as advance:
                (self._screen if count.screened else self._play)(count.tally, seeds, advance)
        if count.effort == WHERE_SLOW and not self.settings.episodes:
            self.agents[0].interface.findings.caution(
                f"Steps were slow, so the count has only {count.played:,} episodes. A faster "
                f"machine may play more: --episodes {count.played} gives these figures on any."
            )
        return count.tally

    def _play_sample(self) -> None:
        if not self.count.planned:
            self._plan()
            self.keep()
        self._extend_sample(min(SAMPLE, self.count.planned))

    def _plan(self) -> None:
        """Play the pilot, settle how many episodes there are to be, and say what they will cost."""
        count, settings, started = self.count, self.settings, time.monotonic()
        pilot = self._extend_sample(min(PILOT, settings.episodes or PILOT))
        if not count.sample:
            raise ProtoxError(
                f"No episode ended within the {self.taker.limit:,} steps that the count may take. "
                "Raise --max-env-steps, or set --env-arg max_episode_steps=N."
            )
        pace = np.mean([min(p.pace for p in played) for played in zip(*pilot, strict=True)])
        if not all(agent.interface.original.features for agent in self.agents):
            count.effort = ON_PICTURES
        elif pace > SLOW and not (settings.max_env_steps or self.agents[0].interface.original.task):
            count.effort = WHERE_SLOW
        affordable = PLANNED_SHARE * (settings.max_env_steps or DEFAULT_STEPS) / count.length
        usual = min(count.effort.episodes(count.length), int(float(f"{affordable:.2g}")))
        count.planned = settings.episodes or max(usual, len(count.sample))
        steps = min(count.planned * count.length, self.taker.limit or np.inf)
        seconds = (time.monotonic() - started) * steps / count.length / len(count.sample)
        log.info(
            "The count is to have %s episodes: about %s steps, and %s s at the pace so far.",
            *(f"{value:,.0f}" for value in (count.planned, steps, seconds)),
        )

    def _extend_sample(self, size: int) -> list[tuple[Played, ...]]:
        """Gives the last round."""
        count, rows = self.count, list[tuple[Played, ...]]()
        if seeds := range(self.seed + len(count.sample), self.seed + size):
            with bar(f"Playing {len(seeds):,} episodes", len(seeds) * len(self.agents)) as advance:
                for rows in self.taker.rounds(seeds, len(count.sample), advance):
                    count.sample += map(self._outcomes, rows)
                    if count.planned:
                        self.keep()
        return rows

    def _outcomes(self, row: tuple[Played, ...]) -> tuple[Outcome, ...]:
        """Keeps the starts of the first episodes, and of the first failures after them."""
        for policy, (outcome, _, states, *_) in enumerate(row):
            most = most_starts(self.agents[policy])
            has_room = len(self.starts) < 2 * most * len(row)
            if states and (outcome.seed < self.seed + most or (outcome.failed and has_room)):
                self.starts[policy, outcome.seed] = states[0]
        return tuple(played.outcome for played in row)

    def _tally_of_sample(self) -> Tally:
        """The sample was watched for every failure that the task might have. Now it has one."""
        count, agent = self.count, self.agents[0]
        candidates = candidate_failures(agent, self.settings)
        failure: Failure | None = candidates[0]
        if not self.settings.fail:
            failure = own_failure(agent.interface, count.census.keys)
            kept = [index for index, each in enumerate(candidates) if each == failure]
            count.sample = [
                tuple(o._replace(events=tuple(o.events[i] for i in kept)) for o in outcomes)
                for outcomes in count.sample
            ]
            self.taker.observers = observers_for(self.agents, [failure])
        policies = [PolicyTally() for _ in self.agents]
        tally = Tally(failure=failure, policies=policies, episodes=len(count.sample))
        for outcomes in count.sample:
            tally.add(outcomes)
        return tally

    def _consider_screening(self) -> None:
        count, observers = self.count, self.taker.observers
        wanted = self.settings.episodes or SCREENED.episodes(count.length)
        if (
            self.settings.simulate
            and len(count.sample) == SAMPLE
            and wanted > max(SAMPLE, count.effort.episodes(count.length))
            and all(map(screening.can_screen, self.agents, observers))
        ):
            samples = list(
                zip(self.agents, observers, zip(*count.sample, strict=True), strict=True)
            )
            count.screened = all(list(self.taker.workers(screening.is_worth_screening, samples)))
            count.planned = wanted if count.screened else count.planned

    def _play(self, tally: Tally, seeds: range, advance: Advance) -> None:
        for rows in self.taker.rounds(
            seeds, tally.episodes, lambda n: advance(n / len(self.agents))
        ):
            for row in rows:
                tally.add(self._outcomes(row))
            tally.episodes += len(rows)
            self.keep()

    def _screen(self, tally: Tally, seeds: range, advance: Advance) -> None:
        """A task's seeds are counted only once all its suspects have been played for real."""
        work = partial(screening.suspects, self.agents, self.taker.observers)
        for start in range(0, len(seeds), SCREENED_PER_ROUND):
            tasks = chunks(seeds[start : start + SCREENED_PER_ROUND], SCREENED_PER_TASK)
            for task, suspects in zip(tasks, list(self.taker.workers(work, tasks)), strict=True):
                rows = [row for rows in self.taker.rounds(suspects, len(task)) for row in rows]
                if len(rows) < len(suspects):
                    return
                for row in rows:
                    tally.add(self._outcomes(row), picked=True)
                tally.episodes += len(task)
                self.count.confirmed += len(rows)
                advance(len(task))
                self.keep()
