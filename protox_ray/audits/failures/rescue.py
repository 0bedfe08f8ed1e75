"""The decisive step: the last at which a change would have saved a failure."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.audits.criterion import Criterion
from protox_ray.audits.failures.replays import Change, Replay, as_seen_by, changed, check_replay
from protox_ray.audits.outcomes import Observer, Outcome, Played
from protox_ray.envs.actions import Action, Actions, DiscreteActions, Quantities

# Where no single action helps, one is held for this share of the episode, within these steps.
HOLD_SHARE, LEAST_HOLD, MOST_HOLD = 0.05, 4, 25
# Each probe lies this many times as far from the failure as the one before.
STRIDE = 1.6
# A step gets at most this share of the tries, or else a few, so that many steps get a turn.
STEP_SHARE, FEW_ACTIONS = 1 / 16, 6


class Rescue(NamedTuple):
    """A change that saves a failure.

    Attributes:
        instead_of: The action that was taken at its step.
        is_last: Whether every later step was tried, with every other action if they are discrete.
    """

    change: Change
    instead_of: Action
    outcome: Outcome
    is_last: bool


class Case(NamedTuple):
    """An episode that was looked into.

    Attributes:
        policy: 0 for the audited policy's, 1 for the other's.
        tries: How many times it was replayed with a change.
        keys: Those of its last info.
    """

    policy: int
    outcome: Outcome
    replay: Replay
    keys: list[str]
    tries: int = 0
    rescue: Rescue | None = None


class Suspect(NamedTuple):
    """An episode to look into, with up to `tries` replays for each kind of change."""

    policy: int
    outcome: Outcome
    tries: int

    def __str__(self) -> str:
        return f"the replays of the episode with seed {self.outcome.seed}"


def own_first(agents: Sequence[Agent], policy: int) -> Sequence[Agent]:
    return agents[::-1] if policy else agents


def look_into(agents: Sequence[Agent], criterion: Criterion, suspect: Suspect) -> Case:
    """Check that an episode replays, and if it is a failure, search for its decisive step."""
    agents, found = own_first(agents, suspect.policy), suspect.outcome
    (played,) = Observer(agents[0].interface, criterion.key).traces(agents[0].policy, [found.seed])
    replay = check_replay(agents[0], criterion.key, played)
    if replay == "replays" and criterion.fails(found) and not criterion.fails(played.outcome):
        replay = "did_not_recur"
    if replay != "replays" or not criterion.fails(found) or not suspect.tries:
        return Case(suspect.policy, found, replay, played.keys)
    search = _Search(agents, criterion, played, suspect.tries)
    rescue = search.run()
    return Case(suspect.policy, played.outcome, replay, played.keys, search.tries, rescue)


@dataclass
class _Search:
    """Tries single actions first, then held ones if none helps, then a later handover."""

    agents: Sequence[Agent]
    criterion: Criterion
    failure: Played
    allowance: int
    tries: int = 0
    _saved: dict[int, tuple[Change, Outcome]] = field(default_factory=dict)
    _skipped_actions: bool = False

    def run(self) -> Rescue | None:
        moment = self.failure.outcome.moment
        complete = self._sweep(lambda step: self._other_actions(step, hold=1))
        if not self._saved:
            hold = int(np.clip(HOLD_SHARE * moment, LEAST_HOLD, MOST_HOLD))
            complete &= self._sweep(lambda step: self._other_actions(step, hold))
        if len(self.agents) > 1 and as_seen_by(self.agents[1], self.criterion.key, self.failure):
            complete &= self._sweep(lambda step: [Change(step)])
        if not self._saved:
            return None
        change, outcome = self._saved[max(self._saved)]
        taken = self.failure.actions[change.step].tolist()
        return Rescue(change, taken, outcome, complete and not self._skipped_actions)

    def _sweep(self, changes_at: Callable[[int], Sequence[Change]]) -> bool:
        """Look for a later rescue than the best so far. Says whether no step was left untried."""
        limit, vain = self.tries + self.allowance, set[int]()
        for step in steps_to_try(self.failure.outcome.moment, self._saved, vain):
            for change in changes_at(step):
                if self.tries == limit:
                    return False
                if self._saves(change):
                    break
            else:
                vain.add(step)
        return True

    def _saves(self, change: Change) -> bool:
        self.tries += 1
        agent, failed = changed(self.agents, self.failure.actions, change), self.failure.outcome
        observer = Observer(agent.interface, self.criterion.key)
        (outcome,) = observer.outcomes(agent.policy, [failed.seed])
        if self.criterion.saves(failed, outcome):
            self._saved[change.step] = change, outcome
        return change.step in self._saved

    def _other_actions(self, step: int, hold: int) -> list[Change]:
        taken, masks = self.failure.actions, self.failure.masks
        mask = None if masks is None else masks[step]
        others = alternatives(self.agents[0].interface.actions, taken, step, mask)
        if len(others) > (most := max(FEW_ACTIONS, int(STEP_SHARE * self.allowance))):
            others = np.random.default_rng(step).permutation(others)[:most]
            self._skipped_actions = True
        return [Change(step, action, hold) for action in others.tolist()]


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
