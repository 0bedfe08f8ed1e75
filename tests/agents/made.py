"""Agents made by Stable-Baselines3 itself, and ways to alter their files."""

import io
import json
import zipfile
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import actions_of
from protox_ray.envs.observations.spaces import is_picture
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.envs.worlds import SPACES, World, rollout

STATES = 1000
_OFF_POLICY = {"buffer_size": 100, "learning_starts": 8, "batch_size": 8, "train_freq": 8}
_BRIEF = {
    "PPO": {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    "TRPO": {"n_steps": 16, "batch_size": 16, "n_critic_updates": 1, "cg_max_steps": 2},
    "MaskablePPO": {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    "RecurrentPPO": {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    "A2C": {},
    "ARS": {"n_delta": 2, "zero_policy": False},
}


ODD_SPACES = {
    "black and white": spaces.Box(0, 1, (3, 40, 40), np.uint8),
    "grid": spaces.Box(0, 255, (7, 7, 3), np.uint8),
    "grid first": spaces.Box(0, 255, (3, 7, 7), np.uint8),
    "boxes": spaces.Dict([("speed", SPACES["torques"]), ("map", SPACES["matrix"])]),
    "panel": spaces.Dict(flags=SPACES["bits"], gears=SPACES["switches"], speed=SPACES["unit"]),
    "percents": spaces.Box(0, 100, (4,)),
    "shifted switches": spaces.MultiDiscrete([2, 3], start=[1, -1]),
}


class Odd(World):
    """A `World` that knows some more spaces."""

    def __init__(self, sees="vector", takes="choice", **args):
        super().__init__(**args)
        known = SPACES | ODD_SPACES
        self.observation_space, self.action_space = deepcopy((known[sees], known[takes]))
        self._odd = sees in ODD_SPACES

    def _show(self):
        if not self._odd:
            return super()._show()
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Guarded(Odd):
    """Allows other actions at each step, and raises on any that it doesn't."""

    def action_masks(self):
        return np.concatenate(self._allowed)

    def step(self, action):
        if not all(part[a] for part, a in zip(self._allowed, np.ravel(action), strict=True)):
            raise ValueError(f"{action} isn't allowed")
        return super().step(action)

    def _show(self):
        parts = actions_of(self.action_space).parts
        self._allowed = [self.np_random.permutation(len(part)) > 0 for part in parts]
        return super()._show()


class Uneven(Odd):
    """Its episodes differ in length, so that some end while others go on."""

    def reset(self, **kwargs):
        outcome = super().reset(**kwargs)
        self._left = self.np_random.integers(3, 20)
        return outcome


def odd(kind=Odd, **args):
    """The `env` of the Python functions."""
    return {"id": f"{__name__}:{kind.__name__}", "args": args | {"max_episode_steps": 100}}


def vector_of(**args):
    return DummyVecEnv([partial(Odd, **args)])


def kwargs(**policy_kwargs):
    return {"policy_kwargs": policy_kwargs}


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
    if isinstance(space, spaces.Box) and is_picture(space.shape):
        return np.array(observations)
    return np.array([spaces.flatten(space, seen) for seen in observations])


def assert_same_actions(ours, theirs):
    theirs = np.array(theirs)
    assert len(ours) == STATES
    assert len(np.unique(theirs)) > 1, "the agent is constant, so the comparison proves nothing"
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5)


def compare(model, source, env, **settings):
    """Our actions from the source against the model's own, on the states of an `Odd` world."""
    home = Odd(env["args"].get("sees", "vector"), env["args"].get("takes", "choice"))
    seen = rollout(home, lambda _: home.action_space.sample(), STATES)
    batch = np.array(seen)
    if isinstance(seen[0], dict):
        batch = {key: np.array([parts[key] for parts in seen]) for key in seen[0]}
    if scaling := model.get_vec_normalize_env():
        batch = scaling.normalize_obs(batch)
    policy, states = (
        policy_of({"source": source} | settings, env),
        flat(home.observation_space, seen),
    )
    theirs = model.predict(batch, deterministic=True)[0]
    assert_same_actions(policy.act(states), theirs)
    if isinstance(home.action_space, spaces.Discrete):
        assert_same_actions(policy.scores(states).argmax(axis=1), theirs)
    return policy, states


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
