"""From an agent to the smallest readable tree that matches it. Read `distil` first."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Literal

from protox_ray.agents.marks import warn_if_weak
from protox_ray.agents.policy import Agent
from protox_ray.envs.batched import has_dynamics
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.rollouts.arena import Arena, OutOfStepsError, StepBudget
from protox_ray.rollouts.episodes import Episode
from protox_ray.seeds import Split, episode_seeds
from protox_ray.trees.exploration import Exploration
from protox_ray.trees.imitation import Imitation, imitate
from protox_ray.trees.reference import Reference, final_seeds, first_episodes
from protox_ray.trees.refine import refine
from protox_ray.trees.samplers import rider_for
from protox_ray.trees.selection import Selection
from protox_ray.trees.settings import TreeSettings
from protox_ray.trees.simplify import TOLERANCES, simplify
from protox_ray.trees.simulator import Simulator
from protox_ray.trees.tree import Tree
from protox_ray.trees.workload import COMPILED, REAL, affordable, announce_cost
from protox_ray.workers import Map, one_thread

# Gives workers for a block.
Pool = Callable[[], AbstractContextManager[Map]]


@dataclass(frozen=True)
class Distilled:
    """What came of a distillation.

    Attributes:
        settings: Those that were used.
        trees: `tree`, and `refined` if it was asked for.
        tests: Their test episodes. An interrupted run has none.
        env_steps: The steps taken in the real environment.
    """

    settings: TreeSettings
    reference: Reference
    imitation: Imitation
    trees: dict[str, Tree] = field(default_factory=dict)
    tests: dict[str, list[Episode]] = field(default_factory=dict)
    env_steps: int = 0
    stopped: Literal["interrupted", "out of steps"] | None = None


def distil(agent: Agent, settings: TreeSettings, seed: int, pool: Pool) -> Distilled:
    """Play the agent, search for trees, and test them.

    Stopped by Ctrl-C or by the limit on steps, this still gives the best tree so far, if any.
    """
    settings = affordable(agent, settings)
    for_tests = (1 + settings.refine) * settings.test_episodes * agent.interface.horizon
    budget = StepBudget(settings.max_env_steps and settings.max_env_steps - for_tests)
    found: Distilled | None = None
    try:
        # The agent has workers of its own, so that those which play trees never load its network.
        with one_thread(), pool() as workers:
            reference = _play_agent(agent, Arena(agent.interface, workers, budget), settings, seed)
        with one_thread(), pool() as workers:
            arena = Arena(agent.interface, workers, budget)
            try:
                for found in _search(agent, arena, reference, settings, seed):  # noqa: B007
                    pass
            except OutOfStepsError:
                if found is None:
                    raise
                found = replace(_salvaged(found), stopped="out of steps")
                log.warning("--max-env-steps ran out, so the best tree so far is kept.")
            assert found is not None
            budget.limit = settings.max_env_steps
            found = _tested(found, agent, arena, seed)
    except OutOfStepsError:
        raise ProtoxError(
            f"--max-env-steps {settings.max_env_steps} ran out before any tree was found. "
            "Allow more."
        ) from None
    except KeyboardInterrupt:
        if found is None:
            raise
        found = replace(_salvaged(found), stopped="interrupted")
    return replace(found, env_steps=budget.spent)


def _play_agent(agent: Agent, arena: Arena, settings: TreeSettings, seed: int) -> Reference:
    first = first_episodes(agent.policy, arena, seed)
    announce_cost(agent.interface, settings, first)
    with bar("Playing the agent", 2 * settings.test_episodes) as advance:
        reference = Reference.play(agent.policy, arena, first, settings, seed, advance)
    warn_if_weak(agent, reference.final_returns)
    return reference


def _search(
    agent: Agent, arena: Arena, reference: Reference, settings: TreeSettings, seed: int
) -> Iterator[Distilled]:
    """Imitate, simplify and refine, yielding all that has been found at every stage."""
    compiled = has_dynamics(agent.interface)
    judge = Simulator(arena) if compiled else arena
    workload = COMPILED if compiled else REAL
    exploration = Exploration(agent, judge, arena.map, settings, seed, workload.eliminations)
    seeds = final_seeds(seed, settings, workload.final_episodes)
    selection = Selection(judge, reference, seeds, seed)

    for imitation in imitate(exploration, selection, workload):
        yield Distilled(settings, reference, imitation)
    trees = {"tree": selection.simplest(imitation.chosen.best)}
    yield Distilled(settings, reference, imitation, trees)
    if settings.refine:
        best, steps = imitation.chosen.finalists[0], settings.refine_steps or workload.refine_steps
        for best in refine(imitation.chosen.finalists, selection, workload, steps):
            yield Distilled(settings, reference, imitation, trees | {"refined": best.tree})
        yield Distilled(
            settings, reference, imitation, trees | {"refined": selection.simplest(best)}
        )


def _salvaged(found: Distilled) -> Distilled:
    """After an early stop, make the best trees so far readable without playing any more."""
    imitation, trees = found.imitation, dict(found.trees)
    samples, best = imitation.latest.samples, imitation.latest.best
    if not trees:
        settled = imitation.chosen.best if imitation.depths else best
        tree = max(settled, best, key=lambda scored: scored.mean).tree
        trees["tree"] = simplify(tree, samples.states, TOLERANCES[-2], samples.masks)
    elif "refined" in trees:
        trees["refined"] = simplify(trees["refined"], samples.states, 0.0, samples.masks)
    return replace(found, trees=trees)


def _tested(found: Distilled, agent: Agent, arena: Arena, seed: int) -> Distilled:
    seeds = episode_seeds(seed, Split.TEST, found.settings.test_episodes)
    trees, rider = list(found.trees.values()), rider_for(agent.policy)
    with bar("Testing", len(seeds) * len(trees)) as advance:
        played = arena.play(trees, seeds, traced=True, rider=rider, advance=advance)
    return replace(found, tests=dict(zip(found.trees, played, strict=True)))
