"""Training PPO with RLlib, on the env runners of a cluster that is already connected."""

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.wrappers import TransformReward
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.tune.registry import register_env

from protox_ray.agents.training.env import training_env
from protox_ray.agents.training.presets import RLLIB_DEFAULT, RLLIB_PRESETS, Preset
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.curves import curves_in
from protox_ray.envs.interface import Interface
from protox_ray.envs.portable import UserSetup
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import Advance


def preset_for(interface: Interface) -> Preset:
    return RLLIB_PRESETS.get(interface.spec.id, RLLIB_DEFAULT)


def configure(interface: Interface, settings: TrainSettings, seed: int) -> PPOConfig:
    """PPO's configuration, or a refusal. Ray needn't be running yet."""
    if interface.features is None:
        raise ProtoxError("RLlib training is for agents that see numbers. Use --library sb3.")
    preset = preset_for(interface)
    connector = (lambda *_, **__: MeanStdFilter()) if preset.normalize else None
    with failing_as("RLlib can't take these hyperparameters"):
        return (
            PPOConfig()
            .env_runners(env_to_module_connector=connector)
            .rl_module(
                model_config=DefaultModelConfig(
                    fcnet_hiddens=[64, 64],
                    free_log_std=not interface.actions.discrete,
                    vf_share_layers=False,
                )
            )
            .training(**preset.arguments | settings.hyperparameters)
            .debugging(seed=seed, log_sys_usage=False)
        )


def _training_env(spec: EnvSpec, scale: float, setup: UserSetup, _: Any) -> gymnasium.Env:
    setup.install()
    return TransformReward(training_env(spec), lambda reward: scale * float(reward))


def train_rllib(
    config: PPOConfig,
    interface: Interface,
    *,
    runners: int,
    steps: int,
    checkpoints: int,
    folder: Path,
    curves: Path,
    advance: Advance,
) -> list[Path]:
    """Train, and give the checkpoints written into `folder`, the final one last."""
    preset, spec = preset_for(interface), interface.spec
    creator = partial(_training_env, spec, preset.reward_scale, UserSetup.gather(spec.id))
    register_env("protox", creator)
    config = config.environment("protox").env_runners(
        num_env_runners=runners, num_envs_per_env_runner=max(1, preset.envs // max(1, runners))
    )
    saved: list[Path] = []
    done = 0
    with failing_as("Training failed"), curves_in(curves) as writer:
        algorithm = config.build_algo()
        try:
            while done < steps:
                result = algorithm.train()["env_runners"]
                advance(int(result["num_env_steps_sampled_lifetime"]) - done)
                done = int(result["num_env_steps_sampled_lifetime"])
                if "episode_return_mean" in result:
                    mean = result["episode_return_mean"] / preset.reward_scale
                    writer.add_scalar("rollout/ep_rew_mean", mean, done)
                if done >= steps * (len(saved) + 1) / checkpoints:
                    saved.append(Path(algorithm.save_to_path(str(folder / f"{done}_steps"))))
        finally:
            algorithm.stop()
    return saved
