"""The tables of the prototype benchmarks."""

from collections.abc import Iterable
from itertools import product

from benchmarks import prototype_diagnosis, prototype_fresh, prototype_speed, prototype_study
from benchmarks.markdown import Row, table
from benchmarks.prototype_study import MAIN_METHODS

NAMES = {"pong": "Pong", "seaquest": "Seaquest", "mario-1-1": "Mario 1-1", "mario-8-3": "Mario 8-3"}
# Fidelity, fidelity at flip points and prototypes, from Tables 1 to 3 of the paper.
PAPER = {
    "pong": "95 / 84 / 33",
    "seaquest": "96 / 87 / 42",
    "mario-1-1": "93 / 94 / 17",
    "mario-8-3": "95 / 89 / 12",
}


def percent(row: Row, key: str) -> str:
    if not row[key]:
        return "–"
    interval = row.get(f"{key}_ci95")
    return f"{100 * float(row[key]):.1f}" + (f" ± {100 * float(interval):.1f}" if interval else "")


def likeness(row: Row) -> str:
    return f"{float(row['resemblance']):.2f} ({float(row['medoid_resemblance']):.2f})"


def fidelities(row: Row) -> list[str]:
    """In the repeating setting, too few states are novel for a figure on them."""
    novel = "–" if row.get("setting") == "repeating" else percent(row, "fidelity_novel")
    return [percent(row, "fidelity"), percent(row, "fidelity_flip"), novel]


def cell_of(row: Row) -> list[str]:
    return [NAMES[row["game"]], row["setting"], f"`{row['method']}`"]


def measured(*settings: str, methods: Iterable[str]) -> list[Row]:
    found = {(r["setting"], r["game"], r["method"]): r for r in prototype_study.LEDGER.rows()}
    cells = (
        (setting, game, method) for setting in settings for game in NAMES for method in methods
    )
    return [found[cell] for cell in cells if cell in found]


def varied() -> str:
    return table(
        "Game | Data | Prototypes | All | Flips | Novel | Novel share | Lookup table"
        " | Neighbour: all / novel | Resemblance (medoids') | Isometry error",
        (
            [
                NAMES[r["game"]],
                r["setting"],
                r["count"],
                *fidelities(r),
                percent(r, "novel_share"),
                percent(r, "lookup_fidelity"),
                f"{percent(r, 'neighbour_fidelity')} / {percent(r, 'neighbour_fidelity_novel')}",
                likeness(r),
                f"{float(r['isometry_error']):.2f}",
            ]
            for r in measured("varied", "small", methods=MAIN_METHODS)
        ),
    )


def fresh() -> str:
    found = {(r["game"], r["method"]): r for r in prototype_fresh.LEDGER.rows()}
    rows = (found[cell] for cell in product(NAMES, MAIN_METHODS) if cell in found)
    return table(
        "Game | Prototypes | Test episodes | All | Flips | Novel",
        ([NAMES[r["game"]], r["count"], r["test_episodes"], *fidelities(r)] for r in rows),
    )


def repeating() -> str:
    return table(
        "Game | Paper: all / flips / prototypes | All | Flips | Prototypes | Novel share"
        " | Lookup table | Resemblance (medoids') | Isometry error",
        (
            [
                NAMES[r["game"]],
                PAPER[r["game"]],
                *fidelities(r)[:2],
                r["count"],
                percent(r, "novel_share"),
                percent(r, "lookup_fidelity"),
                likeness(r),
                f"{float(r['isometry_error']):.2f}",
            ]
            for r in measured("repeating", methods=["supervised"])
        ),
    )


def ablations() -> str:
    methods = [method for method in prototype_study.RECIPES if method not in MAIN_METHODS]
    return table(
        "Game | Data | Variant | Prototypes | All | Flips | Novel | Resemblance (medoids')",
        (
            [*cell_of(r), r["count"], *fidelities(r), likeness(r)]
            for r in measured("small", "varied", "repeating", methods=methods)
        ),
    )


def baselines() -> str:
    return table(
        "Game | Data | Baseline | All | Flips | Novel | CPU seconds: used / budget | Converged",
        (
            [
                *cell_of(r),
                *fidelities(r),
                f"{r['seconds']} / {r['budget']}",
                "yes" if r["converged"] == "True" else "**no**",
            ]
            for r in measured("small", "varied", "repeating", methods=prototype_study.BUDGETS)
        ),
    )


def diagnosis() -> str:
    keys = ("jumps", "familiar", "sky_in_map", "sky_in_frame")
    return table(
        "Model of | Mask | States | Jumps | Familiar | Sky in the map | Sky in the frame",
        (
            [
                f"the {r['agent']} agent",
                r["mask"],
                r["states"],
                *(f"{float(r[k]):.0%}" for k in keys),
            ]
            for r in prototype_diagnosis.LEDGER.rows()
        ),
    )


def speed() -> str:
    def cells(game: str, r: dict[str, float]) -> list[str]:
        return [
            NAMES[game],
            f"{r['cores']:.0f}",
            f"{r['seconds']:.0f} s",
            f"{r['seconds'] / r['resnet_epoch_seconds']:.2f}",
            f"{r['peak_mb']:.0f} MB",
            f"{r['trial_seconds'] / r['pretraining_seconds']:.0%}",
            f"{r['explain_seconds']:.1f} s",
        ]

    return table(
        "Game | Cores | Whole command | In ResNet-18 epochs | Peak memory"
        " | A trial, as a share of pre-training | `explain`",
        (
            cells(r.pop("game"), {k: float(v) for k, v in r.items()})
            for r in prototype_speed.LEDGER.rows()
        ),
    )


def unmeasured() -> str:
    cells = prototype_study.cells()
    missing: dict[tuple[str, str], list[str]] = {}
    for setting, game, method in prototype_study.LEDGER.missing(cells):
        missing.setdefault((setting, method), []).append(NAMES[game])
    if not missing:
        return f"All {len(cells)} cells are measured."
    rows = (
        [setting, f"`{method}`", ", ".join(games)] for (setting, method), games in missing.items()
    )
    count = sum(map(len, missing.values()))
    return (
        f"{count} of the {len(cells)} cells have not run:\n\n{table('Data | Method | Games', rows)}"
    )


TABLES = (varied, fresh, repeating, ablations, baselines, diagnosis, speed, unmeasured)
