"""An audit."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from protox_ray.audits.failures.figures import AuditFigures
from protox_ray.report.audit import verdict as words
from protox_ray.report.common.wording import amount, count
from protox_ray.report.section import Section

WORST_SHOWN = 5


class AuditSection(Section):
    title = "Audit"
    about = "shows how often {agent} fails, and looks into its worst episodes"
    assets = ("style.css", "replay.js")

    @cached_property
    def figures(self) -> AuditFigures:
        return AuditFigures.model_validate(self.result["audit"])

    def headline(self) -> str:
        return words.headline(self.figures)

    def cautions(self) -> Iterable[str]:
        """Once stored, they are read back: earlier audits had some that are no longer made."""
        return self.result.get("cautions") or words.cautions(self.figures)

    def summary(self) -> Iterator[str]:
        figures = self.figures
        yield from words.comparison(figures)
        yield words.definition(figures)
        yield from words.search_words(figures)
        yield "Worst episodes:"
        for episode in figures.worst[:WORST_SHOWN]:
            ending = f"{episode.ending} after {count(episode.steps, 'step')}"
            ending += "" if episode.seat is None else f"; the seat {episode.seat} failed"
            yield f"  seed {episode.seed}: return {amount(episode.total)}, {ending}"
        yield from words.rule_lines(figures.rules)
        yield from words.rescues(figures)
        for case in [case for case in figures.decisive if case.rescue][:WORST_SHOWN]:
            whose = "" if case.policy == "agent" else " (the other policy's)"
            yield f"  seed {case.seed}{whose}: {words.rescue_words(case)}"

    def view(self) -> Any:
        from protox_ray.report.audit.view import audit_view

        return audit_view(self.figures, self.stored)
