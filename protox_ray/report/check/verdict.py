"""A check in plain sentences, which the page, the terminal and the JUnit file share."""

from collections.abc import Iterator, Sequence

from protox_ray.audits.checks.figures import AgentCheck, RuleCheck
from protox_ray.audits.checks.sequential import BASELINE_MARGIN, CLEAN_EPISODES
from protox_ray.report.audit.verdict import LOOSE_BOUND, of_repeats, rate
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import NAME_LENGTH, amount, count, shortened
from protox_ray.storage import last_name

VALUES_SHOWN = 6


def checks_in(result: Figures) -> list[AgentCheck]:
    return [AgentCheck.model_validate(each) for each in result["check"]]


def short_names(checks: Sequence[AgentCheck]) -> dict[str, str]:
    """Without their folders, unless those are what tells them apart."""
    names = {check.agent: last_name(check.agent) for check in checks}
    return names if len(set(names.values())) == len(names) else {name: name for name in names}


def headline(checks: Sequence[AgentCheck]) -> str:
    if len(checks) == 1:
        return _of_one(checks[0])
    best, passing = short_names(checks)[checks[0].agent], sum(check.passes for check in checks)
    rivals = [c for c in checks if c.agent in checks[0].tied_with and c.passes == checks[0].passes]
    most = f"{best} earns most" + f", though {len(rivals)} can't be told from it" * bool(rivals)
    if not checks[0].requirements:
        return f"Of {len(checks)} agents, {most}."
    if not passing:
        return f"None of the {len(checks)} agents passes."
    if passing == 1:
        return f"Of {len(checks)} agents, only {best} passes."
    every = "Both" if passing == 2 else f"All {passing}"
    which = every if passing == len(checks) else f"{passing} of the {len(checks)}"
    return f"{which} agents pass, and of those {most}."


def _of_one(check: AgentCheck) -> str:
    rules = check.requirements
    broken = [rule for rule in rules if rule.status == "broken"]
    if check.passes:
        kept = "the rule" if len(rules) == 1 else f"all {len(rules)} rules"
        if all(rule.status == "proved" for rule in rules):
            return f"The agent passes: it is proved to keep {kept}."
        return f"The agent passes: it kept {kept} over {count(check.episodes, 'episode')}."
    failing = broken or [rule for rule in rules if not rule.passes]
    which = "the rule" if len(rules) == 1 else f"{len(failing)} of the {len(rules)} rules"
    if not broken and any(rule.needs_proof for rule in failing):
        return f"The tree doesn't pass: it isn't proved to keep {which}."
    if not broken:
        return f"The agent doesn't pass: {count(check.episodes, 'episode')} left {which} undecided."
    if len(rules) == 1 and rules[0].violations:
        which += f" in {rules[0].violations:,} of {count(rules[0].episodes, 'episode')}"
    return f"The agent fails: it breaks {which}."


def returns(check: AgentCheck) -> str:
    return "unknown" if check.return_mean is None else amount(check.return_mean, check.return_ci95)


def evidence(check: AgentCheck, rule: RuleCheck) -> str:
    """What stands behind a rule's status: any proof, and the figures of play."""
    return " ".join(filter(None, [rule.proof, _in_play(check, rule)]))


def status(rule: RuleCheck) -> str:
    return "held, but not proved" if rule.status == "held" and rule.needs_proof else rule.status


def _in_play(check: AgentCheck, rule: RuleCheck) -> str:
    episodes = count(rule.episodes, "episode")
    if not rule.episodes:
        return "No episode ended before the steps ran out."
    cut = f" {rule.cut:,} couldn't tell, being cut short or lacking a number." if rule.cut else ""
    if rule.kind == "mean":
        return f"The mean return is {returns(check)} over {episodes}.{cut}"
    if rule.lead_mean is not None:
        side = "more" if rule.lead_mean >= 0 else "less"
        lead = amount(abs(rule.lead_mean), rule.lead_ci95)
        return f"It earns {lead} {side} than the baseline, over {episodes}.{cut}"
    assert rule.rate_upper95 is not None
    if rule.status == "proved":
        return f"None of {episodes} broke it."
    bound = f"The true rate is at most {rate(rule.rate_upper95, up=True)}, with 95% confidence"
    allowed = f", and {100 * rule.allowed:.10g}% is allowed" if rule.allowed else ""
    broken = f"{rule.violations:,}" if rule.violations else "None"
    return f"{broken} of {episodes} broke it.{cut} {bound}{allowed}."


