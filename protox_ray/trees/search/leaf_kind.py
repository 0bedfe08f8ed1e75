"""Sparing a user the search for constant leaves, where a brief trial shows it to be hopeless."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.rollouts.episodes import Episode, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.rollouts.verdict import EPSILON_SHARE
from protox_ray.trees.learn.copying import MOST_LEAVES
from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import LEAST_EPISODES
from protox_ray.trees.search.sizes import last_of

# The trial fits a tree of this depth in each round, and plays it for about this many steps.
DEPTH, ROUNDS, STEPS = 6, 3, 2000
# It is hopeless if the best has lost this share of the agent's lead over random play.
HOPELESS_LOSS = 0.1
# Under a limit on steps, the trial may take this share of them.
BUDGET_SHARE = 0.2


def is_worth_searching(
    learner: Learner, agent: Agent, training: Sequence[Episode], runner: Runner, seed: int
) -> bool:
    """Where steps are limited they last for one search, so its trial has to all but match."""
    visited, settings, limit = trace_of(training), learner.settings, runner.budget.limit
    length = len(visited) / len(training)
    episodes = min(max(LEAST_EPISODES, ceil(STEPS / length)), settings.select_episodes)
    brief = settings.replace(candidates=1, select_episodes=episodes)
    dagger = Dagger(agent, replace(learner, settings=brief, effort="fixed"), visited, runner, seed)
    if len(np.unique(dagger.first.actions, axis=0)) <= MOST_LEAVES:
        return True
    if limit is not None and 2 * (ROUNDS + 1) * episodes * length > BUDGET_SHARE * limit:
        return False
    attempt = Attempt(seed, min(learner.sizes[-1], max(DEPTH, learner.sizes[0])))
    last = last_of(dagger.rounds(dagger.first, attempt, most=ROUNDS))
    own, random = np.mean(runner.returns([agent.policy, None], dagger.race_seeds), axis=1)
    loss = HOPELESS_LOSS if limit is None else EPSILON_SHARE
    return bool(last.best.mean >= own - max(loss * abs(own - random), settings.epsilon or 0))
