"""An audit's plots: the returns, and the rows behind a rule."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, NullFormatter

from protox_ray.audits.failures.figures import AuditFigures
from protox_ray.report.common.charts import LABEL_LENGTH, Chart, legend
from protox_ray.report.common.palette import ACCENT, INK, LINE, MUTED, WARNING
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import count, shortened

BINS = 40


def histogram(audit: AuditFigures, returns: np.ndarray, failed: np.ndarray) -> Chart:
    """The agent's first episodes. Its worst of all are marked, since they may come later."""
    caption = f"The agent's first {count(len(returns), 'episode')}. The counts are on a log scale."
    chart, worst = Chart("Returns", caption), [episode.total for episode in audit.worst]
    with chart.drawing("return", "episodes") as axes:
        edges = np.histogram_bin_edges([*returns, *worst], BINS).tolist()
        kinds = [returns[~failed], returns[failed]]
        labels = ["good", "failed"] if audit.fail else ["episodes", ""]
        axes.hist(kinds, edges, stacked=True, log=True, color=[ACCENT, WARNING], label=labels)
        axes.plot(worst, [0.55] * len(worst), "^", color=INK, markersize=4, label="worst of all")
        axes.set_ylim(bottom=0.45)
        axes.locator_params(axis="x", nbins=5)
        axes.yaxis.set(major_formatter=LogFormatter(), minor_formatter=NullFormatter())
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
    chart = Chart("", "Some rows of each kind, from all the episodes that were looked at.")
    x, y = (shortened(name, LABEL_LENGTH) for name in plot["names"])
    with chart.drawing(x, y, size=(4.0, 3.0)) as axes:
        _dots(axes, np.array(plot["others"]), "the others", LINE, ".")
        _dots(axes, np.array(plot["marked"]), marked, WARNING, "x")
        legend(axes)
    return chart


def _dots(axes: Axes, points: np.ndarray, label: str, colour: str, marker: str) -> None:
    if len(points):
        axes.plot(*points.T, marker, color=colour, markersize=4, label=label)
