"""Here and home, and playing in them with faults undone or made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from pydantic import BaseModel

from protox_ray.agents.policy import Agent, Policy
from protox_ray.audits.diagnosis.evidence import Recording
from protox_ray.audits.diagnosis.faults import Faults, undoable
from protox_ray.audits.diagnosis.probes import PROBE_STEPS, CourseReader, Probe, course_of
from protox_ray.audits.diagnosis.responses import Course, Spread
from protox_ray.audits.diagnosis.undoing import ADAPTER, adapter_arguments, making, undoing
from protox_ray.data.logs.log import usual_name
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.findings import Findings
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.spec import Wrapper
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.changes import Changed
from protox_ray.rollouts.episodes import Episode, Reader, returns_of
from protox_ray.rollouts.runner import OutOfStepsError, Runner, StepBudget
from protox_ray.workers import Map

_OF_FEATURES = ("order", "scale", "offset", "constant")


@dataclass(frozen=True)
class AgentWorld:
    """An agent in an environment."""

    agent: Agent

    @cached_property
    def raw(self) -> Interface:
        """The environment as a wrapper meets it, before frames are stacked or a view reads them."""
        interface = self.agent.interface.original
        given = interface.spec.preprocessing
        if given.stack == 1 or interface.features is None:
            return interface
        return inspect_env(interface.spec.replace(preprocessing=given.replace(stack=1)))

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.raw.features or ()), len(self.raw.actions)

    @property
    def is_raw(self) -> bool:
        """Whether the policy reads the environment's own features, so that a change can too."""
        return self.raw is self.agent.interface

    def with_undone(self, faults: Faults) -> tuple[Interface, Policy]:
        interface, policy = self.agent.interface, self.agent.policy
        changes = undoing(faults, *self.sizes)
        if self.is_raw or not changes:
            return interface, Changed(policy, interface, changes)
        adapter = Wrapper(name=ADAPTER, args=adapter_arguments(faults, *self.sizes))
        spec = interface.spec.replace(wrappers=(*interface.spec.wrappers, adapter))
        known = interface.findings
        findings = Findings(follows_seed=known.follows_seed, trial_steps=0)
        wrapped = replace(interface, spec=spec, task=None, copies=1, findings=findings)
        return wrapped, Changed(policy, wrapped, ())

    def with_made(self, faults: Faults) -> tuple[Interface, Policy] | None:
        interface, made = self.agent.interface, (making(fault, *self.sizes) for fault in faults)
        changes = [
            change for change in made if change and (self.is_raw or change.name not in _OF_FEATURES)
        ]
        if len(changes) < len(faults):
            return None
        return interface, Changed(self.agent.policy, interface, changes)


class DiagnosisProgress(BaseModel):
    """For each play so far, its returns, or None if the environment failed, and its steps."""

    played: dict[str, tuple[list[float] | None, int]] = {}


