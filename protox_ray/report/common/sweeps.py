"""A search's trials as a table, and as charts of what they trade off."""

from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import PercentFormatter

from protox_ray.report.common.charts import Chart, legend
from protox_ray.report.common.palette import ACCENT, MUTED, PAPER, WARNING
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.trade_offs import TRADE_OFFS, TradeOff, front

_LABELS = {
    "select_return": "selection return",
    "neighbour_accuracy": "neighbour accuracy",
    "fidelity": "selection fidelity",
    "count": "prototypes",
}


@dataclass(frozen=True)
class Sweep:
    """`rows` are each trial's status and its values under `columns`, the chosen trial first."""

    title: str
    fronts: list[Chart]
    columns: list[str]
    rows: list[tuple[str, list[object]]]


def sweeps(result: Figures) -> list[Sweep]:
    """The searches that had a choice to make."""
    searches = result.get("sweep", {})
    return [
        _sweep(TRADE_OFFS[name], trials) for name, trials in searches.items() if len(trials) > 1
    ]


def _sweep(trade_off: TradeOff, trials: list[Figures]) -> Sweep:
    settings = list(dict.fromkeys(key for trial in trials for key in trial["config"]))
    metrics = [trade_off.gain, *trade_off.costs, "score"]
    rows = [
        (
            "chosen" if trial["best"] else trial["status"],
            [trial["config"].get(key) for key in settings]
            + [trial["metrics"].get(key) for key in metrics],
        )
        for trial in sorted(
            trials, key=lambda t: (not t["best"], -t["metrics"].get("score", -np.inf))
        )
    ]
    scored = [trial for trial in trials if trial["status"] != "failed" and trial["metrics"]]
    varied = [cost for cost in trade_off.costs if len({t["metrics"][cost] for t in scored}) > 1]
    fronts = [_front_chart(trade_off, cost, scored) for cost in varied or trade_off.costs[:1]]
    return Sweep(trade_off.title, fronts, settings + [_LABELS.get(m, m) for m in metrics], rows)


def _front_chart(trade_off: TradeOff, cost: str, trials: list[Figures]) -> Chart:
    chart = Chart(
        f"{trade_off.title} trials",
        "Up and to the left is better. No trial beats one on the front on both figures.",
    )
    points = np.array([[t["metrics"][cost], t["metrics"][trade_off.gain]] for t in trials], float)
    finished = np.array([trial["status"] == "finished" for trial in trials])
    (x, y), best = points.T, [trial["best"] for trial in trials]
    with chart.drawing(_LABELS.get(cost, cost), _LABELS[trade_off.gain]) as axes:
        axes.step(*front(points[finished]).T, where="post", color=ACCENT, lw=1, label="front")
        axes.scatter(x[finished], y[finished], color=ACCENT, s=22, zorder=3, label="finished")
        if not finished.all():
            axes.scatter(x[~finished], y[~finished], c=PAPER, ec=MUTED, s=22, label="stopped early")
        axes.scatter(x[best], y[best], color=WARNING, marker="*", s=160, zorder=4, label="chosen")
        if trade_off.gain != "select_return":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.locator_params("x", nbins=5, integer=cost != "resemblance", min_n_ticks=1)
        axes.margins(0.08)
        axes.grid(axis="y")
        legend(axes)
    return chart
