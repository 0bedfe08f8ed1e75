"""RLlib checkpoints, acting through their own connectors as they do in RLlib's evaluation."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from ray.rllib.connectors.env_to_module import EnvToModulePipeline
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from tree import map_structure  # dm-tree, which RLlib brings

from protox_ray.agents.native import (
    NOT_STARTED,
    as_learnt,
    lowest_choice,
    native_batch,
    refuse_shifted,
    same_choices,
)
from protox_ray.agents.policy import Agent, BySeat, Policy, ScoringPolicy
from protox_ray.digest import digest_files
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.observations.flattening import rows_of
from protox_ray.envs.observations.spaces import is_picture
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as, suggest

_MODULES = "learner_group/learner/rl_module"
_CONNECTORS = "env_runner/env_to_module_connector", "env_runner/module_to_env_connector"
# Connectors that need nothing but the current observation. Any other could look at the past.
_STATELESS = {
    "AddObservationsFromEpisodesToBatch",
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "AgentToModuleMapping",
    "BatchIndividualItems",
    "FlattenObservations",
    "MeanStdFilter",
    "NumpyToTensor",
}
# A mapping from seats to policies may go by the episode, so it is tried on this many.
MAPPING_TRIALS = 32


@dataclass(eq=False)
class RLlibPolicy(Policy):
    """One module, with its connectors.

    Attributes:
        seat: From a multi-agent checkpoint, RLlib's ids of its agent and of its module.
        memory: A recurrent module's last state, with a row for each episode.
    """

    module: RLModule
    to_module: EnvToModulePipeline
    to_env: ModuleToEnvPipeline
    observation_space: Space
    actions: Actions
    seat: tuple[Any, str] | None = None
    started: bool = False
    memory: Any = None

    @torch.no_grad()
    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        inputs, context = self._inputs(states)
        outputs = self._forward(inputs)
        outputs = self.to_env(batch={self.seat[1]: outputs} if self.seat else outputs, **context)
        chosen = outputs.get(Columns.ACTIONS_FOR_ENV, outputs[Columns.ACTIONS])
        actions = np.array([each[self.seat[0]] for each in chosen] if self.seat else chosen)
        actions = actions.reshape(len(states), *self.actions.shape) + lowest_choice(self.actions)
        return self.actions.checked(actions, len(states))

    @property
    def remembers(self) -> bool:
        return self.module.is_stateful()

    def start(self, episodes: int) -> Policy:
        return replace(self, started=True, memory=None) if self.remembers else self

    def keep(self, going: np.ndarray) -> None:
        if self.memory is not None:
            self.memory = map_structure(lambda part: part[torch.tensor(going)], self.memory)

    def _inputs(self, states: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
        if self.remembers and not self.started:
            raise ProtoxError(NOT_STARTED)
        batch = native_batch(self.observation_space, states)
        context = {
            "rl_module": self._modules,
            "episodes": [self._episode(rows_of(batch, row)) for row in range(len(states))],
            "explore": False,
            "shared_data": {},
        }
        inputs = self.to_module(batch={}, **context)
        inputs = inputs[self.seat[1]] if self.seat else inputs
        if self.memory is not None:  # the connectors take each of these episodes for a new one
            inputs[Columns.STATE_IN] = self.memory
        return inputs, context

    @cached_property
    def _modules(self) -> RLModule:
        """The module as the connectors expect it."""
        if self.seat is None:
            return self.module
        modules = MultiRLModule(rl_module_specs={})
        modules.add_module(self.seat[1], self.module)
        return modules

    def _episode(self, observation: Any) -> Any:
        if self.seat is None:
            return SingleAgentEpisode(observations=[observation])
        episode = MultiAgentEpisode(agent_module_ids=dict([self.seat]))
        episode.add_env_reset(observations={self.seat[0]: observation})
        return episode

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        outputs = self.module.forward_inference(inputs)
        if self.remembers:
            self.memory = outputs.pop(Columns.STATE_OUT)
        return outputs


class ScoringRLlibPolicy(ScoringPolicy, RLlibPolicy):
    actions: Choice

    @torch.no_grad()
    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        inputs, _ = self._inputs(states)
        outputs = self._forward(inputs)
        if Columns.ACTION_DIST_INPUTS in outputs:
            scores = outputs[Columns.ACTION_DIST_INPUTS].log_softmax(dim=-1)
        else:
            scores = self.module.compute_q_values(inputs)["qf_preds"]
        return scores.reshape(len(states), -1).numpy()  # a recurrent module has an axis for time


def load_rllib(path: Path, env: EnvSpec, policy: str | None = None) -> Agent:
    """Load a checkpoint of a whole algorithm. This unpickles it, so the caller must trust it.

    Args:
        policy: The module that plays the agent's seats, in place of those that they are mapped to.
    """
    path = path.resolve()
    names = sorted(folder.name for folder in (path / _MODULES).glob("*") if folder.is_dir())
    if not names or not all((path / name).is_dir() for name in _CONNECTORS):
        raise ProtoxError(
            f"{path} isn't the checkpoint of a whole algorithm on RLlib's current API stack. "
            "Give the folder that `Algorithm.save_to_path` wrote: the module alone lacks its "
            "connectors."
        )
    if policy not in (None, *names):
        raise ProtoxError(f"{path} has no policy {policy!r}. {suggest(str(policy), names)}")
    with failing_as(f"{path} isn't a whole RLlib checkpoint"):
        to_module = EnvToModulePipeline.from_checkpoint(path / _CONNECTORS[0])
        to_env = ModuleToEnvPipeline.from_checkpoint(path / _CONNECTORS[1])
    unstacked, stack = inspect_env(env), _freeze(to_module, path)
    interface = inspect_env(env.replace(preprocessing=env.preprocessing.replace(stack=stack)))
    seats = _seats_in(path, to_module, interface, policy)
    used = sorted({seat[1] if seat else policy or names[0] for seat in seats.values()})
    with failing_as(f"{path} isn't a whole RLlib checkpoint"):
        modules = {name: RLModule.from_checkpoint(path / _MODULES / name).eval() for name in used}
    kind = ScoringRLlibPolicy if isinstance(interface.actions, Choice) else RLlibPolicy
    policies: dict[str, Policy] = {}
    for name, seat in seats.items():
        module, seen = modules[seat[1] if seat else used[0]], to_module.input_observation_space
        seen = seen[seat[0]] if seat else seen
        _check_fit(path, seen, module.action_space, unstacked)
        observations = as_learnt(interface.observation_space, seen)
        policies[name] = kind(module, to_module, to_env, observations, interface.actions, seat)
    # A filter keeps statistics for each seat, even where the seats share a module.
    is_one = len(used) == 1 and (len(seats) == 1 or not _connector(to_module, "MeanStdFilter"))
    return Agent(
        next(iter(policies.values())) if is_one else BySeat(policies.__getitem__),
        interface,
        digest_files(sorted(file for file in path.rglob("*") if file.is_file())),
        parameters=sum(p.numel() for module in modules.values() for p in module.parameters()),
    )


def _connector(pipeline: EnvToModulePipeline, name: str) -> Any:
    return next((c for c in pipeline.connectors if type(c).__name__ == name), None)


def _seats_in(
    path: Path, pipeline: EnvToModulePipeline, interface: Interface, policy: str | None
) -> dict[str, tuple[Any, str] | None]:
    """RLlib's agent and module for each of our seats. A single agent's checkpoint has neither."""
    if (mapping := _connector(pipeline, "AgentToModuleMapping")) is None:
        return {"": None}
    if interface.seating is None:
        raise ProtoxError(f"{path} has several agents, and {interface.spec.id} has only one.")
    known = {str(key): key for key in pipeline.input_observation_space}
    seats: dict[str, tuple[Any, str] | None] = {}
    for seat in interface.seating.seats:
        if seat not in known:
            raise ProtoxError(f"{path} wasn't trained in the seat {seat}. {suggest(seat, known)}")
        with failing_as(f"{path} can't say which policy has the seat {seat}"):
            episodes = (MultiAgentEpisode(str(number)) for number in range(MAPPING_TRIALS))
            mapped = (mapping._agent_to_module_mapping_fn(known[seat], e) for e in episodes)
            first, *more = [policy] if policy else sorted(set(mapped))
        if more:
            raise ProtoxError(
                f"In {path} the seat {seat} goes to {first} in some episodes, and to {more[0]} in "
                f"others. Choose one with --agent-arg policy={first}."
            )
        seats[seat] = known[seat], first
    return seats


def _check_fit(path: Path, observations: Space, actions: Space, interface: Interface) -> None:
    for space in (observations, actions):
        refuse_shifted(space, path)
    ours = as_learnt(interface.observation_space, observations)
    same_actions = actions == interface.action_space or same_choices(actions, interface.actions)
    if _layout(observations) != _layout(ours) or not same_actions:
        raise ProtoxError(
            f"{path} doesn't fit {interface.spec.id}: it sees {observations} and takes {actions}; "
            f"the environment shows {ours} and takes {interface.action_space}."
        )


def _layout(space: Space) -> Any:
    """What two spaces must share for an agent to read them alike. Bounds may differ."""
    if isinstance(space, spaces.Dict):
        return {key: _layout(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [_layout(part) for part in space]
    if isinstance(space, spaces.Box):
        return space.shape, is_picture(space.shape) and space.dtype == np.uint8
    return space


def _freeze(pipeline: EnvToModulePipeline, path: Path) -> int:
    """Stop filters learning, and hand frame stacking to the environment. Gives the stack's size."""
    stack = 1
    for connector in list(pipeline.connectors):
        name = type(connector).__name__
        if name == "MeanStdFilter":
            connector._update_stats = False
        if "FrameStacking" in name:
            stack = connector.num_frames
            pipeline.connectors.remove(connector)
        elif name not in _STATELESS:
            raise ProtoxError(f"{path} uses the connector {name}, which we can't honour.")
    if stack > 1 and _connector(pipeline, "MeanStdFilter"):
        raise ProtoxError(f"{path} both filters and stacks its frames, which we can't honour.")
    return stack
