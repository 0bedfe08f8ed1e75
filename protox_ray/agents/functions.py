"""Any Python callable as an agent."""

import inspect
import re
import runpy
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from protox_ray.agents.made_up import made_up_states
from protox_ray.agents.masking import implied_masks, refuse_forbidden
from protox_ray.agents.native import native_batch
from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Choice
from protox_ray.envs.batches.batch import Seen
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.observations.flattening import rows_of
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.imports import import_module, import_object, is_reference

_IN_FILE = re.compile(r"(.+\.py)(?::(\w+))?")
_WHOLE = (int, np.int64)


@dataclass(frozen=True, eq=False)
class FunctionPolicy(Policy):
    """Calls a function with the environment's own observations, one at a time unless `batched`.

    Attributes:
        reset: Clears its memory, if it has one.
        mask: Its parameter of that name, if it has one.
        device: Where it is given tensors, if the environment shows those and it takes them.
        seat: What it is told as `seat`, if it has that parameter, outside a game's turn.
        alone: Whether it may have a memory that we couldn't see, and so plays as it does at home.
    """

    function: Callable[..., Any]
    interface: Interface
    batched: bool = False
    reset: Callable[[], Any] | None = None
    mask: inspect.Parameter | None = None
    alone: bool = False
    device: str | None = None
    seat: str | None = None

    @property
    def reads_seat(self) -> bool:  # type: ignore[override]
        return self.seat is not None and self.interface.is_team

    @property
    def remembers(self) -> bool:
        return self.reset is not None or self.reads_seat

    @cached_property
    def can_be_copied(self) -> bool:
        with suppress(ProtoxError):
            return bool(self.copied())
        return False

    @property
    def plays_side_by_side(self) -> bool:
        """A copy of a callable may still share its memory, through a closure or a global."""
        return not (self.remembers or self.alone)

    def start(self, episodes: int) -> Policy:
        if self.reset is None:
            return self
        assert episodes == 1
        # In a game the same object may be in other seats too.
        policy: Any = self.copied() if self.interface.seating and self.can_be_copied else self
        with failing_as("The agent's reset() failed"):
            policy.reset()
        return policy

    def copied(self) -> Self:
        """One whose callable has its own memory. A plain function can't be copied."""
        with failing_as("Can't copy the agent, to give each episode its own memory"):
            function, reset = deepcopy((self.function, self.reset))
        if reset is self.reset:
            raise ProtoxError(
                "This function has one memory, so it can't be in several episodes at once. "
                "Pass one state at a time, and call `reset()` between episodes."
            )
        return replace(self, function=function, reset=reset)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        batch = native_batch(self.interface.observation_space, states)
        return self._act(batch, states, masks, self.seat)

    def respond(self, seen: Seen) -> Decision:
        """As in the user's own loop, nothing is changed on its way to the function, or back."""
        return Decision(self._act(seen.native, seen.observations, seen.masks, seen.seat))

    def _act(
        self, batch: Any, states: np.ndarray, masks: np.ndarray | None, seat: str | None
    ) -> np.ndarray:
        function = self.function
        if self.seat is not None and (seating := self.interface.seating) is not None:
            function = partial(function, seat=seating.keys.get(seat or self.seat, seat))
        # The function may write to what it is given.
        batch = batch.copy() if isinstance(batch, np.ndarray) else deepcopy(batch)
        batch = batch if self.device is None else _as_tensors(batch, self.device)
        if self.mask is None or (masks is None and self.mask.default is not self.mask.empty):
            return self._ask(function, batch, len(states))
        if masks is None:
            masks = implied_masks(self.interface, states)
        if masks is None:
            return self._ask(partial(function, mask=None), batch, len(states))
        given = iter([masks.copy()] if self.batched else masks.copy())
        chosen = self._ask(lambda seen: function(seen, mask=next(given)), batch, len(states))
        refuse_forbidden(self.interface.actions, chosen, masks)
        return chosen

    def _ask(self, function: Callable[[Any], Any], batch: Any, count: int) -> np.ndarray:
        actions = self.interface.actions
        if self.batched:
            return self._checked(answer := _plain(function(batch)), count, answer)
        # Copied, since a function may fill one array again and again.
        given = [copy(_plain(function(rows_of(batch, row)))) for row in range(count)]
        # This runs at every step, and checking an action costs more than most functions do.
        if type(actions) is Choice and all(
            type(a) in _WHOLE and a in actions.values for a in given
        ):
            return np.array(given)
        if not any(isinstance(action, tuple) for action in given):
            with suppress(ProtoxError, ValueError):  # one by one, the message names the wrong one
                return self._checked(given, count, given[0])
        return np.concatenate([self._checked(action, 1, action) for action in given])

    def _checked(self, given: Any, count: int, example: Any) -> np.ndarray:
        """An array keeps its type. Python's own numbers have none, and get that of the space."""
        checked, space = (
            self.interface.actions.checked(given, count, clip=False),
            self.interface.action_space,
        )
        untyped = not (isinstance(example, np.ndarray) and example.dtype.kind == "f")
        return (
            checked.astype(space.dtype)
            if untyped and np.dtype(space.dtype).kind == "f"
            else checked
        )


def _plain(action: Any) -> Any:
    """A torch tensor as an array; anything else as it is."""
    return action.detach().cpu().numpy() if hasattr(action, "detach") else action


def _as_tensors(batch: Any, device: str) -> Any:
    if isinstance(batch, dict):
        return {key: _as_tensors(part, device) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_as_tensors(part, device) for part in batch)
    return import_module("torch").as_tensor(batch, device=device)


def _on_tensors(policy: FunctionPolicy) -> FunctionPolicy:
    """It gets the environment's tensors, as in its own loop, unless it fails on them."""
    with_tensors = replace(policy, device=policy.interface.tensor_device)
    with suppress(Exception):
        with_tensors.start(1).act(made_up_states(policy.interface.observation_space, 2)[:1])
        return with_tensors
    return policy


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
    mask = next((p for p in _parameters(function)[1:] if p.name == "mask"), None)
    policy = FunctionPolicy(function, interface, agent.batched, _reset_of(function), mask)
    if interface.seating and any(p.name == "seat" for p in _parameters(function)[1:]):
        policy = replace(policy, seat=interface.seating.seats[0])
    return Agent(_on_tensors(policy) if interface.tensor_device else policy, interface, digest=None)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A torch module takes what its `forward` does. A built-in may not say what it takes."""
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except (TypeError, ValueError):
        return []


def _reset_of(function: Any) -> Callable[[], Any] | None:
    """Its own `reset()`, that of the object whose method it is, or the one beside an `act`."""
    while isinstance(function, partial) and not hasattr(function, "reset"):
        function = function.func
    reset = getattr(function, "reset", None)
    if reset is None and inspect.ismethod(function):
        reset = getattr(function.__self__, "reset", None)
    elif reset is None and inspect.isfunction(function) and function.__qualname__ == "act":
        reset = function.__globals__.get("reset")
    if not callable(reset):
        return None
    optional = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needs = [p for p in _parameters(reset) if p.default is p.empty and p.kind not in optional]
    return None if needs else reset
