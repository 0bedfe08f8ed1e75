"""Training with Stable-Baselines3, in the layout that `load_sb3` reads."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import stable_baselines3
from gymnasium.wrappers import TransformReward
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from protox_ray.agents.native import has_mask
from protox_ray.agents.sb3.spaces import is_image
from protox_ray.agents.training.env import OffersMask, training_env
from protox_ray.agents.training.presets import SB3_ATARI_PPO, SB3_DEFAULTS, SB3_PRESETS, Preset
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.envs.actions import Actions, Choice, Quantities
from protox_ray.envs.atari.games import is_atari
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_native
from protox_ray.envs.spec import Preprocessing
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import Advance
from protox_ray.settings import merge

# The kind of action that each can learn.
_LEARNS: dict[str, type] = {
    "ppo": Actions,
    "a2c": Actions,
    "dqn": Choice,
    "td3": Quantities,
    "ddpg": Quantities,
    "sac": Quantities,
}


def preset_for(interface: Interface, settings: TrainSettings) -> Preset:
    if is_atari(interface.spec.id) and interface.features is None and settings.algo == "ppo":
        return SB3_ATARI_PPO
    return SB3_PRESETS.get((settings.algo, interface.spec.id), SB3_DEFAULTS[settings.algo])


def build_model(
    interface: Interface, settings: TrainSettings, seed: int, device: str
) -> BaseAlgorithm:
    """An untrained model, or a refusal if the algorithm or its settings don't suit the task."""
    if not isinstance(interface.actions, _LEARNS[settings.algo]):
        raise ProtoxError(
            f"{settings.algo} can't learn the {interface.actions} of {interface.spec.id}. "
            "Use --algo ppo."
        )
    preset, masked = preset_for(interface, settings), has_mask(interface)
    env: VecEnv = DummyVecEnv([partial(_training_env, interface, preset, masked)] * preset.envs)
    if preset.normalize and interface.features:
        env = VecNormalize(env)
    arguments = deepcopy(merge(preset.arguments, settings.hyperparameters))  # SB3 writes to them
    if preset.action_noise:
        zeros = np.zeros(interface.action_space.shape or ())
        arguments["action_noise"] = OrnsteinUhlenbeckActionNoise(zeros, zeros + preset.action_noise)
    policy = "MlpPolicy" if interface.features else "CnnPolicy"
    if not (interface.features or is_image(env.observation_space)):  # it would assert 0..255
        arguments = merge({"policy_kwargs": {"normalize_images": False}}, arguments)
    algorithm = getattr(stable_baselines3, settings.algo.upper())
    if masked and settings.algo == "ppo" and find_spec("sb3_contrib"):
        from sb3_contrib import MaskablePPO

        algorithm = MaskablePPO
    with failing_as(f"Stable-Baselines3 can't set up {settings.algo} on {interface.spec.id}"):
        return algorithm(policy, env, seed=seed, device=device, **arguments)


def _training_env(interface: Interface, preset: Preset, masked: bool) -> gymnasium.Env:
    spec = interface.spec
    if is_atari(spec.id) and interface.features is None:
        whole_games = make_native(spec.replace(preprocessing=Preprocessing(atari="sb3", stack=4)))
        assert isinstance(whole_games, gymnasium.Wrapper)
        lives: gymnasium.Env = Monitor(whole_games.env)  # an episode is one life
        return TransformReward(lives, lambda reward: np.sign(float(reward)))
    env: gymnasium.Env = Monitor(training_env(spec))
    env = OffersMask(env) if masked else env
    return TransformReward(env, lambda reward: preset.reward_scale * float(reward))


def save_model(model: BaseAlgorithm, path: Path) -> None:
    """Write the zip, and its statistics into the subfolder of the same name, as the zoo does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    model.save(path)
    if statistics := model.get_vec_normalize_env():
        path.with_suffix("").mkdir(exist_ok=True)
        statistics.save(str(path.with_suffix("") / "vecnormalize.pkl"))


class _Every(BaseCallback):
    """Reports progress, and calls `reached(steps)` after the first update in each interval."""

    def __init__(self, interval: float, reached: Callable[[int], None], advance: Advance) -> None:
        super().__init__()
        self._interval, self._reached, self._advance = interval, reached, advance
        self._passed = 0.0

    def _on_rollout_start(self) -> None:
        if self.num_timesteps // self._interval > self._passed:
            self._passed = self.num_timesteps // self._interval
            self._reached(self.num_timesteps)

    def _on_step(self) -> bool:
        self._advance(self.training_env.num_envs)
        return True


def train_sb3(
    model: BaseAlgorithm, steps: int, checkpoints: int, folder: Path, curves: Path, advance: Advance
) -> list[Path]:
    """Train, and give the checkpoints written into `folder`, the final model last."""
    saved: dict[int, Path] = {}

    def checkpoint(done: int) -> None:
        saved[done] = folder / f"{done}_steps.zip"
        save_model(model, saved[done])

    assert model.env is not None
    model.set_logger(configure(str(curves), ["tensorboard"]))
    try:
        with failing_as("Training failed"):
            model.learn(steps, callback=_Every(steps / checkpoints, checkpoint, advance))
            checkpoint(model.num_timesteps)
    finally:
        model.logger.close()
        model.env.close()
    return list(saved.values())
