"""GAIfO (Torabi et al., 2018): imitation from states alone, against a discriminator.

The policy is trained by PPO, where the original uses TRPO. The agent's actions serve only to
choose the best round.
"""

from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.baselines.budget import Round
from benchmarks.baselines.fidelity import agreement
from protox_ray.agents.policy import Policy
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps
from protox_ray.seeds import DataSplit, Purpose, episode_seeds, generator

ENVS = 8
BATCH = 64
WIDTH = 256
# The game is over when the discriminator is right no more often than this.
FOOLED = 0.6


@dataclass(frozen=True)
class Imitator(Policy):
    """A network from states in 0..1 to logits. Actions count from 0."""

    network: nn.Module

    @torch.no_grad()
    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.network(torch.tensor(states) / 255).argmax(dim=1).numpy()


def gaifo(
    data: Demonstrations,
    env: EnvSpec,
    seed: int,
    device: str = "cpu",
    rollout: int = 128,
    updates: int = 8,
) -> Iterator[Round]:
    """A round is `updates` turns of each player, each on `rollout` new steps of eight games."""
    shown = env.replace(preprocessing=env.preprocessing.replace(frames=True))
    torch.manual_seed(seed)
    discriminator = Discriminator(data.train, generator(seed, Purpose.FIT), device)
    with closing(_Judged(DummyVecEnv([partial(make_env, shown)] * ENVS), discriminator)) as games:
        learner = PPO(
            "CnnPolicy",
            games,
            learning_rate=2.5e-4,
            n_steps=rollout,
            batch_size=2 * rollout,
            n_epochs=4,
            gamma=0.95,
            ent_coef=0.01,
            policy_kwargs={"features_extractor_kwargs": {"features_dim": WIDTH}},
            seed=episode_seeds(seed, DataSplit.TRAIN, 1)[0],
            device=device,
        )
        learner.set_logger(Logger(None, []))
        while True:
            accuracies = []
            for _ in range(updates):
                learner.learn(ENVS * rollout, reset_num_timesteps=False)
                accuracies.append(discriminator.learn(np.concatenate(games.transitions)))
                games.transitions.clear()
            layers = nn.Sequential(learner.policy.features_extractor, learner.policy.action_net)
            policy = Imitator(deepcopy(layers).cpu())
            fidelity = float(agreement(policy, data.select).mean())
            yield Round(policy, fidelity, learner.num_timesteps, max(accuracies) <= FOOLED)


def transitions(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(batch, 5, 84, 84): two consecutive states share three frames."""
    return np.concatenate([before, after[:, -1:]], axis=1)


class Discriminator:
    """Gives D, the probability that a transition is the agent's and not the imitator's."""

    def __init__(self, shown: LabelledSteps, rng: np.random.Generator, device: str) -> None:
        stack, *size = shown.states.parts.cameras[0].shape
        pixels = Box(0, 255, (stack + 1, *size), np.uint8)
        self._network = nn.Sequential(NatureCNN(pixels, WIDTH), nn.Linear(WIDTH, 1)).to(device)
        self._optimiser = torch.optim.Adam(self._network.parameters(), 3e-4, fused=True)
        self._states, self._rng, self._device = shown.states.cameras[0], rng, device
        self._rows = np.flatnonzero(np.diff(shown.group) == 0)
        # What moves is a few pixels, which are lost against the background unless it is taken away.
        sample = torch.tensor(self._states[shown.sample_rows(1000)][:, -1], device=device).float()
        self._background = sample.mean(dim=0)
        self._contrast = (sample - self._background).std().clamp(min=1)

    def _logits(self, batch: np.ndarray) -> Tensor:
        frames = torch.tensor(batch, device=self._device)
        return self._network((frames - self._background) / self._contrast)[:, 0]

    @torch.no_grad()
    def reward(self, batch: np.ndarray) -> np.ndarray:
        """`−log(1 − D)`."""
        return F.softplus(self._logits(batch)).cpu().numpy()

    def learn(self, imitated: np.ndarray) -> float:
        """One pass over the imitator's transitions, giving the accuracy on each before its use."""
        hits = []
        order = self._rng.permutation(len(imitated))
        for batch in np.array_split(order, max(1, len(order) // BATCH)):
            rows = self._rng.choice(self._rows, len(batch))
            real = transitions(self._states[rows], self._states[rows + 1])
            logits = self._logits(np.concatenate([real, imitated[batch]]))
            is_real = torch.arange(len(logits), device=self._device) < len(real)
            self._optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(logits, is_real.float()).backward()
            self._optimiser.step()
            hits.append((logits > 0) == is_real)
        return float(torch.cat(hits).float().mean())


class _Judged(VecEnvWrapper):
    """Pays the discriminator's reward in place of the game's, and keeps the transitions."""

    def __init__(self, games: VecEnv, discriminator: Discriminator) -> None:
        super().__init__(games)
        self._discriminator = discriminator
        self.transitions: list[np.ndarray] = []

    def reset(self) -> np.ndarray:
        self._states = np.asarray(self.venv.reset())
        return self._states

    def step_wait(self) -> VecEnvStepReturn:
        states, _, dones, infos = self.venv.step_wait()
        # A game that has ended already shows its next episode.
        after = [i.get("terminal_observation", s) for i, s in zip(infos, states, strict=True)]
        self.transitions.append(transitions(self._states, np.array(after)))
        self._states = np.asarray(states)
        return states, self._discriminator.reward(self.transitions[-1]), dones, infos
