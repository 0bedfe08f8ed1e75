"""What the page shows of `protox stress`: a curve for each change, and a replay past each limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from protox_ray.audits.limits.figures import ChangeSize, Limit, StressFigures
from protox_ray.envs.actions import of_stored_kind
from protox_ray.report.audit.replay import replay_of
from protox_ray.report.common.charts import LABEL_LENGTH, Chart, legend
from protox_ray.report.common.commands import command_line
from protox_ray.report.common.palette import ACCENT, MUTED, WARNING
from protox_ray.report.common.pictures import fitted
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.timeline import Replay
from protox_ray.report.common.wording import amount, shortened
from protox_ray.report.stored import Stored
from protox_ray.report.stress import verdict as words

_AXES = {
    "delay": "steps by which actions are late",
    "dropout": "observations lost",
    "action_scale": "factor on the actions",
}


class Scene(NamedTuple):
    """`command` audits the agent there, where the environment alone is changed."""

    title: str
    note: str
    replay: Replay
    command: str | None


@dataclass(frozen=True)
class StressView:
    charts: list[Chart]
    scenes: list[Scene]


def stress_view(stress: StressFigures, stored: Stored) -> StressView:
    charts = [_curve(stress, limit) for limit in stress.limits if len(limit.curve) > 1]
    return StressView(charts, list(_scenes(stress, stored)))


def _curve(stress: StressFigures, limit: Limit) -> Chart:
    caption = " ".join(words.limit_words(limit, side) for side in limit.intervals)
    chart = Chart(shortened(limit.what, LABEL_LENGTH), caption)
    unit = "share of the range of brightness" if stress.sees_pictures else "standard deviations"
    is_error = limit.what in ("noise", "bias") and not limit.is_argument
    x = chart.title if limit.is_argument else _AXES.get(limit.what, unit)
    by_faults = any(point.failures for point in limit.curve)
    with chart.drawing(x, "episodes at fault, %" if by_faults else "mean return", (4, 3)) as axes:
        _plot(axes, limit, by_faults, "the agent", ACCENT, "o")
        for other in stress.against.limits if stress.against else ():
            if (other.what, other.is_argument) == (limit.what, limit.is_argument):
                _plot(axes, other, by_faults, "the other policy", MUTED, "s")
        if stress.mark is not None:
            axes.axhline(stress.mark, color=WARNING, linewidth=0.8, linestyle="--", label="broken")
        for each in limit.intervals.values():
            if each.status != "held":
                past = each.end if each.breaks is None else each.breaks
                axes.axvspan(each.stands, past, color=WARNING, alpha=0.15, linewidth=0)
        sizes = [point.size for point in limit.curve if point.size]
        if is_error:
            axes.set_xscale("symlog", linthresh=min(sizes), linscale=0.3)
            axes.set_xticks([0, *sizes[:: -(-len(sizes) // 4)]], minor=False)
        elif limit.is_argument and limit.curve[0].size > 0 and max(sizes) > 10 * min(sizes):
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=6))
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=limit.whole))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: words.size_of(limit, size)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        legend(axes)
    return chart


def _plot(axes: Axes, limit: Limit, by_faults: bool, label: str, colour: str, marker: str) -> None:
    points = [point for point in limit.curve if point.episodes]
    heights = [100 * (p.failures or 0) / p.episodes if by_faults else p.return_mean for p in points]
    errors = None if by_faults else [point.return_ci95 or 0 for point in points]
    style: dict[str, Any] = {"color": colour, "marker": marker, "ms": 3.5, "elinewidth": 0.6}
    axes.errorbar([p.size for p in points], np.array(heights), errors, label=label, **style)


def _scenes(stress: StressFigures, stored: Stored) -> Iterator[Scene]:
    drawn = stored.drawn(words.STRESS_DATA)
    films, actions = drawn["films"], of_stored_kind(drawn["actions"])
    pictures = fitted(uri for film in films for _, uri in film["failure"]["frames"])
    for film in films:
        parts = [
            ChangeSize(what=what, size=size, is_argument=kind == "arguments")
            for kind in ("sizes", "arguments")
            for what, size in film[kind]
        ]
        rewards, seat = film["failure"]["rewards"], film["failure"].get("seat")
        steps = f"{len(rewards):,} steps" + ("" if seat is None else f" of the seat {seat}")
        yield Scene(
            title=f"With {words.together(parts)}",
            note=f"Seed {film['seed']} earns {amount(sum(rewards))} in {steps}.",
            replay=replay_of(film, actions, pictures, {"failure": film["ending"]}, 0),
            command=None if film["sizes"] else _audit_of(stress, stored.result["settings"], film),
        )


def _audit_of(stress: StressFigures, settings: Figures, film: Figures) -> str | None:
    env = settings["env"] | {"args": settings["env"]["args"] | dict(film["arguments"])}
    fail = stress.fail if stress.mark is None else [f"return < {stress.mark:.6g}"]
    changed = {**settings, "env": env}
    if not fail:
        return command_line("check", changed, settings["agent"], require=stress.require)
    return command_line("audit", changed, settings["agent"], fail=fail)
