"""An audit in plain sentences, which the page and the terminal share."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from protox_ray.audits.failures.figures import AuditFigures, CaseFigures, OwnFailures, PolicyFigures
from protox_ray.audits.failures.findings import Finding
from protox_ray.report.common.wording import (
    NAME_LENGTH,
    alike,
    amount,
    count,
    paired,
    ratio,
    share,
    shortened,
)
from protox_ray.requirements.failure import Failure

AUDIT_DATA = "report/audit.json"
# With this many episodes or more for each different one, playing on shows nothing new.
REPEATS = 10
# A bound above this leaves too much open to call a policy safe.
LOOSE_BOUND = 0.05

WHO = {"agent": "the agent", "against": "the other policy"}
_ENDINGS = {
    "terminated": "ended by the task",
    "truncated": "ended by the time limit",
    "cut": "stopped by the audit's own limit on steps",
}
_NO_RULE = {
    "pictures": "No rule was sought, since rules read numbers and the policy sees pictures.",
    "too_few": "No rule was found: there are too few episodes of each kind to fit and test one.",
    "none_held": "No rule was found that holds on episodes that it wasn't fitted to.",
}
_NO_REPLAY = {
    "environment_differs": (
        "The environment doesn't replay: the same seed and actions gave another episode. So no "
        "decisive step was sought there, the seeds may not bring these episodes back, and rules "
        "can be missed. Have it draw all its randomness from the seed of `reset`."
    ),
    "policy_differs": (
        "The policy chose other actions in the same episode, so it samples, or remembers across "
        "episodes. A rescue couldn't be told from luck, so none was sought there, and the seeds "
        "may not bring these episodes back."
    ),
    "did_not_recur": (
        "Some failures didn't recur when played alone, so no decisive step was sought for them. "
        "They hang on rounding, or on what an earlier episode left behind."
    ),
}


class RuleWords(NamedTuple):
    title: str
    rule: str | None
    evidence: str


def rate(value: float, *, up: bool = False) -> str:
    """A share to two digits, however small it is. A bound is rounded `up`."""
    if value in (0, 1):
        return f"{value:.0%}"
    decimals = max(1 - math.floor(math.log10(100 * value)), int(value > 0.99))
    percent = math.ceil(100 * value * 10**decimals) / 10**decimals if up else 100 * value
    return f"{percent:.{decimals}f}%"


def headline(audit: AuditFigures) -> str:
    """Against another policy the returns come first: two that never fail may be far apart."""
    seats = [shortened(e.seat, NAME_LENGTH) for e in audit.worst[:1] if e.seat is not None]
    where = [f"Its worst failure is in the seat {seat}." for seat in seats]
    return " ".join([*_lead(audit), _failures(audit), *where])


def _lead(audit: AuditFigures) -> Iterator[str]:
    if not (other := audit.against):
        return
    lead = paired("the agent", other.lead_mean, other.lead_ci95)
    if not audit.follows_seed:
        lead = f"The agent's lead is {amount(other.lead_mean, other.lead_ci95)}, from other starts"
    if (starts := other.starts) and (starts.behind or starts.ahead):
        compared = count(starts.behind + starts.level + starts.ahead, "episode")
        less, more = (f"{n:,}" if n else "none" for n in (starts.behind, starts.ahead))
        lead += f": it earns less than the other policy in {less} of {compared}, and more in {more}"
    yield f"{lead}."


def _failures(audit: AuditFigures) -> str:
    if audit.fail is None:
        usual = amount(audit.return_mean, audit.return_ci95)
        played = count(audit.episodes, "episode")
        return f"No failure is defined, so none was counted. The agent earns {usual} over {played}."
    sentence = f"The agent {_fails(audit, audit.episodes)}"
    if audit.against and not any(each.failures or each.cut for each in (audit, audit.against)):
        played = count(audit.episodes, "episode")
        sentence = f"Neither fails in {played} (each true rate is {_bound(audit)})"
    elif audit.against:
        sentence += f", and the other policy {_fails(audit.against, audit.episodes)}"
    if audit.search and audit.search.failures:
        return f"{sentence}. A search found {count(len(audit.search.failures), 'failing start')}."
    return sentence + "."


def search_words(audit: AuditFigures) -> Iterator[str]:
    """Nothing, unless there was a search for a failing start."""
    if (search := audit.search) is None:
        return
    if not search.episodes:
        yield "No failing start was searched for: all starts look alike, or no steps were left."
        return
    played = (
        f"A search played {count(search.episodes, 'episode')}, picked from the starts of "
        f"{search.starts:,} more seeds by how near others came to failing."
    )
    if seeds := [str(episode.seed) for episode in search.failures]:
        which = f"seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}"
        yield f"{played} The agent fails from {which}. Picked episodes are no part of the rate."
    else:
        yield f"{played} None failed, which doesn't lower the bound."


def _bound(policy: PolicyFigures) -> str:
    return f"at most {rate(policy.failure_rate_upper95 or 1, up=True)}, with 95% confidence"


def _fails(policy: PolicyFigures, episodes: int) -> str:
    played, failures, bound = count(episodes, "episode"), policy.failures or 0, _bound(policy)
    if policy.cut:
        failed = f"fails in {failures:,} and " if failures else ""
        cut = f"reached the audit's limit on steps in {policy.cut:,} of {played}"
        return f"{failed}{cut} (it fails in {bound})"
    if not failures:
        return f"fails in none of {played} (its true rate is {bound})"
    return f"fails in {failures:,} of {played} ({rate(failures / episodes)}; {bound})"


def definition(audit: AuditFigures) -> str:
    """What counted as a failure, and how the agent's failures ended."""
    if audit.fail is None:
        return (
            "As it is set up here, the task has no reward_threshold and no is_success. Say what a "
            "failure is, with --fail 'return < X', --fail terminated, or any condition on a step."
        )
    meaning = shortened(Failure((audit.fail,), audit.fail_from or "given").meaning, 2000)
    usual = amount(audit.return_mean, audit.return_ci95)
    endings = "" if audit.fail in _ENDINGS else _endings("The agent's failures", audit)
    return f"A failure is {meaning}. {endings}The agent's mean return is {usual}."


