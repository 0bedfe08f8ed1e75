"""One part of a result: the sentences that it stands for, and what the page shows of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from protox_ray.report.common.scores import Figures, Scoreboard
from protox_ray.report.stored import Stored


@dataclass
class Section(ABC):
    """The terminal, `result.json` and the page all take their sentences from here.

    Its template is the `.html` file named as its module is, which is given `section`, `view` and
    the macros of `parts`. What that writes is the section's body. It may also set `links`, for the
    top of the page, and `terms`, for the glossary, and have the macros `above_verdict`,
    `under_sentence` and `below_verdict`.

    Attributes:
        result: The figures of the whole run.
        stored: The files of the stage that made this section.
        title: What kind of page this makes.
        about: Completes "This page …". `{agent}` stands for the agent, with its name if known.
        assets: The scripts and style sheets beside its module, in the order that they are needed.
    """

    result: Figures
    stored: Stored

    title: ClassVar[str]
    about: ClassVar[str]
    assets: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def headline(self) -> str:
        """The verdict, in one sentence."""

    def cautions(self) -> Iterable[str]:
        """Where not to trust these figures, the gravest first. The inputs' own are added."""
        return ()

    def summary(self) -> Iterable[str]:
        """The terminal's lines under the headline."""
        return ()

    def boards(self) -> list[Scoreboard]:
        """The page's figures under the headline."""
        return []

    def view(self) -> Any:
        """What only the template needs. Charts belong here, so that a summary draws none."""
        return None
