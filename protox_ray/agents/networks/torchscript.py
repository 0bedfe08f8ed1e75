"""TorchScript files as agents, as d3rlpy and Isaac Lab write them."""

import io
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces

from protox_ray.agents.networks.network import SETTINGS, Arrays, Network, Port, check_size
from protox_ray.agents.networks.policy import network_agent
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as

_DICT = "Dict[str, Tensor]"


@dataclass(frozen=True)
class TorchScriptNetwork(Network):
    """A saved module. It says nothing of its inputs but their names.

    Attributes:
        keys: Those of the environment's Dict, for a module that takes a dict of tensors.
    """

    content: bytes
    keys: tuple[str, ...]

    @cached_property
    def module(self) -> Any:
        return deepcopy(self._saved)

    @cached_property
    def _saved(self) -> Any:
        """The module as the file has it. It is never run, so that nothing enters its memory."""
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return torch.jit.load(io.BytesIO(self.content), map_location="cpu").eval()

    def __getstate__(self) -> dict[str, Any]:
        return {"content": self.content, "keys": self.keys}

    @cached_property
    def _arguments(self) -> dict[str, str]:
        """The type of each argument of `forward` that we fill. Others keep their defaults."""
        return {
            argument.name: str(argument.type)
            for argument in self.module.forward.schema.arguments[1:]
            if not argument.has_default_value()
            or argument.name == "deterministic"
            or "mask" in argument.name
        }

    @property
    def inputs(self) -> list[Port]:
        ports: list[Port] = []
        for name, kind in self._arguments.items():
            if kind == _DICT and self.keys:
                ports += map(Port, self.keys)
            elif kind in ("Tensor", "Optional[Tensor]"):
                ports.append(Port(name))
            elif (name, kind) != ("deterministic", "bool"):
                raise ProtoxError(
                    f"The agent's forward() takes {name}, a {kind}, which we can't fill. "
                    "Call it from a function of your own, and name that."
                )
        return ports

    def run(self, arrays: Arrays) -> Arrays:
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        keyed = {key: tensors[key] for key in self.keys if key in tensors}
        others = {"bool": True, _DICT: keyed}
        arguments = {
            name: others.get(kind, tensors.get(name)) for name, kind in self._arguments.items()
        }
        # Torch would spend its first calls on compiling, and anew for each episode's copy.
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return _named(self.module(**arguments))

    def fresh(self) -> Self:
        copy = replace(self)
        vars(copy)["_saved"] = self._saved
        module = copy.module
        if hasattr(module, "reset") and len(module.reset.schema.arguments) == 1:
            with torch.no_grad():
                module.reset()
        return copy

    def normaliser(self, name: str, size: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Buffers named as rsl_rl and rl_games name theirs: a mean, beside a std or a var."""
        buffers = {key: held.numpy().ravel() for key, held in self._saved.named_buffers()}
        stems = [key.removesuffix("mean") for key in buffers if key.endswith("mean")]
        for stem in (stem for stem in stems if len(buffers[f"{stem}mean"]) == size):
            is_batch_norm = f"{stem.removesuffix('running_')}num_batches_tracked" in buffers
            if not is_batch_norm and f"{stem}var" in buffers:
                return buffers[f"{stem}mean"], np.sqrt(buffers[f"{stem}var"])
            if f"{stem}std" in buffers:
                return buffers[f"{stem}mean"], buffers[f"{stem}std"]
        return None

    def has_changed(self) -> bool:
        """Having a `reset` tells nothing: Isaac Lab's may be there with no memory, or be lost."""
        return bool(self.module.save_to_buffer() != self.fresh().module.save_to_buffer())


def _named(given: Any) -> Arrays:
    """A dict's outputs by their keys, and a tuple's by their positions."""
    if not isinstance(given, dict):
        given = dict(enumerate(given if isinstance(given, tuple) else [given]))
    return {
        str(name): value.numpy().copy() if isinstance(value, torch.Tensor) else np.asarray(value)
        for name, value in given.items()
        if not isinstance(value, tuple | dict | None)
    }


def load_torchscript(path: Path, agent: AgentSpec, env: EnvSpec) -> Agent:
    agent.allow_only("a TorchScript model", *SETTINGS)
    interface = inspect_env(agent.preprocess(env))
    space = interface.observation_space
    keys = tuple(space) if isinstance(space, spaces.Dict) else ()
    check_size([path])
    with failing_as(f"{path} isn't TorchScript that torch {torch.__version__} can load"):
        script = TorchScriptNetwork(path.read_bytes(), keys)
        script.module.forward  # noqa: B018
    return network_agent(script, interface, agent, [path])
