"""The search for a size in an environment, where a tree's score is its return."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from protox_ray.intervals import lead_ci95
from protox_ray.progress import bar, log
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.copying import is_copy
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.model.simplify import fidelity
from protox_ray.trees.search.dagger import Dagger, Round
from protox_ray.trees.search.irrelevant_features import rechecked
from protox_ray.trees.search.mending import HardCases
from protox_ray.trees.search.race import HALVING, Scored, race
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.sizes import SizeSearch, SizeTrial, simplest_first
from protox_ray.trees.search.spending import finalists, with_the_steps_left
from protox_ray.trees.search.workload import Workload

# A copy of the agent is sought again this many times, with the states in which the last one erred.
COPY_ATTEMPTS = 3
# An attempt that is far behind the agent gives way to the next size after so many idle rounds.
STALLED_ROUNDS = 3


def imitate(dagger: Dagger, selection: Selection, workload: Workload) -> Iterator[SizeSearch]:
    """Yield after each round, so that a caller who stops early still has the best so far."""
    # A walker's linear trees can all fall alike until one is large enough, so each size is tried.
    tries_all = dagger.learner.effort == "fixed" or dagger.learner.incremental
    least_gain = None if tries_all else selection.reference.epsilon
    search, cases = SizeSearch(dagger.learner, least_gain=least_gain), HardCases(dagger.first)

    def attempts(search: SizeSearch, size: int) -> Iterator[SizeSearch]:
        nonlocal dagger, cases
        if search.learner is not dagger.learner:
            dagger = dagger.teaching(search.learner)
            search, cases = replace(search, learner=dagger.learner), HardCases(dagger.first)
        learner = dagger.learner
        count = learner.attempts(size, dagger.settings.attempts or workload.attempts)
        may_give_up = learner.effort == "adaptive" and learner.races and size < learner.sizes[-1]
        with bar(f"Searching ({learner.unit}: {size:,})", count * learner.rounds(size)) as advance:
            for attempt in (Attempt(dagger.seed, size, number) for number in range(count)):
                rounds: list[Round] = []
                for last in dagger.rounds(cases.samples, attempt, cases.seeds):
                    # Each round has its own copy of the samples, and only the last is needed.
                    rounds = [replace(each, samples=last.samples) for each in (*rounds, last)]
                    advance(1)
                    yield replace(
                        search, unfinished=SizeTrial(size, last.best, False, last.samples)
                    )
                    if may_give_up and _has_stalled(rounds, selection):
                        break
                trial = _judged(attempt, rounds, dagger, selection, workload)
                yield (search := search.with_trial(trial))
                if learner.keeps_samples:
                    cases = HardCases(trial.samples)
                if trial.matches or (may_give_up and _is_far_behind(trial.best, selection)):
                    break
                usual = replace(selection, stress_seeds=())
                if learner.races and (failing := usual.rare_failures(trial.best)):
                    cases = cases.after(trial.best.tree, failing, dagger)

    if copy := _copy(dagger, selection):
        yield search.with_trial(copy)
        for trial in (*_smaller_than(copy, dagger, selection), copy):
            search = search.with_trial(trial)
        yield search
        return
    if workload.measures_costs:
        dagger.measure_costs(selection.reference.length)
        cases = HardCases(dagger.first)
    for search in simplest_first(search, attempts, selection.reference.epsilon):  # noqa: B020
        yield search
    if search.learner.effort == "frugal" and not (search.chosen.matches or dagger.settings.refine):
        if search.learner is not dagger.learner:
            dagger = dagger.teaching(search.learner)
            cases = HardCases(dagger.first)
        samples = cases.samples if dagger.learner.keeps_samples else search.chosen.samples
        for search in with_the_steps_left(search, samples, dagger, selection):  # noqa: B020
            yield search
    if not search.chosen.matches and len(search.trials) > 1:
        log.info("No size matches the agent, so the best is kept.")


def _has_stalled(rounds: list[Round], selection: Selection) -> bool:
    best = rounds[-1].best
    is_old = len(rounds) > STALLED_ROUNDS and rounds[-1 - STALLED_ROUNDS].best.mean >= best.mean
    return is_old and _is_far_behind(best, selection)


def _is_far_behind(scored: Scored, selection: Selection) -> bool:
    """Whether it surely falls short of the agent, on whichever episodes it played."""
    agent, epsilon = selection.reference.final_returns, selection.reference.epsilon
    reach = lead_ci95(scored.returns, agent, paired=False) or 0.0
    return scored.mean + reach < agent.mean() - epsilon


def _judged(
    attempt: Attempt, rounds: list[Round], dagger: Dagger, selection: Selection, workload: Workload
) -> SizeTrial:
    """The best of the rounds' winners, on the final selection episodes."""
    latest_first = (each.winner for each in reversed(rounds) if each.winner)  # they win a tie
    field = [winner.tree for winner in sorted(latest_first, key=lambda winner: -winner.mean)]
    if not dagger.learner.races:  # each has played a few episodes of its own
        field = field[: finalists(dagger.learner)]
        winner = race(field, dagger.evaluator, dagger.race_seeds, eliminations=HALVING)
        assert winner is not None
        best = selection.screened(winner.tree)
        if attempt.size == dagger.learner.sizes[-1] and dagger.learner.effort != "frugal":
            best = selection.completed(best)  # though it falls short, it may be the one to keep
    else:
        best = selection.best_of(field[: workload.finalists])
    curve = tuple(each.score for each in rounds)
    return SizeTrial(
        attempt.size, best, selection.matches(best), rounds[-1].samples, curve, attempt
    )


def _copy(dagger: Dagger, selection: Selection) -> SizeTrial | None:
    """The agent's own rule, if it is a small tree, even where a smaller one would earn as much."""
    learner, samples, rng = dagger.learner, dagger.first, generator(dagger.seed, Purpose.FIT)
    for index in range(COPY_ATTEMPTS if dagger.sampler.explores else 1):
        if (tree := learner.copy(samples, rng)) is None:
            return None
        met = dagger.explore(tree, Attempt(dagger.seed, 0, round=index))
        if is_copy(tree, met) and selection.matches(best := selection.best_of([tree])):
            depth = dagger.settings.depth or max(tree.depth, 1)
            return SizeTrial(depth, best, True, samples, (best.mean,), is_final=True)
        samples, learner = samples + met, rechecked(learner, dagger.agent, met, dagger.seed)
    return None


def _smaller_than(copy: SizeTrial, dagger: Dagger, selection: Selection) -> Iterator[SizeTrial]:
    """One tree of each lesser size, to show what the rest of the rule is worth."""
    for size in (size for size in dagger.learner.sizes if size < copy.size):
        trees = dagger.learner.fit(copy.samples, Attempt(dagger.seed, size), dagger.workers)
        best = selection.best_of([max(trees, key=partial(fidelity, samples=copy.samples))])
        yield SizeTrial(size, best, selection.matches(best), copy.samples, (best.mean,))
