"""Any Python callable as an agent."""

import inspect
import re
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space

from protox_ray.agents.native import native_batch, one_of
from protox_ray.agents.policy import Agent, Policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Actions
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.imports import import_object, is_reference

_IN_FILE = re.compile(r"(.+\.py)(?::(\w+))?")


@dataclass(frozen=True)
class FunctionPolicy(Policy):
    """Calls a function with the environment's own observations, one at a time unless `batched`."""

    function: Callable[[Any], Any]
    batched: bool
    observation_space: Space
    actions: Actions

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        batch = native_batch(self.observation_space, states.copy())  # the function may write to it
        if self.batched:
            return self.actions.checked(_plain(self.function(batch)), len(states))
        actions = (self.function(one_of(batch, row)) for row in range(len(states)))
        return np.concatenate([self.actions.checked(_plain(a), 1) for a in actions])


def _plain(action: Any) -> Any:
    """A torch tensor as an array; anything else as it is."""
    return action.detach().cpu().numpy() if hasattr(action, "detach") else action


def names_function(source: str) -> bool:
    """Whether `source` is `module:name` or `file.py:name`."""
    in_file = _IN_FILE.fullmatch(source)
    return bool(in_file and in_file[2]) or is_reference(source)


def load_function(agent: AgentSpec, env: EnvSpec) -> Agent:
    """From a callable, `module:name`, `file.py:name`, or a `file.py` that defines `act`.

    A function may load weights from anywhere, so there is no telling whether it has changed.
    """
    agent.allow_only("a function", "batched", "frame_stack", "atari")
    source = agent.source
    if callable(source):
        function = source
    elif in_file := _IN_FILE.fullmatch(source):
        file, name = in_file[1], in_file[2] or "act"
        source = f"{file}:{name}"
        with failing_as(f"Can't run {file}"):
            function = runpy.run_path(file).get(name)
    else:
        function = import_object(source)
    if not callable(function) or inspect.isclass(function):
        raise ProtoxError(
            f"{source} must be a function, or a callable object, from an observation to an action."
        )
    interface = inspect_env(agent.preprocess(env))
    policy = FunctionPolicy(function, agent.batched, interface.observation_space, interface.actions)
    return Agent(policy, interface, digest=None)
