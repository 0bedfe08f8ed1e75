"""Improving a fitted tree directly on return, with CMA-ES. The paper stops at imitation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from protox_ray.progress import bar
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.judge import Judge, Scored
from protox_ray.trees.selection import Selection
from protox_ray.trees.tree import Tree
from protox_ray.trees.workload import Workload

FULL_COVARIANCE_LIMIT = 150
STEP_SIZES = (0.1, 0.3)
TRAINING_EPISODES = 4000
GENERATIONS_PER_CHECK = 10


def refine(
    origins: Sequence[Scored], selection: Selection, workload: Workload, steps: int
) -> Iterator[Scored]:
    """Yield each tree that beats all before it, starting from `origins`, the best first.

    A few runs of CMA-ES compete for half the steps, and the best goes on with the rest.
    """
    # Every origin starts with the small step before any starts again with the large one.
    starts = cycle((origin, size) for size in STEP_SIZES for origin in origins)
    runs = [
        _checked_trees(origin, size, index, selection, workload)
        for index, (origin, size) in enumerate(islice(starts, workload.starts))
    ]
    best, leader, judge = origins[0], runs[0], selection.judge
    with bar("Refining", steps) as advance:
        for run, share in [*((run, 0.5 / len(runs)) for run in runs), (None, 0.5)]:
            run = run or leader
            counted, stop = judge.steps, judge.steps + share * steps
            for candidate in run:
                if candidate.mean > best.mean:
                    best, leader = candidate, run
                    yield best
                advance(judge.steps - counted)
                if (counted := judge.steps) >= stop:
                    break


def _checked_trees(
    origin: Scored, step_size: float, index: int, selection: Selection, workload: Workload
) -> Iterator[Scored]:
    """One run, whose tree plays the selection episodes every few generations."""
    generations = evolve(
        Genome.of(origin.tree, selection.reference.visited.states),
        selection.judge,
        episode_seeds(selection.seed, Split.TRAIN, TRAINING_EPISODES),
        step_size=step_size,
        population=workload.population,
        episodes=workload.generation_episodes,
        rng=generator(selection.seed, Purpose.REFINEMENT, index),
    )
    for tree in islice(generations, GENERATIONS_PER_CHECK - 1, None, GENERATIONS_PER_CHECK):
        yield selection.best_of([tree])


@dataclass(frozen=True)
class Genome:
    """A tree's splits and leaves as one vector whose entries share a scale.

    Each split is a unit vector over standardised features and a bias. The tree's shape stays as
    it is, and its kind of leaf says what of the leaves may change.
    """

    tree: Tree
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, tree: Tree, states: np.ndarray) -> "Genome":
        spread = states.std(axis=0, dtype=float)
        return cls(tree, states.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1.0))

    def encode(self) -> np.ndarray:
        tree = self.tree
        weights = tree.weights[tree.splits]
        planes = np.column_stack(
            [weights * self.spread, weights @ self.centre - tree.thresholds[tree.splits]]
        )
        planes /= np.linalg.norm(planes, axis=1, keepdims=True)
        return np.concatenate([planes.ravel(), tree.kind.genes(tree.values[tree.leaves])])

    def decode(self, vector: np.ndarray) -> Tree:
        tree, splits = self.tree.copy(), self.tree.splits
        size = len(splits) * (len(self.centre) + 1)
        planes = vector[:size].reshape(len(splits), len(self.centre) + 1)
        tree.weights[splits] = planes[:, :-1] / self.spread
        tree.thresholds[splits] = tree.weights[splits] @ self.centre - planes[:, -1]
        tree.values[tree.leaves] = tree.kind.from_genes(vector[size:], tree.values[tree.leaves])
        return tree


def evolve(
    genome: Genome,
    judge: Judge,
    seeds: Sequence[int],
    *,
    step_size: float,
    population: int,
    episodes: int,
    rng: np.random.Generator,
) -> Iterator[Tree]:
    """Yield the tree at the centre of the search after each generation, until it converges.

    All candidates of a generation play the same `episodes`, drawn from `seeds`.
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
        returns = judge.returns([genome.decode(vector) for vector in vectors], drawn).mean(axis=1)
        optimiser.tell(list(zip(vectors, -returns, strict=True)))
        yield genome.decode(optimiser.mean)
