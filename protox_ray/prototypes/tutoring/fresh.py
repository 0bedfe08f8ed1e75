"""Fresh states: the agent plays, the model takes over now and then, and the agent labels all."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.data.states import FrameStore, PixelStates
from protox_ray.envs.batches.batch import EnvBatch, Seen
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.observations.frames import STACK
from protox_ray.rollouts.loop import roll_out
from protox_ray.rollouts.trial import workers_for
from protox_ray.seeds import DataSplit, Purpose, episode_seeds, generator
from protox_ray.workers import Map, chunks

# Fresh episodes are numbered from here, so that none is one of a recording's.
FIRST_EPISODE = 10**9
# The mean length of each one's turn at the controls, in steps. The model's doubles with each round.
AGENT_TURN, MODEL_TURN = 60, 20
# The share of random actions. Without it, a game that always starts alike would repeat itself.
NOISE = 0.02
# A longer episode is cut, so that one in which the player is stuck can't use up the steps.
LONGEST_EPISODE = 3000
EPISODES_AT_ONCE = 8
BATCH = 64


@dataclass(frozen=True)
class Answered:
    """States with the agent's action in each, and its scores if it has any."""

    states: PixelStates
    actions: np.ndarray
    scores: np.ndarray | None

    @classmethod
    def of(cls, states: PixelStates, decisions: Iterable[Decision]) -> "Answered":
        actions, scores = zip(*decisions, strict=True)
        scored = None if scores[0] is None else np.concatenate(scores)
        return cls(states, np.concatenate(actions), scored)

    @classmethod
    def by(cls, agent: Policy, states: PixelStates) -> "Answered":
        batches = (states[start : start + BATCH] for start in range(0, len(states), BATCH))
        return cls.of(states, map(agent.decide, batches))


class _Episode(NamedTuple):
    frames: np.ndarray
    decisions: list[Decision]


class _Relay(Policy):
    """Hands the controls of one episode back and forth, and asks the agent at every step."""

    def __init__(self, batch: EnvBatch, agent: Policy, model: Policy, turn: int) -> None:
        self._batch, self._agent, self._model = batch, agent.start(1), model
        self._rng, self._turn = generator(batch.seeds[0], Purpose.SAMPLES), turn
        self._models_turn = self._rng.random() < turn / (turn + AGENT_TURN)
        self._stack: deque[np.ndarray] = deque(maxlen=STACK)
        self.frames: list[np.ndarray] = []
        self.decisions: list[Decision] = []

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        raise NotImplementedError("a relay is only ever played by the loop")

    def respond(self, seen: Seen) -> Decision:
        frame, _ = self._batch.pictures(0, colour=False)
        self._stack.extend([frame] * (1 if self._stack else STACK))
        self.frames.append(frame)
        self.decisions.append(self._agent.respond(seen))
        if self._rng.random() < 1 / (self._turn if self._models_turn else AGENT_TURN):
            self._models_turn = not self._models_turn
        if self._models_turn and seen.masks is None:  # the model knows of no masks
            return self._model.respond(seen._replace(states=np.stack(self._stack)[None]))
        return self.decisions[-1]


def fresh_states(
    agent: Agent, model: Policy, steps: int, seed: int, number: int, workers: Map
) -> Answered:
    """Play episodes of round `number` until they have `steps` steps. They wait in a file."""
    numbers: list[list[int]] = []
    episode_of: list[int] = []
    decisions: list[Decision] = []
    with closing(FrameStore()) as store:
        for index, episode in enumerate(_episodes(agent, model, steps, seed, number, workers)):
            numbers += ([store.add(frame.tobytes())] for frame in episode.frames)
            episode_of += [index] * len(episode.frames)
            decisions += episode.decisions
        return Answered.of(store.states(numbers, np.array(episode_of)), decisions)


def _episodes(
    agent: Agent, model: Policy, steps: int, seed: int, number: int, workers: Map
) -> Iterator[_Episode]:
    workers = workers_for(agent.interface, workers, agent.policy)
    play = partial(_play, agent, model, MODEL_TURN * 2**number, min(steps, LONGEST_EPISODE))
    first = FIRST_EPISODE + number * steps
    for batch in chunks(range(first, first + steps), EPISODES_AT_ONCE):
        for episode in workers(play, episode_seeds(seed, DataSplit.TRAIN, len(batch), batch[0])):
            yield episode
            steps -= len(episode.frames)
            if steps <= 0:
                return


def _play(agent: Agent, model: Policy, turn: int, longest: int, seed: int) -> _Episode:
    rendered = agent.interface.features is not None
    with open_batches(agent.interface, [seed], render=rendered) as batches:
        batch = next(batches)
        relay = _Relay(batch, agent.policy, model, turn)
        for _ in roll_out(batch, relay, noise=NOISE):
            if batch.time == longest:
                break
    return _Episode(np.array(relay.frames), relay.decisions)
