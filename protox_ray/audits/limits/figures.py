"""A stress test as `result.json` has it, under `stress`."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from protox_ray.audits.limits.axes import Axis, Side, Size
from protox_ray.audits.limits.breaking import TOLERATED, Status, returns
from protox_ray.audits.limits.search import Judge
from protox_ray.audits.limits.stress import StressTest, Subject
from protox_ray.audits.limits.trials import World
from protox_ray.formats import Record
from protox_ray.intervals import ci95


class WorldFigures(Record):
    """The episodes in one world.

    Attributes:
        failures: Those that met `fail` or broke a rule, where there are any to meet or break.
        error: What the policy or the environment raised, which counts as breaking.
    """

    status: Status
    episodes: int
    steps: int
    return_mean: float | None
    return_ci95: float | None
    failures: int | None = None
    error: str | None = None


class Point(WorldFigures):
    size: Size


class Interval(Record):
    """The limit on one side lies between a size that it was shown to stand and one that breaks it.

    Attributes:
        status: `held` if it stands all sizes to `end`, and `undecided` if none was shown to break.
    """

    status: Status
    stands: Size
    breaks: Size | None
    end: Size


class Limit(Record):
    """`low` and `high` are None only where it stands the whole side, or there is no such side."""

    what: str
    is_argument: bool
    whole: bool
    nominal: Size
    curve: list[Point]
    low: Size | None = None
    high: Size | None = None
    low_interval: Interval | None = None
    high_interval: Interval | None = None

    @property
    def intervals(self) -> dict[Side, Interval]:
        both: dict[Side, Interval | None] = {"low": self.low_interval, "high": self.high_interval}
        return {side: interval for side, interval in both.items() if interval}


class Need(WorldFigures):
    """With these features frozen. The policy needs them if that has `broken` it."""

    features: list[str]


class ChangeSize(Record):
    what: str
    is_argument: bool
    size: Size


class Combination(WorldFigures):
    """Changes that break it together, each of a size that it stands alone."""

    changes: list[ChangeSize]


class PolicyLimits(Record):
    """One policy's.

    Attributes:
        mark: The mean return under which it is broken, unless the user's terms define that.
        no_limits: Why none were sought.
        combinations_tried: How many had at least a first look.
    """

    return_mean: float
    return_ci95: float | None
    episodes: int
    failures: int | None
    random_return: float
    mark: float | None
    sees_pictures: bool
    no_limits: (
        Literal[
            "no_better_than_random", "always_fails", "breaks_rules", "rules_undecided", "no_steps"
        ]
        | None
    )
    limits: list[Limit] = []
    needs: list[Need] = []
    combination: Combination | None = None
    combinations_tried: int = 0


class StressFigures(PolicyLimits):
    """The section `stress`.

    Attributes:
        most_episodes: At one size of a change.
        cut: How many of all the episodes we cut, because nothing ended them.
        same_changes: Whether the two policies read the same features, and so met the same changes.
    """

    fail: list[str]
    require: list[str]
    most_episodes: int
    env_steps: int
    ran_out: bool
    cut: int
    sampled_episodes: int
    distinct_episodes: int
    against: PolicyLimits | None = None
    same_changes: bool = True


def figures_of(test: StressTest) -> StressFigures:
    progress, breaking = test.trials.progress, test.breakings[0]
    first, *others = (_policy(test, policy) for policy in range(len(test.agents)))
    usual = test.trials[World(0)].outcomes
    return StressFigures(
        **first,
        fail=[condition.text for condition in breaking.fail],
        require=[rule.text for rule in breaking.rules],
        most_episodes=breaking.most_episodes,
        env_steps=progress.steps,
        ran_out=test.ran_out,
        cut=sum(o.ending == "cut" for sample in progress.samples for o in sample.outcomes),
        sampled_episodes=len(usual),
        distinct_episodes=len({outcome.identity for outcome in usual}),
        against=PolicyLimits(**others[0]) if others else None,
        same_changes=len({agent.interface.inputs for agent in test.agents}) == 1,
    )


def _policy(test: StressTest, policy: int) -> dict[str, Any]:
    breaking, features = test.breakings[policy], test.agents[policy].interface.features
    usual, random = (test.trials[each].outcomes for each in World(policy).references)
    earned, by_chance = returns(usual).mean(), returns(random).mean()
    figures: dict[str, Any] = {
        "return_mean": earned,
        "return_ci95": ci95(returns(usual)),
        "episodes": len(usual),
        "failures": None if breaking.is_by_return else int(breaking.at_fault(usual).sum()),
        "random_return": by_chance,
        "mark": earned - TOLERATED * (earned - by_chance) if breaking.is_by_return else None,
        "sees_pictures": features is None,
    }
    subject = next((each for each in test.subjects() if each.policy == policy), None)
    if subject is None:
        return figures | {"no_limits": test.trials.progress.unfit.get(policy, "no_steps")}
    names, judge = [feature.name for feature in features or ()], subject.judge
    needs = [
        Need(**_measured(judge, world), features=[names[column] for column in world.frozen])
        for world in subject.groups
        if judge.verdict(world)
    ]
    mildest = mildest_combination(subject)
    return figures | {
        "no_limits": None,
        "limits": [_limit(subject, axis) for axis in subject.axes],
        "needs": sorted(needs, key=lambda n: -np.inf if n.return_mean is None else n.return_mean),
        "combination": mildest
        and Combination(**_measured(judge, mildest), changes=_parts(mildest)),
        "combinations_tried": sum(bool(judge.verdict(p.rungs[-1])) for p in subject.pairs()),
    }


def mildest_combination(subject: Subject) -> World | None:
    """Of those shown to break it, the one that is the least far along its ladder."""
    found = [
        ((breaks + 1) / len(ladder.rungs), ladder.rungs[breaks])
        for ladder in subject.combinations()
        if (breaks := ladder.bracket().breaks) is not None
    ]
    return min(found)[1] if found else None


def _parts(world: World) -> list[ChangeSize]:
    return [
        ChangeSize(what=what, size=size, is_argument=sizes is world.arguments)
        for sizes in (world.sizes, world.arguments)
        for what, size in sizes
    ]


def _measured(judge: Judge, world: World) -> dict[str, Any]:
    sample, breaking = judge.trials[world], judge.breaking
    outcomes = [] if sample.error else sample.outcomes
    return {
        "status": judge.status(world),
        "episodes": len(outcomes),
        "steps": sum(outcome.steps for outcome in outcomes),
        "return_mean": returns(outcomes).mean() if outcomes else None,
        "return_ci95": ci95(returns(outcomes)),
        "failures": None if breaking.is_by_return else int(breaking.at_fault(outcomes).sum()),
        "error": sample.error,
    }


def _limit(subject: Subject, axis: Axis) -> Limit:
    judge, unchanged = subject.judge, World(subject.policy)
    curve = [Point(**_measured(judge, unchanged) | {"status": "held"}, size=axis.nominal)]
    for size in (*axis.low, *axis.high):
        if judge.verdict(world := unchanged.moved(axis, size)):
            curve.append(Point(**_measured(judge, world), size=size))
    return Limit(
        what=axis.what,
        is_argument=axis.is_argument,
        whole=axis.whole,
        nominal=axis.nominal,
        curve=sorted(curve, key=lambda point: point.size),
        **{key: value for side in axis.sides for key, value in _side(subject, axis, side)},
    )


def _side(subject: Subject, axis: Axis, side: Side) -> Iterator[tuple[str, Any]]:
    """A limit that no size was shown to pass is put at the last size that was shown to hold."""
    ladder, sizes = subject.ladder(axis, side), (*axis.sides[side], axis.nominal)
    stands, _, bad, breaks = ladder.bracket()
    status: Status = "held" if stands == len(ladder.rungs) - 1 else "undecided"
    limit = None if status == "held" else sizes[stands]
    if bad is not None and breaks is not None:
        worlds = (*ladder.rungs, World(subject.policy))
        between = {sizes[place]: worlds[place] for place in range(stands, breaks + 1)}
        crossing = None if axis.whole else _crossing(subject.judge, between)
        status, limit = "broken", sizes[bad] if crossing is None else crossing
    past = None if breaks is None else sizes[breaks]
    interval = Interval(status=status, stands=sizes[stands], breaks=past, end=sizes[-2])
    yield side, limit
    yield f"{side}_interval", interval


def _crossing(judge: Judge, worlds: dict[Size, World]) -> float | None:
    """Where a line through the margins at these sizes meets 0, if that is between them."""
    tried = [
        (size, v.margin, judge.count(w)) for size, w in worlds.items() if (v := judge.verdict(w))
    ]
    sizes, margins, episodes = np.transpose(tried)
    slope, offset = np.polyfit(sizes - sizes[0], margins, 1, w=np.sqrt(episodes + 1))
    if not (slope and offset > 0 > offset + slope * (sizes[-1] - sizes[0])):
        return None
    return float(round(sizes[0] - offset / slope, 1 - int(np.floor(np.log10(np.ptp(sizes))))))
