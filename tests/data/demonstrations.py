"""One set of demonstrations, and a writer for each format."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from protox_ray.data.recording.parquet import Header, to_table, write_part
from protox_ray.envs.actions import Choice, Quantities
from protox_ray.envs.observations.parts import ATARI
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.storage import Location

NAMES = ["position", "pole angle", "speed"]


@dataclass(frozen=True)
class Demonstrations:
    observation: np.ndarray
    action: np.ndarray
    episode: np.ndarray

    @property
    def starts(self):
        return np.diff(self.episode, prepend=-1) > 0

    @property
    def ends(self):
        return np.roll(self.starts, -1)

    @property
    def step(self):
        return np.arange(len(self.episode)) - np.searchsorted(self.episode, self.episode)

    def with_last_observations(self):
        """Each episode's observations, with one more than it has actions."""
        parts = np.split(self.observation, np.flatnonzero(self.starts)[1:])
        return [np.concatenate([part, np.zeros_like(part[:1])]) for part in parts]

    def table(self):
        columns = dict(zip(NAMES, self.observation.T, strict=True))
        actions = self.action.reshape(len(self.action), -1).T
        names = [f"action_{i}" for i in range(len(actions))] if len(actions) > 1 else ["action"]
        return pd.DataFrame(
            {"episode": self.episode, **columns, **dict(zip(names, actions, strict=True))}
        )


def numbers(continuous=False, episodes=12):
    """Twelve episodes, so that ordering them as text would put the tenth before the second."""
    random = np.random.default_rng(0)
    episode = np.repeat(np.arange(episodes), random.integers(15, 30, episodes))
    seen = (random.normal(size=(len(episode), 3)) * [1, 0.01, 1500]).round(5)
    lean = seen[:, 0] + 100 * seen[:, 1]
    action = np.c_[lean, seen[:, 0]].round(5) if continuous else np.digitize(lean, [-0.5, 0.7])
    return Demonstrations(seen, action, episode)


def pictures(episodes=3):
    """Grey 84×84 frames, in which a bright band's height tells the action."""
    episode = np.repeat(np.arange(episodes), 6)
    band = np.random.default_rng(0).integers(6, size=len(episode))
    frames = np.zeros((len(episode), 6, 14, 84), np.uint8)
    frames[np.arange(len(episode)), band] = 255 - np.arange(len(episode))[:, None, None]
    return Demonstrations(frames.reshape(-1, 84, 84), band // 3, episode)


def save_npz(folder, **arrays):
    np.savez_compressed(folder / "demos.npz", **arrays)
    return folder / "demos.npz"


def as_npz(shown, folder):
    return save_npz(folder, obs=shown.observation, acts=shown.action, dones=shown.ends)


def as_imitation_npz(shown, folder):
    return save_npz(
        folder,
        obs=np.concatenate(shown.with_last_observations()),
        acts=shown.action,
        indices=np.flatnonzero(shown.starts)[1:],
        terminal=np.ones(shown.starts.sum(), bool),
        infos=np.array([{}] * len(shown.action)),
    )


def save_hdf5(folder, arrays):
    with pytest.importorskip("h5py").File(folder / "demos.hdf5", "w") as file:
        file.update(arrays)
    return folder / "demos.hdf5"


def as_d4rl(shown, folder):
    arrays = {"observations": shown.observation, "actions": shown.action, "timeouts": shown.ends}
    others = {"terminals": shown.step < 0, "infos/qpos": shown.step, "metadata/algorithm": "SAC"}
    return save_hdf5(folder, arrays | others)


def as_d3rlpy(shown, folder):
    arrays = {"version": "2.1", "num_episodes": shown.starts.sum()}
    for number in np.unique(shown.episode):
        rows = shown.episode == number
        arrays[f"observations_{number}"] = shown.observation[rows]
        arrays[f"actions_{number}"] = shown.action[rows].reshape(rows.sum(), -1)
        arrays[f"terminated_{number}"] = True
    return save_hdf5(folder, arrays)


def as_robomimic(shown, folder):
    """Isaac Lab's layout too. Its `states` are the simulator's."""
    arrays = {}
    for number in np.unique(shown.episode):
        parts = {"obs/seen": shown.observation, "actions": shown.action, "states": shown.step}
        rows = shown.episode == number
        arrays |= {f"data/demo_{number}/{name}": part[rows] for name, part in parts.items()}
    return save_hdf5(folder, arrays)


def as_csv(shown, folder):
    shown.table().to_csv(folder / "demos.csv", index=False)
    return folder / "demos.csv"


def as_plain_parquet(shown, folder):
    shown.table().to_parquet(folder / "demos.parquet")
    return folder / "demos.parquet"


def as_our_parquet(shown, folder):
    """With its rows shuffled, as Ray Data may leave them."""
    columns = {"episode": shown.episode, "step": shown.step, "action": shown.action}
    if shown.observation.ndim == 2:
        columns["observation"], features = shown.observation, plain_features(NAMES)
    else:
        columns["frame"], features = [p.tobytes() for p in shown.observation], None
    discrete = shown.action.ndim == 1
    actions = Choice.among(np.unique(shown.action)) if discrete else Quantities.unbounded(2)
    table = to_table(columns, Header(env="Toy-v0", features=features, actions=actions, parts=ATARI))
    order = np.random.default_rng(0).permutation(len(table))
    write_part(table.take(order), Location.of(folder / "ours.parquet"))
    return folder / "ours.parquet"


def as_minari(shown, folder, space=None, observations=None, actions=None, **options):
    """Written by Minari itself."""
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    shape, dtype = shown.observation.shape[1:], shown.observation.dtype
    space = space or spaces.Box(*((0, 255) if dtype == np.uint8 else (-1e9, 1e9)), shape, dtype)
    discrete = shown.action.ndim == 1
    actions = actions or (
        spaces.Discrete(shown.action.max() + 1) if discrete else spaces.Box(-9, 9, (2,), float)
    )
    buffers = []
    for number, seen in enumerate(observations or shown.with_last_observations()):
        rows = shown.episode == number
        marks = shown.ends[rows].tolist()
        buffers.append(
            EpisodeBuffer(
                observations=seen,
                actions=shown.action[rows],
                rewards=[0.0] * len(marks),
                terminations=marks,
                truncations=[False] * len(marks),
            )
        )
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setenv("MINARI_DATASETS_PATH", str(folder))
        minari.create_dataset_from_buffers(
            "toy/demos-v0",
            buffers,
            observation_space=space,
            action_space=actions,
            **{"jpeg_encoding": False} | options,
        )
    return folder / "toy/demos-v0"
