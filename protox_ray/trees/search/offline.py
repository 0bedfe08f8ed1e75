"""A tree from demonstrations alone. With nothing to play in, a tree's score is its fidelity."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from protox_ray.errors import ProtoxError
from protox_ray.progress import bar
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.copying import is_copy
from protox_ray.trees.learn.learner import Attempt, Learner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import fidelity, simplest_faithful
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.irrelevant_features import without_still
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.sizes import SizeSearch, SizeTrial, last_of, simplest_first
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import Map

# The fidelity that may be given up for a simpler tree of the same size.
SIMPLIFY_SLACK = 0.002
# All the settings that mean something without an environment.
OFFLINE_SETTINGS = {
    *("learner", "leaves", "depth", "max_depth", "max_parameters", "max_leaves", "max_terms"),
    *("ignore", "history", "same_actions", "samples", "candidates", "attempts", "require", "error"),
    "object_lists",
}


def check_offline(settings: TreeSettings) -> None:
    """Refuse the settings that only play could obey. To turn one off asks for nothing."""
    asked = {name for name in settings.given - OFFLINE_SETTINGS if getattr(settings, name)}
    if asked := asked | (settings.given & {"epsilon", "min_fidelity"}):
        raise ProtoxError(f"The setting {min(asked)!r} needs --env and --agent, not --data.")


def fit_offline(
    learner: Learner,
    train: Samples,
    select: Samples,
    seed: int,
    workers: Map = map,
) -> tuple[Tree, SizeSearch]:
    """The smallest tree that is nearly as faithful on `select` as any, and the sizes tried."""
    settings, rng = learner.settings, generator(seed, Purpose.FIT)
    if "samples" in settings.given:
        train = train.draw(settings.samples, generator(seed, Purpose.SAMPLES))
    learner = _without_play(without_still(learner, train))
    search = SizeSearch(learner, learner.slack)

    def trial(size: int, tree: Tree) -> SizeTrial:
        score = fidelity(tree, select)
        return SizeTrial(size, Scored(tree, np.array([score])), score > 1 - learner.slack, train)

    def attempts(search: SizeSearch, size: int) -> Iterator[SizeSearch]:
        learner = search.learner
        count = learner.attempts(size, learner.settings.attempts or 1)
        # The workers share out the attempts, or else the candidates of the only one.
        outer, inner = (workers, map) if count > 1 else (map, workers)
        each = [Attempt(seed, size, number) for number in range(count)]
        with bar(f"Fitting ({learner.unit}: {size:,})", count) as advance:
            for tree in outer(partial(_attempted, learner, train, select, inner), each):
                advance(1)
                yield (search := search.with_trial(trial(size, tree)))

    if (copy := learner.copy(train, rng)) and is_copy(copy, select):
        return copy, search.with_trial(trial(settings.depth or max(copy.depth, 1), copy))
    search = last_of(simplest_first(search, attempts))
    learner, best = search.learner, search.chosen.best
    if learner.simplifies:
        return best.tree, search
    smaller = learner.pruned(best.tree, train, rng)
    faithful = (tree for tree in smaller if fidelity(tree, select) >= best.mean - SIMPLIFY_SLACK)
    return simplest_faithful(next(faithful, best.tree), train, select, SIMPLIFY_SLACK), search


def _without_play(learner: Learner) -> Learner:
    settings = learner.settings.with_defaults(learner.offline_defaults).replace(rounds=0)
    fallback = learner.fallback and _without_play(learner.fallback)
    return replace(learner, settings=settings, fallback=fallback)


def _attempted(
    learner: Learner, train: Samples, select: Samples, workers: Map, attempt: Attempt
) -> Tree:
    rounds = range(learner.rounds(attempt.size))
    trees = [tree for _ in rounds for tree in learner.fit(train, attempt, workers)]
    best = max(trees, key=partial(fidelity, samples=select))
    best = learner.improved(best, train, attempt.rng, passes=2) or best
    return learner.within_limit(best, train, attempt.rng)
