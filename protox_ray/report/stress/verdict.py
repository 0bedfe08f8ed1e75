"""A stress test in plain sentences, which the page and the terminal share."""

from collections.abc import Iterator, Sequence

from protox_ray.audits.limits.axes import Side, Size
from protox_ray.audits.limits.figures import (
    ChangeSize,
    Interval,
    Limit,
    Need,
    PolicyLimits,
    StressFigures,
)
from protox_ray.intervals import upper_bound95
from protox_ray.report.audit.verdict import of_repeats, rate
from protox_ray.report.common.wording import NAME_LENGTH, amount, count, shortened
from protox_ray.text import in_prose

STRESS_DATA = "report/stress.json"
NAMES_LISTED = 3

_NO_LIMITS = {
    "no_better_than_random": "wasn't shown to do better than random play",
    "always_fails": "fails in all or nearly all of its episodes with nothing changed",
    "breaks_rules": "breaks your rules with nothing changed",
    "rules_undecided": "wasn't shown to keep your rules with nothing changed",
    "no_steps": "had too few steps to be measured even with nothing changed",
}


def number(size: Size) -> str:
    return f"{size:,.10g}".replace("-", "−")


def size_of(change: Limit | ChangeSize, size: Size) -> str:
    """`5%` of `5% of observations lost`."""
    is_share = change.what == "dropout" and not change.is_argument
    return f"{number(100 * size)}%" if is_share else number(size)


def change_words(change: Limit | ChangeSize, size: Size) -> str:
    shown = size_of(change, size)
    if change.is_argument:
        return f"{shortened(change.what, NAME_LENGTH)} = {shown}"
    return {
        "delay": f"actions {count(int(size), 'step')} late",
        "dropout": f"{shown} of observations lost",
        "action_scale": f"actions scaled by {shown}",
    }.get(change.what, f"{change.what} of {shown}")


def together(parts: Sequence[ChangeSize]) -> str:
    return in_prose([change_words(part, part.size) for part in parts])


def headline(stress: StressFigures) -> str:
    if stress.no_limits:
        return f"The agent {_NO_LIMITS[stress.no_limits]}, so it has no limits to find."
    found = [{each.status for each in limit.intervals.values()} for limit in stress.limits]
    broken = sum("broken" in statuses for statuses in found)
    unsettled = sum("undecided" in statuses and "broken" not in statuses for statuses in found)
    changes = count(len(found), "change")
    if not (broken or unsettled):
        return f"The agent stands each of {changes} alone, as far as they were tried."
    if broken == len(found) > 1:
        return f"Each of {changes} can break the agent, if it is large enough."
    clauses = [
        f"{broken} can break the agent" * bool(broken),
        f"{unsettled} {'is' if unsettled == 1 else 'are'} not settled" * bool(unsettled),
    ]
    return f"Of {changes}, {in_prose(list(filter(None, clauses)))}."


def limit_words(limit: Limit, side: Side) -> str:
    """Such as "Stands actions 1 step late, not 2"."""
    interval = limit.intervals[side]
    stands, has_stood = change_words(limit, interval.stands), interval.stands != limit.nominal
    if interval.status == "held":
        return f"Stands {stands}, the {'least' if side == 'low' else 'most'} that was tried."
    if interval.breaks is None:
        if has_stood:
            return f"Not settled: stands {stands}, and may break anywhere past that."
        return f"Not settled: may break anywhere on the way to {change_words(limit, interval.end)}."
    found = getattr(limit, side)
    near = "" if found == interval.breaks else f" The limit is near {size_of(limit, found)}."
    if has_stood:
        return f"Stands {stands}, not {size_of(limit, interval.breaks)}.{near}"
    broken = change_words(limit, interval.breaks)
    return f"Breaks with {broken}, and wasn't shown to stand anything milder.{near}"


def sentences(policy: PolicyLimits) -> Iterator[str]:
    """Those that the page opens with."""
    yield from (limit_words(limit, side) for limit in policy.limits for side in limit.intervals)
    if policy.combination:
        yield f"Breaks with {together(policy.combination.changes)} together, but stands each alone."
    elif policy.combinations_tried:
        pairs = count(policy.combinations_tried, "pair")
        yield f"A brief look at {pairs} of changes that it stands alone found none that breaks it."
    if needed := [need for need in policy.needs if need.status == "broken"]:
        earns = "" if (left := needed[0].return_mean) is None else f": it earns {amount(left)}"
        yield f"Needs {group_words(needed[0])} most{earns}{' with that frozen' * bool(earns)}."
    if spare := [group_words(need) for need in policy.needs if need.status == "held"]:
        yield f"Does without {'any one of: ' * (len(spare) > 1)}{'; '.join(spare)}."


