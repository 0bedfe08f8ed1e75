"""From an agent to the smallest readable tree that matches it. Read `distil` first."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from protox_ray.agents.marks import warn_if_weak
from protox_ray.agents.policy import Agent
from protox_ray.envs.compiled.batched import has_dynamics
from protox_ray.envs.compiled.walkers import is_walker
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.rollouts.episodes import Episode
from protox_ray.rollouts.runner import OutOfStepsError, Runner, StepBudget
from protox_ray.seeds import Split, many_seeds
from protox_ray.trees.measure.tail import most_confirmed, stress_test
from protox_ray.trees.model.simplify import TOLERANCES, simplify
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.play.stepping import play_tree
from protox_ray.trees.play.walking import play_walker
from protox_ray.trees.refine.cma import refine
from protox_ray.trees.refine.fidelity_constraint import Leash, Point, Progress
from protox_ray.trees.refine.journal import Journal, JournalledRunner
from protox_ray.trees.refine.linear import refine_linear
from protox_ray.trees.search.cost import announce_cost
from protox_ray.trees.search.exploration import Exploration
from protox_ray.trees.search.imitation import Depth, Imitation, imitate
from protox_ray.trees.search.mending import mend
from protox_ray.trees.search.race import Evaluator, Scored
from protox_ray.trees.search.reference import (
    Reference,
    final_seeds,
    first_episodes,
    race_return,
    training_episodes,
)
from protox_ray.trees.search.samplers import labeller_for
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.sizes import imitate_by_size
from protox_ray.trees.search.workload import (
    COMPILED,
    REAL,
    Workload,
    affordable,
    announce_cuts,
    suited,
)
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map, one_thread

# The stress test has this many starts for each on which rare failures are sought and mended.
STRESS_RATIO = 5
# Of the steps that a limit leaves, those on which a refinement counts. It runs a little over.
PLANNED_SHARE = 0.8
# A linear tree often plays alone, so its episodes are shared out. A fused walker's go one by one.
LINEAR_TASKS, WALKER_TASKS = 8, 64

# Gives workers for a block.
Pool = Callable[[], AbstractContextManager[Map]]


@dataclass(frozen=True)
class Distilled:
    """What came of a distillation.

    Attributes:
        settings: Those that were used.
        imitation: The search. A tree that was only tested again has none.
        trees: `tree`, and `refined` if it was asked for.
        select_returns: Those of `tree` on the final selection episodes.
        path: The trees that refinement checked on its way.
        tests: Their test episodes. An interrupted run has none.
        stress: Their stress tests, on a compiled task.
        env_steps: The steps taken in the real environment.
    """

    settings: TreeSettings
    reference: Reference
    imitation: Imitation | None
    trees: dict[str, Tree] = field(default_factory=dict)
    select_returns: np.ndarray | None = None
    path: tuple[Point, ...] = ()
    tests: dict[str, list[Episode]] = field(default_factory=dict)
    stress: dict[str, dict[str, Any]] = field(default_factory=dict)
    env_steps: int = 0
    stopped: Literal["interrupted", "out of steps"] | None = None

    @property
    def depths(self) -> tuple[Depth, ...]:
        return self.imitation.depths if self.imitation else ()


def distil(
    agent: Agent, settings: TreeSettings, seed: int, pool: Pool, journal: Journal | None = None
) -> Distilled:
    """Play the agent, search for trees, and test them.

    Stopped by Ctrl-C or by the limit on steps, this still gives the best tree so far, if any.
    What is in the `journal` of an earlier run isn't played again.
    """
    asked, settings = settings, affordable(agent, settings)
    announce_cuts(asked, settings)
    budget = StepBudget(_steps_before_tests(agent.interface, settings))
    found: Distilled | None = None
    try:
        # The agent has workers of its own, so that those which play trees never load its network.
        with one_thread(), pool() as workers:
            runner = Runner(agent.interface, workers, budget)
            reference, settings = _play_agent(agent, runner, settings, asked, seed)
            raced = race_return(agent.policy, runner, settings, seed)
            reference = replace(reference, race_return=raced)
        budget.limit = _steps_before_tests(agent.interface, settings)
        with one_thread(), pool() as workers:
            runner = Runner(agent.interface, workers, budget)
            try:
                evaluator = evaluator_for(runner, settings, journal)
                for found in _search(agent, evaluator, workers, reference, settings, seed):  # noqa: B007
                    pass
            except OutOfStepsError:
                if found is None:
                    raise
                found = replace(_salvaged(found), stopped="out of steps")
                log.warning("--max-env-steps ran out, so the best tree so far is kept.")
            assert found is not None
            budget.limit = settings.max_env_steps
            found = _tested(found, agent, runner, seed)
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


def retest(agent: Agent, tree: Tree, settings: TreeSettings, seed: int, pool: Pool) -> Distilled:
    """Test a finished tree, on the episodes on which `distil` would have tested it."""
    with one_thread(), pool() as workers:
        runner = Runner(agent.interface, workers, StepBudget())
        reference, settings = _play_agent(agent, runner, settings, settings, seed)
        found = _tested(Distilled(settings, reference, None, {"tree": tree}), agent, runner, seed)
    return replace(found, env_steps=runner.steps)


def _steps_before_tests(interface: Interface, settings: TreeSettings) -> int | None:
    """The limit on real steps, less the most that testing the trees can take."""
    if settings.max_env_steps is None or settings.test_episodes is None:
        return None
    episodes = settings.test_episodes + 2 * most_confirmed(settings) * has_dynamics(interface)
    return settings.max_env_steps - (1 + settings.refine) * episodes * interface.horizon


def _play_agent(
    agent: Agent, runner: Runner, settings: TreeSettings, asked: TreeSettings, seed: int
) -> tuple[Reference, TreeSettings]:
    """The agent's episodes, and the settings that suit their length."""
    first = first_episodes(agent.policy, runner, seed)
    training = training_episodes(agent.policy, runner, seed, settings.samples, first)
    length = float(np.mean([episode.steps for episode in training]))
    settings = suited(settings, asked, agent.interface, length)
    announce_cost(runner, settings, seed, training)
    reference = Reference.play(agent.policy, runner, training, settings, seed)
    warn_if_weak(agent, reference.final_returns)
    return reference, settings


