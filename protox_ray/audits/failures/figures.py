"""An audit as `result.json` has it, and what its page is drawn from.

A field that has a default wasn't in the results of the first audits.
"""

from math import hypot
from typing import Any, Literal

from pydantic import Field

from protox_ray.audits.failures.audit import Audit
from protox_ray.audits.failures.findings import Finding
from protox_ray.audits.failures.rare import Search
from protox_ray.audits.failures.replays import ReplayStatus
from protox_ray.audits.failures.rescue import Case
from protox_ray.audits.failures.tally import WORST, Failures, PolicyTally
from protox_ray.audits.outcomes import Outcome
from protox_ray.envs.actions import Action, Actions
from protox_ray.formats import Record
from protox_ray.intervals import upper_bound95
from protox_ray.requirements.failure import Origin
from protox_ray.rollouts.episodes import Ending


class EpisodeFigures(Record):
    """In a game, `seat` is the one that failed, if any one did."""

    seed: int
    total: float = Field(alias="return")
    steps: int
    ending: Ending
    seat: str | None = None


class WorstEpisode(EpisodeFigures):
    failed: bool


class RescueFigures(EpisodeFigures):
    """The episode with the change. With a `handover`, the other policy takes the `step`."""

    step: int
    is_last: bool
    handover: bool
    hold: int
    action: Action | None
    action_name: str | None
    instead_of: Action
    instead_of_name: str


class CaseFigures(EpisodeFigures):
    """In a game, `failed_after` and its rescue's `step` count the turns of the seat `followed`."""

    policy: Literal["agent", "against"]
    followed: str | None = None
    failed_after: int
    replay: ReplayStatus
    tries: int
    rescue: RescueFigures | None


class OwnFailures(Record):
    failures: int
    failure_endings: dict[str, int]
    worst: list[EpisodeFigures]


class PolicyFigures(Record):
    """There are no counts where no failure is defined. The bound takes `cut` ones for failures.

    Attributes:
        worst: Failures come first, whatever they earned.
        lowest: By their returns alone.
    """

    failures: int | None
    failure_rate: float | None
    failure_rate_upper95: float | None
    cut: int = 0
    failure_endings: dict[str, int]
    worst: list[WorstEpisode]
    lowest: list[WorstEpisode] = []
    return_mean: float
    return_ci95: float | None
    return_episodes: int


class Starts(Record):
    """From how many starts the agent earned less than the other policy, the same, and more."""

    behind: int
    level: int
    ahead: int


class AgainstFigures(PolicyFigures):
    """Whose failures are whose, and `starts`, are known only where the two met the same starts."""

    lead_mean: float
    lead_ci95: float | None
    starts: Starts | None = None
    both_fail: int | None
    only_agent: OwnFailures | None
    only_against: OwnFailures | None
    agreement: float | None
    agreement_ci95: float | None
    same_actions: list[list[str]] = []
    discrete: bool


class SearchFigures(Record):
    """The search for a failing start. Its episodes were picked, so they are in no rate.

    Attributes:
        starts: How many seeds' starts it chose among.
    """

    starts: int
    episodes: int
    steps: int
    failures: list[EpisodeFigures]


class AuditFigures(PolicyFigures):
    """The section `audit`.

    Attributes:
        fail_from: Who defined the failure.
        planned_episodes: More than `episodes` if the steps ran out.
        unexamined: The worst failures for whose replays no steps were left.
    """

    fail: str | None
    fail_from: Origin | None = "given"
    episodes: int
    planned_episodes: int = 0
    real_episodes: int
    distinct_episodes: int
    sampled_episodes: int
    env_steps: int | None = None
    follows_seed: bool = True
    rules: list[Finding]
    decisive: list[CaseFigures]
    unexamined: int = 0
    search: SearchFigures | None = None
    against: AgainstFigures | None = None

    def stored(self, **options: Any) -> dict[str, Any]:
        plots = {"rules": {"__all__": {"plot"}}}
        return super().stored(
            exclude=plots | ({} if self.against else {"against": True}), **options
        )