def _quoted(name: str) -> str:
    return f"“{shortened(name, NAME_LENGTH)}”"


def _endings(subject: str, failures: PolicyFigures | OwnFailures) -> str:
    endings = failures.failure_endings
    if len(endings) == 1:
        return f"{subject} were all {_ENDINGS[next(iter(endings))]}. "
    parts = " and ".join(f"{number:,} {_ENDINGS[ending]}" for ending, number in endings.items())
    return f"{subject} are {parts}. " if endings else ""


def comparison(audit: AuditFigures) -> Iterator[str]:
    """Nothing, unless the audit was against another policy."""
    if not (other := audit.against):
        return
    ours, theirs = (amount(policy.return_mean, policy.return_ci95) for policy in (audit, other))
    yield f"The agent's mean return is {ours}, and the other policy's is {theirs}."
    if other.only_agent and (own := other.only_against) and (audit.failures or other.failures):
        endings = "" if audit.fail in _ENDINGS else _endings("The other's own failures", own)
        yield (
            f"Both fail from {count(other.both_fail or 0, 'start')}, only the agent from "
            f"{other.only_agent.failures:,}, and only the other policy from "
            f"{own.failures:,}. {endings}"
        ).strip()
    if other.agreement is not None:
        figure = other.agreement, other.agreement_ci95
        yield (
            f"The other policy takes the agent's action in {share(*figure)} of the agent's states."
            if other.discrete
            else f"In the agent's states, the other's actions follow with R² {ratio(*figure)}."
        )
    if groups := other.same_actions:
        yield f"That counts some actions as one, as the tree does ({alike(groups)})."


def rule_words(found: Finding) -> RuleWords:
    title, marked, others = _topic(found)
    if found.rule is None:
        return RuleWords(title, None, _NO_RULE[found.reason or "none_held"])
    evidence = (
        f"On episodes that it wasn't fitted to, this holds for {found.covered:,} of "
        f"{found.marked:,} {marked}, and for {found.strays:,} of {found.others:,} "
        f"{others} ({rate(found.strays / found.others)})."
    )
    return RuleWords(title, found.rule, evidence)


def rule_lines(rules: Iterable[Finding]) -> Iterator[str]:
    for rule in map(rule_words, rules):
        yield f"{rule.title}: {rule.rule or rule.evidence}"
        if rule.rule:
            yield f"  {rule.evidence}"


