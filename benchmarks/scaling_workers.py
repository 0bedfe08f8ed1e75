"""How recording and evaluation speed up with workers, start-up apart.

The clock starts once Ray is up and every worker has played an episode. `sleeping` is a simulation
of a cluster on one machine: its environment sleeps 10 ms in each step, and no network is crossed.
A virtual machine's speed drifts by more than a worker costs, so the numbers of workers take turns.

Only the cells that the ledger lacks are measured. Name subjects to measure no others.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import pyarrow as pa

from benchmarks import scaling_task
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SHARED, agent_path
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.commands.record import plan_recording
from protox_ray.distributed.connect import connect
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.episodes import play
from protox_ray.rollouts.recording import RecordSettings
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.runs.workspace import Job, Workspace
from protox_ray.storage import Location

LEDGER = Ledger(RESULTS / "scaling_workers.csv", ("subject", "repeat", "workers"))


def record(space: Workspace, agent: Agent, steps: int) -> None:
    plan = plan_recording(agent, AgentSpec(source=""), RecordSettings(steps=steps), space.job)
    plan.run(space, space.root / "recording")


def evaluate(space: Workspace, agent: Agent, episodes: int) -> None:
    with space.backend.pool() as workers:
        Runner(agent.interface, workers, StepBudget()).play([agent.policy], range(episodes))


class Subject(NamedTuple):
    """`amounts` is how much work each number of workers is given: steps, or episodes."""

    work: Callable[[Workspace, Agent, int], None]
    env: object
    agent: object
    amounts: dict[int, int]
    repeats: int = 3


SUBJECTS = {
    "pong_recording": Subject(
        record,
        {"id": "ALE/Pong-v5", "args": {"repeat_action_probability": 0}},
        str(SHARED / "agents" / "onnx" / "pong.onnx"),
        dict.fromkeys((0, 1, 2), 13_000),
    ),
    "lunar_lander_evaluation": Subject(
        evaluate,
        "LunarLander-v3",
        str(agent_path("LunarLander-v3")),
        dict.fromkeys((0, 1, 2), 400),
    ),
    "sleeping": Subject(
        evaluate,
        {"id": scaling_task.ENV, "args": {"sleep": 0.01, "max_episode_steps": 20}},
        scaling_task.AGENT,
        {0: 30, 32: 3000},
        repeats=1,
    ),
}


def warm_up(agent: Agent, seed: int) -> int:
    play(agent.interface, agent.policy, [seed])
    return os.getpid()


def seconds(subject: Subject, workers: int, amount: int) -> float:
    env, job = EnvSpec.parse(subject.env), Job(workers=workers)
    agent = open_agent(AgentSpec.parse(subject.agent), env)
    with tempfile.TemporaryDirectory() as out, connect(job, env.id) as backend:
        space, warm = Workspace(Location.of(out), backend, job), set()
        if subject.work is record:
            backend.write_parts([(pa.table({"step": [0]}), space.root / "first.parquet")])
        with backend.pool() as pool:
            while len(warm) < backend.cpus():
                warm.update(pool(partial(warm_up, agent), range(backend.cpus())))
            with patch.object(type(backend), "pool", lambda _: nullcontext(pool)):
                started = time.perf_counter()
                subject.work(space, agent, amount)
                return time.perf_counter() - started


def main(names: list[str]) -> None:
    cells = [
        (name, repeat, workers)
        for name in names or SUBJECTS
        for repeat in range(SUBJECTS[name].repeats)
        for workers in SUBJECTS[name].amounts
    ]
    for name, repeat, workers in LEDGER.missing(cells):
        amount = SUBJECTS[name].amounts[workers]
        taken = seconds(SUBJECTS[name], workers, amount)
        LEDGER.add((name, repeat, workers), amount=amount, seconds=taken)


if __name__ == "__main__":
    main(sys.argv[1:])
