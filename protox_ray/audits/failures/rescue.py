"""The decisive step: the last at which a change would have saved a failure."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from protox_ray.audits.failures.replays import (
    Intervention,
    Player,
    ReplayStatus,
    as_seen_by,
    changed,
    check_replay,
)
from protox_ray.audits.outcomes import Outcome, Played
from protox_ray.envs.actions import Action, Actions, DiscreteActions, Quantities
from protox_ray.rollouts.runner import EPISODES_PER_TASK

# Where no single action helps, one is held for this share of the episode, within these steps.
HOLD_SHARE, LEAST_HOLD, MOST_HOLD = 0.05, 4, 25
# Each probe lies this many times as far from the failure as the one before.
STRIDE = 1.6
# A step gets at most this share of the tries, or else a few, so that many steps get a turn.
STEP_SHARE, FEW_ACTIONS = 1 / 16, 6
# An episode that is played again may be this many times as long, since last digits differ.
STRETCH = 2


class Rescue(NamedTuple):
    """A change that saves a failure.

    Attributes:
        instead_of: The action that was taken at its step.
        is_last: Whether every later step was tried, with every other action if they are discrete.
    """

    change: Intervention
    instead_of: Action
    outcome: Outcome
    is_last: bool


class Case(NamedTuple):
    """An episode that was looked into.

    Attributes:
        policy: 0 for the audited policy's, 1 for the other's.
        tries: How many times it was replayed with a change.
        seats: In a game, whose turn each step was.
    """

    policy: int
    outcome: Outcome
    replay: ReplayStatus
    tries: int = 0
    rescue: Rescue | None = None
    seats: tuple[str, ...] = ()

    @property
    def followed(self) -> str | None:
        """The seat that a replay follows: where the rescue is, or else the failure."""
        if self.rescue and self.seats:
            return self.seats[self.rescue.change.step]
        return self.outcome.seat or next(iter(self.seats), None)

    def own_steps(self, steps: int) -> int:
        """How many of the episode's first `steps` that seat took."""
        return self.seats[:steps].count(self.followed) if self.seats else steps


@dataclass
class Inquiry:
    """Looking into one episode. It goes to workers in turns, since `timeout` is for ten episodes.

    Attributes:
        tries: The most replays for each kind of change.
        allowance, spent: Steps.
        played: The episode itself, once it is known to replay.
        replayed: How each change so far came out, in order.
        case: There once it is over.
    """

    policy: int
    outcome: Outcome
    tries: int
    allowance: int
    spent: int = 0
    played: Played | None = None
    can_hand_over: bool = False
    replayed: list[Outcome] = field(default_factory=list)
    case: Case | None = None

    def __str__(self) -> str:
        return f"the replays of the episode with seed {self.outcome.seed}"


def take_turn(players: Sequence[Player], inquiry: Inquiry) -> Inquiry:
    """The first turn checks that the episode replays. The others search for its decisive step."""
    players = players[::-1] if inquiry.policy else players
    if inquiry.played is None:
        _open(players, inquiry)
        return inquiry
    search = _RescueSearch(
        players, inquiry, inquiry.played, len(inquiry.replayed) + EPISODES_PER_TASK
    )
    try:
        rescue = search.run()
    except _TurnIsOverError:
        return inquiry
    outcome, seats = inquiry.played.outcome, _seats_in(inquiry.played)
    inquiry.case = Case(inquiry.policy, outcome, "replays", search.tries, rescue, seats)
    return inquiry


def _seats_in(played: Played) -> tuple[str, ...]:
    return () if played.seats is None else tuple(played.seats)


def opening_steps(outcome: Outcome, players: int) -> int:
    """The most that the first turn takes."""
    return STRETCH * outcome.steps * (1 + players)


def _open(players: Sequence[Player], inquiry: Inquiry) -> None:
    found = inquiry.outcome
    played = players[0].replay(found.seed, STRETCH * found.steps)
    replay = check_replay(players[0], played)
    inquiry.spent += 2 * played.outcome.steps
    if replay == "replays" and found.failed and not played.outcome.failed:
        replay = "did_not_recur"
    if replay != "replays" or not found.failed or not inquiry.tries:
        inquiry.case = Case(inquiry.policy, found, replay, seats=_seats_in(played))
        return
    inquiry.played = played
    if len(players) > 1:
        inquiry.can_hand_over = as_seen_by(players[1], played) is not None
        inquiry.spent += played.outcome.steps


def is_rescue(failure: Outcome, changed: Outcome) -> bool:
    """To end before the failure could come is no cure for it, unless that earns more."""
    is_cure = changed.steps >= failure.moment or changed.total > failure.total
    return is_cure and not changed.failed and changed.ending != "cut"


class _TurnIsOverError(Exception):
    """The search needs more episodes than a turn may play."""


