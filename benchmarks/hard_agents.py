"""Trees for the agents that are hard to explain. A stopped study goes on where it was.

`python -m benchmarks.hard_agents go1 0` makes one run. Each case has its own file of results, and
each run's page is left under ~/protox-runs/benchmarks.
"""

import argparse
import shutil
import sys
import time
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.markdown import signed, table
from benchmarks.subjects import RESULTS, SCRATCH, SHARED
from protox_ray.storage import Location
from protox_ray.trees.model.named import NamedTree

AGENTS = SHARED / "agents"
BATTERY = SHARED / "cases" / "battery"
FLAGS = {"depth", "max_parameters", "max_leaves", "refine", "max_terms", "view", "max_env_steps"}


@dataclass(frozen=True)
class Case:
    """Whatever isn't among the `settings` has its default.

    Attributes:
        env: Its settings. A module that it names lies beside the agent, or in `folder`.
        names: For each setting of the environment that names things, the list in that module.
        falls: Whether an episode that the task ends is a fall or a crash.
    """

    title: str
    env: dict[str, Any]
    agent: Path | str
    settings: dict[str, Any]
    agent_args: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    names: dict[str, str] = field(default_factory=dict)
    falls: bool = True


def pong(title: str, sticky: float) -> Case:
    env = {"id": "ALE/Pong-v5", "args": {"repeat_action_probability": sticky}}
    settings = {"view": "objects", "max_leaves": 16, "refine": True, "refine_steps": 1_000_000}
    # The emulator is slow, and imitation from objects comes to nothing, so it gets little time.
    settings |= {"depth": 4, "samples": 9000, "rounds": 2, "candidates": 2, "attempts": 1}
    settings |= {"select_episodes": 4, "test_episodes": 12}
    agent = AGENTS / "onnx" / "pong.onnx"
    return Case(title, env, agent, settings, falls=False)


UNSCALED = {"action_scale": "environment"}
CASES = {
    "highway": Case(
        "Highway",
        {"id": "road:road"},
        AGENTS / "highway" / "late.zip",
        {"max_leaves": 16, "max_env_steps": 100_000},
    ),
    "pong-sticky": pong("Pong, sticky actions", 0.25),
    "pong": pong("Pong", 0.0),
    "go1": Case(
        "Go1",
        {"id": "dog:dog"},
        AGENTS / "go1" / "go1.onnx",
        {"max_parameters": 1000, "max_terms": 3, "refine": True},
        UNSCALED,
        names={"feature_names": "FEATURES", "action_names": "JOINTS"},
    ),
    "ant": Case(
        "Ant",
        {"id": "Ant-v5", "args": {"include_cfrc_ext_in_observation": False}},
        AGENTS / "mujoco" / "ant.onnx",
        {"max_parameters": 300, "refine": True, "refine_steps": 500_000},
        UNSCALED,
    ),
    "humanoid": Case(
        "Humanoid",
        {"id": "Humanoid-v4"},
        AGENTS / "mujoco" / "humanoid.onnx",
        {"max_parameters": 3000},
        UNSCALED,
    ),
    "battery": Case(
        "Battery",
        {"id": "battery:BatteryVector"},
        BATTERY / "checkpoints" / "ppo_491520_steps.zip",
        {"max_leaves": 8, "max_terms": 2},
        folder=BATTERY,
        names={"feature_names": "FEATURES", "action_names": "ACTIONS"},
        falls=False,
    ),
    "walker2d": Case(
        "Walker2d",
        {"id": "Walker2d-v5"},
        AGENTS / "sb3" / "sac" / "Walker2d-v3_1",
        {"max_parameters": 2000, "refine": True, "test_episodes": 100},
    ),
    "spread": Case(
        "A team of three",
        {"id": "spread:parallel", "args": {"max_episode_steps": 25}},
        "spread:act",
        {"view": "spread:to_target", "max_env_steps": 100_000},
        folder=SHARED / "cases",
        falls=False,
    ),
    "connect-four": Case(
        "Connect Four, against random play",
        {"id": "pettingzoo:classic/connect_four-v3", "args": {"max_episode_steps": 21}}
        | {"seats": ["player_0"], "others": "random"},
        "benchmarks.connect_four:play",
        {"view": "benchmarks.connect_four:threats", "max_env_steps": 60_000},
        falls=False,
    ),
}


