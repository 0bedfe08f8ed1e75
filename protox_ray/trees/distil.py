"""From an agent to the smallest readable tree that matches it. Read `distil` first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.errors import ProtoxError
from protox_ray.progress import bar, log
from protox_ray.requirements import Names
from protox_ray.rollouts.episodes import Episode
from protox_ray.rollouts.runner import OutOfStepsError, Runner, StepBudget
from protox_ray.seeds import DataSplit, many_seeds
from protox_ray.trees.enforce.building import shielded
from protox_ray.trees.enforce.records import Costs
from protox_ray.trees.enforce.shield import Enforced, Shield
from protox_ray.trees.enforce.teaching import behind, unshielded_tests, watch
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.measure.tail import stress_test
from protox_ray.trees.model.simplify import TOLERANCES, simplify
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.play.fastest import fastest
from protox_ray.trees.play.search_runner import SearchRunner
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.refine.driver import Checkpoint
from protox_ray.trees.refine.journal import JournalledRunner, RefinementJournal
from protox_ray.trees.refine.optimisers import refine
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.estimate import announce_cost
from protox_ray.trees.search.imitation import imitate
from protox_ray.trees.search.leaf_kind import is_worth_searching
from protox_ray.trees.search.mending import mend, simplified
from protox_ray.trees.search.object_lists import may_have_lists, with_object_features
from protox_ray.trees.search.planning import announce_defaults, planned, steps_for_tests
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.reference import (
    Reference,
    final_seeds,
    race_return,
    training_episodes,
)
from protox_ray.trees.search.samplers import labeller_for
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.sizes import SizeSearch, SizeTrial
from protox_ray.trees.search.workload import COMPILED, REAL, Workload
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map, one_thread

# The stress test has this many starts for each on which rare failures are sought and mended.
STRESS_RATIO = 5
# A linear tree often plays alone, so its episodes are shared out among this many tasks.
LINEAR_TASKS = 8

# Gives workers for a block.
Pool = Callable[[], AbstractContextManager[Map]]


@dataclass(frozen=True)
class Distilled:
    """What came of a distillation.

    Attributes:
        settings: Those that were used.
        teacher: The agent in the environment as the trees read it, where the search chose that.
        search: A tree that was only tested again has none.
        trees: `tree`, and `refined` if it was asked for.
        select_returns: Those of `tree` on the final selection episodes.
        path: The trees that refinement checked on its way.
        tests: Their test episodes. An interrupted run has none.
        stress: Their stress tests, on a compiled task.
        env_steps: The steps taken in the real environment.
        enforced, costs: For rules that were required: each tree's proofs, and what they cost.
        error: What interrupted it: Ctrl-C, or a fault that came after a tree was finished.
    """

    settings: TreeSettings
    reference: Reference
    search: SizeSearch | None
    trees: dict[str, Tree] = field(default_factory=dict)
    select_returns: np.ndarray | None = None
    path: tuple[Checkpoint, ...] = ()
    tests: dict[str, list[Episode]] = field(default_factory=dict)
    stress: dict[str, dict[str, Any]] = field(default_factory=dict)
    env_steps: int = 0
    enforced: dict[str, Enforced] = field(default_factory=dict)
    costs: Costs | None = None
    stopped: Literal["interrupted", "out of steps"] | None = None
    error: BaseException | None = None
    teacher: Agent | None = None


def distil(
    agent: Agent,
    settings: TreeSettings,
    seed: int,
    pool: Pool,
    journal: RefinementJournal | None = None,
) -> Distilled:
    """Play the agent, search for trees, and test them.

    Stopped by Ctrl-C, by the limit on steps or by a late error, it gives the best tree so far.
    What is in the `journal` of an earlier run isn't played again. Where rules are required, the
    search follows the agent behind a shield, and the tests compare with the agent as it is.
    """
    budget, training = StepBudget(settings.max_env_steps), list[Episode]()
    if may_have_lists(agent.interface.features or (), settings):
        with one_thread(), pool() as workers:
            runner = Runner(agent.interface, workers, budget)
            agent, training = with_object_features(agent, settings, runner, seed)
    shield, settings = shielded(Names.of(agent.interface), settings)
    player, teacher, costs = agent, agent, None
    if shield:
        player, teacher = behind(shield, agent), behind(shield, agent, labels=True)
        training = []  # it has to play them behind the shield
    found: Distilled | None = None
    try:
        # The agent has workers of its own, so that those which play trees never load its network.
        with one_thread(), pool() as workers:
            runner = Runner(agent.interface, workers, budget)
            if shield:
                watch(shield, agent, runner, seed)
            reference, learner, fast = _play_agent(player, runner, settings, seed, training)
            raced = race_return(player.policy, fast, learner, seed)
            reference = replace(reference, race_return=raced)
            if shield:
                test, costs = unshielded_tests(shield, agent, runner, reference.test)
                reference = replace(reference, test=test)
        if budget.limit is not None:
            budget.limit -= steps_for_tests(agent.interface, learner.settings)
        with one_thread(), pool() as workers:
            runner = Runner(agent.interface, workers, budget)
            try:
                evaluator = evaluator_for(replace(fast, map=workers), learner, journal)
                evaluator = replace(evaluator, guarded=shield.on) if shield else evaluator
                for found in _search(teacher, learner, evaluator, workers, reference, seed):  # noqa: B007
                    pass
            except OutOfStepsError:
                if found is None:
                    raise
                found = replace(_salvaged(found), stopped="out of steps")
                log.info("--max-env-steps ran out, so the best tree so far is kept.")
            assert found is not None
            budget.limit = settings.max_env_steps
            found = _tested(_enforced(found, shield), agent, runner, seed)
    except OutOfStepsError:
        raise ProtoxError(
            f"--max-env-steps {settings.max_env_steps} ran out before any tree was found. "
            "Allow more."
        ) from None
    except (KeyboardInterrupt, Exception) as error:
        if found is None or not (found.trees or isinstance(error, KeyboardInterrupt)):
            raise
        found = replace(_enforced(_salvaged(found), shield), stopped="interrupted", error=error)
    return replace(found, env_steps=budget.spent, costs=costs, teacher=agent)


def retest(agent: Agent, tree: Tree, settings: TreeSettings, seed: int, pool: Pool) -> Distilled:
    """Test a finished tree, on the episodes on which `distil` would have tested it."""
    with one_thread(), pool() as workers:
        runner = Runner(agent.interface, workers, StepBudget())
        settings = settings.replace(leaves="linear" if tree.kind.reads_state else "constant")
        reference, learner, _ = _play_agent(agent, runner, settings, seed)
        untested = Distilled(learner.settings, reference, None, {"tree": tree})
        return replace(_tested(untested, agent, runner, seed), env_steps=runner.steps)


def _play_agent(
    agent: Agent, runner: Runner, asked: TreeSettings, seed: int, played: Sequence[Episode] = ()
) -> tuple[Reference, Learner, SearchRunner]:
    """The agent's episodes, the learner whose settings suit their length, and where to search."""
    steps = planned(agent, asked).settings.samples
    training = list(played) or training_episodes(agent.policy, runner, seed, steps)
    length = float(np.mean([episode.steps for episode in training]))
    learner, fast = planned(agent, asked, length), fastest(runner)
    if not agent.interface.has_dynamics:
        if learner.fallback and not is_worth_searching(learner, agent, training, runner, seed):
            log.info("Constant leaves fall far short, so each leaf gets a linear controller.")
            learner = planned(agent, asked.replace(leaves="linear"), length)
        announce_defaults(learner, asked, length)
        announce_cost(learner, agent.policy, training, runner, fast)
    reference = Reference.play(agent.policy, runner, training, learner.settings, seed, fast)
    return reference, learner, fast


