"""How fast Pong is recorded on one core, with everything stored. Run it on an idle machine.

The yardsticks are a plain Gymnasium loop that plays the same episodes and stores nothing, and the
emulator alone. The three take turns, and each turn is timed from start to finish: loading the
agent, making the game and, for ours, writing the files.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ale_py
import gymnasium
import onnxruntime
import pyarrow.parquet as pq
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import protox_ray
from benchmarks.subjects import RESULTS, SHARED
from protox_ray.data.splits import split_of
from protox_ray.envs.atari.games import _Borrowed
from protox_ray.seeds import episode_seeds

GAME = "ALE/Pong-v5"
AGENT = SHARED / "agents/onnx/pong.onnx"
EMULATOR_STEPS = 4000


def recorded(steps: int) -> int:
    _Borrowed._idle.clear()  # or it would play on the consoles of the turn before
    with tempfile.TemporaryDirectory() as out:
        protox_ray.record(GAME, AGENT, out=out, steps=steps, workers=0)
        return sum(pq.read_metadata(part).num_rows for part in Path(out).glob("*.parquet"))


def played(steps: int) -> int:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    network = onnxruntime.InferenceSession(AGENT, options)
    env = FrameStackObservation(AtariPreprocessing(gymnasium.make(GAME, frameskip=1)), 4)
    taken = episode = 0
    while taken < steps or episode < 3:
        frames, _ = env.reset(seed=episode_seeds(0, split_of(episode), 1, episode)[0])
        terminated = truncated = False
        while not (terminated or truncated):
            (scores,) = network.run(None, {"frames": frames[None]})
            frames, _, terminated, truncated, _ = env.step(scores.argmax())
            taken += 1
        episode += 1
    return taken


def emulated(console: ale_py.ALEInterface) -> int:
    for _ in range(4 * EMULATOR_STEPS):
        console.act(0)
        if console.game_over():
            console.reset_game()
    return EMULATOR_STEPS


def timed(work: Callable[[], int]) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    steps = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return {"steps": steps, "per_second": round(steps / wall), "per_cpu_second": round(steps / cpu)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--out", type=Path, default=RESULTS / "recording_speed.json")
    given = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    console = gymnasium.make(GAME).get_wrapper_attr("ale")
    with tempfile.TemporaryDirectory() as out:  # imports aren't what is measured
        brief = {"id": GAME, "args": {"max_episode_steps": 100}}
        protox_ray.record(brief, AGENT, out=out, steps=1, workers=0)
    work = {
        "recording": lambda: recorded(given.steps),
        "plain_loop": lambda: played(given.steps),
        "emulator": lambda: emulated(console),
    }
    turns = [{name: timed(do) for name, do in work.items()} for _ in range(given.turns)]
    if any(turn["recording"]["steps"] != turn["plain_loop"]["steps"] for turn in turns):
        raise RuntimeError("The recording and the plain loop played different episodes.")
    summary = {name: statistics.median(t[name]["per_second"] for t in turns) for name in work}
    summary["ratio"] = round(summary["recording"] / summary["plain_loop"], 3)
    given.out.write_text(json.dumps(summary | {"turns": turns}, indent=2) + "\n")
    print(*turns, summary, sep="\n")


if __name__ == "__main__":
    main()
