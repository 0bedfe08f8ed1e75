"""Searching again for a tree that is good on average, but fails from a few starts."""

from collections.abc import Iterator
from dataclasses import replace

from protox_ray.progress import bar
from protox_ray.trees.search.exploration import Exploration
from protox_ray.trees.search.imitation import Imitation
from protox_ray.trees.search.lessons import Lessons
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.workload import Workload

# Searches for mending are numbered from here, apart from the attempts at imitation.
MENDING_ATTEMPTS_START = 10_000


def mend(
    best: Scored,
    imitation: Imitation,
    exploration: Exploration,
    selection: Selection,
    workload: Workload,
) -> Iterator[Scored]:
    """Yield each simplified tree that fails less often than all before it, and is as good."""
    failing = selection.rare_failures(best)
    if not failing:
        return
    lessons, depth = Lessons(imitation.chosen.samples), imitation.chosen.depth
    lessons = lessons.after(best.tree, failing, exploration)
    fewer_rounds = exploration.settings.replace(rounds=exploration.settings.rounds // 3)
    with bar(f"Mending {len(failing):,} rare failure(s)", workload.mendings) as advance:
        for attempt in range(MENDING_ATTEMPTS_START, MENDING_ATTEMPTS_START + workload.mendings):
            search = replace(exploration, settings=fewer_rounds, hard_seeds=lessons.hard_seeds)
            *_, last = search.rounds(lessons.samples, depth, attempt)
            strict = replace(selection, seeds=[*selection.seeds, *lessons.hard_seeds])
            smaller = search.smaller_than(last.best.tree, last.samples)
            found = strict.simplest(strict.best_of([last.best.tree]), smaller)
            found = Scored(found.tree, found.returns[: len(selection.seeds)])
            still = selection.failures(found, give_up_past=len(failing))
            if len(still) < len(failing) and selection.is_as_good(found, best):
                best, failing = found, still
                yield best
            if not selection.are_too_many(failing):
                return
            lessons = lessons.after(found.tree, still, exploration)
            advance(1)
