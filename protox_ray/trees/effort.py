"""How much playing a search can afford."""

from dataclasses import dataclass

from protox_ray.errors import ProtoxError
from protox_ray.trees.judge import HEATS, Heats
from protox_ray.trees.samplers import SAMPLERS
from protox_ray.trees.settings import TreeSettings

MIN_BUDGET_EPISODES = 16


@dataclass(frozen=True)
class Effort:
    """The work that goes beyond the paper's protocol.

    Attributes:
        heats: How soon a round's candidates are narrowed down.
        attempts: Independent searches at one depth. A search can get stuck exploring where an
            early, bad tree goes.
        finalists: How many of a search's round winners play again, on fresh episodes.
        final_episodes: How many those are, as a multiple of the test episodes.
        starts: How many runs of CMA-ES compete in the first half of refinement.
        population: Candidates in a generation of CMA-ES.
        generation_episodes: The episodes that each of them plays.
    """

    heats: Heats
    attempts: int
    finalists: int
    final_episodes: int
    refine_steps: int
    starts: int
    population: int
    generation_episodes: int


COMPILED = Effort(
    heats=HEATS,
    attempts=4,
    finalists=4,
    final_episodes=3,
    refine_steps=240_000_000,
    starts=6,
    population=32,
    generation_episodes=16,
)
REAL = Effort(
    heats=((0.04, 0.4), (0.12, 0.2), (0.3, 0.1), (0.6, 0.1), (1.0, 0.0)),
    attempts=2,
    finalists=1,
    final_episodes=1,
    refine_steps=3_000_000,
    starts=1,
    population=14,
    generation_episodes=8,
)


def search_episodes(settings: TreeSettings) -> float:
    """The most episodes that one search at one depth plays in a real environment."""
    field, played, episodes = settings.candidates, 0.0, 0.0
    for share, survivors in REAL.heats:
        episodes += field * (share - played) * settings.select_episodes
        field, played = max(1, round(survivors * settings.candidates)), share
    return episodes * (SAMPLERS[settings.sampler].rounds(settings) + 1)


def within_budget(settings: TreeSettings, horizon: int) -> TreeSettings:
    """`settings` scaled down so that `max_env_steps` leaves about half of itself for the search."""
    if settings.max_env_steps is None:
        return settings
    episodes = settings.max_env_steps // horizon
    if episodes < MIN_BUDGET_EPISODES:
        raise ProtoxError(
            f"--max-env-steps {settings.max_env_steps} is too few: an episode can take {horizon:,} "
            f"steps, so allow at least {MIN_BUDGET_EPISODES * horizon:,}, or shorten episodes with "
            "--env-arg max_episode_steps=N."
        )
    share = episodes / 2 / search_episodes(settings)
    return settings.replace(
        samples=min(settings.samples, max(10, settings.max_env_steps // 10)),
        candidates=min(settings.candidates, max(1, episodes // 32)),
        select_episodes=min(
            settings.select_episodes, max(4, int(share * settings.select_episodes))
        ),
        test_episodes=min(settings.test_episodes, max(2, episodes // 12)),
    )