def evaluator_for(
    fast: SearchRunner, learner: Learner, journal: RefinementJournal | None
) -> SearchRunner:
    """Simulated steps cost too little to be worth a journal."""
    if isinstance(fast, Simulator):
        return fast
    least_tasks = max(fast.least_tasks, LINEAR_TASKS * (learner.fallback or learner).incremental)
    return JournalledRunner.of(fast, journal=journal, least_tasks=least_tasks)


def _search(
    agent: Agent,
    learner: Learner,
    evaluator: Runner,
    workers: Map,
    reference: Reference,
    seed: int,
) -> Iterator[Distilled]:
    """Imitate, simplify, mend and refine, yielding all that has been found at every stage."""
    settings, compiled = learner.settings, agent.interface.has_dynamics
    workload = COMPILED if compiled else REAL
    seeds = final_seeds(evaluator, seed, settings, workload.final_episodes * len(reference.test))
    stress_seeds = many_seeds(
        seed, DataSplit.SELECT, compiled * settings.stress_starts // STRESS_RATIO
    )
    selection = Selection(evaluator, reference, seeds, seed, stress_seeds)
    shared = reference.visited, evaluator, seed, workers, workload.eliminations
    dagger = Dagger(agent, learner, *shared, float(reference.final_returns.mean()))

    for search in imitate(dagger, selection, workload):
        raced = reference.race_return if search.learner.races else None
        found = Distilled(search.learner.settings, replace(reference, race_return=raced), search)
        yield found
    dagger = dagger.teaching(search.learner)
    for best in _finished(search.chosen, dagger, selection, workload):
        found = replace(found, trees={"tree": best.tree}, select_returns=best.returns)
        yield found
    if settings.refine:
        for refined, path in refine(best, search.chosen.finalists, dagger, selection, workload):
            yield replace(found, trees=found.trees | {"refined": refined}, path=path)