def evaluator_for(
    runner: Runner, settings: TreeSettings, journal: Journal | None = None
) -> Evaluator:
    """The fastest way to play trees here. Tests are always left to the environment's own code."""
    if has_dynamics(runner.interface):
        return Simulator(runner)
    if is_walker(runner.interface):
        runner = replace(runner, player=play_walker, least_tasks=WALKER_TASKS)
    elif settings.linear:
        runner = replace(runner, least_tasks=LINEAR_TASKS)
    else:
        runner = replace(runner, player=play_tree)
    return JournalledRunner(runner, journal)


def _search(
    agent: Agent,
    evaluator: Evaluator,
    workers: Map,
    reference: Reference,
    settings: TreeSettings,
    seed: int,
) -> Iterator[Distilled]:
    """Imitate, simplify, mend and refine, yielding all that has been found at every stage."""
    compiled = has_dynamics(agent.interface)
    workload = COMPILED if compiled else REAL
    exploration = Exploration(agent, evaluator, workers, settings, seed, workload.eliminations)
    seeds = final_seeds(seed, settings, workload.final_episodes * len(reference.test))
    stress_seeds = many_seeds(seed, Split.SELECT, compiled * settings.stress_starts // STRESS_RATIO)
    selection = Selection(evaluator, reference, seeds, seed, stress_seeds)

    samples = exploration.first_samples(reference.visited)
    exploration = exploration.suspecting(samples)
    search = imitate_by_size if settings.linear else imitate
    for imitation in search(exploration, selection, workload, samples):
        found = Distilled(settings, reference, imitation)
        yield found
    for best in _finished(imitation, exploration, selection, workload):
        found = replace(found, trees={"tree": best.tree}, select_returns=best.returns)
        yield found
    if settings.refine:
        for refined, path in _refinement(best, imitation, exploration, selection, workload):
            yield replace(found, trees=found.trees | {"refined": refined.tree}, path=path)


def _finished(
    imitation: Imitation, exploration: Exploration, selection: Selection, workload: Workload
) -> Iterator[Scored]:
    """The chosen tree simplified, and then each tree that mends it."""
    chosen = imitation.chosen
    if imitation.copied:
        yield chosen.best
        return
    if exploration.settings.linear:  # it was pruned and rounded before it played
        yield selection.completed(chosen.best)
        return
    smaller = exploration.smaller_than(chosen.best.tree, chosen.samples)
    yield (simplest := selection.simplest(chosen.best, smaller))
    yield from mend(simplest, imitation, exploration, selection, workload)


def _refinement(
    best: Scored,
    imitation: Imitation,
    exploration: Exploration,
    selection: Selection,
    workload: Workload,
) -> Iterator[Progress]:
    agent, settings, evaluator = exploration.agent, exploration.settings, exploration.evaluator
    steps = settings.refine_steps or workload.refine_steps
    origins = [best] if settings.linear else imitation.chosen.finalists
    visited = selection.reference.visited
    leash = Leash.of(agent.policy, visited, origins[0].tree, settings.min_fidelity)
    if not settings.linear:
        return refine(origins, exploration, selection, workload, leash, steps)
    # Its checks are few, so it must be planned for the steps that there are.
    if (
        isinstance(evaluator, JournalledRunner)
        and (limit := evaluator.runner.budget.limit) is not None
    ):
        left = max(1, int(PLANNED_SHARE * (limit - evaluator.steps)))
        announce_cuts(settings, settings.replace(refine_steps=(steps := min(steps, left))))
    return refine_linear(best, selection, leash, steps)


def _salvaged(found: Distilled) -> Distilled:
    """After an early stop, make the best trees so far readable without playing any more."""
    imitation, trees = found.imitation, dict(found.trees)
    assert imitation is not None
    samples, best, linear = imitation.latest.samples, imitation.latest.best, found.settings.linear
    if imitation.copied:
        trees.setdefault("tree", imitation.chosen.best.tree)
    if not trees:
        settled = imitation.chosen.best if imitation.depths else best
        tree = max(settled, best, key=lambda scored: scored.mean).tree
        trees["tree"] = (
            tree if linear else simplify(tree, samples.states, TOLERANCES[-2], samples.masks)
        )
    elif "refined" in trees and not linear:
        trees["refined"] = simplify(trees["refined"], samples.states, 0.0, samples.masks)
    return replace(found, trees=trees)


def _tested(found: Distilled, agent: Agent, runner: Runner, seed: int) -> Distilled:
    settings, seeds = found.settings, [episode.seed for episode in found.reference.test]
    trees, labeller = list(found.trees.values()), labeller_for(agent.policy)
    with bar("Testing", len(seeds) * len(trees)) as advance:
        played = runner.play(trees, seeds, traced=True, labeller=labeller, advance=advance)
        stress = {
            name: stress_test(
                tree, agent.policy, runner, settings, seed, found.reference.failure_mark
            )
            for name, tree in found.trees.items()
            if has_dynamics(agent.interface) and settings.stress_starts
        }
    return replace(found, tests=dict(zip(found.trees, played, strict=True)), stress=stress)
