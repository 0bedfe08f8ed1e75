"""What the verdicts of all sections share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from protox_ray.report.common.wording import count

FEW_EPISODES = 5
# A fall in fidelity of this much, as a share or in R², is worth a reader's attention.
NOTABLE_DROP = 0.05
# Under this an explanation is wrong so often that its rules or pictures are only a sketch.
LOW_FIDELITY = 0.8


@dataclass(frozen=True)
class Headline:
    """`sentence` is the headline, and `cautions` are reasons for distrust, the gravest first."""

    sentence: str
    cautions: list[str]

    @property
    def clauses(self) -> list[list[str]]:
        """Each in pieces, with its asides, the parts in brackets, at the odd positions."""
        clauses = re.split(r"(?<=\),) ", self.sentence)
        return [re.split(r"(\([^()]*\)[,.]?)", clause) for clause in clauses]


def is_above(value: float, ci95: float | None, mark: float) -> bool:
    """Whether a figure's whole interval lies above `mark`."""
    return value - (ci95 or 0.0) > mark


def of_few_episodes(episodes: int, enough: int) -> Iterator[str]:
    if episodes < enough:
        intervals = "there are no intervals" if episodes == 1 else "the intervals are rough"
        yield f"It was tested on only {count(episodes, 'episode')}, so {intervals}."
