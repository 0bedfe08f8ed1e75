"""A whole stress test: unchanged play, each change and group of features, and then combinations."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations
from operator import or_
from typing import NamedTuple

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.audits.limits.axes import Axis, Side, Size, standard_axes
from protox_ray.audits.limits.breaking import Breaking, returns
from protox_ray.audits.limits.features import survey
from protox_ray.audits.limits.search import PROBE, Judge, Ladder, Wanted
from protox_ray.audits.limits.trials import SURVEYED_EPISODES, StressProgress, Trials, World, Worlds
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.rollouts.runner import OutOfStepsError
from protox_ray.rollouts.trial import workers_for
from protox_ray.workers import Map

# For the estimate: what a limit and a group take, in units of the most episodes at one size.
LIMIT_COST, GROUP_COST = 2.5, 0.5
# Groups are ranked by their returns, so each has at least these episodes.
GROUP_EPISODES = 10
# The pairs that look worst get a search, along these shares of what each change alone may be.
PAIRS_SEARCHED, SHARES = 3, np.arange(1, 11) / 10
# Of the limit on steps, at most this is kept back for the replays.
REPLAYS_SHARE = 0.05


class Reach(NamedTuple):
    """The sizes on one side of a change, outwards, as far as the policy stands them."""

    axis: Axis
    sizes: tuple[Size, ...]

    def at(self, share: float) -> Size:
        """The first size that is at least this share of the way."""
        way = abs(np.array(self.sizes) - self.axis.nominal)
        return self.sizes[int(np.argmax(way >= share * way[-1]))]


@dataclass(frozen=True)
class Subject:
    """One policy's searches."""

    policy: int
    judge: Judge
    axes: Sequence[Axis]
    groups: Sequence[World]

    def ladder(self, axis: Axis, side: Side) -> Ladder:
        rungs = [World(self.policy).moved(axis, size) for size in axis.sides[side]]
        return Ladder(self.judge, rungs, axis.whole)

    def wanted_alone(self) -> Iterator[Wanted]:
        yield from (self.ladder(axis, side).wanted() for axis in self.axes for side in axis.sides)
        for world in self.groups:
            is_new = self.judge.count(world) < GROUP_EPISODES and not self.judge.trials[world].error
            yield {world: GROUP_EPISODES} if is_new else self.judge.wanted(world)

    def wanted_together(self) -> Iterator[Wanted]:
        ends = (ladder.rungs[-1] for ladder in self.pairs())
        if unseen := {world: PROBE for world in ends if self.judge.verdict(world) is None}:
            yield unseen
        else:
            yield from (ladder.wanted(stands_too=False) for ladder in self.combinations())

    def reaches(self) -> list[Reach]:
        stood = (
            Reach(axis, sizes[: self.ladder(axis, side).bracket().stands + 1])
            for axis in self.axes
            for side, sizes in axis.sides.items()
        )
        return [reach for reach in stood if reach.sizes]

    def pairs(self) -> list[Ladder]:
        both = combinations(self.reaches(), 2)
        return [self._together(pair) for pair in both if pair[0].axis != pair[1].axis]

    def combinations(self) -> list[Ladder]:
        """The pairs that look worst. Until one of them is shown to break it, all at once too."""
        pairs = sorted(self.pairs(), key=lambda ladder: self._first_margin(ladder.rungs[-1]))
        chosen = pairs[:PAIRS_SEARCHED]
        if any(
            each.bracket().breaks is not None or each.wanted(stands_too=False) for each in chosen
        ):
            return chosen
        one_side = {reach.axis: reach for reach in self.reaches()}
        return chosen + [self._together(list(one_side.values()))] * (len(one_side) > 2)

    def _first_margin(self, world: World) -> float:
        """By the first look alone, so that the choice of pairs stays as they are played more."""
        verdict = self.judge.verdict(world, repeated_to=PROBE)
        return verdict.margin if verdict else np.inf

    def _together(self, reaches: Sequence[Reach]) -> Ladder:
        def world_at(share: float) -> World:
            return reduce(lambda w, r: w.moved(r.axis, r.at(share)), reaches, World(self.policy))

        return Ladder(self.judge, list(dict.fromkeys(map(world_at, SHARES))))