@dataclass
class _RescueSearch:
    """Tries single actions first, then held ones if none helps, then a later handover.

    Each turn starts from the beginning, and plays only the changes that the inquiry doesn't know.
    """

    players: Sequence[Player]
    inquiry: Inquiry
    failure: Played
    turn_ends: int
    tries: int = 0
    _saved: dict[int, tuple[Intervention, Outcome]] = field(default_factory=dict)
    _skipped_actions: bool = False

    def run(self) -> Rescue | None:
        moment = self.failure.outcome.moment
        complete = self._sweep(lambda step: self._other_actions(step, hold=1))
        if not self._saved:
            hold = int(np.clip(HOLD_SHARE * moment, LEAST_HOLD, MOST_HOLD))
            complete &= self._sweep(lambda step: self._other_actions(step, hold))
        if self.inquiry.can_hand_over:
            complete &= self._sweep(lambda step: [Intervention(step)])
        if not self._saved:
            return None
        change, outcome = self._saved[max(self._saved)]
        taken = self.failure.actions[change.step].tolist()
        return Rescue(change, taken, outcome, complete and not self._skipped_actions)

    def _sweep(self, changes_at: Callable[[int], Sequence[Intervention]]) -> bool:
        """Look for a later rescue than the best so far. Says whether no step was left untried."""
        limit, vain = self.tries + self.inquiry.tries, set[int]()
        for step in steps_to_try(self.failure.outcome.moment, self._saved, vain):
            for change in changes_at(step):
                if self.tries == limit or (outcome := self._outcome_of(change)) is None:
                    return False
                self.tries += 1
                if is_rescue(self.failure.outcome, outcome):
                    self._saved[step] = change, outcome
                    break
            else:
                vain.add(step)
        return True

    def _outcome_of(self, change: Intervention) -> Outcome | None:
        """None once the steps have run out."""
        inquiry, failure = self.inquiry, self.failure.outcome
        if self.tries < len(inquiry.replayed):
            return inquiry.replayed[self.tries]
        if (left := inquiry.allowance - inquiry.spent) < failure.steps:
            return None
        if self.tries == self.turn_ends:
            raise _TurnIsOverError
        player = changed(self.players, self.failure.actions, change)
        outcome = player.replay(failure.seed, left).outcome
        inquiry.spent += outcome.steps
        if outcome.is_open and outcome.steps == left:
            return None
        inquiry.replayed.append(outcome)
        return outcome

    def _other_actions(self, step: int, hold: int) -> list[Intervention]:
        taken, masks = self.failure.actions, self.failure.masks
        mask = None if masks is None else masks[step]
        interface = self.players[0].observer.interface
        others = alternatives(interface.actions, taken, step, mask)
        if np.issubdtype(interface.action_space.dtype, np.integer):
            others = others.round()  # the middle of a Box of integers
        if len(others) > (most := max(FEW_ACTIONS, int(STEP_SHARE * self.inquiry.tries))):
            others = np.random.default_rng(step).permutation(others)[:most]
            self._skipped_actions = True
        return [Intervention(step, action, hold) for action in others.tolist()]


def steps_to_try(moment: int, saved: Collection[int], vain: set[int]) -> Iterator[int]:
    """The steps before `moment`, in the order that finds a late rescue soonest.

    The caller adds each to `saved` or `vain`. It goes back in growing strides until a step saves,
    bisects from there, and then tries all that are left after the best, since a rescue at one step
    says nothing certain of its neighbours.
    """

    def best() -> int:
        return max(saved, default=-1)

    distance = 1
    while (step := max(moment - distance, 0)) > best() and step not in vain:
        yield step
        distance = max(distance + 1, int(distance * STRIDE))
    while saved and (later := min((s for s in vain if s > best()), default=moment)) > best() + 1:
        yield (best() + later) // 2
    for step in reversed(range(moment)):
        if step > best() and step not in vain:
            yield step


def alternatives(
    actions: Actions, taken: np.ndarray, step: int, mask: np.ndarray | None
) -> np.ndarray:
    """The actions that differ from an episode's at `step` in one part.

    A choice takes each allowed value. A quantity takes its ends and its middle.
    """
    if isinstance(actions, DiscreteActions):
        values: Sequence[Sequence[float]] = [part.values for part in actions.parts]
    else:
        assert isinstance(actions, Quantities)
        reach = 2 * abs(taken).max(axis=0) + 1  # for a side that has no bound
        low, high = (
            np.where(np.isfinite(bound), bound, side * reach)
            for side, bound in zip((-1, 1), actions.bounds(), strict=True)
        )
        values = np.column_stack([low, high, (low + high) / 2]).astype(taken.dtype).tolist()
    own = np.ravel(taken[step]).tolist()
    rows = [
        [*own[:part], value, *own[part + 1 :]]
        for part, offered in enumerate(values)
        for value in offered
        if value != own[part]
    ]
    others = np.array(rows, taken.dtype).reshape(-1, *actions.shape)
    if mask is None or not rows:
        return others
    assert isinstance(actions, DiscreteActions)
    return others[actions.allowed(others, mask[None])]
