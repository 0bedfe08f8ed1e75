"""Demonstrations in a Minari dataset."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from protox_ray.data.arrays.steps import from_arrays
from protox_ray.data.episodes import Episodes
from protox_ray.data.limits import check_inflated
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import actions_of
from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.flattening import flat_numbers, part_at
from protox_ray.envs.observations.spaces import name_of, numbers_of, pictures_in, renamed
from protox_ray.envs.tasks.standard import task_of
from protox_ray.errors import ProtoxError, failing_as, require


def data_folder(path: Path) -> Path | None:
    """The folder with a dataset's `metadata.json`, if `path` is a dataset or part of one."""
    folder = path.parent if path.name == "main_data.hdf5" else path
    return next((f for f in (folder / "data", folder) if (f / "metadata.json").is_file()), None)


def read_minari(folder: Path, spec: DataSpec, needs: Needs | None) -> Trajectories:
    """Each episode has one more observation than actions; the last has no action and is dropped."""
    require("minari", "minari", spec.source)
    with failing_as(f"{spec.source} isn't a whole Minari dataset"):
        _check_spaces_are_stored(folder, spec.source)
        from minari import MinariDataset

        dataset = MinariDataset(folder)
        space, actions = dataset.observation_space, actions_of(dataset.action_space)
        features, pictures = numbers_of(space) or None, pictures_in(space)
        step_bytes = spaces.flatdim(space) + 7 * len(features or ())  # a pixel is one byte
        check_inflated(dataset.total_steps * step_bytes, spec.source)
        observations, taken, masks, outcomes = [], [], [], []
        for episode in dataset:
            seen = {name_of(keys): part_at(episode.observations, keys) for keys, _ in pictures}
            if features:
                seen[""] = flat_numbers(space, episode.observations)
            if wrong := {len(part) for part in seen.values()} - {len(episode.actions) + 1}:
                raise ProtoxError(
                    f"{spec.source}: episode {episode.id} has {min(wrong)} observations for "
                    f"{len(episode.actions)} actions, and should have one more."
                )
            observations.append(seen)
            taken.append(episode.actions)
            outcomes.append([episode.rewards, episode.terminations, episode.truncations])
            if (shown := _mask_of(episode)) is not None:
                masks.append(shown[:-1])
    if not taken:
        raise ProtoxError(f"{spec.source} holds no steps.")
    episodes = Episodes(np.repeat(np.arange(len(taken)), [len(steps) for steps in taken]))
    mask = np.concatenate(masks) if len(masks) == len(taken) and not spec.leave_out else None
    joined = {name: np.concatenate([each[name][:-1] for each in observations]) for name in seen}
    data = from_arrays(joined, np.concatenate(taken), mask, episodes, spec, needs, actions)
    env = dataset.env_spec
    task = task_of(env.id) if env and not env.additional_wrappers else None
    if (
        task
        and features
        and (len(task.features), len(task.actions)) == (len(features), len(actions))
    ):
        features, actions = renamed(features, task.features), actions.renamed(task.actions)
    columns = dict(zip(("reward", "terminated", "truncated"), np.hstack(outcomes), strict=True))
    return replace(data.with_features(features), actions=actions, columns=columns)


def _check_spaces_are_stored(folder: Path, source: str) -> None:
    """Without them, Minari would import and run whatever environment the file names."""
    metadata = json.loads((folder / "metadata.json").read_bytes())
    if not (metadata.get("observation_space") and metadata.get("action_space")):
        raise ProtoxError(f"{source} doesn't store its spaces. Save it again with a newer Minari.")


def _mask_of(episode: Any) -> np.ndarray | None:
    """The mask that came with each observation, in it or in its info."""
    for shown in (episode.observations, episode.infos):
        for key in MASK_KEYS if isinstance(shown, dict) else ():
            if len(shown.get(key, ())) == len(episode.actions) + 1:
                return np.asarray(shown[key])
    return None
