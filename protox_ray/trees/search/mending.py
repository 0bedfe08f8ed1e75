"""Searching again for a tree that is good on average, but fails from a few starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.progress import bar
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.race import Scored
from protox_ray.trees.search.samplers import labeller_for
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.sizes import SizeTrial, last_of

# Attempts at mending are numbered from here, apart from those at imitation.
MENDING_ATTEMPTS_START = 10_000
# What is rarer than this is lost among the samples, since a split looks at only some of them.
RARE = 0.02
# Each kind of mistake is repeated until it makes up this share of the samples.
EMPHASIS = 0.03
REPLAYED = 20
# Of the states of a failing episode, those are kept in which the tree errs most.
WORST_SHARE = 0.25


@dataclass(frozen=True)
class HardCases:
    """What an attempt starts from.

    Attributes:
        samples: With the states that earlier trees got wrong at great cost, many times over.
        seeds: The episodes in which those trees failed.
    """

    samples: Samples
    seeds: tuple[int, ...] = ()

    def after(self, tree: Tree, failing: list[int], dagger: Dagger) -> "HardCases":
        """With the mistakes of a tree whose `failing` episodes are listed, worst first."""
        rng = generator(dagger.seed, Purpose.MENDING, len(self.samples))
        mistakes = [_missed_rare_actions(tree, self.samples)]
        if failing := failing[:REPLAYED]:
            mistakes.append(_costly_mistakes(tree, failing, dagger, rng))
        count = max(1, round(EMPHASIS * len(self.samples)))
        repeated = [rows[rng.integers(len(rows), size=count)] for rows in mistakes if len(rows)]
        seeds = tuple(dict.fromkeys([*self.seeds, *failing]))
        return HardCases(Samples.joined([self.samples, *repeated]), seeds)


def simplified(scored: Scored, samples: Samples, dagger: Dagger, selection: Selection) -> Scored:
    """The tree pruned and rounded, as boldly as lets it play as well."""
    smaller = dagger.learner.pruned(scored.tree, samples, generator(dagger.seed, Purpose.FIT))
    return selection.simplest(scored, smaller)


def mend(
    best: Scored, trial: SizeTrial, dagger: Dagger, selection: Selection, attempts: int
) -> Iterator[Scored]:
    """Yield each simplified tree that fails less often than all before it, and is as good."""
    if not (failing := selection.rare_failures(best)):
        return
    cases = HardCases(trial.samples).after(best.tree, failing, dagger)
    rounds = dagger.settings.rounds // 3 + 1  # the samples already hold what exploring finds
    with bar(f"Mending {len(failing):,} rare failure(s)", attempts) as advance:
        for number in range(attempts):
            attempt = Attempt(dagger.seed, trial.size, MENDING_ATTEMPTS_START + number)
            last = last_of(dagger.rounds(cases.samples, attempt, cases.seeds, rounds))
            strict = replace(selection, seeds=[*selection.seeds, *cases.seeds])
            found = simplified(strict.best_of([last.best.tree]), last.samples, dagger, strict)
            found = Scored(found.tree, found.returns[: len(selection.seeds)])
            still = selection.failures(found, give_up_past=len(failing))
            if len(still) < len(failing) and selection.is_as_good(found, best):
                best, failing = found, still
                yield best
            if not selection.are_too_many(failing):
                return
            cases = cases.after(found.tree, still, dagger)
            advance(1)


def _missed_rare_actions(tree: Tree, samples: Samples) -> Samples:
    """The states of each rare action that the tree gets wrong more often than not.

    Failing episodes alone may hold too few of them for a split to be found.
    """
    actions = tree.kind.actions
    if not actions.discrete:
        return samples[:0]
    taken = actions.targets(samples.actions)
    followed = taken & actions.targets(tree.act(samples.states, samples.masks))
    missed = (taken.mean(axis=0) < RARE) & (2 * followed.sum(axis=0) < taken.sum(axis=0))
    return samples[np.flatnonzero(taken[:, missed].any(axis=1))]


def _costly_mistakes(
    tree: Tree, failing: list[int], dagger: Dagger, rng: np.random.Generator
) -> Samples:
    met = dagger.evaluator.visits(tree, failing, labeller_for(dagger.agent.policy))
    samples = dagger.label(met, dagger.settings.samples, rng)
    gaps = tree.kind.actions.gaps(tree.act(samples.states, samples.masks), samples.actions)
    return samples[(gaps > 0) & (gaps >= np.quantile(gaps, 1 - WORST_SHARE))]
