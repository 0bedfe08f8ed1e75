"""Training settings that solve the standard tasks.

Values for the Gymnasium tasks start from the tuned ones of the RL Baselines3 Zoo (Raffin, 2020).
"""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Preset:
    """How to train one algorithm on one task.

    Attributes:
        envs: Copies of the environment that step together.
        normalize: Whether observations are standardised by `VecNormalize`.
        reward_scale: Rewards are multiplied by this, for learning only.
        action_noise: The deviation of the Ornstein-Uhlenbeck noise that explores.
        arguments: Keyword arguments of the algorithm.
    """

    steps: int
    envs: int = 1
    normalize: bool = False
    reward_scale: float = 1.0
    action_noise: float | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


def _ppo(
    steps: int, envs: int, *, normalize: bool = False, scale: float = 1, **args: Any
) -> Preset:
    return Preset(steps, envs, normalize, scale, arguments=args)


def _dqn(steps: int, **args: Any) -> Preset:
    return Preset(steps, arguments={"policy_kwargs": {"net_arch": [256, 256]}} | args)


def _actor_critic(steps: int, noise: float | None, **args: Any) -> Preset:
    return Preset(steps, action_noise=noise, arguments=args)


_SMALL = {"net_arch": [128, 128]}

# fmt: off
SB3_PRESETS = {
    ("ppo", "CartPole-v1"): _ppo(
        100_000, 8, n_steps=32, batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8,
        learning_rate=5e-4),
    ("ppo", "Acrobot-v1"): _ppo(
        100_000, 16, normalize=True, n_steps=128, batch_size=256, n_epochs=8, gae_lambda=0.94,
        learning_rate=1e-3),
    ("ppo", "MountainCar-v0"): _ppo(
        1_000_000, 16, normalize=True, n_steps=16, n_epochs=4, gae_lambda=0.98),
    # Standing still is a trap here, which noise that lasts for many steps (gSDE) gets out of.
    ("ppo", "MountainCarContinuous-v0"): _ppo(
        120_000, 8, normalize=True, n_steps=256, batch_size=256, gamma=0.999, learning_rate=6e-4,
        use_sde=True, sde_sample_freq=64, policy_kwargs={"log_std_init": -1, "ortho_init": False}),
    ("ppo", "Pendulum-v1"): _ppo(
        200_000, 4, n_steps=1024, gamma=0.9, learning_rate=1e-3, use_sde=True, sde_sample_freq=4),
    ("ppo", "LunarLander-v3"): _ppo(
        1_000_000, 16, n_steps=1024, batch_size=128, n_epochs=4, gamma=0.999, gae_lambda=0.98,
        ent_coef=0.01, learning_rate=6e-4),
    ("ppo", "CartPoleSwingUp-v1"): _ppo(
        4_000_000, 64, scale=0.05, n_steps=256, batch_size=1024, n_epochs=6, gamma=0.995,
        learning_rate=1e-3, ent_coef=0.003),
    ("dqn", "CartPole-v1"): _dqn(
        50_000, learning_rate=2.3e-3, batch_size=64, learning_starts=1000, train_freq=256,
        gradient_steps=128, target_update_interval=10, exploration_fraction=0.16,
        exploration_final_eps=0.04),
    ("dqn", "Acrobot-v1"): _dqn(
        60_000, learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, learning_starts=0,
        gradient_steps=2, target_update_interval=250, exploration_fraction=0.2,
        exploration_final_eps=0.1),
    ("dqn", "MountainCar-v0"): _dqn(
        120_000, learning_rate=4e-3, batch_size=128, buffer_size=10_000, learning_starts=1000,
        gamma=0.98, train_freq=16, gradient_steps=8, target_update_interval=600,
        exploration_fraction=0.2, exploration_final_eps=0.07),
    ("td3", "Pendulum-v1"): _actor_critic(
        20_000, 0.1, gamma=0.98, learning_starts=5000, policy_kwargs=_SMALL),
    ("td3", "MountainCarContinuous-v0"): _actor_critic(
        30_000, 0.8, learning_starts=1000, policy_kwargs=_SMALL),
}

# For a task with no row above: the library's own defaults.
SB3_DEFAULTS = {
    "ppo": _ppo(500_000, 8, normalize=True, n_steps=256, batch_size=256),
    "a2c": Preset(500_000, envs=8, normalize=True),
    "dqn": Preset(200_000, arguments={"buffer_size": 100_000}),
    "td3": _actor_critic(100_000, 0.1),
    "ddpg": _actor_critic(100_000, 0.1),
    "sac": _actor_critic(100_000, None),
}

# The PPO settings of Schulman et al. (2017) for Atari, as the zoo has them.
SB3_ATARI_PPO = _ppo(
    10_000_000, 8, n_steps=128, n_epochs=4, batch_size=256, learning_rate=2.5e-4, clip_range=0.1,
    ent_coef=0.01)

_RLLIB = {
    "train_batch_size_per_learner": 4096, "minibatch_size": 256, "num_epochs": 8, "lr": 1e-3,
    "lambda_": 0.95, "clip_param": 0.2, "use_kl_loss": False, "vf_clip_param": 1e6,
    "grad_clip": 0.5}
RLLIB_DEFAULT = Preset(500_000, 16, normalize=True, reward_scale=0.1, arguments=_RLLIB)
RLLIB_PRESETS = {
    "CartPole-v1": replace(RLLIB_DEFAULT, steps=100_000),
    "Acrobot-v1": replace(RLLIB_DEFAULT, steps=150_000),
    "Pendulum-v1": replace(RLLIB_DEFAULT, steps=300_000, arguments=_RLLIB | {"gamma": 0.9}),
}
# fmt: on