def _finished(
    chosen: SizeTrial, dagger: Dagger, selection: Selection, workload: Workload
) -> Iterator[Scored]:
    """The chosen tree as it will be printed, and then each tree that mends it."""
    best = selection.completed(chosen.best)
    if chosen.is_final or dagger.learner.simplifies:
        yield best
        return
    yield (best := simplified(best, chosen.samples, dagger, selection))
    yield from mend(best, chosen, dagger, selection, workload.mendings)


def _salvaged(found: Distilled) -> Distilled:
    """After an early stop, make the best trees so far readable without playing any more."""
    search, trees = found.search, dict(found.trees)
    assert search is not None
    settled, latest = search.chosen, search.unfinished or search.trials[-1]
    samples = latest.samples
    if settled.is_final:
        trees.setdefault("tree", settled.best.tree)
    simple = search.learner.simplifies
    if not trees:
        tree = max(settled.best, latest.best, key=lambda scored: scored.mean).tree
        trees["tree"] = (
            tree if simple else simplify(tree, samples.states, TOLERANCES[-2], samples.masks)
        )
    elif "refined" in trees and not simple:
        trees["refined"] = simplify(trees["refined"], samples.states, 0.0, samples.masks)
    return replace(found, trees=trees)


def _enforced(found: Distilled, shield: Shield | None) -> Distilled:
    """The trees with the guards with which they have played, proved to keep the rules."""
    enforced = {name: shield.enforced(tree) for name, tree in found.trees.items() if shield}
    trees = found.trees | {name: each.tree for name, each in enforced.items()}
    return replace(found, trees=trees, enforced=enforced)


def _tested(found: Distilled, agent: Agent, runner: Runner, seed: int) -> Distilled:
    settings, seeds = found.settings, [episode.seed for episode in found.reference.test]
    trees, labeller = list(found.trees.values()), labeller_for(agent.policy)
    with bar("Testing", len(seeds) * len(trees)) as advance:
        played = runner.play(trees, seeds, traced=True, labeller=labeller, advance=advance)
        stress = {
            name: stress_test(
                tree, agent.policy, runner, settings, seed, found.reference.outlier_mark
            )
            for name, tree in found.trees.items()
            if agent.interface.has_dynamics and settings.stress_starts
        }
    return replace(found, tests=dict(zip(found.trees, played, strict=True)), stress=stress)
