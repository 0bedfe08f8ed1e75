"""How a tree was found: return against depth, size, round and fidelity."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import (
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
    StrMethodFormatter,
)

from protox_ray.report.common.charts import Chart, legend
from protox_ray.report.common.palette import ACCENT, INK, MUTED, PAPER, WARNING, marker_of
from protox_ray.report.common.scores import Figures
from protox_ray.trees.measure.records import (
    PlayedSearch,
    Size,
    SizeSearchFigures,
)


def search_charts(search: SizeSearchFigures, curves: Figures, discrete: bool) -> list[Chart]:
    """Whichever of them there is data for: an interrupted search may have finished no tree."""
    sizes = search.by_size or search.by_depth
    if not sizes:
        return []
    if not isinstance(search, PlayedSearch):
        return [_fidelity_of_each(sizes, discrete)]
    curves = {key: curve for key, curve in curves.items() if len(curve) > 1}
    by_round = [_return_by_iteration(search, curves)] if curves else []
    return [_return_of_each(sizes, search), *by_round]


def _measure(sizes: list[Size]) -> tuple[str, str]:
    """What the trees were tried by, and the key of that."""
    return ("size", "parameters") if sizes[0].parameters is not None else ("depth", "depth")


def _return_of_each(sizes: list[Size], search: PlayedSearch) -> Chart:
    measure, key = _measure(sizes)
    chart = Chart(
        f"Return by {measure}",
        f"The best tree of each {measure}. Its mark is filled if it matches the agent, judged "
        "start by start. The band is how far it may trail.",
    )
    places, means = [getattr(row, key) for row in sizes], [row.select_return or 0 for row in sizes]
    agent, random = search.agent_select_return, search.random_return
    with chart.drawing(key, "selection return") as axes:
        errors = [row.select_return_ci95 or 0 for row in sizes]
        axes.errorbar(places, means, errors, color=ACCENT, linewidth=1.2)
        fills = [ACCENT if row.matches_agent else PAPER for row in sizes]
        axes.scatter(places, means, c=fills, edgecolors=ACCENT, zorder=3, label="tree")
        axes.axhspan(agent - search.epsilon, agent, color=MUTED, alpha=0.15, linewidth=0)
        _mark_agent(axes, agent)
        if min(means) < (agent + random) / 2:  # or else the trees would merge into one line
            axes.axhline(random, color=MUTED, linestyle=":", linewidth=1, label="random")
        _finish(axes, sizes, "select_return")
    return chart


def _fidelity_of_each(sizes: list[Size], discrete: bool) -> Chart:
    measure, key = _measure(sizes)
    chart = Chart(
        f"Fidelity by {measure}", "The smallest tree that is nearly as good as any is kept."
    )
    with chart.drawing(key, "selection fidelity" + ("" if discrete else " (R²)")) as axes:
        places, scores = (
            [getattr(row, key) for row in sizes],
            [row.select_fidelity or 0 for row in sizes],
        )
        axes.plot(places, scores, "o-", color=ACCENT, label="tree")
        if discrete:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        _finish(axes, sizes, "select_fidelity")
    return chart


def _finish(axes: Axes, sizes: list[Size], score: str) -> None:
    """The scale of depths or of sizes. Among sizes, the fullest single leaf is the baseline."""
    measure, key = _measure(sizes)
    places = [getattr(row, key) for row in sizes]
    if measure == "depth":
        axes.set(xticks=places, xlim=(min(places) - 0.5, max(places) + 0.5))
    else:
        low, high = max(min(places), 1) / 1.7, max(*places, 1) * 1.7
        axes.set(xscale="log", xlim=(low, high))
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5) if high < 30 * low else (1, 3)),
            major_formatter=StrMethodFormatter("{x:,g}"),
            minor_formatter=NullFormatter(),
        )
        if maps := [getattr(row, score) for row in sizes if row.leaves == 1]:
            axes.axhline(maps[-1], color=WARNING, ls="-.", linewidth=1, label="one linear map")
    axes.grid(axis="y")
    legend(axes)


def _return_by_iteration(search: PlayedSearch, curves: Figures) -> Chart:
    """The agent is drawn only where it has played the same episodes as the trees."""
    linear, agent = search.by_size is not None, search.agent_race_return
    caption = (
        "Each round's tree, in the few episodes in which it explored. Those differ by round."
        if linear
        else "The best tree after each round, on the episodes on which it was picked, which "
        "flatters it. "
        + ("The agent didn't play these." if agent is None else "The agent played the same ones.")
    )
    chart = Chart("Return by iteration", caption)
    shades = colormaps["viridis"](np.linspace(0.25, 0.8, len(curves)))
    with chart.drawing("round", "return") as axes:
        for index, (key, curve) in enumerate(curves.items()):
            label = f"{int(key):,} parameters" if linear else f"depth {key}"
            colour, marker = shades[index], marker_of(index)
            axes.plot(curve, color=colour, marker=marker, ms=3.5, lw=1.2, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if agent is not None:
            _mark_agent(axes, agent)
        axes.grid(axis="y")
        legend(axes)
    return chart


def refinement_chart(
    search: PlayedSearch, min_fidelity: float | None, discrete: bool
) -> Chart | None:
    if not (path := search.refinement):
        return None
    chart = Chart(
        "Return against fidelity",
        "The trees that refinement checked on its way, the later ones darker. Up and to the right "
        "is better."
        + " They played only some of the episodes behind the agent's line."
        * (search.by_size is not None),
    )
    x, y = np.transpose([(point.fidelity, point.select_return) for point in path])
    with chart.drawing("fidelity" + ("" if discrete else " (R²)"), "selection return") as axes:
        shades = colormaps["Blues"](np.linspace(0.4, 1, len(path)))
        axes.scatter(x[1:], y[1:], c=shades[1:], s=18, zorder=3, label="on the way")
        axes.scatter(x[0], y[0], c=PAPER, ec=INK, marker="s", s=36, zorder=4, label="start")
        if min_fidelity is not None:
            axes.axvline(min_fidelity, color=WARNING, linewidth=1, label="least fidelity allowed")
        _mark_agent(axes, search.agent_select_return)
        if discrete:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.locator_params("x", nbins=5)
        axes.grid(axis="y")
        legend(axes)
    return chart


def _mark_agent(axes: Axes, earned: float) -> None:
    axes.axhline(earned, color=INK, linestyle="--", linewidth=1, label="agent")
    axes.use_sticky_edges = False
