"""How fast `evaluate` plays, against the best plain loops that we could write for the same work.

Each pair takes turns in one process, and is timed in CPU seconds from start to finish. For
`evaluate` that includes loading the agent, and the trial of the environment.
"""

import argparse
import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
import onnxruntime
from stable_baselines3 import PPO

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SHARED
from protox_ray.workers import one_thread

BATTERY = SHARED / "cases/battery"
CHECKPOINT = BATTERY / "checkpoints/ppo_491520_steps.zip"
STATISTICS = BATTERY / "checkpoints/ppo_vecnormalize_491520_steps.pkl"
PONG = SHARED / "agents/onnx/pong.onnx"
COPIES, BATCHES, SINGLE_EPISODES, SIDE_BY_SIDE = 1024, 40, 300, 50
GAMES, GAME_STEPS = 4, 1500

Act = Callable[[np.ndarray], np.ndarray]


def battery_network() -> Act:
    policy, scaler = PPO.load(CHECKPOINT).policy, pickle.loads(STATISTICS.read_bytes()).obs_rms
    *hidden, (last, offset) = (
        (layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy())
        for layer in [*policy.mlp_extractor.policy_net[::2], policy.action_net]
    )
    mean, spread = np.float32(scaler.mean), np.float32(np.sqrt(scaler.var + 1e-8))

    def act(seen: np.ndarray) -> np.ndarray:
        units = ((seen - mean) / spread).clip(-10, 10)
        for weights, bias in hidden:
            units = np.tanh(units @ weights + bias)
        return (units @ last + offset).argmax(axis=-1)

    return act


def vector_loop(act: Act, seeds_each_batch: bool) -> int:
    """Ours seeds each batch, so that any episode can be replayed, and so resets it twice."""
    env, totals = import_module("battery").BatteryVector(COPIES), np.zeros(COPIES)
    seen, _ = env.reset(seed=0)
    for step in range(96 * BATCHES):
        if seeds_each_batch and step and step % 96 == 0:
            seen, _ = env.reset(seed=step)
        seen, rewards, *_ = env.step(act(seen))
        totals += rewards
    return 96 * BATCHES * COPIES


def single_loop(act: Act, width: int) -> int:
    envs = [import_module("battery").Battery() for _ in range(width)]
    for first in range(0, SINGLE_EPISODES, width):
        seen = [env.reset(seed=first + place)[0] for place, env in enumerate(envs)]
        for _ in range(96):
            actions = act(np.array(seen)) if width > 1 else [act(seen[0])]
            seen = [env.step(action)[0] for env, action in zip(envs, actions, strict=True)]
    return 96 * SINGLE_EPISODES


def envpool_loop() -> int:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    network = onnxruntime.InferenceSession(PONG, options)
    pool = import_module("envpool").make_gymnasium("Pong-v5", num_envs=GAMES, seed=0)
    frames, _ = pool.reset()
    for _ in range(GAME_STEPS):
        frames, *_ = pool.step(network.run(None, {"frames": frames})[0].argmax(axis=1))
    return GAMES * GAME_STEPS


def evaluated(env: str, agent: object, episodes: int, **args: int) -> int:
    played = protox_ray.evaluate({"id": env, "args": args}, agent, episodes=episodes, workers=0)
    return sum(played["lengths"])


def rate(work: Callable[[], int]) -> float:
    started = time.process_time()
    with one_thread():
        return work() / (time.process_time() - started)


def tree_row(env: str) -> dict[str, float]:
    started = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        result = protox_ray.fit_tree(env, CHECKPOINT, out=out, workers=0)
    returns = {name: result[name]["return_mean"] for name in ("tree", "agent")}
    return {"cpu_seconds": time.process_time() - started, **returns}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    turns = parser.parse_args().turns
    sys.path.append(str(BATTERY))
    act = battery_network()
    single = partial(evaluated, "battery:Battery-v0", CHECKPOINT, SINGLE_EPISODES)
    vector = partial(
        evaluated, "battery:BatteryVector", CHECKPOINT, COPIES * BATCHES, num_envs=COPIES
    )
    pairs = {
        "vector battery, never seeded again": (vector, partial(vector_loop, act, False)),
        "vector battery, each batch seeded": (vector, partial(vector_loop, act, True)),
        "single battery, one at a time": (single, partial(single_loop, act, 1)),
        "single battery, side by side": (single, partial(single_loop, act, SIDE_BY_SIDE)),
        "Pong through EnvPool": (
            partial(
                evaluated,
                "envpool:Pong-v5",
                PONG,
                GAMES,
                num_envs=GAMES,
                max_episode_steps=GAME_STEPS,
            ),
            envpool_loop,
        ),
    }
    import_module("envpool")  # imports aren't what is measured
    evaluated("battery:Battery-v0", CHECKPOINT, 1)
    ledger = Ledger(RESULTS / "playing_speed.csv", ("work",))
    for (name,) in ledger.missing([(name,) for name in pairs]):
        rates = [[rate(work) for work in pairs[name]] for _ in range(turns)]
        ours, plain = (round(statistics.median(column)) for column in zip(*rates, strict=True))
        ledger.add((name,), evaluate=ours, plain=plain, ratio=ours / plain)
    print(*ledger.rows(), sep="\n")
    ledger = Ledger(RESULTS / "vector_tree.csv", ("env",))
    for (env,) in ledger.missing([("battery:BatteryVector",)]):
        ledger.add((env,), **tree_row(env))
    print(*ledger.rows(), sep="\n")


if __name__ == "__main__":
    main()