def group_words(need: Need) -> str:
    names = [shortened(name, NAME_LENGTH) for name in need.features]
    if len(names) > NAMES_LISTED:
        return f"the {len(names)} features from {names[0]} to {names[-1]}"
    return in_prose(names)


def definition(stress: StressFigures) -> str:
    """What it earns with nothing changed, and what counted as breaking."""
    earns = f"Unchanged, the agent earns {amount(stress.return_mean, stress.return_ci95)}"
    usual = f"{earns}, and random play {amount(stress.random_return)}."
    if stress.mark is not None:
        mark = f" It is broken under {amount(stress.mark)}, having lost a tenth of that lead."
        return usual + mark * (not stress.no_limits)
    ways = [f"breaks “{shortened(rule, 500)}”" for rule in stress.require]
    if stress.fail:
        failing = shortened(" or ".join(stress.fail), 2000)
        ways.append(f"has lost a tenth of its good episodes to “{failing}”")
    faults = f"It is at fault in {stress.failures:,} of {count(stress.episodes, 'episode')}."
    return f"{usual} {faults} It is broken where it {', or '.join(ways)}."


def comparison(stress: StressFigures) -> Iterator[str]:
    """A policy is the more brittle only where it breaks at a size that the other stands."""
    if not (other := stress.against):
        return
    yield f"The other policy earns {amount(other.return_mean, other.return_ci95)} unchanged."
    if other.no_limits:
        yield f"It {_NO_LIMITS[other.no_limits]}, so it has no limits to find."
    if other.no_limits or stress.no_limits:
        return
    theirs = {(limit.what, limit.is_argument): limit for limit in other.limits}
    sooner: dict[str, list[str]] = {"The other policy": [], "The agent": []}
    for ours in stress.limits:
        limit = theirs.get((ours.what, ours.is_argument))
        if limit is None or not (stress.same_changes or ours.what not in ("noise", "bias")):
            continue
        for side, interval in ours.intervals.items():
            both = limit.intervals[side], interval
            for who, (one, two) in zip(sooner, (both, both[::-1]), strict=True):
                if one.breaks is not None and _reaches(two, one.breaks, side):
                    sooner[who].append(change_words(ours, one.breaks))
    for (who, changes), whom in zip(sooner.items(), ("the agent", "the other"), strict=True):
        if changes:
            yield f"{who} is the more brittle with {in_prose(changes)}, which {whom} stands."
    if not any(sooner.values()):
        yield "Neither was shown to break with a change that the other stands."


def _reaches(interval: Interval, size: Size, side: Side) -> bool:
    return interval.stands >= size if side == "high" else interval.stands <= size


def cautions(stress: StressFigures) -> Iterator[str]:
    """Reasons to distrust a stress test, the gravest first."""
    policies = [stress, *filter(None, [stress.against])]
    limits = [limit for policy in policies for limit in policy.limits]
    if stress.ran_out:
        yield (
            f"The steps ran out at {stress.env_steps:,}, before every search had ended. What isn't "
            "settled may break it, and so may a combination. Allow more with --max-env-steps."
        )
    elif any(i.status == "undecided" for limit in limits for i in limit.intervals.values()) or any(
        policy.no_limits == "rules_undecided" for policy in policies
    ):
        yield (
            f"{count(stress.most_episodes, 'episode')} at a size were too few to settle it all. "
            "Allow more with --episodes."
        )
    errors = [(change_words(x, p.size), p.error) for x in limits for p in x.curve if p.error]
    errors += [(f"{group_words(n)} frozen", n.error) for p in policies for n in p.needs if n.error]
    errors += [(together(c.changes), c.error) for p in policies if (c := p.combination) and c.error]
    for change, error in errors[:1]:
        yield (
            f"An error counts as breaking, and there were {len(errors)}. "
            f"With {change}: {shortened(error, 500)}"
        )
    yield from of_repeats(stress.distinct_episodes, stress.sampled_episodes)
    if stress.cut:
        yield (
            f"We cut {count(stress.cut, 'episode')} that nothing had ended. They count as failures "
            "under --fail and --require. To set a limit, give --env-arg max_episode_steps=N."
        )
    if stress.require and limits:
        bound = rate(upper_bound95(0, stress.most_episodes), up=True)
        yield (
            f"A rule on every episode is taken to hold after {stress.most_episodes:,} clean ones, "
            f"so it may still be broken in up to {bound}. Lower that with --episodes."
        )
    if stress.against and not stress.same_changes:
        yield "The two policies read different features, so their noise and bias aren't compared."
