"""What an environment shows and accepts, found by making it once."""

import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np

from protox_ray.digest import digest_files
from protox_ray.envs import atari, mario
from protox_ray.envs.actions import Actions, Choice, actions_of
from protox_ray.envs.make import layers, make_native, time_limit
from protox_ray.envs.spaces import Feature, features_of, renamed, shows_pictures
from protox_ray.envs.spec import DEFAULT_STEP_CAP, EnvSpec, Preprocessing
from protox_ray.envs.tasks import Task, task_of


@dataclass(frozen=True)
class Interface:
    """An environment's spaces, names and limits.

    Attributes:
        observation_space: As the agent knows it; we play with it flattened.
        features: None when the agent sees pixels.
        has_frames: Whether there are pictures, observed or rendered.
        horizon: The most steps that an episode can take.
        capped: Whether that limit is ours, because the environment has none.
        solved: The mean return at which the task counts as solved, where known.
        task: Set only when this is a standard task with nothing changed.
        digest: Changes when the file that defines the environment or one of its wrappers does.
    """

    spec: EnvSpec
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    features: tuple[Feature, ...] | None
    actions: Actions
    has_frames: bool
    horizon: int
    capped: bool
    solved: float | None
    task: Task | None
    digest: str

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's lowest and highest possible value."""
        flat = gymnasium.spaces.flatten_space(self.observation_space)
        assert isinstance(flat, gymnasium.spaces.Box)
        return flat.low, flat.high


def inspect_env(spec: EnvSpec) -> Interface:
    """Describe an environment, or refuse it by name."""
    with closing(make_native(spec, render=True)) as env:
        pictures = shows_pictures(env.observation_space)
        limit = time_limit(env) or (atari.HORIZON if atari.is_atari(spec.id) else None)
        unchanged = not (spec.args or spec.wrappers)
        task = task_of(spec.id) if unchanged else None
        threshold = env.spec.reward_threshold if env.spec and unchanged else None
        return Interface(
            spec=spec,
            observation_space=env.observation_space,
            action_space=env.action_space,
            features=None if pictures or spec.preprocessing.frames else _named_features(spec, env),
            actions=_named_actions(spec, env),
            has_frames=pictures or env.render_mode == "rgb_array",
            horizon=limit or DEFAULT_STEP_CAP,
            capped=limit is None,
            solved=task.solved if task else threshold,
            task=task if spec.preprocessing == Preprocessing() else None,
            digest=_source_digest(spec, env),
        )


def _source_digest(spec: EnvSpec, env: gymnasium.Env) -> str:
    """Our own wrappers don't count: a new release doesn't outdate finished results."""
    names = [spec.id.rpartition(":")[0], *(type(layer).__module__ for layer in layers(env))]
    theirs = (name for name in names if not name.startswith("protox_ray."))
    files = (getattr(sys.modules.get(name), "__file__", None) for name in theirs)
    return digest_files(Path(file) for file in files if file and Path(file).is_file())


def _named_features(spec: EnvSpec, env: gymnasium.Env) -> tuple[Feature, ...]:
    features = features_of(env.observation_space)
    stack = spec.preprocessing.stack
    task = None if spec.wrappers else task_of(spec.id)  # a wrapper may reorder or replace them
    names = spec.feature_names or (task.features if task else None)
    if names and stack > 1 and len(names) * stack == len(features):
        lags = [f"[t-{lag}]" if lag else "" for lag in reversed(range(stack))]
        names = tuple(name + lag for lag in lags for name in names)
    return renamed(features, names)


def _named_actions(spec: EnvSpec, env: gymnasium.Env) -> Actions:
    actions = actions_of(env.action_space)
    known = None
    console = atari.is_atari(spec.id) or mario.is_mario(spec.id)
    if not spec.wrappers and console and isinstance(actions, Choice):
        known = env.get_wrapper_attr("get_action_meanings")()
    elif not spec.wrappers and (task := task_of(spec.id)) and len(task.actions) == len(actions):
        known = task.actions
    return actions.renamed(spec.action_names or known)