@dataclass
class BothWorlds:
    """Plays within one budget, and never the same episodes twice.

    Attributes:
        home: Where it is an environment.
        with_arguments: Gives here, with home's values of some of the arguments.
        progress: A resumed run finds its returns here, and counts their steps as it meets them.
    """

    here: AgentWorld
    home: AgentWorld | None
    with_arguments: Callable[[Sequence[str]], AgentWorld]
    workers: Map
    budget: StepBudget
    progress: DiagnosisProgress
    keep: Callable[[DiagnosisProgress], None]
    _counted: set[str] = field(default_factory=set)
    _variants: dict[tuple[str, ...], AgentWorld] = field(default_factory=dict)

    @property
    def limit(self) -> int:
        assert self.budget.limit is not None
        return self.budget.limit

    def variant(self, faults: Faults) -> AgentWorld:
        """Here, with the arguments among the faults put back."""
        names = tuple(fault.columns[0] for fault in faults if fault.kind == "argument")
        if names and names not in self._variants:
            self._variants[names] = self.with_arguments(names)
        return self._variants.get(names, self.here)

    def undone(self, faults: Faults, seeds: Sequence[int]) -> np.ndarray | None:
        """The returns here with the faults undone. None if the environment can't stand that."""
        faults = tuple(sorted(undoable(faults)))
        world = self.variant(faults)
        # The real adapter takes several steps for each one that we count.
        repeat = 1 if world.is_raw else adapter_arguments(faults, *world.sizes).get("repeat", 1)
        if repeat > 1 and self.budget.affords(world.raw.horizon, len(seeds)) < len(seeds):
            raise OutOfStepsError
        return self._returns("here", faults, *world.with_undone(faults), seeds, repeat)

    def made(self, faults: Faults, seeds: Sequence[int]) -> np.ndarray | None:
        """The returns at home with the faults made there. None if they can't be."""
        played = self.home and self.home.with_made(faults)
        return self._returns("home", faults, *played, seeds) if played else None

    def at_random(self, seeds: Sequence[int]) -> tuple[np.ndarray, list[Course]]:
        return self._courses(self.here, self.here.raw, None, seeds)

    def as_it_is(self, world: AgentWorld, seeds: Sequence[int]) -> tuple[np.ndarray, list[Course]]:
        return self._courses(world, *world.with_undone(()), seeds)

    def probes(
        self, world: AgentWorld, spread: Spread, seeds: Sequence[int], faults: Faults = ()
    ) -> list[Course]:
        """Random actions, sent as they would be with these faults of the actions undone."""
        raw = replace(world.raw, horizon=min(PROBE_STEPS, world.raw.horizon), capped=False)
        policy = Changed(Probe(raw.actions, spread), raw, undoing(faults, *world.sizes))
        return self._courses(world, raw, policy, seeds)[1]

    def _courses(
        self, world: AgentWorld, interface: Interface, policy: Policy | None, seeds: Sequence[int]
    ) -> tuple[np.ndarray, list[Course]]:
        """They are too large to store, so a resumed run plays these again."""
        reader = partial(CourseReader, interface.actions, world.sizes[0])
        episodes = self._play(interface, policy, seeds, reader)
        return returns_of(episodes), [episode.notes for episode in episodes if episode.steps]

    def _returns(
        self,
        where: str,
        faults: Faults,
        interface: Interface,
        policy: Policy,
        seeds: Sequence[int],
        repeat: int = 1,
    ) -> np.ndarray | None:
        key, before = repr((where, faults, seeds)), self.budget.spent
        if key not in self.progress.played:
            returns = None
            try:
                returns = returns_of(self._play(interface, policy, seeds)).tolist()
            except ProtoxError:
                if not faults:
                    raise
                # A guess may give actions that it refuses. How far it got isn't known.
                horizon = interface.under(self.budget.limit).horizon
                self.budget.spent += self.budget.affords(horizon, len(seeds)) * horizon
            self.progress.played[key] = returns, repeat * (self.budget.spent - before)
            self.keep(self.progress)
        returns, steps = self.progress.played[key]
        self.budget.spent = before + steps * (key not in self._counted)
        self._counted.add(key)
        return None if returns is None else np.array(returns)

    def _play(
        self,
        interface: Interface,
        policy: Policy | None,
        seeds: Sequence[int],
        reader: Callable[[int], Reader] | None = None,
    ) -> list[Episode]:
        interface = interface.under(self.budget.limit)
        runner = Runner(interface, self.workers, self.budget)
        return runner.play([policy], seeds, reader=reader)[0]


def recording_of(data: Trajectories, world: AgentWorld) -> Recording:
    """Demonstrations as courses, or a refusal if they aren't of an environment like this one."""
    features, actions = world.sizes[0], world.raw.actions
    states = np.empty((len(data), 0)) if data.observation is None else data.observation
    taken = data.columns.get("executed_action", data.action)
    widths = features, len(world.agent.interface.original.features or ())
    if features and states.shape[1] not in widths:
        raise ProtoxError(
            f"{data.source} has {states.shape[1]} features, and {world.raw.spec.id} shows "
            f"{features}. Give --home a recording of the environment's own observations."
        )
    taken = actions.checked(taken, len(data), clip=False)
    if not data.has_episodes:
        raise ProtoxError(
            f"Nothing tells the episodes in {data.source} apart. Name the column that does, with "
            "--home-arg episode_column=NAME."
        )
    starts = np.flatnonzero(data.step == 0)
    episodes = np.split(np.arange(len(data)), starts[1:])
    if (seats := data.columns.get("seat")) is not None:  # as `CourseReader` follows a game
        episodes = [rows[seats[rows] == seats[rows[0]]] for rows in episodes]
    parts = [(states[rows], taken[rows]) for rows in episodes]
    rewards = next((v for name, v in data.columns.items() if usual_name(name) == "reward"), None)
    returns = None if rewards is None else np.add.reduceat(rewards.astype(float), starts)
    return Recording([course_of(*part, actions, features) for part in parts], returns)
