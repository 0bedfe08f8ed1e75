"""Playing many episodes on workers, within a budget of steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Self

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.agents.trained_range import UNFAMILIAR, range_caution
from protox_ray.envs.batches.starting import grouped
from protox_ray.envs.interface import Interface
from protox_ray.progress import Advance, ignore
from protox_ray.rollouts.episodes import Episode, Reader, Trace, play, returns_of, trace_of
from protox_ray.rollouts.trial import workers_for
from protox_ray.workers import Map, WorkerLostError

# A network's output varies in its last digits with its batch, so batches are fixed by these
# constants and never by the number of workers.
EPISODES_PER_TASK = 10
PIXEL_EPISODES_PER_TASK = 1
CLOSED_FORM_EPISODES_PER_TASK = 100  # their steps cost far less than a call of the network


class OutOfStepsError(Exception):
    """The next episode could take more steps than the budget has left."""


@dataclass
class StepBudget:
    """Counts steps in the real environment, and holds them under `limit`."""

    limit: int | None = None
    spent: int = 0

    def affords(self, horizon: int, wanted: int) -> int:
        """How many of `wanted` episodes can start, were each to run to the horizon."""
        return wanted if self.limit is None else min(wanted, (self.limit - self.spent) // horizon)


@dataclass(frozen=True)
class SeedChunk:
    """The episodes that one worker plays in one go."""

    policy: int
    seeds: Sequence[int]

    def __str__(self) -> str:
        if len(self.seeds) > EPISODES_PER_TASK:
            return f"the {len(self.seeds)} episodes with seeds {self.seeds[0]} to {self.seeds[-1]}"
        plural = "s" * (len(self.seeds) > 1)
        return f"the episode{plural} with seed{plural} {', '.join(map(str, self.seeds))}"


@dataclass(frozen=True)
class Runner:
    """The real environment, spread over workers.

    Attributes:
        player: Plays a chunk. Any other than `play` is a faster way to the same episodes.
        least_tasks: Chunks are made smaller where there would be fewer than this.
    """

    interface: Interface
    map: Map
    budget: StepBudget
    player: Callable[..., list[Episode]] = play
    least_tasks: int = 1

    @property
    def steps(self) -> int:
        return self.budget.spent

    def cutting_at(self, steps: int) -> Self:
        return replace(self, interface=self.interface.cut_at(steps))

    def play(
        self,
        policies: Sequence[Policy | None],
        seeds: Sequence[int],
        *,
        traced: bool = False,
        labeller: Policy | None = None,
        reader: Callable[[int], Reader] | None = None,
        advance: Advance = ignore,
    ) -> list[list[Episode]]:
        """Each policy's episode for each seed."""
        workers = self._workers(next(iter(policies), None))
        size, width = batching(self.interface)
        options = {"width": width, "traced": traced, "labeller": labeller, "reader": reader}
        work = partial(_play_chunk, partial(self.player, self.interface, **options), policies)
        played: list[list[Episode]] = [[] for _ in policies]
        # Sorting brings together the seeds of each batch of a vector environment.
        order = np.argsort(seeds, kind="stable") if self.interface.seeds_whole_batch else None
        ordered = seeds if order is None else [seeds[place] for place in order.tolist()]
        waiting = [(index, seed) for index in range(len(policies)) for seed in ordered]
        while waiting:
            count = self.budget.affords(self.interface.horizon, len(waiting))
            if count < 1:
                raise OutOfStepsError
            share = max(ceil(count / self.least_tasks), self.interface.copies)
            tasks = _chunks(self.interface, waiting[:count], min(size, share))
            for chunk, episodes in zip(tasks, _run(workers, work, tasks), strict=True):
                self.budget.spent += sum(episode.steps for episode in episodes)
                played[chunk.policy] += episodes
                advance(len(episodes))
            waiting = waiting[count:]
        if any(episode.ending == "cut" for episodes in played for episode in episodes):
            self.interface.note_cut()
        for episodes in played:
            self._note_unfamiliar(episodes)
        if order is not None:
            return [[episodes[place] for place in order.argsort().tolist()] for episodes in played]
        return played

    def _note_unfamiliar(self, episodes: Sequence[Episode]) -> None:
        """Once is enough, though later episodes might name other features."""
        findings, features = self.interface.findings, self.interface.original.features or ()
        caution = range_caution([episode.unfamiliar for episode in episodes], features)
        if caution and not any(said.startswith(UNFAMILIAR) for said in findings.cautions):
            findings.caution(caution)

    def _workers(self, policy: Policy | None) -> Map:
        """The environment's trial is paid for by whoever plays first."""
        findings, budget = self.interface.findings, self.budget
        paid = findings.trial_steps or 0
        workers = workers_for(self.interface, self.map, policy, budget.limit)
        budget.spent += (findings.trial_steps or 0) - paid
        return workers

    def returns(
        self, policies: Sequence[Policy | None], seeds: Sequence[int], advance: Advance = ignore
    ) -> np.ndarray:
        """Returns (policies, seeds)."""
        return np.array(
            [returns_of(played) for played in self.play(policies, seeds, advance=advance)]
        )

    def visits(self, policy: Policy, seeds: Sequence[int], labeller: Policy | None = None) -> Trace:
        """The states that a policy meets."""
        return self.returns_and_visits(policy, seeds, labeller)[1]

    def returns_and_visits(
        self, policy: Policy, seeds: Sequence[int], labeller: Policy | None = None
    ) -> tuple[np.ndarray, Trace]:
        """The return for each seed, with the `visits`."""
        (played,) = self.play([policy], seeds, traced=True, labeller=labeller)
        return returns_of(played), trace_of(played)


def _run(
    workers: Map, work: Callable[[SeedChunk], list[Episode]], tasks: Sequence[SeedChunk]
) -> Iterator[list[Episode]]:
    try:
        yield from workers(work, tasks)
    except WorkerLostError as error:
        lost = error.task
        if isinstance(lost, SeedChunk) and len(lost.seeds) > 1:  # play them apart, to name the one
            list(workers(work, [SeedChunk(lost.policy, [seed]) for seed in lost.seeds]))
        raise


def batching(interface: Interface) -> tuple[int, int]:
    """How many episodes go to a worker at once, and how many of those it plays side by side."""
    if interface.copies > 1:
        return interface.copies, interface.copies
    if interface.has_dynamics:
        return CLOSED_FORM_EPISODES_PER_TASK, CLOSED_FORM_EPISODES_PER_TASK
    if not interface.original.features:
        return PIXEL_EPISODES_PER_TASK, 1
    # A simulator may allow only one copy in a process, and a user's view may hold on to one.
    viewed = interface.view is not None and interface.view.layout is not None
    together = interface.task or (interface.findings.side_by_side and not viewed)
    return EPISODES_PER_TASK, EPISODES_PER_TASK if together else 1


def _chunks(
    interface: Interface, episodes: Sequence[tuple[int, int]], size: int
) -> list[SeedChunk]:
    seeds: dict[int, list[int]] = {}
    for policy, seed in episodes:
        seeds.setdefault(policy, []).append(seed)
    return [
        SeedChunk(policy, chunk)
        for policy in seeds
        for chunk in grouped(interface, seeds[policy], size)
    ]


def _play_chunk(
    player: Callable[..., list[Episode]], policies: Sequence[Policy | None], chunk: SeedChunk
) -> list[Episode]:
    return player(policies[chunk.policy], chunk.seeds)
