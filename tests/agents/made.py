"""Agents made by Stable-Baselines3 itself, and ways to alter their files."""

import io
import json
import zipfile
from functools import partial

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.envs.worlds import World

STATES = 1000
_OFF_POLICY = {"buffer_size": 100, "learning_starts": 8, "batch_size": 8, "train_freq": 8}
_BRIEF = {
    "PPO": {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    "TRPO": {"n_steps": 16, "batch_size": 16, "n_critic_updates": 1, "cg_max_steps": 2},
    "A2C": {},
    "ARS": {"n_delta": 2, "zero_policy": False},
}


def vector_of(**args):
    return DummyVecEnv([partial(World, **args)])


def trained(algorithm, env, policy="MlpPolicy", **arguments):
    """A model after a few real updates."""
    core = hasattr(stable_baselines3, algorithm)
    library = stable_baselines3 if core else pytest.importorskip("sb3_contrib")
    arguments = _BRIEF.get(algorithm, _OFF_POLICY) | arguments
    model = getattr(library, algorithm)(policy, env, seed=0, device="cpu", **arguments).learn(24)
    shake(model.policy)
    return model


@torch.no_grad()
def shake(network):
    """A young network takes one action everywhere, which any loader would get right."""
    random = torch.Generator().manual_seed(0)
    for name, weights in network.named_parameters():
        if weights.ndim > 1 and "log_std" not in name:
            noise = torch.randn(weights.shape, generator=random)
            centred = noise - noise.mean(dim=tuple(range(1, noise.ndim)), keepdim=True)
            weights.copy_(1.5 * centred / weights[0].numel() ** 0.5)
        elif "bias" in name:
            weights.mul_(0.01)


def flat(space, observations):
    """An environment's own observations as the states that a policy of ours takes."""
    if isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 3:
        return np.array(observations)
    return np.array([gymnasium.spaces.flatten(space, seen) for seen in observations])


def assert_same_actions(ours, theirs):
    theirs = np.array(theirs)
    assert len(ours) == STATES
    assert len(np.unique(theirs)) > 1, "the agent is constant, so the comparison proves nothing"
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5)


def rewrite(path, data=None, weights=None):
    """Change a zip's JSON and its weights, by functions that alter them in place."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    if data:
        content = json.loads(files["data"])
        data(content)
        files["data"] = json.dumps(content)
    if weights:
        content, buffer = torch.load(io.BytesIO(files["policy.pth"])), io.BytesIO()
        weights(content)
        torch.save(content, buffer)
        files["policy.pth"] = buffer.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def policy_of(agent, env):
    """With its scores, which `load_policy` doesn't offer."""
    return open_agent(AgentSpec.parse(agent), EnvSpec.parse(env)).policy
