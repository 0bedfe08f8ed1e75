"""What a search will cost, going by the agent's first episodes."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from protox_ray.envs.compiled.batched import has_dynamics
from protox_ray.envs.interface import Interface
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Episode
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import Split, episode_seeds
from protox_ray.trees.learn.vocabulary import Vocabulary
from protox_ray.trees.search.exploration import EXPLORATION_SHARE
from protox_ray.trees.search.ladder import Ladder
from protox_ray.trees.search.reference import FIRST_EPISODES, RANDOM_EPISODES
from protox_ray.trees.search.samplers import SAMPLERS
from protox_ray.trees.search.sizes import fits
from protox_ray.trees.search.workload import REAL, is_long_control, search_episodes
from protox_ray.trees.settings import TreeSettings

# Simplifying a tree with constant leaves plays the final episodes about this many times.
SIMPLIFYING = 2.0
# A search drops the trees that are hopeless, and those often end their episodes early.
USUALLY_PLAYED = 0.7


class Estimate(NamedTuple):
    """A run's steps: the `fixed` ones, and those of each of at most `searches` depths or sizes."""

    fixed: float
    search: float
    searches: int


def tree_length(runner: Runner, settings: TreeSettings, seed: int, length: float) -> float:
    """How long a tree's episodes will last, where the agent's have this `length`.

    Constant leaves can't follow a gait. So where random play soon falls, they are taken to last
    halfway between that and the agent. A limit on steps is itself the estimate.
    """
    walks = is_long_control(runner.interface.actions, length)
    if settings.linear or not walks or settings.max_env_steps is not None:
        return length
    (random,) = runner.play([None], episode_seeds(seed, Split.TRAIN, FIRST_EPISODES))
    return (length + min(length, fmean(episode.steps for episode in random))) / 2


def estimate(
    interface: Interface, settings: TreeSettings, agent_length: float, length: float
) -> Estimate:
    """For an agent whose episodes have the one length, and trees whose episodes have the other."""
    tests, trees = settings.test_episodes or 0, 1 + settings.refine
    fixed = settings.samples + agent_length * tests * 2
    fixed += length * min(tests, max(RANDOM_EPISODES, tests // 4)) / 2  # random play may end early
    fixed += length * tests * trees * (1 if settings.linear else 1 + SIMPLIFYING)
    fixed += settings.refine * (settings.refine_steps or REAL.refine_steps)
    judging = USUALLY_PLAYED * length * (search_episodes(settings) + tests)
    attempts = settings.attempts or REAL.attempts
    if not settings.linear:
        rounds = SAMPLERS[settings.sampler].rounds(settings)
        exploring = rounds * length * max(2, EXPLORATION_SHARE * settings.select_episodes)
        return Estimate(fixed, attempts * (exploring + judging), len(settings.depths))
    outing = max(settings.round_samples * SAMPLERS[settings.sampler].explores, length)
    columns = Vocabulary.of(interface.features or (), settings).columns
    sizes = Ladder(len(columns), len(interface.actions), settings).rising
    one_map, tree = (fits(settings, leaves) * outing + judging for leaves in (1, 2))
    return Estimate(fixed + one_map, attempts * tree, len(sizes) - 1)


def announce_cost(
    runner: Runner, settings: TreeSettings, seed: int, played: Sequence[Episode]
) -> None:
    if has_dynamics(runner.interface):
        return
    steps, seconds = sum(e.steps for e in played), sum(e.seconds for e in played)
    length = steps / len(played)
    lengths = length, tree_length(runner, settings, seed, length)
    fixed, search, searches = estimate(runner.interface, settings, *lengths)
    most = min(fixed + searches * search, settings.max_env_steps or float("inf"))
    each = "size past one linear map" if settings.linear else "depth"
    parts = f" That is {_rough(fixed)}, and {_rough(search)} for each {each} until one matches."
    log.info(
        "Estimate: up to %s steps in all, about %.0f s of one worker's playing.%s "
        "--max-env-steps sets a limit, and Ctrl-C keeps the best tree so far.",
        f"{most:,.0f}" if most == settings.max_env_steps else _rough(most),
        most * seconds / steps,
        parts * (searches > 1 and most != settings.max_env_steps),
    )


def _rough(steps: float) -> str:
    return f"{float(f'{steps:.2g}'):,.0f}"