class StressTest:
    """Tests `agents[0]`, and any other beside it, or goes on doing so.

    Attributes:
        ran_out: Whether the steps did.
    """

    def __init__(
        self,
        agents: Sequence[Agent],
        breakings: Sequence[Breaking],
        arguments: Sequence[Axis],
        seed: int,
        limit: int,
    ) -> None:
        self.agents = [replace(agent, interface=agent.interface.under(limit)) for agent in agents]
        self.breakings, self.arguments, self.seed, self.limit = breakings, arguments, seed, limit
        self.ran_out = False

    def run(
        self,
        workers: Map,
        progress: StressProgress,
        keep: Callable[[StressProgress], None],
        is_sure: bool,
    ) -> None:
        """`is_sure` says whether `progress` is known to be of these very agents."""
        pool, share = workers, self.limit // len(self.agents)
        for agent in self.agents:
            workers = workers_for(agent.interface, pool, agent.policy, share)
        if progress.samples and not self._can_resume(progress, workers, is_sure):
            progress = StressProgress()
        if not progress.samples:
            progress.steps = sum(a.interface.findings.trial_steps or 0 for a in self.agents)
        worlds = Worlds(self.agents, self.breakings, progress.surveys)
        limit = int((1 - REPLAYS_SHARE) * self.limit)
        self.trials = Trials(worlds, self.seed, limit, workers, progress, partial(keep, progress))
        self.ran_out = True
        with suppress(OutOfStepsError):
            self._search()
            self.ran_out = False

    def subjects(self) -> list[Subject]:
        """The policies that have limits."""
        progress, found = self.trials.progress, []
        for policy, lead in sorted(progress.leads.items()):
            own, interface = progress.surveys[policy], self.agents[policy].interface
            axes = [*standard_axes(interface, any(own.units)), *self.arguments]
            groups = [World(policy, frozen=group) for group in own.groups]
            found.append(Subject(policy, self.judge(policy, lead), axes, groups))
        return found

    def judge(self, policy: int, lead: float) -> Judge:
        return Judge(self.trials, self.breakings[policy], lead)

    def _can_resume(self, progress: StressProgress, workers: Map, is_sure: bool) -> bool:
        """A function may have read other weights this time, so it must play as it did."""
        can = all(agent.interface.follows_seed for agent in self.agents)
        if can and not is_sure:
            worlds = Worlds(self.agents, self.breakings, progress.surveys)
            again = Trials(worlds, self.seed, self.limit, workers, StressProgress(), lambda: None)
            again.play({World(policy): SURVEYED_EPISODES for policy in progress.surveys})
            before = {sample.world: sample.outcomes for sample in progress.samples}
            can = all(
                s.outcomes == before[s.world][:SURVEYED_EPISODES] for s in again.progress.samples
            )
        log.info("Going on after the episodes already played." if can else "Starting over.")
        return can

    def _search(self) -> None:
        trials, started = self.trials, time.monotonic()
        pace = None
        if not trials.progress.surveys:
            self._survey()
            pace = (time.monotonic() - started) / trials.progress.steps
        steps = self._estimate()
        seconds = f", and {steps * pace:,.0f} s at the pace so far" if pace else ""
        log.info(
            "This takes about %s steps%s. The limit is %s.",
            f"{steps:,}",
            seconds,
            f"{self.limit:,}",
        )
        with bar("Searching for limits", steps) as trials.advance:
            trials.advance(trials.progress.steps)
            trials.play({})
            self._settle(lambda: map(self._wanted_unchanged, range(len(self.agents))))
            self._settle(lambda: (w for s in self.subjects() for w in s.wanted_alone()))
            self._settle(lambda: (w for s in self.subjects() for w in s.wanted_together()))

    def _settle(self, searches: Callable[[], Iterator[Wanted]]) -> None:
        """All searches take their turns together, which fills the workers and shares the steps."""
        while wanted := reduce(or_, searches(), Wanted()):
            self.trials.play(wanted)

    def _survey(self) -> None:
        trials, first = self.trials, self.agents[0].interface
        with suppress(OutOfStepsError):
            trials.play({World(policy): SURVEYED_EPISODES for policy in range(len(self.agents))})
        if not all(sample.outcomes for sample in trials.progress.samples):
            raise ProtoxError(
                f"{self.limit:,} steps are too few even for an episode of unchanged play and one "
                f"of random play, which may each take {first.horizon:,}. Raise --max-env-steps, "
                "or set --env-arg max_episode_steps=N."
            )
        surveys = trials.progress.surveys
        for policy, agent in enumerate(self.agents):
            # Two policies that read the same features meet the same changes.
            is_shared = policy and first.features and agent.interface.inputs == first.inputs
            visited = trials.visited.pop(policy, [])
            surveys[policy] = surveys[0] if is_shared else survey(agent.interface, visited)
        trials.keep()

    def _estimate(self) -> int:
        steps = 0.0
        for policy, own in self.trials.progress.surveys.items():
            axes = [*standard_axes(self.agents[policy].interface, any(own.units)), *self.arguments]
            sides = sum(len(axis.sides) for axis in axes)
            looks = 1 + LIMIT_COST * sides + GROUP_COST * len(own.groups) + PAIRS_SEARCHED / 2
            episodes = looks * self.breakings[policy].most_episodes + PROBE * sides**2 / 2
            steps += episodes * np.mean([o.steps for o in self.trials[World(policy)].outcomes])
        return min(int(float(f"{steps:.2g}")), self.limit)

    def _wanted_unchanged(self, policy: int) -> Wanted:
        """Settles whether it has limits at all: it must beat random play, and keep the rules."""
        progress, breaking, world = self.trials.progress, self.breakings[policy], World(policy)
        if policy in progress.leads or policy in progress.unfit:
            return {}
        usual, random = (self.trials[each].outcomes for each in world.references)
        lead = float(returns(usual).mean() - returns(random).mean())
        rules = replace(breaking, fail=())
        status = rules.verdict(usual, usual, random, lead).status if rules.rules else "held"
        faults = {
            "breaks_rules": status == "broken",
            "always_fails": not breaking.ever_succeeds(usual),
            "no_better_than_random": not breaking.beats(usual, random),
            "rules_undecided": status == "undecided",
        }
        if not any(faults.values()):
            progress.leads[policy] = lead
        elif status == "broken" or len(usual) >= breaking.most_episodes:
            progress.unfit[policy] = next(fault for fault, found in faults.items() if found)
        else:
            return {world: min(2 * len(usual), breaking.most_episodes)}
        return {}
