"""How fast walkers are played and refined, as ratios, and in how much memory. Run it when idle."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from numba import njit

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SCRATCH
from benchmarks.walkers import AGENTS, agent_at
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.compiled.walkers import Body, mj_step, proven_walker
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks.mujoco import quiet_loading
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.trees.play.walking import play_walker

PLAYING = Ledger(RESULTS / "walker_playing.csv", ("task",))
RUNS = Ledger(RESULTS / "walker_runs.csv", ("task", "workers"))
TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5")
SEEDS, REPEATS = range(6), 3
# Any tree that walks will do for timing its play.
ROUGH_TREE = {"leaves": "linear", "max_parameters": 500, "samples": 15_000, "rounds": 3}
ROUGH_TREE |= {"candidates": 2, "select_episodes": 4, "test_episodes": 4}
FLAGS = "--leaves linear --max-parameters 500 --refine --set refine_steps=500000"
# Filming the replay takes the same time in a run of any length.
FLAGS += " --set pictures=false"


@njit
def physics_alone(physics: Callable[[int, int], None], body: Body, actions: np.ndarray) -> None:
    for action in actions:
        for index, value in enumerate(action):
            body.controls[index] = value
        for _ in range(body.substeps):
            physics(body.model, body.data)


def playing_rates(task: str) -> dict[str, float]:
    """Steps a second: of a tree with its resets, and of its actions alone, without resets."""
    folder, agent = SCRATCH / "walkers" / task, agent_at(AGENTS[task])
    protox_ray.fit_tree(task, agent, out=folder, workers=0, pictures=False, **ROUGH_TREE)
    tree = open_agent(AgentSpec.parse(folder), EnvSpec(id=task))
    runner, walker = Runner(tree.interface, map, StepBudget(), play_walker), proven_walker(task)
    (played,) = runner.play([tree.policy], SEEDS, traced=True)
    actions = [tree.policy.act(episode.trace.states).astype(np.float32) for episode in played]
    with quiet_loading():
        env = gymnasium.make(task)

    def fused() -> float:
        started = time.process_time()
        runner.returns([tree.policy], SEEDS)
        return time.process_time() - started

    def replayed(env: gymnasium.Env, take: Callable[[np.ndarray], object]) -> float:
        seconds = 0.0
        for seed, taken in zip(SEEDS, actions, strict=True):
            env.reset(seed=seed)
            started = time.process_time()
            take(taken)
            seconds += time.process_time() - started
        return seconds

    ways = {
        "tree": fused,
        "mj_step": lambda: replayed(walker.env, lambda a: physics_alone(mj_step(), walker.body, a)),
        "gymnasium": lambda: replayed(env, lambda a: list(map(env.step, a))),
    }
    least = np.min([[way() for way in ways.values()] for _ in range(REPEATS)], axis=0)
    return dict(zip(ways, (sum(map(len, actions)) / least).tolist(), strict=True))


def watch_memory(program: psutil.Popen, peaks: list[int]) -> None:
    """Each process counts its proportional set size, so that shared pages are counted once."""
    while program.returncode is None:
        sizes = []
        with suppress(psutil.Error):
            for process in (program, *program.children(recursive=True)):
                sizes.append(process.memory_full_info().pss)
        peaks.append(sum(sizes))
        time.sleep(3)


def whole_run(task: str, workers: int) -> dict[str, float]:
    """Start-up ends with the estimate, when the agent has played its training episodes."""
    with tempfile.TemporaryDirectory() as out:
        subject = ["--env", task, "--agent", str(agent_at(AGENTS[task])), "--out", out]
        command = [sys.executable, "-m", "protox_ray", "tree", *subject, *FLAGS.split()]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        program, peaks = psutil.Popen([*command, "--workers", str(workers)], **pipes), [0]
        threading.Thread(target=watch_memory, args=(program, peaks), daemon=True).start()
        said = [(time.monotonic(), line) for line in program.stderr]
        if program.wait():
            raise RuntimeError("".join(line for _, line in said))
        ended, result = time.monotonic(), json.loads(Path(out, "result.json").read_text())

    def last(words: str) -> float:
        return max(moment for moment, line in said if line.startswith(words))

    steps = result["search"]["env_steps"] - result["settings"]["tree"]["samples"]
    return {
        "steps_per_second": steps / (ended - last("Estimate")),
        "refining_seconds": last("Refining") - last("Searching"),
        "gigabytes": max(peaks) / 1e9,
        "refined_return": result["refined"]["return_mean"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="*", choices=TASKS, default=TASKS, help="whole ones")
    whole = parser.parse_args().runs
    for (task,) in PLAYING.missing([(task,) for task in TASKS]):
        PLAYING.add((task,), **playing_rates(task))
    for cell in RUNS.missing([(task, workers) for task in whole for workers in (0, 2)]):
        RUNS.add(cell, **whole_run(*cell))


if __name__ == "__main__":
    main()