def ledger_of(name: str) -> Ledger:
    return Ledger(RESULTS / "hard_agents" / f"{name}.csv", ("seed",))


def measure(case: Case, seed: int, out: Path) -> dict[str, Any]:
    """The figures of the refined tree if there is one, and otherwise of the tree."""
    sys.path.append(str(case.folder or Path(case.agent).parent))
    module = case.env["id"].partition(":")[0]
    env = case.env | {key: getattr(import_module(module), it) for key, it in case.names.items()}
    agent = {"source": str(case.agent)} | case.agent_args
    shutil.rmtree(out, ignore_errors=True)  # a finished run would be kept, and take no time
    started = time.process_time()
    result = protox_ray.fit_tree(env, agent, out=out, seed=seed, workers=0, **case.settings)
    minutes = (time.process_time() - started) / 60
    kind = "refined" if "refined" in result else "tree"
    file = out / "refined" / "tree.json" if kind == "refined" else out / "tree.json"
    ours, theirs = result[kind], result["agent"]
    tree = NamedTree.load(Location.of(file)).tree
    return {
        **{key: ours[key] for key in ("episodes", "return_mean", "return_ci95", "verdict")},
        "falls": ours["terminated_share"] if case.falls else None,
        "agent_return_mean": theirs["return_mean"],
        "agent_falls": theirs["terminated_share"] if case.falls else None,
        **{key: ours[key] for key in ("leaves", "parameters", "fidelity")},
        "most_terms": int(np.count_nonzero(tree.weights[tree.splits], axis=1).max(initial=0)),
        "env_steps": result["search"]["env_steps"],
        "cpu_minutes": minutes,
    }


def _flags(settings: dict[str, Any]) -> str:
    flags = (
        f"--{key.replace('_', '-')} {value}" if key in FLAGS else f"--set {key}={value}"
        for key, value in settings.items()
    )
    return " ".join(flags).replace(" True", "")


def _cells(case: Case, runs: pd.DataFrame) -> list[object]:
    """Those of the seed with the median return, so that a row describes one tree."""
    run = runs.sort_values("return_mean").iloc[(len(runs) - 1) // 2]
    digits = int(abs(run.agent_return_mean) < 100)
    return [
        *(case.title, f"`{_flags(case.settings)}`", len(runs)),
        signed(run.agent_return_mean, digits),
        f"**{signed(run.return_mean, digits)}** ± {signed(run.return_ci95, digits)}",
        run.verdict,
        f"{run.falls:.0%} ({run.agent_falls:.0%})" if case.falls else "",
        *(f"{run[key]:,}" for key in ("leaves", "parameters", "most_terms", "env_steps")),
        signed(run.cpu_minutes),
    ]


def hard_agents() -> str:
    files = {name: ledger_of(name).path for name in CASES}
    return table(
        "Agent | Settings | Seeds | It earns | Its tree | Verdict | Falls or crashes (the agent's)"
        " | Leaves | Parameters | Most terms in a split | Steps | CPU minutes",
        (_cells(CASES[name], pd.read_csv(file)) for name, file in files.items() if file.exists()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=CASES, help="by default, all")
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    given = parser.parse_args()
    for name in [given.case] if given.case else CASES:
        ledger = ledger_of(name)
        for (seed,) in ledger.missing([(seed,) for seed in given.seeds]):
            figures = measure(CASES[name], seed, SCRATCH / f"hard-{name}-{seed}")
            ledger.add((seed,), **figures)
            print(name, seed, figures, flush=True)


if __name__ == "__main__":
    main()
