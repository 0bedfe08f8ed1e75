"""Stable-Baselines3 and sb3-contrib agents."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.policies import BasePolicy

from protox_ray.agents.native import as_learnt, native_batch
from protox_ray.agents.normalization import Scalers, read_vecnormalize
from protox_ray.agents.policy import Agent, Policy, ScoringPolicy
from protox_ray.agents.sb3_file import SavedModel
from protox_ray.agents.sb3_network import rebuild
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.zoo import Companions, find_zip
from protox_ray.digest import digest_files
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.atari import is_atari
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import log


@dataclass(frozen=True)
class SB3Policy(Policy):
    """A policy that takes observations in raw units. `observation_space` is as it learnt them."""

    network: BasePolicy
    scalers: Scalers
    observation_space: Space
    actions: Actions

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions, _ = self.network.predict(self._observations(states), deterministic=True)
        return actions.reshape(len(states), -1)

    def _observations(self, states: np.ndarray) -> Any:
        batch = native_batch(self.observation_space, states)
        if isinstance(batch, dict):
            return batch | {key: scale(batch[key]) for key, scale in self.scalers.items()}
        return self.scalers[None](batch) if self.scalers else batch


class ScoringSB3Policy(ScoringPolicy, SB3Policy):
    """A policy with discrete actions, which also has a score for each."""

    actions: Choice

    @torch.no_grad()
    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        network: Any = self.network
        observations, _ = network.obs_to_tensor(self._observations(states))
        if hasattr(network, "q_net"):
            return network.q_net(observations).numpy()
        if hasattr(network, "quantile_net"):
            return network.quantile_net(observations).mean(dim=1).numpy()
        if hasattr(network, "get_distribution"):
            return network.get_distribution(observations).distribution.logits.numpy()
        features = network.extract_features(observations, network.features_extractor)
        return network.action_net(features).log_softmax(dim=1).numpy()


def load_sb3(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    """Load a zip, or a zoo folder, with its statistics and its config."""
    agent.allow_only("a Stable-Baselines3 agent", "vecnormalize", "frame_stack")
    path = find_zip(path) if path.is_dir() else path
    saved = SavedModel.read(path, trust=agent.trust)
    companions = Companions.beside(path)
    statistics = companions.statistics() if agent.vecnormalize is None else None
    statistics = Path(agent.vecnormalize).expanduser() if agent.vecnormalize else statistics
    scalers = read_vecnormalize(statistics, trust=agent.trust) if statistics else {}
    with failing_as(f"{path} isn't a whole Stable-Baselines3 file"):
        env = _with_stacking(companions.configure(env), saved, agent)
        env, scalers = _scale_before_stacking(env, scalers, saved)
        interface = inspect_env(env)
        seen = as_learnt(interface.observation_space, saved.space("observation_space")["shape"])
        network = rebuild(saved, seen, interface, scaled=bool(scalers))
    _check_scalers(scalers, seen, statistics)
    if saved.met_vecnormalize() and not (statistics or agent.vecnormalize is False):
        log.warning(
            "%s was trained inside VecNormalize, and no statistics lie beside it, so it won't play "
            "as it did. Pass --vecnormalize FILE, or "
            "--vecnormalize none if it scaled only rewards.",
            path,
        )
    kind = ScoringSB3Policy if isinstance(interface.actions, Choice) else SB3Policy
    return Agent(
        policy=kind(network, scalers, seen, interface.actions),
        interface=interface,
        digest=digest_files([path, statistics, companions.config_path]),
        parameters=sum(
            tensor.numel()
            for key, tensor in saved.weights.items()
            if not key.startswith(("pi_features", "vf_features"))  # aliases of the shared one
        ),
        home_return=saved.training_return(),
        statistics=statistics if scalers else None,
    )


def _with_stacking(env: EnvSpec, saved: SavedModel, agent: AgentSpec) -> EnvSpec:
    preprocessing = env.preprocessing
    shape = saved.space("observation_space")["shape"]
    if is_atari(env.id) and preprocessing.atari != "sb3" and shape and len(shape) == 3:
        log.info(
            "With no zoo config, the agent gets SB3's Atari wrapper and acts each fourth frame."
        )
        preprocessing = preprocessing.replace(atari="sb3", stack=min(shape))
    return agent.preprocess(env.replace(preprocessing=preprocessing))


def _scale_before_stacking(
    env: EnvSpec, scalers: Scalers, saved: SavedModel
) -> tuple[EnvSpec, Scalers]:
    """The zoo scales, then pads its stack with zeros: in raw units, with the mean."""
    stack, scaler = env.preprocessing.stack, scalers.get(None)
    if (
        stack == 1
        or scaler is None
        or scaler.mean.shape == saved.space("observation_space")["shape"]
    ):
        return env, scalers
    padded = env.preprocessing.replace(padding=scaler.mean.ravel().tolist())
    return env.replace(preprocessing=padded), {None: scaler.stacked(stack)}


def _check_scalers(scalers: Scalers, space: Space, statistics: Path | None) -> None:
    parts: dict[Any, Space] = space.spaces if isinstance(space, spaces.Dict) else {None: space}
    for key, scaler in scalers.items():
        if key not in parts or parts[key].shape != scaler.mean.shape:
            raise ProtoxError(
                f"{statistics} holds statistics of shape {scaler.mean.shape}, which don't fit the "
                "agent's observations. Pass the right file with --vecnormalize."
            )
