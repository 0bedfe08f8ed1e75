"""The tables and the plot of the tree benchmarks."""

import json
from collections.abc import Callable
from functools import cache

import pandas as pd
from matplotlib.figure import Figure

from benchmarks import tree_memory, tree_speed, tree_study, tree_targets, tree_training_samples
from benchmarks.markdown import signed, table
from benchmarks.subjects import AGENTS
from protox_ray.envs.tasks.standard import TASKS
from protox_ray.report.common.palette import colour_of, marker_of

SAMPLERS = ("episodes", "box", "iterative")
# Engelhardt et al.: Table I's depth for each of those samplers, and Table II's parameters.
PAPER = {
    "Acrobot-v1": (("3", "10+", "1"), "9"),
    "CartPole-v1": (("6", "1", "1"), "7"),
    "CartPoleSwingUp-v1": (("10+", "10+", "10+"), "–"),
    "LunarLander-v3": (("10+", "2", "3"), "71"),
    "MountainCar-v0": (("5", "6", "4"), "61"),
    "MountainCarContinuous-v0": (("1", "4", "1"), "5"),
    "Pendulum-v1": (("10+", "8", "6"), "316"),
}
_METHODS = "Episodes | Box | Iterative | Iterative, CART | VIPER"


def small_trees() -> str:
    medians = pd.read_csv(tree_targets.LEDGER.path).groupby(["task", "kind"])

    def cells(task: str, kind: str) -> list[str]:
        seeds = medians.get_group((task, kind))
        middle = seeds.median(numeric_only=True)
        return [
            f"**{signed(middle.return_mean)}** at {getattr(tree_targets.DEPTHS[task], kind)}",
            f"{middle.parameters:.0f}",
            signed(middle.fidelity, 2),
            f"{(seeds.verdict != 'falls short').sum()} of {len(seeds)}",
        ]

    return table(
        "Task | Agent | Tree: return at depth | Parameters | Fidelity | Matches"
        " | Refined: return at depth | Parameters | Fidelity | Matches",
        (
            [
                task,
                signed(medians.get_group((task, "tree")).agent.median()),
                *cells(task, "tree"),
                *cells(task, "refined"),
            ]
            for task in AGENTS
        ),
    )


@cache
def _study() -> pd.DataFrame:
    """Whole repeats only, so that every depth of a method rests on the same ones."""
    cells = pd.read_csv(tree_study.LEDGER.path)
    cells = cells[cells.groupby(["task", "method", "repeat"]).depth.transform("size") == 10]
    return cells.assign(lead=cells.test - cells.agent, matches=cells.verdict != "falls short")


def _by_depth(task: str, method: str) -> pd.DataFrame:
    cells = _study().query("task == @task and method == @method")
    surpasses = cells.verdict == "surpasses"
    return cells.assign(surpasses=surpasses).groupby("depth").mean(numeric_only=True)


def _least(reached: pd.Series) -> str:
    return str(reached.idxmax()) if reached.any() else "10+"


def _by_method(cell: Callable[[str, str, pd.DataFrame], str]) -> str:
    def row(task: str) -> list[str]:
        found = {method: _by_depth(task, method) for method in tree_study.METHODS}
        return [task, *(cell(task, m, means) if len(means) else "–" for m, means in found.items())]

    return table(f"Task | {_METHODS}", map(row, AGENTS))


def higher_mean() -> str:
    def cell(task: str, method: str, means: pd.DataFrame) -> str:
        tie = "=" if (means.lead == 0).any() and not (means.lead > 0).any() else ""
        paper = f" ({PAPER[task][0][SAMPLERS.index(method)]})" if method in SAMPLERS else ""
        return _least(means.lead >= 0) + tie + paper

    return _by_method(cell)


def solves_matches_surpasses() -> str:
    def cell(task: str, _: str, means: pd.DataFrame) -> str:
        marks = (means.test >= TASKS[task].solved, means.matches > 0.5, means.surpasses > 0.5)
        return " / ".join(map(_least, marks))

    return _by_method(cell)


