"""A prototype model's plots."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.report.common.charts import BESIDE_IT, Chart, label_points, legend
from protox_ray.report.common.palette import ACCENT, INK, MUTED, PAPER, colour_of, marker_of
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import shortened

# A larger confusion matrix has no room for its numbers, and a larger legend none for its plot.
NUMBERED_ACTIONS, NAMED_ACTIONS = 18, 18
NUMBERED_PROTOTYPES = 40


def confusion(counts: np.ndarray, actions: list[str]) -> Chart:
    chart = Chart(
        "Confusion matrix",
        "Each row is one of the agent's actions, with its number of test states, and gives the "
        "model's choices there in percent.",
    )
    used = np.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
    counts, names = counts[np.ix_(used, used)], [shortened(actions[i], 16) for i in used]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    colours = LinearSegmentedColormap.from_list("share", ("#f4f7fb", ACCENT))
    size, font = ((4.0, 3.4), 9) if len(used) <= 8 else ((5.0, 4.6), 7)
    with chart.drawing("the model's action", "the agent's action", size) as axes:
        axes.imshow(shares, colours, vmin=0, vmax=1, aspect="auto", interpolation="none")
        axes.set_xticks(range(len(used)), names, rotation=40, ha="right", rotation_mode="anchor")
        totals = zip(names, counts.sum(axis=1), strict=True)
        axes.set_yticks(range(len(used)), [f"{name} ({total:,})" for name, total in totals])
        axes.tick_params(length=0, labelsize=font)
        axes.spines[:].set_visible(False)
        for row, column in np.argwhere(shares >= 0.005) if len(used) <= NUMBERED_ACTIONS else ():
            part = shares[row, column]
            look: dict[str, Any] = {
                "color": PAPER if part > 0.6 else INK,
                "size": font,
                "in_layout": False,
            }
            axes.text(column, row, f"{100 * part:.0f}", ha="center", va="center", **look)
    return chart


def fidelity_by_distance(model: PrototypeFigures) -> Chart:
    chart = Chart(
        "Fidelity by distance",
        "Test states in quarters, by their pixel distance from the nearest training state. "
        "The last quarter is the best guide to situations that are really new.",
    )
    rows = model.by_distance
    places = range(len(rows))
    with chart.drawing("quarter of test states, and its mean distance", "fidelity") as axes:
        means, errors = [r.fidelity for r in rows], [r.fidelity_ci95 or 0 for r in rows]
        axes.errorbar(places, means, errors, fmt="o-", color=ACCENT, label="prototypes")
        if rows[0].neighbour_fidelity is not None:
            rival = [row.neighbour_fidelity or 0 for row in rows]
            axes.plot(places, rival, "s--", color=MUTED, ms=4, lw=1, label="nearest training state")
        axes.axhline(model.constant_fidelity, color=MUTED, ls=":", label="constant action")
        axes.set_xticks(places, [f"Q{i}\n{row.distance:,.0f}" for i, row in enumerate(rows, 1)])
        axes.set_ylim(min(0, *means), 1.03)
        if model.discrete:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        legend(axes)
    return chart


def embedding(drawn: Figures, stage: str, actions: list[str]) -> Chart:
    """`stage` is `before` or `after` the isometry layer."""
    chart = Chart(
        f"{stage.capitalize()} the isometry layer",
        "Test states by the agent's action, on their first two principal axes. "
        "Ringed marks are the prototypes, numbered where there is room.",
    )
    points, labels = np.array(drawn[stage]), np.array(drawn["labels"])
    is_state, taken = np.arange(len(points)) < drawn["states"], np.unique(labels)
    with chart.drawing("first principal axis", "second principal axis", (4.4, 4.2)) as axes:
        handles = []
        for action in taken:
            look: dict[str, Any] = {
                "color": colour_of(action),
                "marker": marker_of(action),
                "linestyle": "",
            }
            own = labels == action
            axes.plot(*points[own & is_state].T, ms=3.2, alpha=0.55, markeredgewidth=0, **look)
            handles += axes.plot(*points[own & ~is_state].T, ms=8, mec=INK, zorder=3, **look)
        both = np.array([drawn["before"], drawn["after"]])  # one scale, so that shapes compare
        axes.update_datalim([both.min(axis=(0, 1)), both.max(axis=(0, 1))])
        axes.set_aspect("equal", "datalim")
        if len(taken) <= NAMED_ACTIONS:
            legend(axes, handles, [actions[action] for action in taken])
        if len(prototypes := points[~is_state].tolist()) <= NUMBERED_PROTOTYPES:
            label_points(axes, ((str(n), at) for n, at in enumerate(prototypes)), BESIDE_IT)
    return chart
