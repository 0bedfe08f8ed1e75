"""Playing many episodes on workers, within a budget of steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.compiled.batched import has_dynamics
from protox_ray.envs.interface import Interface
from protox_ray.progress import Advance, ignore
from protox_ray.rollouts.episodes import Episode, Trace, play, returns_of, trace_of
from protox_ray.workers import Map, WorkerLostError, chunks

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
class Batch:
    """The episodes that one worker plays in one go."""

    policy: int
    seeds: Sequence[int]

    def __str__(self) -> str:
        plural = "s" * (len(self.seeds) > 1)
        return f"the episode{plural} with seed{plural} {', '.join(map(str, self.seeds))}"


@dataclass(frozen=True)
class Runner:
    """The real environment, spread over workers.

    Attributes:
        player: Plays a batch. Any other than `play` is a faster way to the same episodes.
        least_tasks: Batches are made smaller where there would be fewer than this.
    """

    interface: Interface
    map: Map
    budget: StepBudget
    player: Callable[..., list[Episode]] = play
    least_tasks: int = 1

    @property
    def steps(self) -> int:
        return self.budget.spent

    def on(self, workers: Map) -> "Runner":
        """The same environment and budget, on other workers."""
        return replace(self, map=workers)

    def play(
        self,
        policies: Sequence[Policy | None],
        seeds: Sequence[int],
        *,
        traced: bool = False,
        labeller: Policy | None = None,
        advance: Advance = ignore,
    ) -> list[list[Episode]]:
        """Each policy's episode for each seed."""
        size, width = _batching(self.interface)
        options = {"width": width, "traced": traced, "labeller": labeller}
        work = partial(_play_batch, partial(self.player, self.interface, **options), policies)
        played: list[list[Episode]] = [[] for _ in policies]
        waiting = [(index, seed) for index in range(len(policies)) for seed in seeds]
        while waiting:
            count = self.budget.affords(self.interface.horizon, len(waiting))
            if count < 1:
                raise OutOfStepsError
            batches = _batches(waiting[:count], min(size, ceil(count / self.least_tasks)))
            for batch, episodes in zip(batches, self._run(work, batches), strict=True):
                self.budget.spent += sum(episode.steps for episode in episodes)
                played[batch.policy] += episodes
                advance(len(episodes))
            waiting = waiting[count:]
        return played

    def _run(
        self, work: Callable[[Batch], list[Episode]], batches: Sequence[Batch]
    ) -> Iterator[list[Episode]]:
        try:
            yield from self.map(work, batches)
        except WorkerLostError as error:
            lost = error.task
            if isinstance(lost, Batch) and len(lost.seeds) > 1:  # play them apart, to name the one
                list(self.map(work, [Batch(lost.policy, [seed]) for seed in lost.seeds]))
            raise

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


def _batching(interface: Interface) -> tuple[int, int]:
    """How many episodes go to a worker at once, and how many of those it plays side by side."""
    if has_dynamics(interface):
        return CLOSED_FORM_EPISODES_PER_TASK, CLOSED_FORM_EPISODES_PER_TASK
    if interface.task:
        return EPISODES_PER_TASK, EPISODES_PER_TASK
    # A simulator that we don't know may allow only one copy in a process.
    return EPISODES_PER_TASK if interface.original.features else PIXEL_EPISODES_PER_TASK, 1


def _batches(episodes: Sequence[tuple[int, int]], size: int) -> list[Batch]:
    seeds: dict[int, list[int]] = {}
    for policy, seed in episodes:
        seeds.setdefault(policy, []).append(seed)
    return [Batch(policy, chunk) for policy in seeds for chunk in chunks(seeds[policy], size)]


def _play_batch(
    player: Callable[..., list[Episode]], policies: Sequence[Policy | None], batch: Batch
) -> list[Episode]:
    return player(policies[batch.policy], batch.seeds)
