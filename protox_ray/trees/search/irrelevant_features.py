"""Asking an agent which features it never acts on. In its episodes they may look as if it did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Trace
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.allowed_features import Group
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.samplers import labelled

# The agent is asked about a few states first: for a network, that clears every feature.
FIRST_QUESTIONS = 256
MOST_TRACED = 16


def rechecked(learner: Learner, agent: Agent, samples: Samples, seed: int) -> Learner:
    """The learner, for which a feature that the agent acts on here is no longer `irrelevant`."""
    if not (learner.irrelevant and len(samples)):
        return learner
    rng = generator(seed, Purpose.DEPENDENCE, len(samples))
    return replace(learner, irrelevant=irrelevant_among(learner.irrelevant, agent, samples, rng))


def irrelevant_among(
    groups: Sequence[Group], agent: Agent, samples: Samples, rng: np.random.Generator
) -> tuple[Group, ...]:
    """The groups of columns that can all be changed at once, in every sample, to no effect.

    There are none if the agent can't be asked about states that it never met.
    """
    left = list(groups) if agent.is_askable else []
    try:
        for asked in (samples.draw(FIRST_QUESTIONS, rng), samples):
            donors = samples.states[rng.integers(len(samples), size=len(asked))]
            while left and (changed := np.flatnonzero(_changes(agent, asked, donors, left))).size:
                asked, donors = asked[changed], donors[changed]
                acting = _acting(agent, asked[:MOST_TRACED], donors[:MOST_TRACED], left)
                left = [group for group in left if acting and group not in acting]
    except Exception as error:  # a table or a hand-written rule may know real states only
        log.debug("The agent can't be asked about made-up states: %r", error)
        return ()
    return tuple(left)


def _changes(agent: Agent, asked: Samples, donors: np.ndarray, groups: list[Group]) -> np.ndarray:
    """Whether each answer changes when these groups take the donors' values."""
    states, columns = asked.states.copy(), [column for group in groups for column in group]
    states[:, columns] = donors[:, columns]
    return _differ(agent, _answers(agent, states, asked), asked.actions)


def _acting(agent: Agent, asked: Samples, donors: np.ndarray, groups: list[Group]) -> set[Group]:
    """Change one group after another, and note those at which an answer changes."""
    states, acting = asked.states.copy(), set()
    before = _answers(agent, states, asked)
    for group in groups:
        states[:, group] = donors[:, group]
        after = _answers(agent, states, asked)
        if _differ(agent, after, before).any():
            acting.add(group)
        before = after
    return acting


def _answers(agent: Agent, states: np.ndarray, asked: Samples) -> np.ndarray:
    return labelled(agent.policy, Trace(states, asked.masks)).actions


def _differ(agent: Agent, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A network's sums are rounded otherwise in a batch of another size."""
    return agent.interface.actions.gaps(one, other) > 1e-5
