"""A prototype model."""

from collections.abc import Iterator
from typing import Any

from protox_ray.report.common.scores import Scoreboard
from protox_ray.report.prototypes.boards import prototype_boards
from protox_ray.report.prototypes.verdict import prototype_verdict
from protox_ray.report.section import Section


class PrototypeSection(Section):
    title = "Prototypes"
    about = (
        "explains {agent} by a few prototypes, which are real situations that account for its "
        "actions, and says how far to trust them"
    )
    assets = ("style.css", "replay.js", "gallery.js")

    def headline(self) -> str:
        return prototype_verdict(self.result["prototypes"], self.result.get("agent")).sentence

    def cautions(self) -> list[str]:
        return prototype_verdict(self.result["prototypes"], self.result.get("agent")).cautions

    def summary(self) -> Iterator[str]:
        for board in self.boards():
            rows = "; ".join(f"{row.label.lower()} {row.text}" for row in board.rows)
            yield f"  {board.title}: {rows}"

    def boards(self) -> list[Scoreboard]:
        return prototype_boards(self.result["prototypes"], self.result)

    def view(self) -> Any:
        from protox_ray.report.prototypes.view import prototype_view

        return prototype_view(self.stored)
