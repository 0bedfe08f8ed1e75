"""A prototype model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from protox_ray.formats import Returns
from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.report.common.scores import Scoreboard
from protox_ray.report.prototypes.boards import prototype_boards
from protox_ray.report.prototypes.reasons import overall_reasons
from protox_ray.report.prototypes.verdict import is_an_account, prototype_verdict
from protox_ray.report.section import Section


class PrototypeSection(Section):
    title = "Prototypes"
    about = (
        "tries to explain {agent} by a few prototypes, which are real situations from its play, "
        "and says how far to trust them"
    )
    assets = ("style.css", "replay.js", "gallery.js")

    @cached_property
    def model(self) -> PrototypeFigures:
        return PrototypeFigures.model_validate(self.result["prototypes"])

    @property
    def agent(self) -> Returns | None:
        return Returns.model_validate(self.result["agent"]) if "agent" in self.result else None

    @property
    def is_an_account(self) -> bool:
        return is_an_account(self.model)

    def headline(self) -> str:
        return prototype_verdict(self.model, self.agent).sentence

    def cautions(self) -> list[str]:
        return prototype_verdict(self.model, self.agent).cautions

    def reasons(self) -> list[str]:
        return list(overall_reasons(self.model)) if self.is_an_account else []

    def summary(self) -> Iterator[str]:
        yield from (f"  {sentence}" for sentence in self.reasons())
        for board in self.boards():
            rows = "; ".join(f"{row.label.lower()} {row.text}" for row in board.rows)
            yield f"  {board.title}: {rows}"

    def boards(self) -> list[Scoreboard]:
        random = self.result.get("search", {}).get("random_return")
        return prototype_boards(self.model, self.agent, random)

    def view(self) -> Any:
        from protox_ray.report.prototypes.view import prototype_view

        return prototype_view(self.model, self.stored)
