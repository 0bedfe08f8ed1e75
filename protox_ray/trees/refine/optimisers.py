"""Which optimisers refine which trees. Read `refine` first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.aims import Aim, Steadying
from protox_ray.trees.refine.cma import cma_es
from protox_ray.trees.refine.coordinates import Coordinates
from protox_ray.trees.refine.driver import Optimiser, Refined, Refinement
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.policy_gradient import policy_gradient
from protox_ray.trees.refine.random_search import random_search
from protox_ray.trees.refine.reshaping import reshape
from protox_ray.trees.refine.stumps import best_stump
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.workload import Workload

# Random search slows with each parameter, so the gradient has half the steps at this many, and
# more above. A compiled task's steps are so cheap that random search has them all.
EVEN_SIZE = 100
# A method that would have fewer episodes than this leaves them to the other.
LEAST_EPISODES = 300
# With discrete actions, reshaping has this share of the steps, but no fewer than this many.
RESHAPING_SHARE, LEAST_RESHAPING = 1 / 3, 60_000
# CMA-ES learns once from an episode, so it has none where they would last for fewer than this.
LEAST_CMA_EPISODES = 2000
# Of a method's steps, those for learning. The rest are for its checks.
LEARNING_SHARE = 0.85
# Of the steps that a limit leaves, those on which a refinement counts. It runs a little over.
PLANNED_SHARE = 0.8


def refine(
    best: Scored,
    finalists: Sequence[Scored],
    dagger: Dagger,
    selection: Selection,
    workload: Workload,
) -> Iterator[Refined]:
    """Improve the `best` imitating tree, which came from the first of a search's `finalists`."""
    steps = dagger.settings.refine_steps or workload.refine_steps
    evaluator = selection.evaluator
    if isinstance(evaluator, JournalledRunner) and (limit := evaluator.budget.limit) is not None:
        steps = min(steps, max(1, int(PLANNED_SHARE * (limit - evaluator.steps))))
    constraint_for = partial(
        FidelityConstraint.of, dagger.agent.policy, selection.reference.visited
    )
    if best.tree.kind.reads_state:
        constraint = constraint_for(best.tree, dagger.settings.min_fidelity)
        yield from _refine_controllers(best, dagger.agent, selection, constraint, steps)
        return
    # The search starts from trees that still have all their terms.
    constraint = constraint_for(finalists[0].tree, dagger.settings.min_fidelity)
    origins = [origin.tree for origin in finalists if constraint.allows(origin.tree)]
    refinement = Refinement(finalists[0], selection, constraint, steps)
    optimisers: list[Optimiser] = [partial(best_stump, dagger)]
    if isinstance(evaluator, JournalledRunner) and best.tree.kind.actions.discrete:
        few = steps < LEAST_CMA_EPISODES * selection.reference.length
        share = 1 if few else min(max(RESHAPING_SHARE, LEAST_RESHAPING / steps), 1)
        optimisers.append(partial(reshape, dagger, share * steps))
    yield from refinement.run([*optimisers, partial(cma_es, origins, dagger.learner, workload)])
    shorter = filter(constraint.allows, _with_usual_terms(refinement.best.tree, dagger, selection))
    simplest = selection.simplest(refinement.best, list(shorter), constraint.allows)
    yield Refined(simplest.tree, refinement.path)


def _with_usual_terms(tree: Tree, dagger: Dagger, selection: Selection) -> Iterator[Tree]:
    """If its splits have outgrown their learner's limit, the nearest tree whose splits haven't."""
    allowed = (learner := replace(dagger.learner, irrelevant=())).allowed
    if (allowed.terms(tree.weights[tree.splits]) > (allowed.max_terms or np.inf)).any():
        met = selection.states_met_by(tree)
        own = Samples(met.states, tree.act(met.states, met.masks), met.masks)
        yield learner.improved(tree, own, generator(dagger.seed, Purpose.FIT)) or tree


def _refine_controllers(
    origin: Scored, agent: Agent, selection: Selection, constraint: FidelityConstraint, steps: int
) -> Iterator[Refined]:
    """First by the gradient, which is quick, and then by random search, which sees the return."""
    evaluator, length, share = selection.evaluator, selection.reference.length, 0.0
    if isinstance(evaluator, JournalledRunner):
        share = gradient_share(origin.tree.parameters, steps / length)
    states = np.vstack([selection.own_states(origin.tree), constraint.samples.states[::10]])
    spreads = constraint.samples.actions.std(axis=0, dtype=float)
    coordinates = Coordinates.of(origin.tree, made_finite(states).astype(float), spreads)

    def by_gradient(refinement: Refinement) -> Iterator[Tree | None]:
        if share:
            aim = Steadying.of(agent, constraint.samples, origin, selection) or Aim()
            learning = share * LEARNING_SHARE * steps
            yield from policy_gradient(coordinates, learning, refinement, aim)

    def by_search(refinement: Refinement) -> Iterator[Tree | None]:
        if (left := steps - refinement.spent) >= min(steps, LEAST_EPISODES * length) / 2:
            yield from random_search(coordinates, LEARNING_SHARE * left, refinement)

    return Refinement(origin, selection, constraint, steps).run([by_gradient, by_search])


def gradient_share(parameters: int, episodes: float) -> float:
    """Of refinement's steps, which would last for this many episodes."""
    share = parameters / (parameters + EVEN_SIZE)
    return share if min(share, 1 - share) * episodes >= LEAST_EPISODES else round(share)
