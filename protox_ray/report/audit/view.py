"""What the page shows of `protox audit`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from protox_ray.audits.failures.figures import AuditFigures, CaseFigures, WorstEpisode
from protox_ray.audits.failures.findings import Finding
from protox_ray.envs.actions import of_stored_kind
from protox_ray.report.audit import charts as audit_charts
from protox_ray.report.audit import verdict as words
from protox_ray.report.audit.replay import audit_replay
from protox_ray.report.common.charts import Chart
from protox_ray.report.common.commands import command_line
from protox_ray.report.common.pictures import fitted
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.timeline import Replay
from protox_ray.report.stored import Stored


@dataclass(frozen=True)
class AuditView:
    """`policies` pairs each one's title with its source. A case comes with its sentence."""

    command: str | None
    policies: list[tuple[str, str]]
    definition: str
    worst: list[tuple[str, str, list[WorstEpisode]]]
    charts: list[Chart]
    comparison: list[str]
    pairs: list[Chart]
    rules: list[tuple[words.RuleWords, Chart | None]]
    rescues: list[str]
    cases: list[tuple[CaseFigures, str]]
    replays: list[tuple[CaseFigures, str, Replay]]


def audit_view(audit: AuditFigures, stored: Stored) -> AuditView:
    settings, drawn = stored.result["settings"], stored.drawn(words.AUDIT_DATA)
    worst = [*(audit.search.failures if audit.search else ()), *audit.worst]
    seeds = ",".join(str(episode.seed) for episode in worst[:3])
    command = command_line("record", settings, settings["agent"], seeds=seeds)
    returns, failed = np.array(drawn["returns"]), np.array(drawn["failed"])
    return AuditView(
        command=command if audit.follows_seed else None,
        policies=[
            (who, settings[key]["source"]) for key, who in words.WHO.items() if key in settings
        ],
        definition=" ".join([words.definition(audit), *words.search_words(audit)]),
        worst=list(_worst(audit)),
        charts=[audit_charts.histogram(audit, returns)],
        comparison=list(words.comparison(audit)),
        pairs=[audit_charts.pairs(returns, failed)] if audit.against and audit.follows_seed else [],
        rules=rules_view(audit.rules, drawn["plots"]),
        rescues=list(words.rescues(audit)),
        cases=[(case, words.rescue_words(case)) for case in audit.decisive if case.tries],
        replays=_replays(audit, drawn),
    )


def _worst(audit: AuditFigures) -> Iterator[tuple[str, str, list[WorstEpisode]]]:
    """Tables, each with its policy and title. Failures that earned well need one of their own."""
    for key, policy in (("agent", audit), ("against", audit.against)):
        if policy is None:
            continue
        whose = f"{words.WHO[key].capitalize()}'s"
        if policy.lowest:  # earlier audits didn't store them
            yield key, f"{whose} lowest returns", policy.lowest
        if policy.worst != policy.lowest:
            yield key, f"{whose} worst{', failures first' * bool(policy.failures)}", policy.worst


def rules_view(
    rules: list[Finding], plots: list[Figures | None]
) -> list[tuple[words.RuleWords, Chart | None]]:
    return [
        (words.rule_words(found), audit_charts.rule_plot(plot, _marked(found)) if plot else None)
        for found, plot in zip(rules, plots, strict=True)
    ]


def _marked(found: Finding) -> str:
    return "they differ" if found.topic == "disagreement" else "failures"


def _replays(audit: AuditFigures, drawn: Figures) -> list[tuple[CaseFigures, str, Replay]]:
    films, actions = drawn["films"], of_stored_kind(drawn["actions"])
    takes = [film[name] for film in films for name in ("failure", "rescue") if name in film]
    pictures = fitted(uri for take in takes for _, uri in take["frames"])
    cases = [audit.decisive[film["case"]] for film in films]
    replays = [
        audit_replay(case, film, actions, pictures, failed=bool(case.tries or audit.failures))
        for case, film in zip(cases, films, strict=True)
    ]
    return list(zip(cases, map(words.rescue_words, cases), replays, strict=True))
