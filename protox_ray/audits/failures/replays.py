"""Playing an episode again by its seed and actions, with or without a change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

import numpy as np

from protox_ray.agents.policy import Decision, Policy
from protox_ray.audits.outcomes import Observer, Played
from protox_ray.envs.actions import Action, Actions, DiscreteActions
from protox_ray.envs.batches.batch import Seen

# Whether an episode can be played again, and if it can't, what is to blame.
ReplayStatus = Literal["replays", "environment_differs", "policy_differs", "did_not_recur"]


class Player(NamedTuple):
    """A policy, and the environment as it sees it."""

    policy: Policy
    observer: Observer

    def replay(self, seed: int, most_steps: int, labeller: Policy | None = None) -> Played:
        observer = self.observer.cutting_at(most_steps)
        return observer.play(self.policy, [seed], kept=(), traced=True, labeller=labeller)[0]


class Intervention(NamedTuple):
    """From `step`, take `action` for `hold` steps and go on. With no action, hand over there."""

    step: int
    action: Action | None = None
    hold: int = 0


@dataclass
class Script(Policy):
    """Takes given actions in one episode, and then leaves it to `policy`, if there is one.

    A policy with memory sees the scripted steps too, so it takes over knowing what has happened.

    Attributes:
        firm: From this step on, a scripted action that the mask forbids gives way to the policy's.
    """

    policy: Policy | None
    actions: Actions
    script: np.ndarray
    firm: int

    def __post_init__(self) -> None:
        self._step, self._changed_seat = 0, cast(str | None, None)
        self._watches = self.policy is not None and self.policy.remembers
        self.looks_past_view = self.policy is not None and self.policy.looks_past_view

    @property
    def remembers(self) -> bool:
        return True

    @property
    def plays_side_by_side(self) -> bool:
        return False

    @property
    def stand_in(self) -> Policy | None:
        return self.policy

    def start(self, episodes: int) -> Policy:
        started = replace(self)
        started.policy = self.policy and self.policy.start(episodes)
        return started

    def start_team(self, seed: int) -> Policy:
        """The script is of all the seats' turns."""
        return replace(self, policy=self.policy and self.policy.start_team(seed))

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        raise NotImplementedError("a script is only ever played by the loop")

    def respond(self, seen: Seen) -> Decision:
        step = self._step
        if step == self.firm:
            self._changed_seat = seen.seat
        # In a game, an action is held by one seat, while the others play on.
        self._step += step <= self.firm or seen.seat == self._changed_seat
        given = self.script[step : self._step]
        if len(given) and step >= self.firm and seen.masks is not None:
            assert isinstance(self.actions, DiscreteActions)
            given = given[self.actions.allowed(given, seen.masks)]
        if len(given) and not self._watches:
            return Decision(given)
        assert self.policy is not None
        own = self.policy.respond(seen).actions
        return Decision(given if len(given) else own)


def changed(players: Sequence[Player], taken: np.ndarray, change: Intervention) -> Player:
    """Who plays the episode in which `players[0]` took these actions, with a change."""
    (policy, observer), script = players[change.action is None], taken[: change.step]
    if change.action is not None:
        script = np.concatenate([script, np.array([change.action] * change.hold, taken.dtype)])
    return Player(Script(policy, observer.interface.actions, script, change.step), observer)


def as_seen_by(player: Player, played: Played) -> Played | None:
    """The same actions in `player`'s environment, labelled by it. None if they go otherwise."""
    outcome, observer = played.outcome, player.observer
    script = Script(None, observer.interface.actions, played.actions, outcome.steps)
    seen = Player(script, observer).replay(outcome.seed, outcome.steps, player.policy)
    return seen if seen.outcome.result == outcome.result else None


def check_replay(player: Player, played: Played) -> ReplayStatus:
    """Whether the same actions give the same episode, and the policy the same actions."""
    seen = as_seen_by(player, played)
    if seen is None or seen.outcome.identity != played.outcome.identity:
        return "environment_differs"
    labels = seen.labels.astype(played.actions.dtype)
    return "replays" if np.array_equal(labels, played.actions) else "policy_differs"
