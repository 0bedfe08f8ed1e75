"""An audit of a log, which has no seeds to replay."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from protox_ray.audits.logs.audit import LogAuditFigures
from protox_ray.report.audit import verdict as words
from protox_ray.report.audit.section import WORST_SHOWN, AuditSection
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import NAME_LENGTH, amount, count, shortened
from protox_ray.report.section import Section
from protox_ray.report.stored import Stored


def audit_section(result: Figures, stored: Stored) -> Section:
    """That of a log, or that of play."""
    return (LogAuditSection if "rows" in result["audit"] else AuditSection)(result, stored)


class LogAuditSection(Section):
    title = "Audit"
    about = "shows how often the episodes in a log fail, and what precedes their failures"
    assets = ("style.css",)

    @cached_property
    def figures(self) -> LogAuditFigures:
        return LogAuditFigures.model_validate(self.result["audit"])

    def headline(self) -> str:
        audit = self.figures
        logged = count(audit.episodes, "logged episode")
        bound = f"at most {words.rate(audit.failure_rate_upper95, up=True)}, with 95% confidence"
        if not audit.failures:
            return f"None of {logged} fails (the true rate is {bound})."
        share = words.rate(audit.failure_rate)
        return f"A failure came in {audit.failures:,} of {logged} ({share}; {bound})."

    def definition(self) -> str:
        audit = self.figures
        sentence = (
            f"A failure is an episode in which “{shortened(audit.fail, 2000)}” is true at any "
            f"step. The log has {count(audit.rows, 'step')}"
        )
        if audit.return_mean is None:
            return f"{sentence}."
        return f"{sentence}, and a mean return of {amount(audit.return_mean, audit.return_ci95)}."

    def cautions(self) -> Iterator[str]:
        if any(found.rule for found in self.figures.rules):
            yield (
                "A log shows what goes with a failure. Only trying the change would show that it "
                "is the cause."
            )

    def summary(self) -> Iterator[str]:
        yield self.definition()
        if worst := self.figures.worst[:WORST_SHOWN]:
            names = (shortened(str(episode.episode), NAME_LENGTH) for episode in worst)
            yield f"Failing episodes: {', '.join(names)}"
        yield from words.rule_lines(self.figures.rules)

    def view(self) -> Any:
        from protox_ray.report.audit.view import rules_view

        return rules_view(self.figures.rules, self.stored.drawn(words.AUDIT_DATA)["plots"])
