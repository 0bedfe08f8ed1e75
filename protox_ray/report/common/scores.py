"""Figures side by side with their intervals and trivial baselines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from protox_ray.formats import Record, Returns
from protox_ray.report.common import wording
from protox_ray.rollouts.verdict import JudgedReturns

Figures = Mapping[str, Any]


@dataclass(frozen=True)
class Score:
    """A row. One that was never measured has no value, and isn't shown."""

    label: str
    value: float | None
    ci95: float | None = None
    baseline: bool = False

    @classmethod
    def of(cls, label: str, figures: Record | None, key: str, *, baseline: bool = False) -> "Score":
        """The figure `key` with its interval, if `figures` has it."""
        interval = getattr(figures, f"{key.removesuffix('_mean')}_ci95", None)
        return cls(label, getattr(figures, key, None), interval, baseline)


@dataclass(frozen=True)
class Row:
    """A score as it is drawn: its interval's ends and its value, as percentages of the scale.

    A value that is `under` the scale is drawn at its low end.
    """

    label: str
    text: str
    baseline: bool
    low: float
    at: float
    high: float
    under: bool


@dataclass(frozen=True)
class Scoreboard:
    title: str
    note: str
    rows: list[Row]


def scoreboard(
    title: str,
    note: str,
    scores: Sequence[Score],
    write: Callable[[float, float | None], str],
    span: tuple[float, float] | None = None,
) -> Scoreboard:
    """Scores on one scale: `span`, or else the one that just holds their intervals."""
    known = [(s, s.value, s.ci95 or 0.0) for s in scores if s.value is not None]
    ends = span or [value + side * ci95 for _, value, ci95 in known for side in (-1, 1)]
    low, high = min(ends), max(ends)

    def place(value: float) -> float:
        fraction = min(max((value - low) / (high - low), 0), 1) if high > low else 0.5
        return round(4 + 92 * fraction, 2)

    rows = [
        Row(s.label, write(v, s.ci95), s.baseline, place(v - ci), place(v), place(v + ci), v < low)
        for s, v, ci in known
    ]
    return Scoreboard(title, note, rows)


def match_note(who: str, model: JudgedReturns, agent: Returns, epsilon: float) -> str:
    paired = wording.paired(who, model.return_mean - agent.return_mean, model.lead_ci95)
    return f" {paired}. A match allows a loss of up to {wording.rough(epsilon)}, interval included."


def return_board(
    players: Mapping[str, Record | None], random: float | None = None, more: str = ""
) -> Scoreboard:
    """The returns of those `players` that have played, and that of `random` play."""
    played = {name: figures for name, figures in players.items() if isinstance(figures, Returns)}
    episodes = {name: figures.episodes for name, figures in played.items()}
    most = max(episodes.values())
    fewer = "".join(f" ({name}: {n:,})" for name, n in episodes.items() if n < most)
    note = f"Mean return over {wording.count(most, 'test episode')}{fewer}.{more}"
    scores = [Score.of(name, figures, "return_mean") for name, figures in played.items()]
    scores.append(Score("Random actions", random, baseline=True))
    return scoreboard("How well it plays", note, scores, wording.amount)
