"""The agent's own play: what trees learn from, and what they are measured against."""

import hashlib
from dataclasses import dataclass
from math import ceil

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.progress import Advance, bar, ignore
from protox_ray.rollouts.episodes import Episode, Trace, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.rollouts.verdict import default_epsilon, outlier_mark
from protox_ray.seeds import DataSplit
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.play.search_runner import SearchRunner
from protox_ray.trees.search.samplers import labeller_for
from protox_ray.trees.settings import TreeSettings

FIRST_EPISODES = 2
# Random play gets a quarter as many episodes as the agent, but no fewer than this if it has them.
RANDOM_EPISODES = 50


def training_episodes(
    policy: Policy,
    runner: Runner,
    seed: int,
    steps: int,
    start: int = 0,
    agent: Policy | None = None,
) -> list[Episode]:
    """As many as hold `steps`, numbered from `start`. The first tell how many that is.

    Args:
        agent: Who labels their states, if not the `policy` itself.
    """
    episodes: list[Episode] = []
    labeller, more = labeller_for(agent or policy), FIRST_EPISODES
    while more > 0:
        seeds = runner.interface.episode_seeds(seed, DataSplit.TRAIN, more, start + len(episodes))
        episodes += runner.play([policy], seeds, traced=True, labeller=labeller)[0]
        have = sum(episode.steps for episode in episodes)
        more = min(ceil((steps - have) / max(have, 1) * len(episodes)), 10 * len(episodes))
    return episodes


def _traced(
    policy: Policy, runner: Runner, seeds: list[int], advance: Advance = ignore
) -> list[Episode]:
    labeller = labeller_for(policy)
    return runner.play([policy], seeds, traced=True, labeller=labeller, advance=advance)[0]


def race_return(
    policy: Policy, evaluator: SearchRunner, learner: Learner, seed: int
) -> float | None:
    """For the chart of a search's rounds. It isn't worth real steps where those are limited."""
    settings = learner.settings
    limited = settings.max_env_steps is not None and not evaluator.simulates(policy)
    if learner.incremental or limited:  # its rounds are scored on other episodes
        return None
    seeds = evaluator.interface.episode_seeds(seed, DataSplit.SELECT, settings.select_episodes)
    return float(evaluator.returns([policy], seeds).mean())


def final_seeds(evaluator: Runner, seed: int, settings: TreeSettings, count: int) -> list[int]:
    """Selection episodes that no candidate raced on, for choosing among searches and depths."""
    return evaluator.interface.episode_seeds(
        seed, DataSplit.SELECT, count, settings.select_episodes
    )


def course_of(episode: Episode) -> bytes:
    """The same for two traced episodes exactly when they went the same way."""
    states = b"" if episode.trace is None else episode.trace.states.tobytes()
    return hashlib.sha256(states + repr(episode.total).encode()).digest()


@dataclass(frozen=True)
class Reference:
    """Everything that needs the agent in the environment, played before any tree is.

    Attributes:
        visited: The states of its training `episodes`.
        courses: How each of those went, by `course_of`.
        final_returns: Its returns on `final_seeds`.
        test: Its test episodes, with their states.
        race_return: Its mean return where candidates race, if it has played there.
    """

    visited: Trace
    episodes: int
    courses: frozenset[bytes]
    final_returns: np.ndarray
    test: list[Episode]
    random_returns: np.ndarray
    epsilon: float
    race_return: float | None = None

    @classmethod
    def play(
        cls,
        policy: Policy,
        runner: Runner,
        training: list[Episode],
        settings: TreeSettings,
        seed: int,
        evaluator: Runner | None = None,
    ) -> "Reference":
        """It plays its selection episodes on the `evaluator`, where trees will play theirs."""
        count, evaluator = settings.test_episodes, evaluator or runner
        assert count is not None
        with bar("Playing the agent", 2 * count) as advance:
            seeds = final_seeds(evaluator, seed, settings, count)
            (final,) = evaluator.returns([policy], seeds, advance)
            (random,) = evaluator.returns([None], seeds[: max(RANDOM_EPISODES, count // 4)])
            test = _traced(
                policy, runner, runner.interface.episode_seeds(seed, DataSplit.TEST, count), advance
            )
        epsilon = default_epsilon(final, random) if settings.epsilon is None else settings.epsilon
        courses = frozenset(map(course_of, training))
        return cls(trace_of(training), len(training), courses, final, test, random, epsilon)

    @property
    def length(self) -> float:
        """The mean number of steps in its episodes."""
        return len(self.visited) / self.episodes

    @property
    def random_return(self) -> float:
        return float(self.random_returns.mean())

    @property
    def lead(self) -> float:
        """How much more the agent earns than random play, which is the scale of its returns."""
        return float(self.final_returns.mean()) - self.random_return

    @property
    def outlier_mark(self) -> float:
        return outlier_mark(self.final_returns, float(np.median(self.random_returns)))