def example(rule: RuleCheck) -> str:
    """Nothing, if no episode broke it."""
    if (found := rule.example) is None:
        return ""
    facts = [
        f"{shortened(name, NAME_LENGTH)} is {_value(value)}"
        for name, value in list(found.values.items())[:VALUES_SHOWN]
    ]
    if found.action_name is not None:
        facts.append(f"the action is “{shortened(found.action_name, 200)}”")
    logged = f"In episode {shortened(str(found.episode), NAME_LENGTH)}"
    where = f"With seed {found.seed}" if found.episode is None else logged
    where += "" if found.seat is None else f", in the seat {shortened(found.seat, NAME_LENGTH)}"
    step = f"step {found.step:,}" + ", the last" * (rule.kind == "eventually")
    earned = "" if found.total is None else f" The episode earns {amount(found.total)}."
    return f"{where}, at {step}: {', '.join(facts) or 'the last state'}.{earned}"


def _value(value: float | str | None) -> str:
    if isinstance(value, str):
        return f"“{shortened(value, NAME_LENGTH)}”"
    return "no finite number" if value is None else f"{value:.7g}"


def ties(checks: Sequence[AgentCheck], check: AgentCheck) -> str:
    """Which others earn as much, for all that these episodes show, by their places."""
    places = [str(place) for place, c in enumerate(checks, 1) if c.agent in check.tied_with]
    return f"Its return can't be told from that of no. {', '.join(places)}." if places else ""


def cautions(checks: Sequence[AgentCheck], *, of_log: bool = False) -> Iterator[str]:
    rules = [rule for check in checks for rule in check.requirements]
    if any(rule.status == "undecided" and not rule.cut for rule in rules):
        more = "Allow more with --max-env-steps, and with --episodes if you set that."
        yield (
            "A rule is undecided when the episodes are too few to tell, as they are for an agent "
            f"near its limit. {'Give a longer log.' if of_log else more}"
        )
    if any(rule.counterexample and rule.passes for rule in rules):
        yield (
            "A rule that held in play is broken by the tree in some other state of the space. "
            "--prove makes that a failure, and `protox tree --require` makes a tree that keeps it."
        )
    if any(rule.example and rule.example.replays is False for rule in rules):
        yield (
            "An example may not come back from its seed, since the agent samples, or the "
            "environment doesn't follow its seed."
        )
    repeating = min(checks, key=lambda check: check.distinct_episodes)
    yield from of_repeats(repeating.distinct_episodes, repeating.sampled_episodes)
    held = [r for r in rules if r.status == "held" and r.rate_upper95 and not r.allowed]
    if any(r.episodes < CLEAN_EPISODES and (r.rate_upper95 or 0) > LOOSE_BOUND for r in held):
        yield (
            f"With only {count(held[0].episodes, 'episode')}, a rule that is often broken could "
            f"have held by luck. {'Give a longer log' if of_log else 'Play more'}."
        )


def meanings(checks: Sequence[AgentCheck]) -> dict[str, str]:
    """The statuses that occur, for the page's glossary."""
    terms = {
        "Proved": "No state within the observation space's bounds makes the tree break the rule. "
        "That is about one step, and says nothing of where the environment goes next.",
        "Held": "Play showed that the rule is kept, which is no proof. A rule with a share of "
        "episodes, or on a mean, is wrongly called held at most once in 20 times. One with no "
        "share was broken in no episode, and its bound says how rare a violation could be missed. "
        f"A baseline is matched if the return is shown to be within {BASELINE_MARGIN:.0%} of its "
        "own, and doesn't look lower.",
        "Broken": "An episode broke a rule that allows none to, or play showed that too many do.",
        "Undecided": "The episodes were too few to tell. That is no pass.",
    }
    statuses = {rule.status for check in checks for rule in check.requirements}
    return {term: meaning for term, meaning in terms.items() if term.lower() in statuses}
