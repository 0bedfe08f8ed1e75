"""Spending the steps that a limit leaves, once no size has matched the agent."""

from collections.abc import Iterator
from dataclasses import replace

from protox_ray.progress import bar
from protox_ray.trees.learn.learner import Learner
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.simplify import TOLERANCES, simplify
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import HALVING, Scored, episodes_in_race, race
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.sizes import SizeSearch, SizeTrial

# Under a tight limit, the trees of this many rounds race at the end of an attempt.
FINALISTS = 6
# The steps that are left are shared among this many rounds.
LAST_ROUNDS = 16
# The finalists' episodes may be this much longer than those played so far.
LENGTH_MARGIN = 1.1


def finalists(learner: Learner) -> int:
    """How many trees race at the end of an attempt whose rounds had no races."""
    return learner.settings.candidates if learner.incremental else FINALISTS


def with_the_steps_left(
    search: SizeSearch, samples: Samples, dagger: Dagger, selection: Selection
) -> Iterator[SizeSearch]:
    """Go on with the best attempt, until the steps just last for a race of the best rounds' trees.

    Those are rounded before they race, since nothing is left for playing them afterwards.
    """
    earlier, budget = search.chosen, dagger.evaluator.budget
    assert budget.limit is not None
    assert earlier.attempt is not None
    limit, start = budget.limit - dagger.evaluator.interface.horizon, budget.spent
    raced = LENGTH_MARGIN * episodes_in_race(FINALISTS, len(selection.seeds), HALVING)
    spare = int(limit - start - raced * selection.reference.length)
    if spare <= 0:
        return
    steps, played = max(1, spare // LAST_ROUNDS), list[Scored]()
    with bar("Spending the steps that are left", spare) as advance:
        for last in dagger.unraced(samples, earlier.attempt, steps):
            assert last.winner is not None
            played.insert(0, last.winner)  # on a tie, the later one wins
            advance(steps)
            yield replace(
                search, unfinished=SizeTrial(earlier.size, last.best, False, last.samples)
            )
            length = (budget.spent - start) / sum(len(each.returns) for each in played)
            if limit - budget.spent < steps / 2 + raced * max(length, selection.reference.length):
                break
        ranked = sorted([*played, earlier.best], key=lambda each: -each.mean)
        field, met = [each.tree for each in ranked[:FINALISTS]], last.samples
        if not dagger.learner.simplifies:
            field = [simplify(tree, met.states, TOLERANCES[2], met.masks) for tree in field]
        best = race(field, dagger.evaluator, selection.seeds, eliminations=HALVING)
    assert best is not None
    curve = (*earlier.curve, *(each.mean for each in reversed(played)))
    final = SizeTrial(earlier.size, best, selection.matches(best), met, curve, is_final=True)
    yield replace(search, trials=tuple(final if t is earlier else t for t in search.trials))
