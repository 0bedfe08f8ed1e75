"""`protox stress` on the Go1, against a grid and against plain loops. It goes on where it stopped.

The grid has every size that the search may try. Its steps are those of one episode at each size,
scaled up. The plain loops share no code with the package, and play other seeds.
"""

import sys
from collections import deque
from functools import cache

import numpy as np
import onnxruntime

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.markdown import table
from benchmarks.subjects import RESULTS, SCRATCH, SHARED
from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.limits.axes import argument_axis, standard_axes
from protox_ray.audits.limits.breaking import Breaking
from protox_ray.audits.limits.features import survey
from protox_ray.audits.limits.settings import Span
from protox_ray.audits.limits.trials import World, Worlds
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.episodes import play

LIMITS = Ledger(RESULTS / "stress_limits.csv", ("what", "side"))
NEEDS = Ledger(RESULTS / "stress_needs.csv", ("group",))
GO1 = SHARED / "agents" / "go1"
AGENT = {"source": str(GO1 / "go1.onnx"), "action_scale": "environment"}
VARY = ("friction=0.02..0.6", "payload=0..30", "stiffness=8..200", "substeps=5..20")
GRID_SEEDS, PLAIN_SEEDS = range(1), range(10_000, 10_020)


def measure() -> None:
    sys.path.insert(0, str(GO1))
    import dog

    env = {"id": "dog:dog", "feature_names": dog.FEATURES, "action_names": dog.JOINTS}
    stress = protox_ray.stress(env, AGENT, vary=VARY, workers=0, out=SCRATCH / "go1")["stress"]
    for need in stress["needs"]:
        if NEEDS.missing([cell := (" … ".join(need["features"][:: len(need["features"]) - 1]),)]):
            NEEDS.add(cell, **{key: need[key] for key in ("return_mean", "return_ci95", "status")})
    agent = open_agent(AgentSpec.parse(AGENT), EnvSpec.parse(env))
    usual = play(agent.interface, agent.policy, range(20), traced=True)
    surveys = {0: survey(agent.interface, [episode.trace.states for episode in usual])}
    worlds = Worlds([agent], [Breaking((), (), 0)], surveys)
    axes = [*standard_axes(agent.interface, True)]
    axes += [argument_axis(agent.interface, Span.read(text)) for text in VARY]
    for axis, limit in zip(axes, stress["limits"], strict=True):
        for _, side in LIMITS.missing([(axis.what, side) for side in axis.sides]):
            sizes, interval = axis.sides[side], limit[f"{side}_interval"]
            changed = (worlds.agent_in(World(0).moved(axis, size)) for size in sizes)
            lengths = [e.steps for a in changed for e in play(a.interface, a.policy, GRID_SEEDS)]
            ends = {end: interval[end] for end in ("stands", "breaks")}
            is_plain = axis.is_argument or axis.what == "delay"
            LIMITS.add(
                (axis.what, side),
                limit=limit[side],
                **ends,
                **{
                    f"plain_{end}": plain_return(axis.what, size) if is_plain and size else None
                    for end, size in ends.items()
                },
                steps=sum(point["steps"] for point in limit["curve"] if point["size"] in sizes),
                grid_steps=sum(lengths) * stress["most_episodes"] // len(GRID_SEEDS),
                mark=stress["mark"],
                all_steps=stress["env_steps"],
            )


@cache
def plain_return(what: str, size: float) -> float:
    import dog

    network = onnxruntime.InferenceSession(AGENT["source"], _one_thread())
    env, total = dog.dog() if what == "delay" else dog.dog(**{what: size}), 0.0
    for seed in PLAIN_SEEDS:
        seen, over = env.reset(seed=seed)[0], False
        waiting = deque([np.zeros(12)] * (size if what == "delay" else 0))
        while not over:
            waiting.append(network.run(None, {network.get_inputs()[0].name: seen[None]})[0][0])
            seen, reward, terminated, truncated, _ = env.step(waiting.popleft())
            total, over = total + reward, terminated or truncated
    return total / len(PLAIN_SEEDS)


def _one_thread() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def go1_limits() -> str:
    rows = LIMITS.rows()
    steps, grid = (sum(int(row[key]) for row in rows) for key in ("steps", "grid_steps"))
    lines = [
        (
            f"`{row['what']}`, {row['side']}",
            *(row[key] or "–" for key in ("limit", "stands", "breaks")),
            " / ".join(f"{float(r):.0f}" for r in (row["plain_stands"], row["plain_breaks"]) if r),
            *(f"{int(row[key]):,}" for key in ("steps", "grid_steps")),
        )
        for row in rows
    ]
    total = ("All", "", "", "", "", f"{steps:,} ({steps / grid:.0%})", f"{grid:,}")
    header = "Change | Limit | Stands | Breaks | Plain loops there | Steps | A grid's steps"
    return table(header, [*lines, total])


def go1_needs() -> str:
    needed = {"broken": "yes", "held": "no", "undecided": "not settled"}
    return table(
        "Frozen | Return | Needed",
        (
            (
                f"`{row['group']}`",
                f"{float(row['return_mean']):.0f} ± {float(row['return_ci95']):.0f}",
                needed[row["status"]],
            )
            for row in NEEDS.rows()
        ),
    )


if __name__ == "__main__":
    measure()
