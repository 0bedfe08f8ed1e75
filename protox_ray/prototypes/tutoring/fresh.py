"""Fresh states: the agent and the model take turns at the controls, and the agent labels all."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.data.frame_store import MAPPED_BYTES
from protox_ray.data.states import StateStore, StoredStates
from protox_ray.envs.batches.batch import EnvBatch, Seen
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.observations.parts import Parts
from protox_ray.envs.observations.spaces import pictures_in
from protox_ray.rollouts.loop import roll_out
from protox_ray.rollouts.trial import workers_for
from protox_ray.seeds import DataSplit, Purpose, episode_seeds, generator
from protox_ray.workers import Map, chunks

# Fresh episodes are numbered from here, so that none is one of a recording's.
FIRST_EPISODE = 10**9
# How long the agent and the model keep the controls: with equal shares, twice this many steps.
TURN = 15
# The share of random actions. Without it, a game that always starts alike would repeat itself.
NOISE = 0.02
# A longer episode is cut, so that one in which the player is stuck can't use up the steps.
LONGEST_EPISODE = 3000
EPISODES_AT_ONCE = 8
BATCH = 64


@dataclass(frozen=True)
class Answered:
    """States with the agent's action in each, and its scores if it has any."""

    states: StoredStates
    actions: np.ndarray
    scores: np.ndarray | None

    @classmethod
    def of(cls, states: StoredStates, decisions: Iterable[Decision]) -> "Answered":
        actions, scores = zip(*decisions, strict=True)
        scored = None if scores[0] is None else np.concatenate(scores)
        return cls(states, np.concatenate(actions), scored)

    @classmethod
    def by(cls, agent: Policy, states: StoredStates) -> "Answered":
        batches = (states[start : start + BATCH] for start in range(0, len(states), BATCH))
        return cls.of(states, map(agent.decide, batches))


class _Relay(Policy):
    """Hands the controls of one episode back and forth, and asks the agent at every step."""

    def __init__(
        self, batch: EnvBatch, agent: Policy, model: Policy, parts: Parts, share: float
    ) -> None:
        self._batch, self._agent, self._model = batch, agent.start(1), model
        self._rng, self._share = generator(batch.seeds[0], Purpose.SAMPLES), share
        self._models_turn = self._rng.random() < share
        self._read, self.store = batch.reader(0, parts), StateStore(parts)
        self.decisions: list[Decision] = []

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        raise NotImplementedError("a relay is only ever played by the loop")

    def respond(self, seen: Seen) -> Decision:
        state: Any = self._read()
        self.store.add(state)
        self.decisions.append(self._agent.respond(seen))
        if self._rng.random() < (1 - self._share if self._models_turn else self._share) / TURN:
            self._models_turn = not self._models_turn
        if self._models_turn and seen.masks is None:  # the model knows of no masks
            return self._model.respond(seen._replace(states=state))
        return self.decisions[-1]


def fresh_states(
    agent: Agent, model: Policy, parts: Parts, share: float, steps: range, seed: int, workers: Map
) -> Answered:
    """Play episodes until they have as many `steps`, of which the model takes about its `share`.

    Ranges of steps that don't overlap have no episode in common.
    """
    # A worker hands back its episode in memory, which large pictures fill sooner.
    size = max(prod(camera.shape) * (4 if camera.levels else 1) for camera in parts.cameras)
    longest = min(len(steps), LONGEST_EPISODE, MAPPED_BYTES // size)
    play = partial(_play, agent, model, parts, share, longest)
    workers = workers_for(agent.interface, workers, agent.policy)
    seeds = (
        episode_seeds(seed, DataSplit.TRAIN, len(some), FIRST_EPISODE + some[0])
        for some in chunks(steps, EPISODES_AT_ONCE)
    )
    store, decisions, taken = StateStore(parts), [], 0
    for episode in chain.from_iterable(workers(play, some) for some in seeds):
        store.add(episode.states)
        decisions.append(Decision(episode.actions, episode.scores))
        if (taken := taken + len(episode.actions)) >= len(steps):
            break
    return Answered.of(store.states(), decisions)


def _play(
    agent: Agent, model: Policy, parts: Parts, share: float, longest: int, seed: int
) -> Answered:
    rendered = not pictures_in(agent.interface.observation_space)
    with open_batches(agent.interface, [seed], render=rendered) as batches:
        batch = next(batches)
        relay = _Relay(batch, agent.policy, model, parts, share)
        for _ in roll_out(batch, relay, noise=NOISE):
            if batch.time == longest:
                break
    return Answered.of(relay.store.states(), relay.decisions)
