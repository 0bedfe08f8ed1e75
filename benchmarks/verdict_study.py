"""How often the verdict on a tree is wrong, on tasks whose true returns are known.

"Matches" is right if the tree's true return is no more than ε under the agent's, and "surpasses"
if it is above the agent's. A wrong one is cautioned if a caution names something that can overturn
a verdict, and not merely low fidelity.
"""

import re
from collections.abc import Sequence
from contextlib import nullcontext

from benchmarks.ledger import Ledger
from benchmarks.markdown import Row, table
from benchmarks.subjects import RESULTS
from benchmarks.verdict_tasks import TASKS
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.tree import files_of
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.report.registry import cautions_of
from protox_ray.report.stored import Stored
from protox_ray.trees.distil import distil
from protox_ray.trees.measure import figures
from protox_ray.trees.settings import TreeSettings

LEDGER = Ledger(RESULTS / "verdict_study.csv", ("task", "seed"))
# Each seed's effort. Less of it is harder on the verdict, and quicker.
_LESS = {"test_episodes": 2000, "samples": 10_000, "rounds": 3, "select_episodes": 40}
_LEAST = {"test_episodes": 1000, "samples": 5000, "rounds": 2, "select_episodes": 20}
EFFORTS = {100: {}, 101: _LESS, 102: _LESS, 103: _LESS, 104: {}}
EFFORTS |= dict.fromkeys(range(105, 117), _LEAST)
CAUSES = {
    "dropped action": "never chooses",
    "rare action missed": "When the agent chooses|says little about “",
    "own failures": "It fails (in|from)",
    "unseen disaster": "has disasters",
    "close call": "close call",
    "few episodes": "tested on only",
    "selection": "contradict the test",
}


def measure(name: str, seed: int) -> dict[str, object]:
    task = TASKS[name]
    env = {"id": "benchmarks.verdict_tasks:KnownReturn-v0", "args": {"task": name}}
    # This is `protox tree`, less its folder and its page.
    agent = open_agent(AgentSpec(source=task.agent), EnvSpec.parse(env))
    settings = TreeSettings(**EFFORTS[seed] | task.settings)
    found = distil(agent, settings, seed, lambda: nullcontext(map))
    measured = figures.measure(found, agent)
    result = measured.figures | {
        "cautions": cautions_of(Stored(measured.figures | {"settings": {}}, files_of(measured)))
    }
    true_lead = task.true_return(measured.trees["tree"].act) - task.true_return(task.actions)
    cautions = " ".join(result["cautions"])
    return {
        "verdict": result["tree"]["verdict"],
        "truth": "surpasses"
        if true_lead > 0
        else "matches"
        if true_lead >= -result["search"]["epsilon"]
        else "falls short",
        "true_lead": true_lead,
        "test_lead": result["tree"]["return_mean"] - result["agent"]["return_mean"],
        "epsilon": result["search"]["epsilon"],
        "causes": "; ".join(cause for cause, words in CAUSES.items() if re.search(words, cautions)),
    }


def _counts(rows: Sequence[Row]) -> list[int]:
    praised = [row for row in rows if row["verdict"] != "falls short"]
    wrong = [row for row in praised if row["truth"] not in ("surpasses", row["verdict"])]
    matching = [row for row in rows if row["truth"] != "falls short"]
    unwarned = [row for row in wrong if not row["causes"]]
    found = [row for row in matching if row in praised]
    return [len(some) for some in (rows, praised, wrong, unwarned, matching, found)]


def verdicts() -> str:
    rows = LEDGER.rows()
    groups = {name: [row for row in rows if row["task"] == name] for name in TASKS}
    groups["**Default effort**"] = [row for row in rows if not EFFORTS[int(row["seed"])]]
    return table(
        "Task | Runs | Said to match or surpass | Wrongly | Without a caution | Truly match "
        "| Of those, said to",
        ([name, *_counts(group)] for name, group in (groups | {"**All**": rows}).items() if group),
    )


if __name__ == "__main__":
    for cell in LEDGER.missing([(name, seed) for seed in EFFORTS for name in TASKS]):
        LEDGER.add(cell, **measure(*cell))
