"""What agents, trees and prototype models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from protox_ray.agents.trained_range import TrainedRange
from protox_ray.envs.actions import Choice
from protox_ray.envs.batches.batch import Seen
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.seeds import seat_seed


class Decision(NamedTuple):
    """A batch of actions, and the scores (batch, choices) behind them if the policy has any."""

    actions: np.ndarray
    scores: np.ndarray | None = None


class Policy(ABC):
    """A batch of states in, a batch of actions out.

    Attributes:
        looks_past_view: Whether it is given the observations of a game that has a view.
        batched: Whether a batch of states costs it less than as many calls.
        reads_seat: Whether it must be told its seat in a game, and so can only be asked in play.
        trained_on: What its file says of the observations that it knows.
    """

    looks_past_view = False
    batched = True
    reads_seat = False
    trained_on: TrainedRange | None = None

    @abstractmethod
    def act(self, states: Any, masks: np.ndarray | None = None) -> np.ndarray:
        """Deterministic actions, in the environment's own values and units.

        Args:
            states: A batch of flat vectors or of pictures, or a prototype model's `States`.
            masks: (batch, mask_size), where the environment says which actions are allowed. A
                policy that never knew of masks ignores them, as it does at home.
        """

    def decide(self, states: Any, masks: np.ndarray | None = None) -> Decision:
        """The actions with their scores, from one pass through the network."""
        return Decision(self.act(states, masks))

    def respond(self, seen: Seen) -> Decision:
        """What the loop asks at each step. Quantities come in the type that their space has."""
        actions, scores = self.decide(seen.states, seen.masks)
        if actions.dtype.kind == "f" and actions.dtype != seen.action_type:
            actions = actions if seen.action_type.kind == "f" else np.rint(actions)
            actions = actions.astype(seen.action_type)
        return Decision(actions, scores)

    @property
    def remembers(self) -> bool:
        """Whether an action depends on earlier steps, so that a state alone can't be labelled."""
        return False

    @property
    def plays_side_by_side(self) -> bool:
        """Whether it can be in several episodes at once."""
        return True

    @property
    def stand_in(self) -> "Policy | None":
        """Who plays the other copies of a vector environment, where its episodes depend on them."""
        return self

    def start(self, episodes: int) -> "Policy":
        """The policy that plays these new episodes. One with memory gives a fresh copy of that.

        It is then asked once a step, with a row for each episode that is still going, in order.
        """
        return self

    def start_from(self, seeds: Sequence[int]) -> "Policy":
        """`start`, for the episodes that reset with these seeds. Noise must come from them."""
        return self.start(len(seeds))

    def start_team(self, seed: int) -> "Policy":
        """`start`, for one game in which it has several seats. Each has a memory of its own."""
        return BySeat(lambda seat: self, seed) if self.remembers else self.start_from([seed])

    def keep(self, going: np.ndarray) -> None:  # noqa: B027
        """Some episodes have ended: keep the memory of the rows where `going` is true."""


@dataclass(eq=False)
class BySeat(Policy):
    """A policy for each seat of a game, which is started at that seat's first turn."""

    policy_of: Callable[[str], Policy]
    seed: int = 0
    _started: dict[str, Policy] = field(default_factory=dict)

    reads_seat = True

    @property
    def remembers(self) -> bool:
        return True

    def start(self, episodes: int) -> Policy:
        return BySeat(self.policy_of)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        raise ProtoxError("This agent acts by its seat. Give one seat, to ask it about a state.")

    def respond(self, seen: Seen) -> Decision:
        assert seen.seat is not None
        if seen.seat not in self._started:
            seeds = [seat_seed(self.seed, seen.seat)]
            self._started[seen.seat] = self.policy_of(seen.seat).start_from(seeds)
        return self._started[seen.seat].respond(seen)


class ScoringPolicy(Policy):
    """A policy that has a score for each of its `actions`, and takes the best."""

    if TYPE_CHECKING:  # a dataclass would take a real property for its field's default

        @property
        def actions(self) -> Choice: ...

    @abstractmethod
    def scores(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """Q-values or log-probabilities (batch, choices); −∞ rules an action out."""

    def decide(self, states: np.ndarray, masks: np.ndarray | None = None) -> Decision:
        scores = self.scores(states, masks)
        return Decision(self.actions.best(scores), scores)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.decide(states, masks).actions


@dataclass(frozen=True)
class Agent:
    """A policy, with the environment set up as that policy needs it.

    Attributes:
        digest: Changes when the agent's files do; None when there is no telling.
        parameters: How many numbers the file holds, critics and target networks included.
        training_return: The mean return of its last training episodes, where its file records them.
        statistics: The file whose statistics scale its observations.
        is_stochastic: Whether it was seen to give different actions for one state.
        same_actions: For a tree, the groups of actions that it was taught to count as one.
        cautions: Sentences on what limits the meaning of its figures.
    """

    policy: Policy
    interface: Interface
    digest: str | None
    parameters: int | None = None
    training_return: float | None = None
    statistics: Path | None = None
    is_stochastic: bool = False
    same_actions: tuple[tuple[int, ...], ...] = ()
    cautions: tuple[str, ...] = ()

    @property
    def why_not_askable(self) -> str | None:
        """Why a state by itself, such as an altered one, doesn't settle its action, if so."""
        if self.policy.reads_seat:
            return "it acts by its seat"
        if self.policy.remembers:
            return "it remembers earlier steps"
        return "it samples its actions" if self.is_stochastic else None

    @property
    def is_askable(self) -> bool:
        """Whether it can be asked about any state, in any order, outside an episode."""
        return self.why_not_askable is None


def decisions(
    policy: Policy, states: np.ndarray, masks: np.ndarray | None = None, batch: int = 1024
) -> Decision:
    """Those of a policy without memory, for any number of states."""
    assert not policy.remembers
    spans = (slice(start, start + batch) for start in range(0, len(states), batch))
    # A lookup table or a hand-written rule may know only the states that it leads to.
    with failing_as("The agent failed when asked about a state outside its own episodes"):
        parts = [policy.decide(states[s], None if masks is None else masks[s]) for s in spans]
        actions, scores = zip(*parts, strict=True)
    return Decision(np.concatenate(actions), None if scores[0] is None else np.concatenate(scores))


def label(
    policy: Policy, states: np.ndarray, masks: np.ndarray | None = None, batch: int = 1024
) -> np.ndarray:
    """The actions alone."""
    return decisions(policy, states, masks, batch).actions
