"""Searching depth after depth for a tree that imitates the agent well enough to match it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from protox_ray.progress import bar, log
from protox_ray.trees.exploration import Exploration, Round
from protox_ray.trees.judge import Scored
from protox_ray.trees.lessons import Lessons
from protox_ray.trees.samples import Samples
from protox_ray.trees.selection import Selection
from protox_ray.trees.workload import Workload


@dataclass(frozen=True)
class Depth:
    """What the searches at one depth found, with returns on the final selection episodes.

    Attributes:
        best: The first tree that matched the agent, or else the one that earns most.
        curve: The best selection return after each round of the search that found it.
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
    """The search as far as it has come. `latest` is the round last finished."""

    latest: Round
    depths: tuple[Depth, ...] = ()

    @property
    def chosen(self) -> Depth:
        """The least depth that matches the agent, or else the one that earns most."""
        matching = (depth for depth in self.depths if depth.matches)
        return next(matching, None) or max(self.depths, key=lambda depth: depth.best.mean)


def imitate(
    exploration: Exploration, selection: Selection, workload: Workload
) -> Iterator[Imitation]:
    """Yield after each round, so that a caller who stops early still has the best so far."""
    settings = exploration.settings
    lessons = Lessons(exploration.first_samples(selection.reference.visited))
    earlier: tuple[Depth, ...] = ()
    for depth in settings.depths:
        for latest, found in _search(exploration, selection, workload, lessons, depth):
            imitation = Imitation(latest, (*earlier, found) if found else earlier)
            yield imitation
        earlier, lessons = imitation.depths, imitation.depths[-1].lessons
        if imitation.chosen.matches:
            return
    if settings.depth is None:
        log.warning(
            "No depth up to %d matches the agent, so the best, %d, is kept.",
            settings.max_depth,
            imitation.chosen.depth,
        )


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
                curve = [r.best.mean for r in rounds]
                found = Depth(depth, best, matches, curve, latest.samples, finalists, lessons)
            found = replace(found, finalists=finalists, lessons=lessons)
            yield latest, found
            if matches:
                return
