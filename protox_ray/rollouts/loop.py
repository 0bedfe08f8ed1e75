"""The one loop that plays. Evaluation, recording, exploration and audits all read its steps."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.actions import DiscreteActions
from protox_ray.envs.batches.batch import EnvBatch, Seen
from protox_ray.envs.batches.info import Infos
from protox_ray.envs.batches.seats import Seat
from protox_ray.errors import FAILURES, ProtoxError, raised_by
from protox_ray.rollouts.views import Viewer
from protox_ray.seeds import Purpose, generator


class Step(NamedTuple):
    """One step of a batch. Each array has a row for each episode that took it.

    Attributes:
        episodes: Which episode each row is, as its place in the batch.
        time: The number of the step, from 0.
        seen: The states in which it was taken.
        labels, scores: The labeller's choices, or else the driver's, and its scores if it has any.
        actions: What the environment was given: the driver's choices, or noise.
        ended: Whether it was the last. One that is neither terminated nor truncated, we cut.
        info: What came with the rewards. Read it before the next step.
        last_states: Gives the states and the observations that followed it in the rows that
            `ended`, NaN where the environment shows none that can be read. Call it once at most,
            before the next step.
        completed: In a game, the seats whose turns it gave their outcomes. See `SeatSteps`.
    """

    episodes: np.ndarray
    time: int
    seen: Seen
    labels: np.ndarray | None
    scores: np.ndarray | None
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray
    info: Infos
    last_states: Callable[..., tuple[np.ndarray, np.ndarray]]
    completed: Sequence[Seat] = ()


def roll_out(
    batch: EnvBatch, driver: Policy | None, labeller: Policy | None = None, noise: float = 0.0
) -> Iterator[Step]:
    """Play a new batch to its end, or to the horizon, and yield each step once it is taken.

    Args:
        driver: Chooses the actions. Without one, they are all random.
        labeller: Sees every state as it comes, and says what it would have done. That is the only
            way to ask a policy with memory about states that another one led to.
        noise: The share of the driver's actions that are replaced by random ones.
    """
    driving = None if driver is None else _started(driver, batch)
    labelling = None if labeller is None or labeller is driver else _started(labeller, batch)
    random = _RandomActions(batch, noise if driver is not None else 1.0)
    stand_in = None if driver is None else driver.stand_in
    other = labeller if stand_in is None else stand_in
    if other is not None and other.plays_side_by_side:
        batch.play_others(lambda others: roll_out(others, other, noise=noise))
    viewer, horizon = Viewer(batch), batch.interface.horizon

    def last_states(seat: Seat | None = None, before: Seen | None = None) -> tuple[Any, Any]:
        if batch.acting is not None:
            return viewer.of(seat or batch.acting).last_states(np.zeros(1, int), before or seen)
        return viewer.last_states(np.flatnonzero(ended), seen)

    while len(batch):
        seen, time = viewer.look(), batch.time
        driven = None if driving is None else decide(driving, seen, batch)
        labelled = driven if labelling is None else decide(labelling, seen, batch)
        actions = random.mixed_into(driven, seen)
        rewards, terminated, truncated = batch.step(actions)
        ended = terminated | truncated if batch.time < horizon else np.ones(len(batch), bool)
        labels, scores = labelled or (None, None)
        yield Step(
            *(batch.episodes, time, seen, labels, scores, actions),
            *(rewards, terminated, truncated, ended, batch.info, last_states),
            completed=batch.completed,
        )
        if over := np.count_nonzero(ended):
            if over == len(ended):
                return
            for going_on in (batch, driving, labelling):
                if going_on is not None:
                    going_on.keep(~ended)


def _started(policy: Policy, batch: EnvBatch) -> Policy:
    if batch.interface.is_team:
        return policy.start_team(batch.seeds[0])
    return policy.start_from(batch.seeds)


def decide(policy: Policy, seen: Seen, batch: EnvBatch) -> Decision:
    """The policy's actions; if it fails, the message says in which episode."""
    try:
        return policy.respond(seen)
    except ProtoxError as error:
        raise (batch.acting or batch).failure(0, str(error).removesuffix(".")) from error
    except FAILURES as error:
        raise (batch.acting or batch).failure(0, raised_by("The agent", error)) from error


class _RandomActions:
    """Takes the place of a share of a batch's actions. Each episode's seed decides which."""

    def __init__(self, batch: EnvBatch, share: float) -> None:
        self._batch, self._share = batch, share
        seeds = batch.seeds if share else ()
        self._generators = [generator(seed, Purpose.NOISE) for seed in seeds]
        self._spaces = [deepcopy(batch.interface.action_space) for _ in seeds]
        for space, seed in zip(self._spaces, seeds, strict=True):
            # With the episode's own seed, it would draw the numbers that decide the start.
            space.seed(int(generator(seed, Purpose.NOISE, 1).integers(2**31)))

    def mixed_into(self, driven: Decision | None, seen: Seen) -> np.ndarray:
        if driven is not None and not self._share:
            return driven.actions
        kind = self._batch.interface.actions
        blank = np.empty((len(self._batch), *kind.shape), seen.action_type)
        actions = blank if driven is None else driven.actions.copy()
        for row, episode in enumerate(self._batch.episodes.tolist()):
            if self._generators[episode].random() >= self._share:
                continue
            if seen.masks is None:
                actions[row] = np.reshape(self._spaces[episode].sample(), kind.shape)
            else:
                assert isinstance(kind, DiscreteActions)
                actions[row] = kind.sample(seen.masks[row], self._generators[episode])
        return actions
