"""Playing in changed worlds. The episodes so far are all the state that a stress test has."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from protox_ray.agents.policy import Agent, Policy
from protox_ray.audits.limits.axes import Axis, Size, with_arguments
from protox_ray.audits.limits.breaking import Breaking
from protox_ray.audits.limits.features import Group, Survey
from protox_ray.audits.outcomes import Observer, Outcome, Played
from protox_ray.envs.actions import Quantities
from protox_ray.envs.batches.starting import grouped
from protox_ray.envs.findings import Findings
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance, ignore
from protox_ray.requirements.conditions import SeenWords
from protox_ray.rollouts import changes
from protox_ray.rollouts.runner import OutOfStepsError, batching
from protox_ray.workers import Map

# The first episodes of unchanged play show what the features are like, by so many of their steps.
SURVEYED_EPISODES, SURVEYED_STEPS = 20, 1000

Sizes = tuple[tuple[str, Size], ...]


class World(NamedTuple):
    """Who plays, and what is changed. `arguments` are the environment's, and `sizes` are ours."""

    policy: int
    sizes: Sizes = ()
    arguments: Sizes = ()
    frozen: Group = ()
    at_random: bool = False

    def moved(self, axis: Axis, size: Size) -> "World":
        if axis.is_argument:
            return self._replace(arguments=(*self.arguments, (axis.what, size)))
        return self._replace(sizes=(*self.sizes, (axis.what, size)))

    @property
    def references(self) -> tuple["World", "World"]:
        """Unchanged play and random play, which it is measured against."""
        return World(self.policy), World(self.policy, at_random=True)


class Sample(BaseModel):
    """A world's episodes. The `i`th reset with `seed + i`.

    Attributes:
        wanted: How many it is to have.
        error: What the policy or the environment raised there, which counts as breaking.
    """

    world: World
    wanted: int = 0
    outcomes: list[Outcome] = []
    error: str | None = None


class StressProgress(BaseModel):
    """All that a stress test has found so far. Each dict is by policy.

    Attributes:
        leads: Its mean return less that of random play, once it is shown to have limits.
        unfit: Or else why it has none.
        seen, keys: What the infos had, for `Condition.check_seen`.
    """

    steps: int = 0
    samples: list[Sample] = []
    surveys: dict[int, Survey] = {}
    leads: dict[int, float] = {}
    unfit: dict[int, str] = {}
    seen: SeenWords = set()
    keys: set[str] = set()


class _Task(NamedTuple):
    world: World
    seeds: Sequence[int]

    def __str__(self) -> str:
        changed = ", ".join(f"{k}={v}" for k, v in (*self.world.sizes, *self.world.arguments))
        return f"the episodes with seeds {self.seeds[0]} to {self.seeds[-1]} ({changed or 'usual'})"


@dataclass
class Worlds:
    """Makes any world. It is sent to the workers."""

    agents: Sequence[Agent]
    breakings: Sequence[Breaking]
    surveys: Mapping[int, Survey]
    _unseeded: dict[tuple[int, Sizes], Interface] = field(default_factory=dict)

    def agent_in(self, world: World) -> Agent:
        agent, interface = self.agents[world.policy], self._interface(world)
        made = list(self._changes(world, interface))
        policy = changes.Changed(agent.policy, interface, made) if made else agent.policy
        return replace(agent, policy=policy, interface=interface)

    def play(self, task: _Task) -> list[Played] | str:
        """The episodes, or the message of an error that a change has caused."""
        world, agent = task.world, self.agent_in(task.world)
        observer = Observer(agent.interface, self.breakings[world.policy].events)
        policy: Policy | None = None if world.at_random else agent.policy
        kept = range(0 if world.at_random or world.policy in self.surveys else SURVEYED_STEPS)
        try:
            return observer.play(policy, task.seeds, kept=kept)
        except ProtoxError as error:
            if world in world.references:
                raise
            return str(error)

    def _interface(self, world: World) -> Interface:
        usual, key = self.agents[world.policy].interface, (world.policy, world.arguments)
        if not world.arguments:
            return usual
        found = Findings(usual.follows_seed, usual.findings.side_by_side, trial_steps=0)
        spec = with_arguments(usual.spec, world.arguments)
        changed = replace(usual, spec=spec, task=None, findings=found)
        # A new copy of an environment that doesn't follow its seed may repeat its episodes.
        return changed if usual.follows_seed else self._unseeded.setdefault(key, changed)

    def _changes(self, world: World, interface: Interface) -> Iterator[changes.Change]:
        for what, size in world.sizes:
            if what == "action_scale":
                assert isinstance(interface.actions, Quantities)
                yield changes.ActionScale(size, interface.actions.bounds())
            elif what in ("noise", "bias"):
                kind = changes.Noise if what == "noise" else changes.Bias
                yield kind(size, np.array(self.surveys[world.policy].units))
            else:
                yield (changes.Delay if what == "delay" else changes.Dropout)(size)
        if columns := list(world.frozen):
            usual = np.array(self.surveys[world.policy].usual)
            yield changes.Frozen(np.where(np.isin(np.arange(len(usual)), columns), usual, np.nan))


