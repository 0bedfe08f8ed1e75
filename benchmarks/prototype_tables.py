"""The tables and the plot of the prototype benchmarks."""

from collections.abc import Iterable, Iterator

import pandas as pd
from matplotlib.figure import Figure

from benchmarks import (
    prototype_cameras,
    prototype_devices,
    prototype_diagnosis,
    prototype_isometry,
    prototype_quantities,
    prototype_speed,
    prototype_study,
)
from benchmarks.markdown import signed, table
from protox_ray.report.common.palette import colour_of, marker_of

NAMES = {"pong": "Pong", "seaquest": "Seaquest", "mario-1-1": "Mario 1-1", "mario-8-3": "Mario 8-3"}
# Fidelity, and fidelity at flip points, from Tables 1 and 3 of the paper.
PAPER = {"pong": "95 / 84", "seaquest": "96 / 87", "mario-1-1": "93 / 94", "mario-8-3": "95 / 89"}
# The paper's fidelity for each method that we compare, in the order of `NAMES`.
COMPARED = {
    "authors": ("ProtoX (`authors`)", (95, 96, 93, 95)),
    "resnet-bc": ("ResNet-BC", (95, 98, 99, 99)),
    "gaifo": ("GAIfO", (19, 11, 33, 25)),
    "viper": ("VIPER", (45, 31)),
}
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


def earned(row: pd.Series, name: str) -> str:
    mean, interval = row[f"{name}_mean"], row[f"{name}_ci95"]
    digits = int(abs(mean) < 100)
    return signed(mean, digits) + ("" if pd.isna(interval) else f" ± {signed(interval, digits)}")


def returns() -> str:
    games = [s.iloc[0] for s in cells(["varied"], ["agent-and-env"])]
    tasks = [row for _, row in pd.read_csv(prototype_quantities.LEDGER.path).iterrows()]
    rows = []
    for r in games + tasks:
        task = r.get("task") or NAMES[r.game]
        kinds = {"": (task, r.episodes, r.verdict)}
        if pd.notna(r.get("noisy_return_mean")):
            kinds["noisy_"] = f"{task}, 2% random actions", prototype_study.NOISY_EPISODES, "–"
        for kind, (label, episodes, verdict) in kinds.items():
            names = f"{kind}return", f"{kind}agent_return"
            ours, theirs = (r[f"{name}_mean"] - r.random_return for name in names)
            figures = *(earned(r, name) for name in names), signed(r.random_return, 0)
            rows.append([label, int(episodes), *figures, f"**{ours / theirs:.1%}**", verdict])
    return table(
        "Task | Episodes | The model | Its agent | Random | Share of the lead | Verdict", rows
    )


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
    def gain(s: pd.DataFrame) -> pd.Series:
        return (s.map_model - s.map_busiest) / (s.map_agent - s.map_busiest)

    return table(
        "Game | The model's map | The agent's | Busiest pixels | Random"
        " | Of the way from the busiest pixels to the agent's",
        (
            [
                name(s)[0],
                *(
                    f"{100 * s[f'map_{kind}'].median():.0f}"
                    for kind in ("model", "agent", "busiest", "random")
                ),
                f"**{gain(s).median():.0%}**",
            ]
            for s in cells(["varied"], ["agent-and-env"])
        ),
    )


def camera_reasons() -> str:
    shares = ("peaks_on_lamp", "camera", "speed", "radio")
    return table(
        "Lamp | States | The map peaks on the lamp | The camera's share | Speed's | The radio's",
        (
            [r["lamp"], r["states"], *(f"{float(r[key]):.1%}" for key in shares)]
            for r in prototype_cameras.REASONS.rows()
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


def comparison() -> str:
    def figures(method: str, game: str, published: int) -> str:
        found = [s for s in cells(["repeating"], [method]) if s.game.iloc[0] == game]
        if not found:
            return f"not measured ({published})"
        (s,) = found
        unfinished = "†" * bool(s.converged.notna().all() and not s.converged.all())
        return f"{percent(s.fidelity)} / {percent(s.fidelity_flip)}{unfinished} ({published})"

    return table(
        " | ".join(["Method", *NAMES.values()]),
        (
            [label, *(figures(method, *pair) for pair in zip(NAMES, paper, strict=False))]
            + ["–"] * (len(NAMES) - len(paper))
            for method, (label, paper) in COMPARED.items()
        ),
    )


def quantities() -> str:
    return table(
        "Task | Prototypes | Test episodes | R² | The nearest training state's | Resemblance"
        " (medoids')",
        (
            [
                r["task"],
                r["count"],
                r["test_episodes"],
                f"**{float(r['fidelity']):.2f}**",
                f"{float(r['neighbour_fidelity']):.2f}",
                f"{float(r['resemblance']):.2f} ({float(r['medoid_resemblance']):.2f})",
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


def devices() -> str:
    found = {
        (r["device"], r["encoder"]): r["milliseconds"] for r in prototype_devices.LEDGER.rows()
    }
    return table(
        "Encoder | One core | The GPU",
        (
            [f"`{encoder}`", *(f"{float(found[on, encoder]):.0f} ms" for on in ("cpu", "cuda"))]
            for device, encoder in found
            if device == "cuda"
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
    returns,
    varied,
    maps,
    prototype_cameras.cameras,
    camera_reasons,
    diagnosis,
    repeating,
    isometry,
    authors_on_novel_states,
    quadruplet,
    comparison,
    quantities,
    cost,
    devices,
    speed,
)
