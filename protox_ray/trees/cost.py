"""What a search will cost, going by the agent's first episodes."""

from collections.abc import Sequence

from protox_ray.envs.batched import has_dynamics
from protox_ray.envs.interface import Interface
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Episode
from protox_ray.trees.exploration import EXPLORATION_SHARE
from protox_ray.trees.linear.ladder import Ladder
from protox_ray.trees.reference import RANDOM_EPISODES
from protox_ray.trees.samplers import SAMPLERS
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.vocabulary import Vocabulary
from protox_ray.trees.workload import REAL, search_episodes

# Simplifying a tree with constant leaves plays the final episodes about this many times.
SIMPLIFYING = 2.0
# A search drops the trees that are hopeless, and those often end their episodes early.
USUALLY_PLAYED = 0.7


def estimate(interface: Interface, settings: TreeSettings, length: float) -> tuple[float, float]:
    """The steps of a whole run, if the first depth or size that may end it does, and if none does.

    Args:
        length: That of the agent's episodes.
    """
    tests, trees = settings.test_episodes or 0, 1 + settings.refine
    rounds = SAMPLERS[settings.sampler].rounds(settings)
    fixed = settings.samples + length * (
        2 * tests + min(tests, max(RANDOM_EPISODES, tests // 4)) / 2
    )
    fixed += length * tests * trees * (1 if settings.linear else 1 + SIMPLIFYING)
    fixed += settings.refine * (settings.refine_steps or REAL.refine_steps)
    attempts = settings.attempts or REAL.attempts
    if settings.linear:
        exploring = (rounds + 1) * max(settings.round_samples, length)
        columns = Vocabulary.of(interface.features or (), settings).columns
        sizes = len(Ladder(len(columns), len(interface.actions), settings).rising)
        least, most = sizes if settings.max_parameters else 1, 1 + attempts * (sizes - 1)
    else:
        exploring = rounds * length * max(2, EXPLORATION_SHARE * settings.select_episodes)
        least, most = 1, attempts * len(settings.depths)
    search = exploring + USUALLY_PLAYED * length * (search_episodes(settings) + tests)
    limit = settings.max_env_steps or float("inf")
    return min(fixed + least * search, limit), min(fixed + most * search, limit)


def announce_cost(interface: Interface, settings: TreeSettings, played: Sequence[Episode]) -> None:
    if has_dynamics(interface):
        return
    steps, seconds = sum(e.steps for e in played), sum(e.seconds for e in played)
    least, most = estimate(interface, settings, steps / len(played))
    sooner = f" If its first {'size' if settings.linear else 'search'} matches, {least:,.0f}."
    log.info(
        "Estimate: up to %s steps in all, about %.0f s of one worker's playing.%s "
        "--max-env-steps sets a limit, and Ctrl-C keeps the best tree so far.",
        f"{most:,.0f}",
        most * seconds / steps,
        sooner * (least < most),
    )
