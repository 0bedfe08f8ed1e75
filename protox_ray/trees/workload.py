"""How much playing a search can afford."""

from dataclasses import dataclass

from protox_ray.agents.policy import Agent
from protox_ray.envs.batched import has_dynamics
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Episode
from protox_ray.trees.judge import ELIMINATIONS, LEAST_EPISODES, Eliminations, episodes_until
from protox_ray.trees.samplers import SAMPLERS, check_sampler
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.vocabulary import Vocabulary

MIN_BUDGET_EPISODES = 16
# Where the steps wouldn't last for this many searches, a sparse tree has one, at this depth.
LEAST_SEARCHES, THRIFTY_DEPTH = 3, 4
# Unless the user says how many, test episodes are played for this many steps, within these counts.
TEST_STEPS, TEST_EPISODES = 50_000, (200, 10_000)


@dataclass(frozen=True)
class Workload:
    """The work that goes beyond the paper's protocol.

    Attributes:
        eliminations: How soon a round's candidates are narrowed down.
        attempts: Independent searches at one depth. A search can get stuck exploring where an
            early, bad tree goes.
        finalists: How many of a search's round winners play again, on fresh episodes.
        final_episodes: How many those are, as a multiple of the test episodes.
        mendings: Further searches for a tree that fails from a few starts.
        starts: How many runs of CMA-ES compete in the first half of refinement.
        population: Candidates in a generation of CMA-ES.
        generation_episodes: The episodes that each of them plays.
    """

    eliminations: Eliminations
    attempts: int
    finalists: int
    final_episodes: int
    mendings: int
    refine_steps: int
    starts: int
    population: int
    generation_episodes: int


COMPILED = Workload(
    eliminations=ELIMINATIONS,
    attempts=4,
    finalists=4,
    final_episodes=3,
    mendings=8,
    refine_steps=240_000_000,
    starts=6,
    population=32,
    generation_episodes=16,
)
REAL = Workload(
    eliminations=((0.04, 0.4), (0.12, 0.2), (0.3, 0.1), (0.6, 0.1), (1.0, 0.0)),
    attempts=2,
    finalists=1,
    final_episodes=1,
    mendings=2,
    refine_steps=3_000_000,
    starts=1,
    population=14,
    generation_episodes=8,
)


def episodes_to_test(interface: Interface, settings: TreeSettings, episode_steps: float) -> int:
    """A rare failure shows only in many episodes. A compiled task has its stress test."""
    least, most = TEST_EPISODES
    by_steps = least if has_dynamics(interface) else round(TEST_STEPS / episode_steps)
    return settings.test_episodes or min(max(by_steps, least), most)


def search_episodes(settings: TreeSettings) -> float:
    """The most episodes that one search at one depth plays in a real environment."""
    field, played, episodes = settings.candidates, 0.0, 0.0
    for share, survivors in REAL.eliminations:
        upto = episodes_until(share, settings.select_episodes)
        episodes += field * (upto - played)
        field, played = max(1, round(survivors * settings.candidates)), upto
    return episodes * (SAMPLERS[settings.sampler].rounds(settings) + 1)


def affordable(agent: Agent, settings: TreeSettings) -> TreeSettings:
    """The settings that will be used, or a refusal if no tree can be made with them."""
    check_sampler(settings.sampler, agent)
    return affordable_in(agent.interface, settings)


def affordable_in(interface: Interface, settings: TreeSettings) -> TreeSettings:
    """As much of `affordable` as can be told before there is an agent."""
    if interface.features is None:
        raise ProtoxError(
            f"The agent sees pictures of {interface.spec.id}, and a tree needs numbers. "
            "Explain it with `protox record` and `protox prototypes`."
        )
    Vocabulary.of(interface.features, settings)
    scaled = _within_budget(settings, interface)
    if has_dynamics(interface):  # candidates then cost no real steps
        return scaled
    return _search_within_budget(scaled, interface)


def announce_cost(interface: Interface, settings: TreeSettings, played: list[Episode]) -> None:
    """Say what a search will cost, going by the agent's first episodes."""
    if has_dynamics(interface):
        return
    steps_played, seconds = sum(e.steps for e in played), sum(e.seconds for e in played)
    tests = episodes_to_test(interface, settings, steps_played / len(played))
    episodes = (settings.attempts or REAL.attempts) * (search_episodes(settings) + tests)
    steps = min(episodes * steps_played / len(played), settings.max_env_steps or float("inf"))
    log.info(
        "Estimate: up to %s steps, about %.0f s of one worker's time, for each depth tried. "
        "--max-env-steps sets a limit, and Ctrl-C keeps the best tree so far.",
        f"{steps:,.0f}",
        steps * seconds / steps_played,
    )


def _within_budget(settings: TreeSettings, interface: Interface) -> TreeSettings:
    """Fewer samples and tests, so that about half of `max_env_steps` is left for the search."""
    if settings.max_env_steps is None:
        return settings
    horizon = interface.horizon
    episodes = settings.max_env_steps // horizon
    if episodes < MIN_BUDGET_EPISODES:
        raise ProtoxError(
            f"--max-env-steps {settings.max_env_steps} is too few: an episode can take {horizon:,} "
            f"steps, so allow at least {MIN_BUDGET_EPISODES * horizon:,}, or shorten episodes with "
            "--env-arg max_episode_steps=N."
        )
    return settings.replace(
        samples=min(settings.samples, max(10, settings.max_env_steps // 10)),
        test_episodes=min(episodes_to_test(interface, settings, horizon), max(2, episodes // 12)),
    )


def _search_within_budget(settings: TreeSettings, interface: Interface) -> TreeSettings:
    """Shorter races, and then fewer candidates, until a search takes about half of the steps."""
    if settings.max_env_steps is None:
        return settings
    episodes = settings.max_env_steps // interface.horizon
    briefest = settings.replace(select_episodes=min(settings.select_episodes, LEAST_EPISODES))
    if settings.learner == "sparse" and episodes < LEAST_SEARCHES * search_episodes(briefest):
        depth = settings.depth or min(settings.max_depth, THRIFTY_DEPTH)
        settings = settings.replace(depth=depth, attempts=settings.attempts or 1)
    share = episodes / 2 / search_episodes(settings)
    raced = max(LEAST_EPISODES, int(share * settings.select_episodes))
    settings = settings.replace(select_episodes=min(settings.select_episodes, raced))
    while settings.candidates > 1 and search_episodes(settings) > episodes / 2:
        settings = settings.replace(candidates=settings.candidates - 1)
    return settings
