"""What counts as a failed episode, for an audit and for a tree's verdict alike."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from protox_ray.envs.interface import Interface
from protox_ray.requirements.conditions import Condition, read_condition
from protox_ray.requirements.names import Names
from protox_ray.requirements.steps import Steps, info_columns
from protox_ray.rollouts.episodes import Episode, returns_of

# Stable-Baselines3 and the robotics tasks say under this key whether the goal was reached.
SUCCESS = "is_success"

Origin = Literal["given", "is_success", "reward_threshold", "outliers"]

_WHOSE_LIMIT = {
    "reward_threshold": ", the task's own reward_threshold",
    "outliers": ", far below what the agent usually earns, since the task defines none",
}
_ENDINGS = {
    "terminated": "an episode that is ended by the task",
    "truncated": "an episode that is cut off by the time limit",
}


class Failure(NamedTuple):
    """An episode fails at the first step that meets any of the `conditions`."""

    conditions: tuple[str, ...]
    origin: Origin = "given"

    def __str__(self) -> str:
        return " or ".join(self.conditions)

    def read(self, interface: Interface) -> tuple[Condition, ...]:
        names = Names.of(interface)
        return tuple(read_condition(text, names) for text in self.conditions)

    @property
    def meaning(self) -> str:
        """Completes "A failure is …"."""
        if self.origin == "is_success":
            return "an episode that ends without the task's own is_success"
        if low := re.fullmatch(r"return ?< ?([-−\d.e+]+)", str(self)):
            return f"a return under {low[1].replace('-', '−')}{_WHOSE_LIMIT.get(self.origin, '')}"
        return _ENDINGS.get(str(self), f"an episode in which “{self}” is true at any step")

    def among(self, episodes: Sequence[Episode]) -> np.ndarray:
        """Which of these failed, for conditions on how an episode ends."""
        conditions = [read_condition(text, Names()) for text in self.conditions]
        terminated = np.array([episode.ending == "terminated" for episode in episodes])
        info = info_columns([SUCCESS], [episode.info for episode in episodes])
        return failed_by_ending(conditions, returns_of(episodes), terminated, info)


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
    conditions: Sequence[Condition],
    returns: np.ndarray,
    terminated: np.ndarray,
    info: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """Which whole episodes failed, by conditions that are told by their endings."""
    steps = np.zeros(len(returns), int)
    endings = Steps(
        steps, terminated=terminated, truncated=~terminated, total=returns, info=info or {}
    )
    return np.logical_or.reduce([condition.met(endings) for condition in conditions])
