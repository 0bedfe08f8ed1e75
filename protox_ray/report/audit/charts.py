"""An audit's plots: the returns, and the rows behind a rule."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from protox_ray.audits.failures.figures import AuditFigures
from protox_ray.report.common.charts import LABEL_LENGTH, Chart, legend
from protox_ray.report.common.palette import ACCENT, INK, LINE, MUTED, WARNING
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import count, shortened

BINS = 40
# A rule is shaded on a grid of this many cells a side.
CELLS = 200
SHADE = 0.16
# A shade that fits in this share of its plot is lost under the marks, so it is enlarged.
ENLARGED_UNDER = 0.01
# One is filled and the other an outline, so that neither hides the other.
_POLICIES: list[tuple[str, str, dict[str, Any]]] = [
    ("the agent", ACCENT, {"fill": True, "alpha": 0.45}),
    ("the other policy", WARNING, {"linewidth": 1.5}),
]

# Each clause is half-planes `a·x + b·y ≥ c`.
Clauses = list[list[list[float]]]


def histogram(audit: AuditFigures, returns: np.ndarray) -> Chart:
    """Each policy's first episodes, which are a column of `returns`, on the same bins.

    A rare return makes no bar that can be seen, so the lowest of all are marked under the axis.
    """
    policies = [audit, audit.against] if audit.against else [audit]
    lowest = [[episode.total for episode in p.lowest or p.worst] for p in policies]
    caption = (
        f"The first {count(len(returns), 'episode')}{' of each policy' * bool(audit.against)}. "
        f"The ticks under the bars are the {len(lowest[0])} worst of all {audit.episodes:,}."
    )
    chart = Chart("Returns", caption)
    with chart.drawing("return", "episodes") as axes:
        edges = np.histogram_bin_edges(np.concatenate([returns.ravel(), *lowest]), BINS)
        counts = [np.histogram(column, edges)[0] for column in returns.T]
        gap = 0.05 * np.max(counts)
        for index, (who, colour, look) in enumerate(_POLICIES[: len(policies)]):
            axes.stairs(counts[index], edges, label=who, color=colour, **look)
            axes.plot(lowest[index], [-gap * (index + 1)] * len(lowest[index]), "|", color=colour)
        axes.locator_params(axis="x", nbins=5)
        axes.set_yticks(MaxNLocator(5, integer=True).tick_values(0, np.max(counts)))
        legend(axes)
    return chart


def pairs(returns: np.ndarray, failed: np.ndarray) -> Chart:
    """Both arrays are (episodes, 2)."""
    caption = f"The first {count(len(returns), 'start')}. Under the line, the agent earns more."
    chart = Chart("From the same start", caption)
    kinds = {
        "neither fails": ((False, False), LINE, "."),
        "only the agent": ((True, False), ACCENT, "o"),
        "only the other": ((False, True), WARNING, "s"),
        "both": ((True, True), INK, "x"),
    }
    with chart.drawing("the agent's return", "the other policy's return") as axes:
        for label, (pattern, colour, marker) in kinds.items():
            _dots(axes, returns[(failed == pattern).all(axis=1)], label, colour, marker)
        centre = float(returns[:, 0].mean())
        axes.axline((centre, centre), slope=1, color=MUTED, linewidth=0.6)
        legend(axes)
    return chart


def rule_plot(plot: Figures, marked: str) -> Chart:
    """`marked` names the rows that the rule is about."""
    caption, clauses = "Some rows of each kind, from all the episodes that were looked at.", []
    if any(plot.get("clauses", ())):  # earlier audits didn't store them
        clauses = plot["clauses"]
        caption += (
            " The rule holds in the shade."
            if plot["is_whole"]
            else " The rule holds nowhere outside the shade. Inside, it asks about other features."
        )
    chart = Chart("", caption)
    x, y = (shortened(name, LABEL_LENGTH) for name in plot["names"])
    with chart.drawing(x, y, size=(4.0, 3.0)) as axes:
        shaded = _rows_and_rule(axes, plot, marked, clauses)
        legend(axes)
        whole = np.ptp(axes.get_xlim()) * np.ptp(axes.get_ylim())
        if len(shaded) and np.ptp(shaded, axis=0).prod() < ENLARGED_UNDER * whole:
            _rows_and_rule(_enlargement(axes, shaded), plot, marked, clauses)
            chart.caption += " The small frame enlarges it."
    return chart


def _rows_and_rule(axes: Axes, plot: Figures, marked: str, clauses: Clauses) -> np.ndarray:
    """The middles (cells, 2) of the cells that it shaded."""
    _dots(axes, np.array(plot["others"]), "the others", LINE, "o")
    _dots(axes, np.array(plot["marked"]), marked, WARNING, "x")
    return _shade(axes, clauses) if clauses else np.empty((0, 2))


def _enlargement(axes: Axes, points: np.ndarray) -> Axes:
    """A frame that shows the surroundings of these points, in the corner that is furthest away."""
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = (high - low) / 2 + np.ptp(limits, axis=1) / CELLS
    left, bottom = np.where(low + high < limits.sum(axis=1), 0.53, 0.02)
    xlim, ylim = np.transpose([low - margin, high + margin])
    frame = axes.inset_axes((left, bottom, 0.45, 0.45), xlim=xlim, ylim=ylim, xticks=[], yticks=[])
    frame.spines[:].set_visible(True)
    axes.indicate_inset_zoom(frame, edgecolor=INK, linewidth=0.6)
    return frame


def _shade(axes: Axes, clauses: Clauses) -> np.ndarray:
    """Where all the half-planes of some clause hold. Each has half a cell more, so `=` shows."""
    limits = axes.get_xlim(), axes.get_ylim()
    x, y = np.meshgrid(*(np.linspace(*ends, CELLS) for ends in limits))
    width, height = np.ptp(limits, axis=1) / CELLS
    cells_inside = np.full(x.shape, -np.inf)
    for clause in clauses:
        sides = [(a * x + b * y - c) / np.hypot(a * width, b * height) for a, b, c in clause]
        cells_inside = np.maximum(cells_inside, np.min([np.full(x.shape, CELLS), *sides], axis=0))
    edge = -0.5
    axes.contourf(x, y, cells_inside, [edge, 2 * CELLS], colors=WARNING, alpha=SHADE, zorder=0)
    axes.fill([], [], color=WARNING, alpha=SHADE, linewidth=0, label="the rule")
    axes.set(xlim=limits[0], ylim=limits[1])
    return np.stack([x, y], axis=-1)[cells_inside > edge]


def _dots(axes: Axes, points: np.ndarray, label: str, colour: str, marker: str) -> None:
    if len(points):
        axes.plot(*points.T, marker, color=colour, markersize=4, label=label)