def figures_of(audit: Audit, actions: Actions) -> AuditFigures:
    count, tally, first = audit.count, audit.tally, audit.tally.policies[0]
    return AuditFigures(
        **_policy(audit, first),
        fail=str(tally.failure) if tally.failure else None,
        fail_from=tally.failure.origin if tally.failure else None,
        episodes=tally.episodes,
        planned_episodes=count.planned,
        real_episodes=first.returns.count + count.confirmed,
        distinct_episodes=len({outcomes[0].identity for outcomes in count.sample}),
        sampled_episodes=len(count.sample),
        env_steps=count.census.steps,
        follows_seed=audit.follows_seed,
        rules=audit.description.findings,
        decisive=[_case(case, actions) for case in audit.cases],
        unexamined=audit.unexamined,
        search=audit.search and _search(audit.search),
        against=_against(audit, actions) if len(tally.policies) > 1 else None,
    )


def drawn_of(audit: Audit, actions: Actions) -> dict[str, Any]:
    """The first episodes' returns, the rows behind each rule, and the films."""
    sample, plots = audit.count.sample, [finding.plot for finding in audit.description.findings]
    return {
        "actions": actions.model_dump(mode="json", exclude_none=True),
        "returns": [[outcome.total for outcome in outcomes] for outcomes in sample],
        "failed": [[outcome.failed for outcome in outcomes] for outcomes in sample],
        "plots": [plot and plot.model_dump() for plot in plots],
        "films": [film | {"case": index} for index, film in audit.films.items()],
    }


def _search(search: Search) -> SearchFigures:
    return SearchFigures(
        starts=search.starts,
        episodes=len(search.tried),
        steps=search.steps,
        failures=[EpisodeFigures(**_episode(outcome)) for outcome in search.failures],
    )


def _policy(audit: Audit, policy: PolicyTally) -> dict[str, Any]:
    failures, episodes = policy.failures.count, audit.tally.episodes
    counts = {
        "failures": failures,
        "failure_rate": failures / episodes,
        "failure_rate_upper95": upper_bound95(failures + policy.cut, episodes),
    }
    return (counts if audit.tally.failure else dict.fromkeys(counts)) | {
        "cut": policy.cut,
        "failure_endings": dict(sorted(policy.failures.endings.items())),
        "worst": [WorstEpisode(**_episode(o), failed=o.failed) for o in policy.worst],
        "lowest": [WorstEpisode(**_episode(o), failed=o.failed) for o in policy.lowest],
        "return_mean": policy.returns.value,
        "return_ci95": policy.returns.ci95,
        "return_episodes": policy.returns.count,
    }


def _against(audit: Audit, actions: Actions) -> AgainstFigures:
    (first, other), description, lead = audit.tally.policies, audit.description, audit.tally.lead
    apart = hypot(first.returns.ci95 or 0, other.returns.ci95 or 0)
    comparable = audit.follows_seed and audit.tally.failure is not None
    signs = audit.tally.signs
    starts = Starts(behind=signs[-1], level=signs[0], ahead=signs[1])
    return AgainstFigures(
        **_policy(audit, other),
        lead_mean=lead.value,
        lead_ci95=lead.ci95 if audit.follows_seed or lead.ci95 is None else apart,
        starts=starts if audit.follows_seed and signs else None,
        both_fail=first.failures.count - first.own.count if comparable else None,
        only_agent=_own(first.own) if comparable else None,
        only_against=_own(other.own) if comparable else None,
        agreement=description.agreement,
        agreement_ci95=description.agreement_ci95,
        same_actions=description.same_actions,
        discrete=actions.discrete,
    )


def _own(failures: Failures) -> OwnFailures:
    return OwnFailures(
        failures=failures.count,
        failure_endings=dict(sorted(failures.endings.items())),
        worst=[EpisodeFigures(**_episode(outcome)) for outcome in failures.worst[:WORST]],
    )


def _episode(outcome: Outcome) -> dict[str, Any]:
    seed, total, steps, ending, *_ = outcome
    return {
        "seed": seed,
        "return": total,
        "steps": steps,
        "ending": ending,
        "seat": outcome.seat if outcome.failed else None,
    }


def _case(case: Case, actions: Actions) -> CaseFigures:
    rescue = None
    if case.rescue is not None:
        (step, action, hold), instead_of, outcome, is_last = case.rescue
        rescue = RescueFigures(
            **_episode(outcome),
            step=case.own_steps(step),
            is_last=is_last,
            handover=action is None,
            hold=hold,
            action=action,
            action_name=None if action is None else actions.describe(action),
            instead_of=instead_of,
            instead_of_name=actions.describe(instead_of),
        )
    return CaseFigures(
        **_episode(case.outcome),
        policy="against" if case.policy else "agent",
        followed=case.followed,
        failed_after=case.own_steps(case.outcome.moment),
        replay=case.replay,
        tries=case.tries,
        rescue=rescue,
    )
