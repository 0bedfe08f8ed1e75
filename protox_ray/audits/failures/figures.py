"""An audit as `result.json` has it, and what its page is drawn from."""

from typing import Any

from protox_ray.audits.failures.audit import Audit
from protox_ray.audits.failures.rescue import Case
from protox_ray.audits.failures.tally import WORST, Failures, Record
from protox_ray.audits.outcomes import Outcome
from protox_ray.envs.actions import Actions
from protox_ray.intervals import upper_bound95

POLICIES = ("agent", "against")


def figures_of(audit: Audit, actions: Actions) -> dict[str, Any]:
    """The section `audit`."""
    census, tally, description = audit.census, audit.tally, audit.description
    first, *others = tally.records
    real = first.returns.count + census.confirmed
    figures = {
        "fail": str(tally.criterion),
        "episodes": tally.episodes,
        **_record(audit, first),
        "real_episodes": real,
        "distinct_episodes": len({outcomes[0].identity for outcomes in census.sample}),
        "sampled_episodes": len(census.sample),
        "rules": [f.model_dump(mode="json", exclude={"plot"}) for f in description.findings],
        "decisive": [_case(case, actions) for case in audit.cases],
    }
    if tally.criterion.key and not any(record.has_key for record in tally.records):
        figures["info_keys"] = audit.cases[0].keys
    for other in others:
        figures["against"] = {
            **_record(audit, other),
            "lead_mean": tally.lead.value,
            "lead_ci95": tally.lead.ci95,
            "both_fail": first.failures.count - first.own.count,
            "only_agent": _own(first.own),
            "only_against": _own(other.own),
            "agreement": description.agreement,
            "agreement_ci95": description.agreement_ci95,
            "same_actions": description.same_actions,
            "discrete": actions.discrete,
        }
    return figures


def drawn_of(audit: Audit, actions: Actions) -> dict[str, Any]:
    """The first episodes' returns, the rows behind each rule, and the films."""
    sample, fails = audit.census.sample, audit.tally.criterion.fails
    plots = [finding.plot for finding in audit.description.findings]
    return {
        "actions": actions.model_dump(mode="json", exclude_none=True),
        "returns": [[outcome.total for outcome in outcomes] for outcomes in sample],
        "failed": [list(map(fails, outcomes)) for outcomes in sample],
        "plots": [plot and plot.model_dump() for plot in plots],
        "films": [film | {"case": index} for index, film in audit.films.items()],
    }


def _record(audit: Audit, record: Record) -> dict[str, Any]:
    failures, episodes, fails = record.failures, audit.tally.episodes, audit.tally.criterion.fails
    return {
        "failures": failures.count,
        "failure_rate": failures.count / episodes,
        "failure_rate_upper95": upper_bound95(failures.count, episodes),
        "failure_endings": dict(sorted(failures.endings.items())),
        "worst": [_episode(outcome) | {"failed": fails(outcome)} for outcome in record.worst],
        "return_mean": record.returns.value,
        "return_ci95": record.returns.ci95,
        "return_episodes": record.returns.count,
    }


def _own(failures: Failures) -> dict[str, Any]:
    return {
        "failures": failures.count,
        "failure_endings": dict(sorted(failures.endings.items())),
        "worst": list(map(_episode, failures.worst[:WORST])),
    }


def _episode(outcome: Outcome) -> dict[str, Any]:
    seed, total, steps, ending, *_ = outcome
    return {"seed": seed, "return": total, "steps": steps, "ending": ending}


def _case(case: Case, actions: Actions) -> dict[str, Any]:
    figures = {"policy": POLICIES[case.policy], **_episode(case.outcome)}
    figures |= {"failed_after": case.outcome.moment, "replay": case.replay, "tries": case.tries}
    if case.rescue is None:
        return figures | {"rescue": None}
    (step, action, hold), instead_of, outcome, is_last = case.rescue
    change = {
        "step": step,
        "is_last": is_last,
        "handover": action is None,
        "hold": hold,
        "action": action,
        "action_name": None if action is None else actions.describe(action),
        "instead_of": instead_of,
        "instead_of_name": actions.describe(instead_of),
    }
    return figures | {"rescue": change | _episode(outcome)}
