"""The tables of docs/walkers.md, from the stored results."""

from statistics import median

from benchmarks import walker_speed, walkers
from benchmarks.markdown import Row, signed, table

# The runs that each table shows.
IMITATED = (
    "pendulum-40",
    "lander-70",
    "swimmer-20",
    "biped-300",
    "hopper-750",
    "walker-2000",
    "cheetah-2000",
)
REFINED = (
    "lander-70",
    "swimmer-20",
    "biped-300",
    "hopper-100",
    "walker-500",
    "cheetah-500",
    "lander-held",
)


def _rows(run: str) -> list[Row]:
    rows = (row for row in walkers.LEDGER.rows() if row["run"] == run)
    return sorted(rows, key=lambda row: int(row["seed"]))


def _median(rows: list[Row], key: str, digits: int = 0) -> str:
    return signed(median(float(row[key]) for row in rows), digits) if rows[0][key] else ""


def _return(rows: list[Row], kind: str) -> str:
    """A small one has a decimal."""
    key = f"{kind}_return_mean"
    return _median(rows, key, digits=int(abs(float(rows[0][key])) < 1000))


def _falls(task: str, rows: list[Row], key: str) -> str:
    """BipedalWalker also terminates at the end of its course, so that share tells nothing."""
    falling = task in ("Hopper-v5", "Walker2d-v5")
    return f"{median(float(row[key]) for row in rows):.0%}" if falling else ""


def _cells(run: str, rows: list[Row], kind: str) -> list[str]:
    """From the parameters to the falls."""
    return [
        _median(rows, f"{kind}_parameters"),
        _median(rows, f"{kind}_leaves"),
        f"**{_return(rows, kind)}**",
        str(len(rows)),
        _median(rows, f"{kind}_fidelity", 2),
        _falls(walkers.RUNS[run].task, rows, f"{kind}_terminated_share"),
    ]


def imitation() -> str:
    return table(
        "Task | Agent | One map | Parameters | Leaves | Return | Seeds | Fidelity | Falls",
        (
            [
                walkers.RUNS[run].task,
                *(_median(rows, key) for key in ("agent_return_mean", "one_map_return")),
                *_cells(run, rows, "tree"),
            ]
            for run in IMITATED
            if (rows := _rows(run))
        ),
    )


def refinement() -> str:
    return table(
        "Task | Steps | Before | Parameters | Leaves | Return | Seeds | Fidelity | Falls",
        (
            [
                walkers.RUNS[run].task,
                *(_median(rows, key) for key in ("env_steps", "tree_return_mean")),
                *_cells(run, rows, "refined"),
            ]
            for run in REFINED
            if (rows := _rows(run))
        ),
    )


def baselines() -> str:
    lines = []
    for ars in walkers.ARS_LEDGER.rows():
        task = ars["task"]
        ours = [row for row in walkers.LEDGER.rows() if walkers.RUNS[row["run"]].task == task]
        agent = _median(ours, "agent_return_mean"), _falls(task, ours, "agent_terminated_share")
        lines.append(
            [task, *agent, _median([ars], "return_mean"), _falls(task, [ars], "terminated_share")]
        )
    return table("Task | Our agent | Falls | The zoo's ARS map | Falls", lines)


def playing() -> str:
    return table(
        "Task | A tree, in steps a second | Against `mj_step` alone | Against Gymnasium alone",
        (
            [
                row["task"],
                signed(row["tree"], 0),
                f"{float(row['tree']) / float(row['mj_step']):.0%}",
                f"{float(row['tree']) / float(row['gymnasium']):.2f}×",
            ]
            for row in walker_speed.PLAYING.rows()
        ),
    )


def whole_runs() -> str:
    runs = {(row["task"], row["workers"]): row for row in walker_speed.RUNS.rows()}
    lines = []
    for rates in walker_speed.PLAYING.rows():
        if (task := rates["task"], "2") in runs:
            alone, two = runs[task, "0"], runs[task, "2"]
            paces = (float(r["steps_per_second"]) / float(rates["gymnasium"]) for r in (alone, two))
            gain = float(alone["refining_seconds"]) / float(two["refining_seconds"])
            ratios = (f"{ratio:.2f}×" for ratio in (*paces, gain))
            lines.append([task, *ratios, f"{float(two['gigabytes']):.1f} GB"])
    return table(
        "Task | In-process, against Gymnasium alone | On 2 workers, against it | "
        "Refinement: 2 workers against in-process | Peak memory on 2 workers",
        lines,
    )


TABLES = (imitation, refinement, baselines, playing, whole_runs)
