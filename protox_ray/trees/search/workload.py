"""How much playing a search can afford."""

from dataclasses import dataclass

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.actions import Actions
from protox_ray.envs.compiled.batched import has_dynamics
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.trees.learn.vocabulary import Vocabulary
from protox_ray.trees.search.race import (
    ELIMINATIONS,
    HALVING,
    LEAST_EPISODES,
    Eliminations,
    episodes_until,
)
from protox_ray.trees.search.samplers import SAMPLERS, check_sampler
from protox_ray.trees.settings import TreeSettings

MIN_BUDGET_EPISODES = 16
# Where the steps wouldn't last for this many searches, a sparse tree has one, at this depth.
LEAST_SEARCHES, THRIFTY_DEPTH = 3, 4
# Unless the user says how many, test episodes are played for this many steps, within these counts.
TEST_STEPS, TEST_EPISODES = 50_000, (200, 10_000)
# Continuous control whose episodes last this long gets these settings, where the user gave none.
LONG_EPISODE = 500
FRUGAL: dict[str, dict[str, int]] = {
    "constant": {"test_episodes": 50, "select_episodes": 12, "candidates": 5, "attempts": 1},
    "linear": {"test_episodes": 50, "select_episodes": 16, "candidates": 6, "attempts": 1},
}
FRUGAL_REFINE_STEPS = 1_500_000
# A round fits one linear tree, not many candidates. So there are more rounds, unless the user says
# how many, and each adds this share of `samples`: a gait is learnt from the tree's own stumbles.
LINEAR_ROUNDS, LINEAR_ROUND_SHARE = 15, 2 / 15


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
    """The most episodes that the races of one search play in a real environment."""
    field, played, episodes = settings.candidates, 0.0, 0.0
    for share, survivors in HALVING if settings.linear else REAL.eliminations:
        upto = episodes_until(share, settings.select_episodes)
        episodes += field * (upto - played)
        field, played = max(1, round(survivors * settings.candidates)), upto
    races = 1 if settings.linear else SAMPLERS[settings.sampler].rounds(settings) + 1
    return episodes * races


def affordable(agent: Agent, settings: TreeSettings) -> TreeSettings:
    """The settings that will be used, or a refusal if no tree can be made with them."""
    check_sampler(settings.sampler, agent)
    if settings.min_fidelity is not None and not settings.refine:
        raise ProtoxError("min_fidelity is a limit on refinement. Add --refine, or leave it out.")
    return affordable_in(agent.interface, settings)


def check_leaves(actions: Actions, settings: TreeSettings) -> None:
    """Refuse a kind of leaf or a size that these actions can't have."""
    if settings.linear and actions.discrete:
        raise ProtoxError(
            f"--leaves linear is for continuous actions, and there are {actions}. Leave it out."
        )
    if settings.depth == 0 and not settings.linear:
        raise ProtoxError("The depth must be at least 1, or else 0 with --leaves linear.")
    if not settings.has_room_for(least := int(np.prod(actions.shape))):
        raise ProtoxError(
            f"--max-parameters {settings.max_parameters} is too few: one leaf takes {least}."
        )


def is_long_control(actions: Actions, episode_steps: float) -> bool:
    """Whether actions are continuous and episodes long, as a walker's are."""
    return not actions.discrete and episode_steps >= LONG_EPISODE


def suited(
    settings: TreeSettings, asked: TreeSettings, interface: Interface, episode_steps: float
) -> TreeSettings:
    """With the number of tests that suits such episodes, and less of everything for long ones."""
    settings = settings.replace(test_episodes=episodes_to_test(interface, settings, episode_steps))
    if has_dynamics(interface) or not is_long_control(interface.actions, episode_steps):
        return settings
    if settings.max_env_steps is not None and not settings.linear:
        return settings  # it has been fitted to the user's own limit
    frugal = FRUGAL[settings.leaves] | {"refine_steps": FRUGAL_REFINE_STEPS}
    given = {name for name in asked.model_fields_set if getattr(asked, name) is not None}
    changes = {
        name: min(value, getattr(settings, name) or value)
        for name, value in frugal.items()
        if name not in given and (settings.refine or name != "refine_steps")
    }
    if changes:
        said = ", ".join(f"{name}={value}" for name, value in changes.items())
        log.info("Episodes are long, so this run takes %s. --set gives others.", said)
    return settings.replace(**changes)


def announce_cuts(asked: TreeSettings, settings: TreeSettings) -> None:
    """Say which of the user's own settings had to give way to the limit on steps."""
    if settings.depth != asked.depth:
        log.info("The steps last for one search only, so that is at depth %d.", settings.depth)
    for name in sorted(asked.model_fields_set):
        was, now = getattr(asked, name), getattr(settings, name)
        if isinstance(was, int) and now < was:
            log.warning(
                "--max-env-steps %d doesn't last for %s=%d, so that is cut to %d. "
                "Allow more steps to keep it.",
                *(settings.max_env_steps, name, was, now),
            )


def affordable_in(interface: Interface, settings: TreeSettings) -> TreeSettings:
    """As much of `affordable` as can be told before there is an agent."""
    if interface.features is None:
        raise ProtoxError(
            f"The agent sees pictures of {interface.spec.id}, and a tree needs numbers. "
            "Explain it with `protox record` and `protox prototypes`."
        )
    Vocabulary.of(interface.features, settings)
    check_leaves(interface.actions, settings)
    if settings.linear:
        usual = {
            "rounds": LINEAR_ROUNDS,
            "round_samples": round(LINEAR_ROUND_SHARE * settings.samples),
        }
        given = settings.model_fields_set
        settings = settings.replace(**{name: n for name, n in usual.items() if name not in given})
    scaled = _within_budget(settings, interface)
    if has_dynamics(interface):  # candidates then cost no real steps
        return scaled
    return _search_within_budget(scaled, interface)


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
    if settings.linear:  # its sizes are a search each, and its rounds take steps of their own
        episodes //= LEAST_SEARCHES
        most = max(1, episodes * interface.horizon // (2 * settings.rounds + 2))
        settings = settings.replace(round_samples=min(settings.round_samples, most))
    elif settings.learner == "sparse" and episodes < LEAST_SEARCHES * search_episodes(briefest):
        depth = settings.depth or min(settings.max_depth, THRIFTY_DEPTH)
        settings = settings.replace(depth=depth, attempts=settings.attempts or 1)
    share = episodes / 2 / search_episodes(settings)
    raced = max(LEAST_EPISODES, int(share * settings.select_episodes))
    settings = settings.replace(select_episodes=min(settings.select_episodes, raced))
    while settings.candidates > 1 and search_episodes(settings) > episodes / 2:
        settings = settings.replace(candidates=settings.candidates - 1)
    return settings
