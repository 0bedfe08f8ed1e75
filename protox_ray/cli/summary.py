"""Results as lines for the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import floor, log10
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from protox_ray.runs.result import Result


def show(result: "Result", where: str | None = None) -> None:
    """The page's sentences, and then `where` the rest is."""
    # `--help` does without NumPy, which these load.
    from protox_ray.report.registry import cautions_by_section, sections_of
    from protox_ray.report.stored import Stored
    from protox_ray.storage import Location

    whole = Stored(result, Location.of(result.folder))
    sections = sections_of(whole)
    for section, doubts in zip(sections, cautions_by_section(whole, sections), strict=True):
        print(section.headline(), *section.summary(), *cautions(doubts), sep="\n")
    print(where or f"Report: {result.folder}/report.html")


def returns(figures: Mapping[str, Any]) -> str:
    """To a tenth, or to two digits of the interval where that is finer."""
    mean, interval = figures["return_mean"], figures["return_ci95"]
    digits_of, digits = (interval, 2) if interval else (abs(mean), 3)
    decimals = min(max(digits - 1 - floor(log10(digits_of)), 1), 9) if digits_of else 1
    spread = "" if interval is None else f" ± {interval:.{decimals}f}"
    episodes = f"{figures['episodes']} episode" + "s" * (figures["episodes"] != 1)
    return f"return {mean:.{decimals}f}{spread} over {episodes}"


def evaluation(figures: Mapping[str, Any]) -> Iterator[str]:
    yield returns(figures).capitalize()
    lengths, endings = figures["lengths"], Counter(figures["endings"])
    ended = " and ".join(f"{count:,} {ending}" for ending, count in sorted(endings.items()))
    span = " to ".join(f"{steps:,}" for steps in sorted({min(lengths), max(lengths)}))
    yield f"Episodes of {span} steps: {ended}"
    if "success_rate" in figures:
        yield f"is_success in {sum(figures['is_success']):,} of them"
    yield from cautions(figures["cautions"])


def cautions(sentences: Sequence[str]) -> Iterator[str]:
    if sentences:
        yield "Where not to trust it:"
        yield from (f"  - {caution}" for caution in sentences)
