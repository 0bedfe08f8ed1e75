"""The tables and the plot of the prototype benchmarks."""

from collections.abc import Iterable, Iterator

import pandas as pd
from matplotlib.figure import Figure

from benchmarks import (
    prototype_diagnosis,
    prototype_isometry,
    prototype_quantities,
    prototype_speed,
    prototype_study,
)
from benchmarks.markdown import table
from protox_ray.report.common.palette import colour_of, marker_of

NAMES = {"pong": "Pong", "seaquest": "Seaquest", "mario-1-1": "Mario 1-1", "mario-8-3": "Mario 8-3"}
# Fidelity, and fidelity at flip points, from Tables 1 and 3 of the paper.
PAPER = {"pong": "95 / 84", "seaquest": "96 / 87", "mario-1-1": "93 / 94", "mario-8-3": "95 / 89"}
ISOMETRY_PLOT = "fidelity-against-isometry.png"
LEARNS_FROM = {
    "demonstrations": "demonstrations",
    "agent": "and the agent",
    "agent-and-env": "and fresh play",
}


def cells(settings: Iterable[str], methods: Iterable[str]) -> Iterator[pd.DataFrame]:
    """The seeds of each cell that was measured, by setting, game and method."""
    if not prototype_study.LEDGER.rows():
        return iter(())
    rows = pd.read_csv(prototype_study.LEDGER.path)
    found = dict(iter(rows.groupby(["setting", "game", "method"])))
    wanted = ((setting, game, m) for setting in settings for game in NAMES for m in methods)
    return (found[cell] for cell in wanted if cell in found)


def name(seeds: pd.DataFrame) -> list[str]:
    return [NAMES[seeds.game.iloc[0]], seeds.setting.iloc[0]]


def percent(values: pd.Series) -> str:
    """The median, with the range where there are several seeds."""
    if values.isna().all():
        return "–"
    low, middle, high = 100 * values.quantile([0, 0.5, 1])
    return f"{middle:.1f}" + (f" ({low:.1f} to {high:.1f})" if len(values) > 1 else "")


def likeness(seeds: pd.DataFrame) -> str:
    return f"{seeds.resemblance.median():.2f} ({seeds.medoid_resemblance.median():.2f})"


def varied() -> str:
    return table(
        "Game | Data | Learns from | Seeds | All | Flips | Novel | Novel share"
        " | Nearest training state, on novel ones | Resemblance (medoids')",
        (
            [
                *name(s),
                LEARNS_FROM[s.method.iloc[0]],
                len(s),
                *(f"{100 * s[key].median():.1f}" for key in ("fidelity", "fidelity_flip")),
                f"**{percent(s.fidelity_novel)}**",
                *(
                    f"{100 * s[k].median():.0f}"
                    for k in ("novel_share", "neighbour_fidelity_novel")
                ),
                likeness(s),
            ]
            for s in cells(("varied", "small"), LEARNS_FROM)
        ),
    )


def maps() -> str:
    return table(
        "Game | Data | Learns from | The model's map | The agent's | Busiest pixels | Random"
        " | The model's, as a share of the agent's",
        (
            [
                *name(s),
                LEARNS_FROM[s.method.iloc[0]],
                *(
                    f"{100 * s[f'map_{kind}'].median():.0f}"
                    for kind in ("model", "agent", "busiest", "random")
                ),
                f"**{percent(s.map_model / s.map_agent)}**",
            ]
            for s in cells(("varied", "small"), LEARNS_FROM)
        ),
    )


def diagnosis() -> str:
    return table(
        "The agent goes by | Fidelity | States | Points at the cause",
        (
            [
                f"the {r['agent']}",
                f"{float(r['fidelity']):.1%}",
                r["states"],
                f"**{float(r['right']):.0%}**",
            ]
            for r in sorted(prototype_diagnosis.LEDGER.rows(), key=lambda r: r["agent"])
        ),
    )


def repeating() -> str:
    return table(
        "Game | The paper: all / flips | Recipe | Prototypes | All | Flips | Lookup table"
        " | Resemblance (medoids') | Isometry error",
        (
            [
                name(s)[0],
                PAPER[s.game.iloc[0]],
                f"`{s.method.iloc[0]}`",
                f"{s['count'].median():.0f}",
                *(percent(s[key]) for key in ("fidelity", "fidelity_flip", "lookup_fidelity")),
                likeness(s),
                f"{s.isometry_error.median():,.2f}",
            ]
            for s in cells(["repeating"], ("authors", "paper", "paper-map"))
        ),
    )


