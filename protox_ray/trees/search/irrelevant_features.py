"""Finding the features that an agent doesn't act on, or that move too little for it to.

In its episodes they may look as if they mattered. A tree that reads one that hardly moves gives it
a huge weight, and goes wild once it does move. No test here depends on a feature's unit.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.observations.flattening import made_finite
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
# A nudge goes this share of the way to another state, in this many directions.
NUDGE, NUDGES = 0.02, 3
# A number is still if its spread is under this share of its mean. It is needed if a model's error
# grows by this share without it, and by this share of the actions' spread.
STILL, NEEDED = 0.01, 0.05
MODELLED, FOLDS, MOST_REFITS = 10_000, 2, 4


def rechecked(learner: Learner, agent: Agent, samples: Samples, seed: int) -> Learner:
    """The learner, for which a feature that the agent acts on here is no longer `irrelevant`."""
    if not (learner.irrelevant and len(samples)):
        return learner
    learner = learner if agent.is_askable else without_still(learner, samples)
    rng = generator(seed, Purpose.DEPENDENCE, len(samples))
    return replace(learner, irrelevant=irrelevant_among(learner.irrelevant, agent, samples, rng))


def irrelevant_among(
    groups: Sequence[Group], agent: Agent, samples: Samples, rng: np.random.Generator
) -> tuple[Group, ...]:
    """The groups of columns that can all take other samples' values, to no more effect than a
    nudge of the state has. There are none if the agent can't be asked about made-up states.
    """
    left = list(groups) if agent.is_askable else []
    try:
        for asked in (samples.draw(FIRST_QUESTIONS, rng), samples):
            donors = samples.states[rng.integers(len(samples), size=len(asked))]
            while left and (rows := np.flatnonzero(gaps := _gaps(agent, asked, donors, left))).size:
                nudged = _effect_of_nudges(agent, asked[rows], samples.states, rng)
                if not (beyond := gaps[rows] > nudged).any():
                    break
                asked, donors = asked[rows[beyond]], donors[rows[beyond]]
                effects = _effects(agent, asked[:MOST_TRACED], donors[:MOST_TRACED], left)
                excess = (effects - nudged[beyond][:MOST_TRACED]).max(axis=1)
                left = list(compress(left, (excess <= 0) & (excess < excess.max())))
    except Exception as error:  # a table or a hand-written rule may know real states only
        log.debug("The agent can't be asked about made-up states: %r", error)
        return ()
    return tuple(left)


def _gaps(agent: Agent, asked: Samples, donors: np.ndarray, groups: list[Group]) -> np.ndarray:
    """How far each answer changes when these groups take the donors' values."""
    states, columns = asked.states.copy(), [column for group in groups for column in group]
    states[:, columns] = donors[:, columns]
    return _apart(agent, _answers(agent, states, asked), asked.actions)


def _effects(agent: Agent, asked: Samples, donors: np.ndarray, groups: list[Group]) -> np.ndarray:
    """(groups, states): how far each answer changes, as one group after another is changed."""
    states = asked.states.copy()
    answers = [_answers(agent, states, asked)]
    for group in groups:
        states[:, group] = donors[:, group]
        answers.append(_answers(agent, states, asked))
    return np.array([_apart(agent, *pair) for pair in pairwise(answers)])


def _effect_of_nudges(
    agent: Agent, asked: Samples, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The most that each answer changes on a short step towards another state, or away from it."""
    known, effects = made_finite(known), []
    ends = known[rng.integers(len(known), size=(NUDGES, len(asked)))]
    steps = NUDGE * (ends - made_finite(asked.states)) * (known % 1).any(axis=0)  # counts stay
    for step in (*steps, *-steps):
        states = np.clip(asked.states + step, *agent.interface.bounds()).astype(asked.states.dtype)
        effects.append(_apart(agent, _answers(agent, states, asked), asked.actions))
    return np.max(effects, axis=0)


def _answers(agent: Agent, states: np.ndarray, asked: Samples) -> np.ndarray:
    return labelled(agent.policy, Trace(states, asked.masks)).actions


def _apart(agent: Agent, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A network's sums are rounded otherwise in a batch of another size."""
    gaps = agent.interface.actions.gaps(one, other)
    return gaps * (gaps > 1e-5)


def without_still(learner: Learner, samples: Samples) -> Learner:
    """Where no agent can be asked: the learner less the numbers that keep near one value other
    than zero, unless a plain model needs them to foretell the actions.
    """
    some = samples[:: len(samples) // MODELLED + 1]
    states = made_finite(some.states).astype(float)
    spreads, allowed = states.std(axis=0), learner.permitted
    still = [c for c in allowed.numbers if 0 < spreads[c] < STILL * abs(states[:, c].mean())]
    if not (still and learner.drops_irrelevant) or len(states) < FOLDS:
        return learner
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale
    from sklearn.tree import DecisionTreeRegressor

    # In standard units, a rare action counts as much as a common one.
    x, y = scale(states), scale(learner.actions.targets(some.actions).astype(float))

    def errors(columns: list[int]) -> np.ndarray:
        models = Ridge(), DecisionTreeRegressor(max_depth=8, random_state=0)
        told = (cross_val_predict(model, x[:, columns], y, cv=FOLDS) for model in models)
        return np.array([np.square(each.reshape(y.shape) - y).mean() for each in told])

    most = (1 + NEEDED) * errors(allowed.columns) + NEEDED**2
    for few in np.array_split(still, min(len(still), MOST_REFITS)):
        if (fewer := allowed.without(set(few))).columns and (errors(fewer.columns) <= most).all():
            allowed = fewer
    fallback = learner.fallback and replace(learner.fallback, permitted=allowed)
    return replace(learner, permitted=allowed, fallback=fallback)
