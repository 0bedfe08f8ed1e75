"""Stable-Baselines3 and sb3-contrib agents, from their files or as live objects."""

import hashlib
import io
import sys
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.agents.native import has_mask
from protox_ray.agents.normalization import Statistics, read_vecnormalize
from protox_ray.agents.policy import Agent
from protox_ray.agents.sb3.feed import set_up
from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.mlp import as_mlp
from protox_ray.agents.sb3.policy import Actor, SB3Policy, ScoringSB3Policy
from protox_ray.agents.sb3.statistics import find_statistics, statistics_cautions
from protox_ray.agents.sb3.trained_range import trained_range
from protox_ray.agents.sb3.zoo import Companions, find_zip
from protox_ray.agents.spec import AgentSpec
from protox_ray.digest import digest_files
from protox_ray.envs.atari.games import is_atari
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks.mujoco import is_successor
from protox_ray.errors import ProtoxError, failing_as

_LIBRARY_CLASSES = "<class 'torch.", "<class 'stable_baselines3."


class MismatchError(ProtoxError):
    """The agent could play here, but its zip shows that it had a wrapper which is missing."""


def load_sb3(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    """Load a zip, or a zoo folder, with its statistics and its config."""
    _allow_settings(agent)
    path = find_zip(path) if path.is_dir() else path
    saved = SavedModel.read(path, str(path), trust=agent.trust)
    with failing_as(f"Can't use the settings beside {path}"):
        companions = Companions.beside(path)
        env = companions.configure(env)
    if agent.vecnormalize is None:
        statistics = find_statistics(saved, companions, trust=agent.trust)
    else:
        statistics = _named_statistics(agent)
    opened = _open(saved, statistics, agent, env)
    cautions = opened.cautions
    if is_successor(env.id, companions.home):
        cautions += (
            f"The agent was trained on {companions.home}, and plays on {env.id}. The physics "
            "differ a little, so it may earn less than it did there.",
        )
    files = path, statistics.path if statistics else None, companions.config_path
    return replace(opened, digest=digest_files(files), cautions=cautions)


def is_sb3_model(thing: Any) -> bool:
    """Whether it is a live algorithm. There can be none until somebody has imported SB3."""
    library = sys.modules.get("stable_baselines3.common.base_class")
    return library is not None and isinstance(thing, library.BaseAlgorithm)


def load_sb3_model(model: Any, agent: AgentSpec, env: EnvSpec) -> Agent:
    """A copy of a live model as it is now, with its `VecNormalize` and its `VecFrameStack`."""
    from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper

    _allow_settings(agent)
    name, file = f"The {type(model).__name__} model", io.BytesIO()
    with failing_as(f"{name} can't be saved, which is how we copy it"):
        model.save(file)
    saved = SavedModel.read(file, name, trust=True)  # its code is running already
    is_stacked = unwrap_vec_wrapper(getattr(env.id, "source", None), VecFrameStack)  # type: ignore[arg-type]
    if (stacking := unwrap_vec_wrapper(model.get_env(), VecFrameStack)) and not is_stacked:
        stack = stacking.stacked_obs.n_stack
        env = env.replace(preprocessing=env.preprocessing.replace(stack=stack))
    statistics, live = _named_statistics(agent), model.get_vec_normalize_env()
    if agent.vecnormalize is None and live:
        statistics = Statistics.of(live)
    opened = _open(saved, statistics, agent, env)
    return replace(opened, digest=_digest(saved, statistics))


def _allow_settings(agent: AgentSpec) -> None:
    agent.allow_only("a Stable-Baselines3 agent", "vecnormalize", "frame_stack", "allow_mismatch")


def _named_statistics(agent: AgentSpec) -> Statistics | None:
    if not agent.vecnormalize:
        return None
    return read_vecnormalize(Path(agent.vecnormalize).expanduser(), trust=agent.trust)


def _open(
    saved: SavedModel, statistics: Statistics | None, agent: AgentSpec, env: EnvSpec
) -> Agent:
    cautions = []
    shape = saved.observation_space.shape or ()
    if is_atari(env.id) and env.preprocessing.atari != "sb3" and len(shape) == 3:
        env = env.replace(preprocessing=env.preprocessing.replace(atari="sb3", stack=min(shape)))
        cautions.append(
            "With no zoo config to say otherwise, the agent plays inside SB3's Atari wrapper with "
            "its defaults, and acts on each fourth frame."
        )
    interface, feed, mismatches = set_up(saved, agent.preprocess(env), statistics)
    if not interface.is_normalised:
        cautions += statistics_cautions(saved, statistics, declined=agent.vecnormalize is False)
    elif agent.vecnormalize:
        raise ProtoxError(f"{env.id} is inside a VecNormalize already, so leave out vecnormalize.")
    elif statistics:  # the environment scales its observations itself
        statistics = None
        interface, feed, mismatches = set_up(saved, agent.preprocess(env), statistics)
    if mismatches and not agent.allow_mismatch:
        raise MismatchError(
            f"{mismatches[0]} Pass the wrapper that it was trained inside with --wrapper, or "
            "--agent-arg allow_mismatch=true to play it as it is."
        )
    # The zip prints a Box's bounds rounded.
    actions = saved.action_space if interface.actions.discrete else interface.action_space
    network: Actor | None = as_mlp(saved, actions)
    if network is None:
        from protox_ray.agents.sb3.torch_policy import as_torch_actor

        network = as_torch_actor(saved, feed.shown, actions)
    if network.masked and not has_mask(interface):
        raise ProtoxError(
            f"{saved.name} chooses among the actions that a mask allows, and {env.id} has no mask. "
            "Give it a method action_masks(), or pass the wrapper that does with --wrapper."
        )
    kind = ScoringSB3Policy if network.gives_scores else SB3Policy
    aliases = "pi_features", "vf_features"  # of the shared extractor
    is_raw = interface.features is not None and not interface.is_normalised
    trained_on = trained_range(saved, feed) if is_raw else None
    return Agent(
        policy=kind(network, feed, interface.actions, trained_on=trained_on),
        interface=interface,
        digest=None,
        parameters=sum(w.size for key, w in saved.weights.items() if not key.startswith(aliases)),
        training_return=saved.training_return(),
        statistics=statistics.path if statistics and statistics.scalers else None,
        cautions=(*cautions, *mismatches),
    )


def _digest(saved: SavedModel, statistics: Statistics | None) -> str | None:
    """Of what a live model's actions depend on. There is no telling with code of the user's own."""
    arguments = saved.policy_arguments()
    classes = (value for value in arguments.values() if isinstance(value, str))
    if not saved.stock_class() or not all(c.startswith(_LIBRARY_CLASSES) for c in classes):
        return None
    digest = hashlib.sha256(f"{saved.stock_class()} {arguments}".encode())
    scalers = statistics.scalers.values() if statistics else ()
    for array in (*saved.weights.values(), *(part for s in scalers for part in astuple(s))):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
