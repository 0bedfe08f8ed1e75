"""Rules written in torch and exported by it, and environments whose best play is known."""

import warnings

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

import protox_ray


class Rule(torch.nn.Module):
    def __init__(self, rule):
        super().__init__()
        self.rule = rule

    def forward(self, *inputs):
        return self.rule(*inputs)


def to_onnx(path, rule, inputs, outputs=None, free=True):
    """`inputs` has an example for each name. With `free`, their first axis is of any size."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Rule(rule),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in inputs if free},
            dynamo=False,
        )
    return path


def to_script(path, rule, *examples):
    """A function is traced on `examples`, and with none a module is scripted."""
    with warnings.catch_warnings(action="ignore"):
        (torch.jit.trace(rule, examples) if examples else torch.jit.script(rule)).save(str(path))
    return {"source": path, "trust": True}


class Echo(gymnasium.Env):
    """Pays for the sign of the number shown a step ago, and for 0 at first. Lengths vary."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left, self._due = 5 + seed % 4, 0
        return self._show(), {}

    def step(self, action):
        reward, self._due = float(action == self._due), int(self._shown[0] > 0)
        self._left -= 1
        return self._show(), reward, self._left == 0, False, {}

    def _show(self):
        self._shown = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self._shown


class Gate(gymnasium.Env):
    """Pays the action itself, and fails on one that the mask forbids.

    The highest value of each part is allowed only on every other step.
    """

    def __init__(self, parts=None, inside=False):
        self.action_space = spaces.MultiDiscrete(parts) if parts else spaces.Discrete(3)
        self._parts, self._inside, box = parts or [3], inside, spaces.Box(-1, 1, (2,))
        mask = spaces.MultiBinary(sum(self._parts))
        self.observation_space = spaces.Dict(action_mask=mask, seen=box) if inside else box

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        return self._show()

    def step(self, action):
        if self._steps % 2 and (np.ravel(action) + 1 == self._parts).any():
            raise ValueError("forbidden")
        self._steps += 1
        observation, info = self._show()
        return observation, float(np.sum(action)), self._steps == 4, False, info

    def _show(self):
        flags = [v < size - self._steps % 2 for size in self._parts for v in range(size)]
        seen, mask = np.float32([0.5, 0.5]), {"action_mask": np.int8(flags)}
        return ({"seen": seen} | mask, {}) if self._inside else (seen, mask)


class Showing(gymnasium.Env):
    """An environment for loading an agent in, of any spaces."""

    def __init__(self, sees, takes):
        self.observation_space, self.action_space = sees, takes

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}


ECHO = {"id": f"{__name__}:Echo", "args": {"max_episode_steps": 10}}
ECHO_BEST = [5, 6, 7, 8, 5, 6]


def gate(**args):
    return {"id": f"{__name__}:Gate", "args": {"max_episode_steps": 10} | args}


def showing(sees, takes=None):
    takes = spaces.Discrete(3) if takes is None else takes
    args = {"sees": sees, "takes": takes, "max_episode_steps": 10}
    return {"id": f"{__name__}:Showing", "args": args}


def returns(env, agent, episodes=6):
    return protox_ray.evaluate(env, agent, episodes=episodes, workers=0)["returns"]
