"""An SB3 network as one of our policies: fed as at home, within its mask, and with its memory."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from protox_ray.agents.native import NOT_STARTED, lowest_choice
from protox_ray.agents.policy import Policy, ScoringPolicy
from protox_ray.agents.sb3.feed import Preprocessor
from protox_ray.agents.trained_range import TrainedRange
from protox_ray.envs.actions import Actions, Choice
from protox_ray.errors import ProtoxError


class Actor(Protocol):
    """The part of a saved model that chooses actions, run in NumPy or in torch."""

    @property
    def gives_scores(self) -> bool:
        """Whether its outputs are a score for each choice, masked or not, in place of actions."""

    @property
    def gives_q_values(self) -> bool:
        """Whether those scores are Q-values, in place of logits."""

    @property
    def masked(self) -> bool: ...

    @property
    def remembers(self) -> bool: ...

    def __call__(self, observations: Any, masks: Any, memory: Any) -> tuple[np.ndarray, Any]:
        """The outputs, and the memory after this step. None is the memory before the first."""


@dataclass(eq=False)
class SB3Policy(Policy):
    """A policy that takes states in raw units."""

    network: Actor
    feed: Preprocessor
    actions: Actions
    started: bool = False
    memory: Any = None
    trained_on: TrainedRange | None = None

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions = self._outputs(states, masks).reshape(len(states), *self.actions.shape)
        if self.actions.discrete:  # MultiBinary ones come as floats
            return actions.astype(np.int64) + lowest_choice(self.actions)
        return actions

    @property
    def remembers(self) -> bool:
        return self.network.remembers

    def start(self, episodes: int) -> Policy:
        return replace(self, started=True, memory=None) if self.remembers else self

    def keep(self, going: np.ndarray) -> None:
        if self.memory is not None:
            self.memory = tuple(part[:, going] for part in self.memory)

    def _outputs(self, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        if self.remembers and not self.started:
            raise ProtoxError(NOT_STARTED)
        outputs, self.memory = self.network(self.feed(states), masks, self.memory)
        return outputs


class ScoringSB3Policy(ScoringPolicy, SB3Policy):
    """A policy with one choice to make, which also has a score for each."""

    actions: Choice

    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        scores = self._outputs(states, masks)
        if self.network.masked and masks is not None:
            scores = np.where(masks, scores, -np.inf)
        if self.network.gives_q_values:
            return scores
        # NumPy takes far longer over many short rows than over a few long ones.
        scores = scores - scores.T.copy().max(axis=0)[:, None]
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
