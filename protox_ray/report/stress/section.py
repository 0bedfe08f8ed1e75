"""A stress test."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from protox_ray.audits.limits.figures import StressFigures
from protox_ray.report.section import Section
from protox_ray.report.stress import verdict as words


class StressSection(Section):
    title = "Stress test"
    about = "shows how much change {agent} stands, and which of its features it needs"
    assets = ("../audit/style.css", "style.css", "../audit/replay.js")
    words = words

    @cached_property
    def figures(self) -> StressFigures:
        return StressFigures.model_validate(self.result["stress"])

    def headline(self) -> str:
        return words.headline(self.figures)

    def cautions(self) -> Iterable[str]:
        return words.cautions(self.figures)

    def summary(self) -> Iterator[str]:
        figures = self.figures
        yield from (f"  {sentence}" for sentence in words.sentences(figures))
        yield words.definition(figures)
        yield from words.comparison(figures)
        if figures.against:
            yield from (f"  {sentence}" for sentence in words.sentences(figures.against))

    def view(self) -> Any:
        from protox_ray.report.stress.view import stress_view

        return stress_view(self.figures, self.stored)
