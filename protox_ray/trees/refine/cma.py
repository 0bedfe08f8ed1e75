"""Improving a fitted tree directly on return, with CMA-ES. The paper stops at imitation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import DataSplit, Purpose, generator
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.refine.driver import Refinement
from protox_ray.trees.refine.fidelity_constraint import FidelityConstraint
from protox_ray.trees.search.workload import Workload

FULL_COVARIANCE_LIMIT = 150
STEP_SIZES = (0.1, 0.3)
TRAINING_EPISODES = 4000
GENERATIONS_PER_CHECK = 10
# Candidates play fewer episodes, down to one, where the steps wouldn't last this many generations.
LEAST_GENERATIONS = 40


def cma_es(
    origins: Sequence[Tree], learner: Learner, workload: Workload, refinement: Refinement
) -> Iterator[Tree]:
    """A few runs from the `origins` compete for half the steps left, and the best has the rest."""
    selection, steps = refinement.selection, refinement.steps - refinement.spent
    reference, evaluator = selection.reference, selection.evaluator
    length = np.mean([episode.steps for episode in reference.test])
    affordable = int(steps / (LEAST_GENERATIONS * workload.population * length))
    if refinement.spent and not affordable:  # too few episodes to better what others have found
        return
    states = reference.visited.states
    if (best := refinement.best.tree) is not origins[0]:  # another optimiser has done better
        origins, states = [best], selection.own_states(best)
        learner = replace(learner, irrelevant=())  # it may read what the agent doesn't
    # Every origin starts with the small step before any starts again with the large one.
    starts = cycle((origin, size) for size in STEP_SIZES for origin in origins)
    runs = [
        evolve(
            Genome.of(tree, made_finite(states), learner.free_weights(tree)),
            evaluator,
            selection.evaluator.interface.episode_seeds(
                selection.seed, DataSplit.TRAIN, TRAINING_EPISODES
            ),
            step_size=size,
            population=workload.population,
            episodes=min(max(affordable, 1), workload.generation_episodes),
            rng=generator(selection.seed, Purpose.REFINEMENT, index),
            constraint=refinement.constraint,
        )
        for index, (tree, size) in enumerate(islice(starts, workload.starts))
    ]
    leader = runs[0]
    for run in runs:
        for tree in _due_for_check(run, evaluator, steps / 2 / len(runs)):
            yield tree
            leader = run if refinement.best.tree is tree else leader
    yield from _due_for_check(leader, evaluator, steps / 2)


def _due_for_check(run: Iterator[Tree], evaluator: Runner, steps: float) -> Iterator[Tree]:
    """A run's tree every few generations, and when its steps run out."""
    stop = evaluator.steps + steps
    for generation, tree in enumerate(run, 1):
        if generation % GENERATIONS_PER_CHECK == 0 or evaluator.steps >= stop:
            yield tree
            if evaluator.steps >= stop:
                return


@dataclass(frozen=True)
class Genome:
    """A tree's splits and leaves as one vector whose entries share a scale.

    Each split is a unit vector over standardised features and a bias. The tree's shape stays as
    it is, and its kind of leaf says what of the leaves may change.

    Attributes:
        splits: Those that evolve.
        free: For each of them, which of its weights do, and then its bias. The rest are zero.
    """

    tree: Tree
    centre: np.ndarray
    spread: np.ndarray
    splits: np.ndarray
    free: np.ndarray

    @classmethod
    def of(cls, tree: Tree, states: np.ndarray, free: np.ndarray) -> "Genome":
        """A split none of whose weights are `free` (splits, features) stays as it is."""
        centre, spread = states.mean(axis=0, dtype=float), states.std(axis=0, dtype=float)
        evolving = free.any(axis=1)
        free = np.column_stack([free, evolving])[evolving]
        return cls(tree, centre, np.where(spread > 0, spread, 1.0), tree.splits[evolving], free)

    def encode(self) -> np.ndarray:
        tree = self.tree
        weights = tree.weights[self.splits]
        planes = np.column_stack(
            [weights * self.spread, weights @ self.centre - tree.thresholds[self.splits]]
        )
        planes /= np.linalg.norm(planes, axis=1, keepdims=True)
        return np.concatenate([planes[self.free], tree.kind.genes(tree.values[tree.leaves])])

    def decode(self, vector: np.ndarray) -> Tree:
        tree, splits, size = self.tree.copy(), self.splits, self.free.sum()
        planes = np.zeros(self.free.shape)
        planes[self.free] = vector[:size]
        tree.weights[splits] = planes[:, :-1] / self.spread
        tree.thresholds[splits] = tree.weights[splits] @ self.centre - planes[:, -1]
        tree.values[tree.leaves] = tree.kind.from_genes(vector[size:], tree.values[tree.leaves])
        return tree


def evolve(
    genome: Genome,
    evaluator: Runner,
    seeds: Sequence[int],
    *,
    step_size: float,
    population: int,
    episodes: int,
    rng: np.random.Generator,
    constraint: FidelityConstraint | None = None,
) -> Iterator[Tree]:
    """Yield the tree at the centre of the search after each generation, until it converges.

    All candidates of a generation play the same `episodes`, drawn from `seeds`. Those that the
    `constraint` doesn't allow play none, and rank last, by how far they miss it.
    """
    from cmaes import CMA, SepCMA

    start = genome.encode()
    if len(start) < 2:
        return
    strategy = CMA if len(start) <= FULL_COVARIANCE_LIMIT else SepCMA
    optimiser = strategy(
        start, step_size, seed=int(rng.integers(2**31)), population_size=population
    )
    while not optimiser.should_stop():
        vectors = [optimiser.ask() for _ in range(population)]
        drawn = rng.choice(seeds, episodes, replace=False).tolist()
        trees = [genome.decode(vector) for vector in vectors]
        losses = np.array([constraint.shortfall(tree) if constraint else 0.0 for tree in trees])
        if allowed := np.flatnonzero(losses == 0).tolist():
            returns = evaluator.returns([trees[index] for index in allowed], drawn).mean(axis=1)
            losses += abs(returns).max() + 1
            losses[allowed] = -returns
        optimiser.tell(list(zip(vectors, losses, strict=True)))
        centre = optimiser.mean
        yield genome.decode(
            constraint.projected(centre, genome.decode, start) if constraint else centre
        )