def parameters() -> str:
    def row(task: str) -> list[object]:
        means = _by_depth(task, "iterative")
        found = means[means.matches > 0.5]
        ours = [found.index[0], f"{found.parameters.iloc[0]:,.0f}"] if len(found) else ["10+", "–"]
        return [
            task,
            f"{means.agent_parameters.max():,.0f}",
            *ours,
            PAPER[task][0][2],
            PAPER[task][1],
        ]

    return table(
        "Task | Agent's parameters | Depth that matches | Tree's parameters"
        " | Paper's depth | Paper's parameters",
        (row(task) for task in AGENTS if len(_by_depth(task, "iterative"))),
    )


def return_by_depth() -> Figure:
    figure = Figure(figsize=(11, 5.2), layout="constrained")
    *panels, spare = figure.subplots(2, 4).ravel()
    for axes, task in zip(panels, AGENTS, strict=True):
        for index, method in enumerate(tree_study.METHODS):
            means = _by_depth(task, method).test
            axes.plot(means, color=colour_of(index), marker=marker_of(index), ms=4, label=method)
        axes.axhline(_by_depth(task, "episodes").agent.mean(), color="k", ls=":", label="agent")
        axes.set(title=task, xlabel="depth", xticks=range(1, 11))
        axes.spines[["top", "right"]].set_visible(False)
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    spare.set_axis_off()
    figure.supylabel("mean test return", size="medium")
    return figure


def training_samples() -> str:
    means = pd.read_csv(tree_training_samples.LEDGER.path).groupby(["task", "depth", "samples"])
    means, arms = means.mean(), tree_training_samples.ARMS
    return table(
        f"Task | Depth | Agent | {' | '.join(arm.capitalize() for arm in arms)}",
        (
            [
                *(task, depth, signed(means.agent[task, depth].mean(), 0)),
                *(signed(means.test[task, depth, arm], 0) for arm in arms),
            ]
            for task, depths in tree_training_samples.TASKS.items()
            for depth in depths
        ),
    )


def _speeds(part: str) -> dict[str, dict]:
    stored = json.loads(tree_speed.STORED.read_text())
    return {task: figures[part] for task, figures in stored.items() if part in figures}


def evaluation_speed() -> str:
    ways = ("plain", "sync_vector", "numpy_vector", "compiled")
    return table(
        "Steps a second | Plain loop | Gymnasium's `sync` vector | Its NumPy vector | Ours | Ratio",
        (
            [task, *(f"{r[way]:,}" if way in r else "–" for way in ways), f"{r['ratio']:.0f}×"]
            for task, r in _speeds("steps_a_second").items()
        ),
    )


def fit_speed() -> str:
    return table(
        "One fit: 30,000 points, depth 6 | scikit-learn's CART, ms | The default, ms | Ratio"
        " | OPCT, ms | Ratio",
        (
            [
                *(task, r["cart_ms"], r["sparse_ms"], f"{r['sparse_ratio']:.2f}×"),
                *(r["ms"], f"{r['ratio']:.2f}×"),
            ]
            for task, r in _speeds("fit").items()
        ),
    )


def search_speed() -> str:
    return table(
        "Iterative search | Depth | Ours, s | Plain, s | Ratio | Test return: ours / plain | Seeds",
        (
            [
                *(task, r["depth"], r["seconds"], r["plain_seconds"], f"{r['ratio']}×"),
                *(f"{signed(r['return'])} / {signed(r['plain_return'])}", r["seeds"]),
            ]
            for task, r in _speeds("search").items()
        ),
    )


def memory() -> str:
    return table(
        "`protox tree --workers 2` | Peak GB, all processes",
        (
            [f"{r['task']} `{r['flags']}`", signed(r["gigabytes"], 2)]
            for r in tree_memory.LEDGER.rows()
        ),
    )


TABLES = (
    *(small_trees, higher_mean, solves_matches_surpasses, parameters, training_samples),
    *(evaluation_speed, fit_speed, search_speed, memory),
)