@dataclass
class Trials:
    """Plays what is asked for, within `limit` steps.

    Attributes:
        keep: Called whenever the progress is fit to be stored.
        visited: For each policy, the states of its episodes before its survey.
    """

    worlds: Worlds
    seed: int
    limit: int
    workers: Map
    progress: StressProgress
    keep: Callable[[], None]
    advance: Advance = ignore
    visited: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._samples = {sample.world: sample for sample in self.progress.samples}

    def __getitem__(self, world: World) -> Sample:
        return self._samples.get(world) or Sample(world=world)

    def play(self, wanted: Mapping[World, int]) -> None:
        """Bring each world and its references up to so many episodes, with any that are owed."""
        for world, count in wanted.items():
            for each in (*world.references, world):
                if each not in self._samples:
                    self._samples[each] = Sample(world=each)
                    self.progress.samples.append(self._samples[each])
                self._samples[each].wanted = max(self._samples[each].wanted, count)
        while tasks := self._affordable():
            for task, played in zip(tasks, self.workers(self.worlds.play, tasks), strict=True):
                self._add(task, played)

    def _affordable(self) -> list[_Task]:
        """The owed episodes that fit even if each runs to its horizon. Earlier seeds go first."""
        samples = [sample for sample in self.progress.samples if not sample.error]
        owed = [(i, sample.world) for sample in samples for i in self._owed(sample)]
        horizon = max(agent.interface.horizon for agent in self.worlds.agents)
        if owed and self.limit - self.progress.steps < horizon:
            raise OutOfStepsError
        seeds: dict[World, list[int]] = {}
        owed.sort(key=lambda pair: pair[0])
        for index, world in owed[: (self.limit - self.progress.steps) // horizon]:
            seeds.setdefault(world, []).append(self.seed + index)
        return [task for world in seeds for task in self._tasks(world, seeds[world])]

    @staticmethod
    def _owed(sample: Sample) -> range:
        return range(len(sample.outcomes), sample.wanted)

    def _tasks(self, world: World, seeds: Sequence[int]) -> Iterator[_Task]:
        agent = self.worlds.agents[world.policy]
        size, _ = batching(agent.interface)
        return map(partial(_Task, world), grouped(agent.interface, seeds, size))

    def _add(self, task: _Task, played: list[Played] | str) -> None:
        progress, sample = self.progress, self._samples[task.world]
        if isinstance(played, str):  # its steps are unknown, so the most are counted
            steps = len(task.seeds) * self.worlds.agents[task.world.policy].interface.horizon
            sample.error, played = sample.error or played, []
        else:
            steps = sum(episode.outcome.steps for episode in played)
        for episode in played if not sample.error else ():
            sample.outcomes.append(episode.outcome)
            progress.seen |= episode.seen
            progress.keys |= episode.keys
            if episode.states:
                states = np.array(list(episode.states.values()))
                self.visited.setdefault(task.world.policy, []).append(states)
        progress.steps += steps
        self.advance(steps)
        if len(progress.surveys) == len(self.worlds.agents):
            self.keep()
