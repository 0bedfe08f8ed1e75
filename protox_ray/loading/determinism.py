"""Trying a function or a network before it plays: does it run, sample, or hide a memory?

An agent that gives one state different actions does one of the last two. Asked about that state
many times in a row, one that samples goes on varying, with no pattern. One with a memory settles,
drifts, or goes round in a cycle.
"""

import time
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.agents.functions import FunctionPolicy
from protox_ray.agents.made_up import made_up_states
from protox_ray.agents.networks.policy import NetworkPolicy
from protox_ray.agents.policy import Agent
from protox_ray.envs.batches.batch import Seen
from protox_ray.envs.batches.starting import first_batches
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.errors import ProtoxError
from protox_ray.rollouts.loop import decide
from protox_ray.rollouts.views import Viewer
from protox_ray.workers import Map

# Far from the seeds that users play. No step is taken, so none counts against a budget.
SEEDS = (0, 10**9, 10**9 + 1, 10**9 + 2)
MADE_UP_STATES = 128
# It is asked this often, but a slow agent only for as long as this.
LEAST_QUESTIONS, MOST_QUESTIONS, SECONDS = 12, 2048, 0.5
# An answer that changed once in n questions by chance changes again within this many times n.
PATIENCE = 32
# The first answers in a row may still show what it was asked before.
SETTLING = 32
ENOUGH_CHANGES = 12
TOLERANCE = 1e-5


@dataclass(frozen=True)
class _Questions:
    """The starts of episodes, and then made-up states, from those near a start to those far off."""

    agent: Agent
    states: np.ndarray
    masks: np.ndarray | None

    def ask(self, row: int) -> list[float] | None:
        """The action at an episode's first step. A made-up state may be one that it can't take."""
        masks = None if self.masks is None else self.masks[[row % len(self.masks)]]
        try:
            return self.agent.policy.start(1).act(self.states[[row]], masks).ravel().tolist()
        except Exception:
            return None


def check_determinism(agent: Agent, timed: Map = map) -> Agent:
    """The agent, marked if it samples. Most kinds are known from their files."""
    policy = agent.policy
    if not isinstance(policy, FunctionPolicy | NetworkPolicy):
        return agent
    if isinstance(policy, NetworkPolicy) and policy.wiring.network.is_pure():
        list(timed(lambda _: _starts(agent, SEEDS[:1]), ["the first reset"]))  # does it run?
        return agent
    questions = _questions(agent, timed)
    with warnings.catch_warnings(action="ignore"):
        row, rarity = _wavering_state(questions)
        if row is None:
            return agent
        by_chance = _varies_by_chance(questions, row, PATIENCE * rarity)
    if by_chance:
        caution = (
            "The agent gives different actions for one state, so it samples. An explanation can't "
            "follow chance: have it give its best action."
        )
        alone = replace(policy, alone=True) if isinstance(policy, FunctionPolicy) else policy
        return replace(agent, policy=alone, is_stochastic=True, cautions=(*agent.cautions, caution))
    remedy = "Have its reset() clear all of it" if policy.remembers else "Give it a reset() method"
    raise ProtoxError(
        "The agent gives different actions for one state, depending on what it was asked before. "
        f"So it has a memory, which one episode would pass on to the next. {remedy}, and each "
        "episode will start with that."
    )


def _starts(agent: Agent, seeds: Sequence[int] = SEEDS) -> list[Seen]:
    """A failure in the first state is raised here. Other seeds are only ours to try."""
    with first_batches(agent.interface, seeds) as batches:
        first = next(batches)
        seen = [Viewer(first).look()]
        try:
            decide(agent.policy.start(1), seen[0], first)
        except ProtoxError as error:
            if agent.interface.copies == 1 or agent.policy.batched:
                raise
            hint = (
                "It was given one observation. If it takes a batch, pass --agent-arg batched=true."
            )
            raise ProtoxError(f"{error} {hint}") from error
        with suppress(ProtoxError):
            seen.extend(Viewer(batch).look() for batch in batches)
    return seen


def _questions(agent: Agent, timed: Map) -> _Questions:
    (seen,) = timed(lambda _: _starts(agent), ["the first resets"])
    starts = np.concatenate([start.states for start in seen])
    masks = None if seen[0].masks is None else np.concatenate([start.masks for start in seen])
    made_up = made_up_states(agent.interface.observation_space, MADE_UP_STATES)
    if made_up.dtype.kind == "f" and made_up.ndim == 2:
        half = len(made_up) // 2
        near = np.resize(made_finite(starts), made_up[:half].shape)
        made_up[:half] = near + np.geomspace(0.01, 1, half)[:, None] * (made_up[:half] - near)
    return _Questions(agent, np.concatenate([starts, made_up]), masks)


def _wavering_state(questions: _Questions) -> tuple[int | None, int]:
    """The state whose answers differed most often, if any did, and the questions to a change.

    New states come in slowly, so the early ones are asked both before and after whatever a later
    one sets off.
    """
    turns = np.arange(MOST_QUESTIONS)
    known = np.minimum(1 + turns // 4, len(questions.states))
    rows = np.where(turns % 4, np.random.default_rng(0).integers(known), turns // 4 % known)
    last: dict[int, list[float]] = {}
    changes: Counter[int] = Counter()
    deadline = time.monotonic() + SECONDS
    for asked, row in enumerate(rows.tolist(), 1):
        if (answer := questions.ask(row)) is not None:
            before, last[row] = last.get(row, answer), answer
            if answer != before and not np.allclose(answer, before, atol=TOLERANCE):
                changes[row] += 1
        if asked >= LEAST_QUESTIONS and time.monotonic() > deadline:
            break
    return max(changes, key=changes.__getitem__, default=None), asked // max(changes.total(), 2)


def _varies_by_chance(questions: _Questions, row: int, most: int) -> bool:
    """Whether answers in a row keep changing, and none foretells a later one."""
    for _ in range(SETTLING):
        questions.ask(row)
    answers: list[list[float]] = []
    changes = 0
    for _ in range(max(most, 256) // 256):
        answers += filter(None, (questions.ask(row) for _ in range(256)))
        changes = int((abs(np.diff(answers or [[0]], axis=0)) > TOLERANCE).any(axis=1).sum())
        if changes >= ENOUGH_CHANGES:
            break
    return changes > 0 and _autocorrelation(np.array(answers, float)) < 0.6


def _autocorrelation(answers: np.ndarray) -> float:
    """The highest at any lag, of answers (steps, size) that aren't all the same."""
    spectrum = np.fft.rfft(answers - answers.mean(axis=0), 2 * len(answers), axis=0)
    by_lag = np.fft.irfft(abs(spectrum) ** 2, axis=0).sum(axis=1)[: len(answers)]
    return float(by_lag[1:].max() / by_lag[0])
