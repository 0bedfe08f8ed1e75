"""A linear tree from demonstrations alone. Its size is chosen on fidelity."""

from functools import partial

from protox_ray.envs.actions import Quantities
from protox_ray.progress import Advance, ignore
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.linear.learner import Learner, Shape
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.learn.vocabulary import Vocabulary
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.ladder import Ladder
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# The fidelity that may be given up for a smaller tree.
SLACK = 0.005
# No larger size is tried after this many that gained nothing.
PATIENCE = 2
ATTEMPTS, FITS = 2, 3


def fit_by_size(
    train: Samples,
    select: Samples,
    actions: Quantities,
    vocabulary: Vocabulary,
    settings: TreeSettings,
    seed: int,
    workers: Map = map,
    advance: Advance = ignore,
) -> tuple[Tree, list[Tree]]:
    """The best tree within `max_parameters`, or else the smallest nearly as faithful as any.

    Returns:
        That tree, and the best of each size that was tried.
    """
    ladder = Ladder(len(vocabulary.columns), len(actions), settings)
    score = partial(fidelity, samples=select)
    fit = partial(_fit, train, actions, vocabulary, seed)
    trees: dict[int, Tree] = {}

    def add(size: int) -> None:
        shapes = ladder.shapes(size, settings.attempts or ATTEMPTS)
        trees[size] = max(workers(fit, list(enumerate(shapes))), key=score)

    def faithful() -> dict[int, bool]:
        scores = {size: score(tree) for size, tree in trees.items()}
        return {size: scores[size] >= max(scores.values()) - SLACK for size in scores}

    for size in ladder.rising:
        add(size)
        advance(1 / len(ladder.rising))
        if any([*faithful().values()][:-PATIENCE]) or score(trees[size]) > 1 - SLACK:
            break
    if settings.max_parameters is not None:
        return max(trees.values(), key=score), list(trees.values())
    while smaller := ladder.next(faithful()):
        add(smaller)
    return trees[min(size for size, good in faithful().items() if good)], list(trees.values())


def _fit(
    train: Samples, actions: Quantities, vocabulary: Vocabulary, seed: int, task: tuple[int, Shape]
) -> Tree:
    attempt, shape = task
    rng = generator(seed, Purpose.FIT, shape.parameters, attempt)
    learner = Learner(train, actions, vocabulary, shape, rng)
    return [learner.fit(train) for _ in range(FITS)][-1]
