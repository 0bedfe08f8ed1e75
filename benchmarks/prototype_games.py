"""The games of the ProtoX study, and their recordings.

Run it to record without training, which needs no torch: Mario can be recorded under Python 3.13
and studied under another.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow as pa
from scipy.special import softmax

import protox_ray
from benchmarks.subjects import SCRATCH, SHARED
from protox_ray.agents.networks.onnx import load_onnx
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.data.recording.parquet import write_part
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect
from protox_ray.envs.spec import EnvSpec
from protox_ray.manifest import Manifest
from protox_ray.rollouts.recording import (
    STEPS_PER_PART,
    NumberedEpisode,
    RecordSettings,
    record_episode,
)
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.storage import Location
from protox_ray.workers import Map, chunks

GAMES = {
    "pong": "ALE/Pong-v5",
    "seaquest": "ALE/Seaquest-v5",
    "mario-1-1": "SuperMarioBros-1-1-v0",
    "mario-8-3": "SuperMarioBros-8-3-v0",
}
# `small` is varied play, about 30,000 steps in all. The others have that many for training alone.
SETTINGS = ("repeating", "varied", "small")
PUBLISHED = ("pong", "mario-1-1")
# As in the published demonstrations. A level takes about 300 steps, and a Mario who is stuck
# against a pipe would otherwise fill 2,000 with one picture.
MARIO_HORIZON = 500
MARIO_NOISE = 0.02


@dataclass(frozen=True)
class Size:
    """The least that each split holds. Episodes are whole."""

    name: str
    train_steps: int
    select_steps: int
    test_episodes: int
    test_flips: int

    def is_met(self, split: DataSplit, episodes: int, steps: int, flips: int) -> bool:
        if split == DataSplit.TEST:
            return episodes >= self.test_episodes and flips >= self.test_flips
        return steps >= (self.train_steps if split == DataSplit.TRAIN else self.select_steps)


FULL = Size("full", 30_000, 4000, 20, 10_000)
TINY = Size("tiny", 300, 1, 1, 1)
# Episodes are handed to the workers this many at a time.
AT_ONCE = 16


class SampledActions(gymnasium.Wrapper):
    """Replaces a share of the actions by draws from the agent's own distribution."""

    def __init__(self, env: gymnasium.Env, game: str, share: float) -> None:
        super().__init__(env)
        self._policy, self._share = _load(game, EnvSpec(id=GAMES[game])).policy, share

    def reset(self, **kwargs):
        self._state, info = self.env.reset(**kwargs)
        return self._state, info

    def step(self, action):
        if self.np_random.random() < self._share:
            (scores,) = self._policy.scores(self._state[None]).astype(float)
            action = int(self.np_random.choice(len(scores), p=softmax(scores)))
        self._state, *outcome = self.env.step(action)
        return self._state, *outcome


class RandomActions(gymnasium.ActionWrapper):
    """Replaces as many actions by random ones as Mario's varied recordings do."""

    def action(self, action):
        if self.np_random.random() < MARIO_NOISE:
            return int(self.np_random.integers(self.action_space.n))
        return action


def onnx_path(game: str) -> Path:
    return SHARED / "agents" / "onnx" / f"{game}.onnx"


def _load(game: str, env: EnvSpec) -> Agent:
    return load_onnx(onnx_path(game), AgentSpec(source=onnx_path(game)), env)


def agent_in(game: str, setting: str) -> Agent:
    """The game's agent, in the environment of one setting."""
    env = EnvSpec(id=GAMES[game])
    if not game.startswith("mario"):
        sticky = 0.0 if setting == "repeating" else 0.25
        return _load(game, env.replace(args={"repeat_action_probability": sticky}))
    env = env.replace(args={"max_episode_steps": MARIO_HORIZON})
    plain = _load(game, env)
    if setting in ("varied", "small"):
        return plain
    sampled = {
        "name": "benchmarks.prototype_games:SampledActions",
        "args": {"game": game, "share": 0.005},
    }
    return _load(game, env.replace(wrappers=[sampled], action_names=plain.interface.actions.names))


def demonstrations(game: str, setting: str, size: Size, workers: Map = map) -> Path:
    """Where a setting's steps are. They are recorded the first time."""
    if setting == "small" and game in PUBLISHED and size == FULL:
        return SHARED / "demos" / f"{game}.npz"
    folder = SCRATCH / "prototypes" / "data" / size.name / f"{game}-{setting}"
    if Manifest.read(Location.of(folder)) is None:
        agent = agent_in(game, setting)
        noise = MARIO_NOISE if game.startswith("mario") and setting in ("varied", "small") else 0.0
        if setting == "small":
            settings = {"steps": size.train_steps, "noise": noise, "workers": 0}
            protox_ray.record(agent.interface.spec, str(onnx_path(game)), out=folder, **settings)
        else:
            _record(agent, noise, size, Location.of(folder), workers)
    return folder


def _record(agent: Agent, noise: float, size: Size, folder: Location, workers: Map) -> None:
    """Like `protox record`, but each split goes on until it has its own size."""
    play = partial(record_episode, agent, RecordSettings(noise=noise))
    folder.delete()
    names, number = [], 0
    for split in DataSplit:
        part, steps, flips = [], 0, 0
        seeds = episode_seeds(0, split, 2000)
        schedule = [NumberedEpisode(number + i, split, seed) for i, seed in enumerate(seeds)]
        tables = (table for some in chunks(schedule, AT_ONCE) for table in workers(play, some))
        for episodes, table in enumerate(tables, 1):
            part.append(table)
            steps += len(table)
            flips += np.count_nonzero(np.diff(table["action"].to_numpy()))
            enough = size.is_met(split, episodes, steps, flips)
            if enough or sum(map(len, part)) >= STEPS_PER_PART:
                names.append(f"part-{len(names):06d}.parquet")
                write_part(pa.concat_tables(part), folder / names[-1])
                part = []
            if enough:
                break
        else:
            raise RuntimeError(f"{len(seeds)} episodes don't fill the {split.name} split")
        number += episodes
    Manifest.write(folder, size.name, names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("setting", choices=SETTINGS)
    parser.add_argument("--tiny", action="store_true", help="a few episodes, to try the script")
    parser.add_argument("--workers", type=int, help="Ray actors; 0 records in this process")
    asked = parser.parse_args()
    with connect(Compute(workers=asked.workers)) as backend, backend.pool() as pool:
        print(demonstrations(asked.game, asked.setting, TINY if asked.tiny else FULL, pool))


if __name__ == "__main__":
    main()
