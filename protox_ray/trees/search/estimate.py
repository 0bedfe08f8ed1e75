"""What a search in a real environment will cost. The clock is read for this message alone."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Episode, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import DataSplit
from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.search.dagger import EXTRA_STEPS_SHARE, explored_episodes, may_explore_starts
from protox_ray.trees.search.planning import raced_episodes
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.workload import REAL

# A race drops the trees that are hopeless, and those often end their episodes early.
USUALLY_PLAYED = 0.7
# A search for a depth usually ends after this many attempts.
USUAL_ATTEMPTS = 3


def announce_cost(
    learner: Learner, agent: Policy, played: Sequence[Episode], real: Runner, fast: Runner
) -> None:
    """Trees' episodes are taken to last as long as those that the agent has `played`."""
    settings, copies = learner.settings, fast.interface.copies
    length, tests = np.mean([each.steps for each in played]), settings.test_episodes or 0
    tested = settings.samples + (2 + settings.refine) * tests * length
    # The agent plays the selection episodes, and so does a tree, twice, where it is simplified.
    searched = (1 + (1 + settings.refine) * 2 * (not learner.simplifies)) * tests * length
    searched += settings.refine * (settings.refine_steps or REAL.refine_steps)
    exploring = length * max(explored_episodes(settings), copies) * bool(settings.rounds)
    if not learner.races:
        exploring = max(settings.round_samples * bool(settings.rounds), float(length))
        exploring *= 1 + EXTRA_STEPS_SHARE * may_explore_starts(fast.interface, settings)
    judging = USUALLY_PLAYED * length * (raced_episodes(learner, settings, copies) + tests)
    wanted = settings.attempts or REAL.attempts
    sizes = [size for size in learner.sizes for _ in range(learner.attempts(size, wanted))]
    usual = sizes if learner.incremental else sizes[:USUAL_ATTEMPTS]
    searched += sum(learner.rounds(size) * exploring + judging for size in usual)
    limit = settings.max_env_steps or np.inf
    steps = limit if learner.effort == "frugal" else min(_rough(tested + searched), limit)

    pace = search_pace = _seconds_a_step(played)
    if copies > real.interface.copies:
        seeds = fast.interface.episode_seeds(0, DataSplit.TRAIN, 2 * copies)
        search_pace = _seconds_a_step(fast.play([agent], seeds)[0][copies:])
    seconds = tested * pace + (steps - tested) * search_pace
    if not learner.incremental:
        fits = settings.candidates * sum(map(learner.rounds, usual))
        seconds += fits * _seconds_a_fit(learner, agent, played, usual[-1])
    log.info(
        "Estimate: about %s steps in all, and %.0f s on one worker%s. "
        "--max-env-steps sets a limit, and Ctrl-C keeps the best tree so far.",
        f"{steps:,}",
        seconds,
        ", or more if the first trees fall short" * (steps < limit),
    )


def _seconds_a_step(played: Sequence[Episode]) -> float:
    """The median, since the first episodes also pay for starting up."""
    return float(np.median([each.seconds / each.steps for each in played if each.steps]))


def _seconds_a_fit(learner: Learner, agent: Policy, played: Sequence[Episode], size: int) -> float:
    """The second of two, since the first loads compiled code."""
    samples = labelled(agent, trace_of(played))
    single = replace(learner, settings=learner.settings.replace(candidates=1))
    for _ in range(2):
        started = time.monotonic()
        single.fit(samples, Attempt(0, size))
    return time.monotonic() - started


def _rough(steps: float) -> int:
    return int(float(f"{steps:.2g}"))
