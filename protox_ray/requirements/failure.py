"""What counts as a failed episode, for an audit and for a tree's verdict alike."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from protox_ray.envs.interface import Interface
from protox_ray.requirements.conditions import Condition, read_condition
from protox_ray.requirements.names import Names
from protox_ray.requirements.steps import Steps

# Stable-Baselines3 and the robotics tasks say under this key whether the goal was reached.
SUCCESS = "is_success"

Origin = Literal["given", "is_success", "reward_threshold"]


class Failure(NamedTuple):
    """An episode fails at the first step that meets any of the `conditions`."""

    conditions: tuple[str, ...]
    origin: Origin = "given"

    def __str__(self) -> str:
        return " or ".join(self.conditions)

    def read(self, interface: Interface) -> tuple[Condition, ...]:
        names = Names.of(interface)
        return tuple(read_condition(text, names) for text in self.conditions)


def own_failures(interface: Interface) -> list[Failure]:
    """What the task itself may call a failure. Only play tells whether it has `is_success`."""
    found = [Failure((f"(terminated or truncated) and not info.{SUCCESS}",), "is_success")]
    if (threshold := interface.reward_threshold) is not None:
        found.append(Failure((f"return<{threshold:.15g}",), "reward_threshold"))
    return found


def own_failure(interface: Interface, info_keys: Collection[str]) -> Failure | None:
    """The task's own failure, if it has one, given the keys that its info was seen to have."""
    found = own_failures(interface)[SUCCESS not in info_keys :]
    return found[0] if found else None


def is_told_by_ending(condition: Condition) -> bool:
    """Whether an episode's return and ending are enough to say if it met the condition."""
    no = np.zeros(1, bool)
    under_way = Steps(np.zeros(1, int), terminated=no, truncated=no, total=np.zeros(1))
    told = condition.sources <= {"total", "terminated", "truncated"}
    return told and not condition.met(under_way).any()


def failed_by_ending(
    conditions: Sequence[Condition], returns: np.ndarray, terminated: np.ndarray
) -> np.ndarray:
    """Which whole episodes failed, by conditions that are told by their endings."""
    steps = np.zeros(len(returns), int)
    endings = Steps(steps, terminated=terminated, truncated=~terminated, total=returns)
    return np.logical_or.reduce([condition.met(endings) for condition in conditions])
