"""Searching depth after depth for a tree that imitates the agent well enough to match it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from protox_ray.progress import bar, log
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.search.copying import find_copy, is_copy
from protox_ray.trees.search.exploration import Exploration, Round
from protox_ray.trees.search.lessons import Lessons
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.samplers import SAMPLERS
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.workload import Workload

# A copy of the agent is sought again this many times, with the states in which the last one erred.
COPY_ATTEMPTS = 3


@dataclass(frozen=True)
class Depth:
    """What the searches at one depth found, with returns on the final selection episodes.

    Attributes:
        best: The first tree that matched the agent, or else the one that earns most.
        curve: The best selection return after each round of the search that found it, without the
            hard episodes that were added to its races.
        samples: What that search had learnt from by its end.
        finalists: Each search's tree, best first. Refinement starts from these.
        lessons: What the next search starts from.
    """

    depth: int
    best: Scored
    matches: bool
    curve: list[float]
    samples: Samples
    finalists: list[Scored]
    lessons: Lessons


@dataclass(frozen=True)
class Imitation:
    """The search as far as it has come.

    Attributes:
        latest: The round last finished.
        copied: Whether the agent is itself a small tree, and this is it. There is then nothing
            to simplify or to mend.
    """

    latest: Round
    depths: tuple[Depth, ...] = ()
    copied: bool = False

    @property
    def chosen(self) -> Depth:
        """The agent's copy; or else the least depth that matches; or the one that earns most."""
        if self.copied:
            return self.depths[-1]
        matching = (depth for depth in self.depths if depth.matches)
        return next(matching, None) or max(self.depths, key=lambda depth: depth.best.mean)


def imitate(
    exploration: Exploration, selection: Selection, workload: Workload, samples: Samples
) -> Iterator[Imitation]:
    """Yield after each round, so that a caller who stops early still has the best so far."""
    settings = exploration.settings
    if settings.learner == "sparse":
        with bar("Searching for the agent's own rule", 1):
            copy = _copy(exploration, selection, samples)
        if copy:
            yield copy
            yield _with_shallower(copy, exploration, selection)
            return
    lessons = Lessons(samples)
    earlier: tuple[Depth, ...] = ()
    for depth in settings.depths:
        for latest, found in _search(exploration, selection, workload, lessons, depth):
            imitation = Imitation(latest, (*earlier, found) if found else earlier)
            yield imitation
        earlier, lessons = imitation.depths, imitation.depths[-1].lessons
        # The leanest tree of the next depth is a chain of one-term splits.
        if imitation.chosen.matches or not settings.has_room_for(3 * depth + 4):
            return
    if settings.depth is None:
        log.warning(
            "No depth up to %d matches the agent, so the best, %d, is kept.",
            settings.max_depth,
            imitation.chosen.depth,
        )


def _copy(exploration: Exploration, selection: Selection, samples: Samples) -> Imitation | None:
    """The agent's own rule, if it is a small tree, even where a smaller one would earn as much."""
    settings, actions = exploration.settings, exploration.agent.interface.actions
    rng = generator(exploration.seed, Purpose.FIT)
    for attempt in range(COPY_ATTEMPTS if SAMPLERS[settings.sampler].explores else 1):
        tree = find_copy(samples, actions, exploration.vocabulary, settings.depths[-1], rng)
        if tree is None or not settings.has_room_for(tree.parameters):
            return None
        met = exploration.explore(tree, attempt, (0, 0))
        if is_copy(tree, met) and selection.matches(best := selection.best_of([tree])):
            depth = settings.depth or max(tree.depth, 1)
            return Imitation(
                Round(0, best, best, samples), (_single(depth, best, True, samples),), copied=True
            )
        samples, exploration = samples + met, exploration.checked(met)
    return None


def _with_shallower(copy: Imitation, exploration: Exploration, selection: Selection) -> Imitation:
    """With one tree at each lesser depth, to show what the rest of the rule is worth."""
    samples, depths = copy.chosen.samples, []
    for depth in range(exploration.settings.depths[0], copy.chosen.depth):
        trees = exploration.candidates(samples, depth, (exploration.seed,))
        best = selection.best_of([max(trees, key=partial(fidelity, samples=samples))])
        depths.append(_single(depth, best, selection.matches(best), samples))
    return replace(copy, depths=(*depths, copy.chosen))


def _single(depth: int, best: Scored, matches: bool, samples: Samples) -> Depth:
    return Depth(depth, best, matches, [best.mean], samples, [best], Lessons(samples))


def _search(
    exploration: Exploration, selection: Selection, workload: Workload, lessons: Lessons, depth: int
) -> Iterator[tuple[Round, Depth | None]]:
    """Searches at one depth, until one matches. Each has the lessons of those before it."""
    attempts, found = exploration.settings.attempts or workload.attempts, None
    with bar(f"Searching at depth {depth}", attempts * exploration.round_count) as advance:
        for attempt in range(attempts):
            rounds = []
            search = replace(exploration, hard_seeds=lessons.hard_seeds)
            for latest in search.rounds(lessons.samples, depth, attempt):
                rounds.append(latest)
                advance(1)
                yield latest, found
            winners = sorted(
                (r.winner for r in reversed(rounds) if r.winner), key=lambda w: -w.mean
            )
            best = selection.best_of([winner.tree for winner in winners[: workload.finalists]])
            finalists = sorted([*(found.finalists if found else []), best], key=lambda f: -f.mean)
            matches = selection.matches(best)
            if not matches and (failing := replace(selection, stress_seeds=()).rare_failures(best)):
                lessons = lessons.after(best.tree, failing, exploration)
            if found is None or matches or finalists[0] is best:
                usual = [s not in search.hard_seeds for s in search.race_seeds(depth, attempt)]
                curve = [float(r.best.returns[usual].mean()) for r in rounds]
                found = Depth(depth, best, matches, curve, latest.samples, finalists, lessons)
            found = replace(found, finalists=finalists, lessons=lessons)
            yield latest, found
            if matches:
                return