def authors_on_novel_states() -> str:
    return table(
        "Game | Data | Recipe | All | Novel | Nearest training state, on novel ones",
        (
            [
                *name(s),
                f"`{s.method.iloc[0].replace('demonstrations', 'supervised')}`",
                *(
                    f"{100 * s[key].median():.1f}"
                    for key in ("fidelity", "fidelity_novel", "neighbour_fidelity_novel")
                ),
            ]
            for s in cells(["small"], ("authors", "demonstrations"))
        ),
    )


def fidelity_against_isometry() -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    rows = pd.read_csv(prototype_isometry.LEDGER.path).sort_values("penalty")
    for index, (steps, line) in enumerate(rows.groupby("encoder_steps")):
        label = f"Pre-trained for {steps:,} steps" if steps else "Not pre-trained"
        style = {"color": colour_of(index), "marker": marker_of(index), "label": label}
        axes.plot(line.isometry_error, 100 * line.fidelity, **style)
    axes.set(xscale="log", xlabel="Isometry error", ylabel="Fidelity on test episodes, %")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def isometry() -> str:
    rows = sorted(prototype_isometry.LEDGER.rows(), key=lambda r: int(r["encoder_steps"]))
    by_penalty: dict[float, list[str]] = {}
    for r in rows:
        figures = f"{100 * float(r['fidelity']):.1f} at {float(r['isometry_error']):,.2f}"
        by_penalty.setdefault(float(r["penalty"]), []).append(figures)
    plot = f"![Fidelity against isometry error](images/{ISOMETRY_PLOT})\n\n" if rows else ""
    return plot + table(
        "Penalty | Not pre-trained: fidelity at isometry error | Pre-trained",
        ([f"{penalty:g}", *figures] for penalty, figures in sorted(by_penalty.items())),
    )


def quadruplet() -> str:
    found = {
        (*name(s), s.method.iloc[0]): s.sort_values("seed").select_fidelity
        for s in cells(("small", "varied"), ("demonstrations", "quadruplet"))
    }
    return table(
        "Game | Data | Weight 0, seed by seed | Weight 0.05",
        (
            [game, data]
            + [
                ", ".join(f"{100 * value:.1f}" for value in found[game, data, method])
                for method in ("demonstrations", "quadruplet")
            ]
            for game, data, method in found
            if method == "quadruplet" and (game, data, "demonstrations") in found
        ),
    )


def baselines() -> str:
    return table(
        "Game | Data | Baseline | All | Flips | Novel | Converged",
        (
            [
                *name(s),
                f"`{s.method.iloc[0]}`",
                percent(s.fidelity),
                percent(s.fidelity_flip),
                "–" if s.setting.iloc[0] == "repeating" else percent(s.fidelity_novel),
                "yes" if s.converged.all() else "**no**",
            ]
            for s in cells(("repeating", "varied"), prototype_study.BUDGETS)
        ),
    )


def quantities() -> str:
    return table(
        "Task | Prototypes | Test episodes | R² | The nearest training state's | Resemblance"
        " (medoids') | The model's return",
        (
            [
                r["task"],
                r["count"],
                r["test_episodes"],
                f"**{float(r['fidelity']):.2f}**",
                f"{float(r['neighbour_fidelity']):.2f}",
                f"{float(r['resemblance']):.2f} ({float(r['medoid_resemblance']):.2f})",
                f"{float(r['return_mean']):.0f}".replace("-", "−"),
            ]
            for r in prototype_quantities.LEDGER.rows()
        ),
    )


def cost() -> str:
    methods = [*LEARNS_FROM, "authors"]
    found = cells(("varied", "small", "repeating"), methods)
    return table(
        "Game | Data | Method | In bfloat16 | Minutes of one core | Peak GB",
        (
            [*name(s), f"`{s.method.iloc[0]}`", "yes" if halved else "no"]
            + [f"{s[key].median():.1f}" for key in ("cpu_minutes", "peak_gb")]
            for seeds in found
            for halved, s in seeds[seeds.device == "cpu"].groupby("bfloat16")
        ),
    )


def speed() -> str:
    return table(
        "Game | Cores | Whole command | In ResNet-18 epochs | Peak memory"
        " | A trial, as a share of pre-training | `explain`",
        (
            [
                NAMES[r["game"]],
                r["cores"],
                f"{float(r['seconds']):.0f} s",
                f"{float(r['seconds']) / float(r['resnet_epoch_seconds']):.2f}",
                f"{float(r['peak_mb']):.0f} MB",
                f"{float(r['trial_seconds']) / float(r['pretraining_seconds']):.0%}",
                f"{float(r['explain_seconds']):.1f} s",
            ]
            for r in prototype_speed.LEDGER.rows()
        ),
    )


TABLES = (
    varied,
    maps,
    diagnosis,
    repeating,
    isometry,
    authors_on_novel_states,
    quadruplet,
    baselines,
    quantities,
    cost,
    speed,
)