def _topic(found: Finding) -> tuple[str, str, str]:
    """A rule's title, and what its two kinds of row are called."""
    topic = found.topic
    if topic == "start":
        return "The failing starts", "failing starts", "other starts"
    if topic == "during":
        return "At some step of a failing episode", "failing episodes", "good ones"
    if topic in ("before", "nearing"):
        when = "The last state" if found.lead == 1 else f"The state {found.lead} steps"
        others = "good episodes at the same step" if topic == "before" else "earlier states"
        return f"{when} before a failure", "failures", others
    if topic != "disagreement":
        who = WHO[topic.removeprefix("only_")]
        return f"The starts from which only {who} fails", "such starts", "other starts"
    title = "Where their actions differ"
    if found.actions:
        ours, theirs = map(_quoted, found.actions)
        title = f"Where the agent takes {ours} and the other policy {theirs}"
    return title, "such states", "of the agent's other states"


def rescues(audit: AuditFigures) -> Iterator[str]:
    """How many of the failures that were looked into have a decisive step."""
    for policy, whose in (("agent", "the agent's"), ("against", "the other policy's own")):
        cases = [case for case in audit.decisive if case.policy == policy and case.tries]
        if cases:
            saved = sum(case.rescue is not None for case in cases)
            which = f"{saved or 'any'} of {whose} {len(cases)} worst failures"
            if len(cases) == 1:
                which = f"{whose} worst failure"
            found = "A" if saved else "No"
            yield f"{found} change that would have saved it was found for {which}."


def rescue_words(case: CaseFigures) -> str:
    """The decisive step of one episode, or why it has none."""
    rescue = case.rescue
    if case.replay != "replays":
        return "It couldn't be played again."
    if rescue is None:
        tries = count(case.tries, "change")
        return f"None of {tries} saved it." if case.tries else "No rescue was sought."
    if rescue.handover:
        change = f"handing over to {WHO['against' if case.policy == 'agent' else 'agent']}"
    else:
        held = f" for {rescue.hold} steps" if rescue.hold > 1 else ""
        taken = _quoted(rescue.instead_of_name)
        change = f"{_quoted(str(rescue.action_name))}{held} in place of {taken}"
    seat = "" if case.followed is None else f" of the seat {shortened(case.followed, NAME_LENGTH)}"
    return (
        f"At step {rescue.step:,}{seat}, {case.failed_after - rescue.step:,} before it fails, "
        f"{change} earns {amount(rescue.total)} instead of {amount(case.total)}."
    )


def of_repeats(distinct: int, sampled: int) -> Iterator[str]:
    if sampled > distinct == 1 or 0 < REPEATS * distinct <= sampled:
        yield (
            f"The episodes repeat: the first {sampled:,} are only "
            f"{count(distinct, 'different one')}. The bound says nothing of starts that this "
            "environment never draws."
        )


def cautions(audit: AuditFigures) -> Iterator[str]:
    """Reasons to distrust an audit, the gravest first."""
    replays = {case.replay for case in audit.decisive}
    yield from (words for fault, words in _NO_REPLAY.items() if fault in replays)
    yield from of_repeats(audit.distinct_episodes, audit.sampled_episodes)
    if audit.episodes < audit.planned_episodes:
        yield (
            f"The steps ran out after {audit.episodes:,} of {audit.planned_episodes:,} episodes. "
            "Allow more with --max-env-steps."
        )
    if screened := audit.episodes - audit.real_episodes:
        yield (
            f"{screened:,} of the episodes were played only on our compiled copy of the task, "
            f"which agreed with the real one on which of the first {audit.sampled_episodes:,} "
            "fail. Every failure, every episode listed and the mean returns are from the real "
            "environment. With --set simulate=false, all are played there."
        )
    if audit.failures == audit.cut == 0 and (audit.failure_rate_upper95 or 0) > LOOSE_BOUND:
        yield (
            f"With only {count(audit.episodes, 'episode')}, a common failure could have been "
            "missed. Play more with --episodes."
        )
    if audit.unexamined:
        yield (
            f"No steps were left to replay {audit.unexamined:,} of the worst failures. Allow more "
            "with --max-env-steps."
        )
    if audit.against and audit.against.agreement is None and audit.follows_seed:
        yield (
            "The two policies' agreement wasn't measured: the agent's actions lead elsewhere in "
            "the other's environment, or no steps were left for it."
        )
