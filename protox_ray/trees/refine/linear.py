"""Refining a linear tree: first by its gradient, which is quick, and then by random search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from protox_ray.progress import bar
from protox_ray.trees.learn.linear.rounding import readable
from protox_ray.trees.refine.fidelity_constraint import Leash, Progress
from protox_ray.trees.refine.frame import Frame
from protox_ray.trees.refine.journal import JournalledRunner
from protox_ray.trees.refine.policy_gradient import GradientAscent
from protox_ray.trees.refine.random_search import search_randomly
from protox_ray.trees.refine.scouting import own_states
from protox_ray.trees.search.race import Scored, is_hopeless
from protox_ray.trees.search.selection import Selection

# Random search slows with each parameter, so the gradient has half the steps at this many, and
# more above. A compiled task's steps are so cheap that random search has them all.
EVEN_SIZE = 100
# A method that would have fewer episodes than this leaves them to the other.
LEAST_EPISODES = 300
# Each method's tree is checked this many times, on this share of the selection episodes.
CHECKS, LOOK, LEAST_LOOK = 5, 0.16, 8
# The best of those then play all the episodes.
FINALISTS = 2
# Of a method's steps, those for learning. The rest are for its checks.
LEARNING_SHARE = 0.85
# What is left of a change that has to be taken back a little.
SLACKENING = 0.95


class Checked(NamedTuple):
    """A vector, and its tree as that would be printed."""

    vector: np.ndarray
    scored: Scored


def refine_linear(
    origin: Scored, selection: Selection, leash: Leash, steps: int
) -> Iterator[Progress]:
    """Yield after each check, with the best tree so far."""
    evaluator, course = selection.evaluator, _Course(origin, selection, leash)
    frame, stop = course.frame, evaluator.steps + steps
    length = selection.reference.length
    share = gradient_share(origin.tree.parameters, steps / length)
    yield course.progress
    if isinstance(evaluator, JournalledRunner) and share:
        each = share * LEARNING_SHARE * steps / CHECKS
        ascent = GradientAscent(frame, evaluator, leash, selection.seed, CHECKS, each, length)
        with bar("Refining by its gradient", CHECKS) as advance:
            vector = frame.origin
            for leg in range(CHECKS):
                vector, steady = ascent.leg(vector, leg)
                course.check(steady)
                advance(1)
                yield course.progress
                if course.has_gone_astray:
                    break
            course.settle()
        yield course.progress
    left = stop - evaluator.steps
    if left < min(steps, LEAST_EPISODES * length) / 2:
        return
    with bar("Refining by random search", 1) as advance:
        was, start = 0.0, course.best.vector
        for vector, done in search_randomly(frame, start, selection, leash, LEARNING_SHARE * left):
            advance(done - was)
            if int(CHECKS * done) > int(CHECKS * was):
                course.check(vector)
                yield course.progress
            was = done
        course.settle()
    yield course.progress


def gradient_share(parameters: int, episodes: float) -> float:
    """Of refinement's steps, which would last for this many episodes."""
    share = parameters / (parameters + EVEN_SIZE)
    return share if min(share, 1 - share) * episodes >= LEAST_EPISODES else round(share)


class _Course:
    """The trees that a refinement has checked.

    Attributes:
        best: Of those that have played all the selection episodes.
    """

    def __init__(self, origin: Scored, selection: Selection, leash: Leash) -> None:
        self._selection, self._leash, self._start = selection, leash, selection.evaluator.steps
        met = own_states(origin.tree, selection), leash.samples.states[::10]
        self._states = np.vstack(met).astype(float)
        self._look = max(LEAST_LOOK, round(LOOK * len(selection.seeds)))
        self._contenders: list[Checked] = []
        self._path = [leash.point(Scored(origin.tree, origin.returns[: self._look]), 0)]
        self.frame = Frame.of(origin.tree, self._states, leash.samples.actions.std(0, float))
        self.best = Checked(self.frame.origin, origin)

    def check(self, vector: np.ndarray) -> None:
        tree, selection = readable(self.frame.moved(vector), self._states), self._selection
        if not self._leash.allows(tree):  # it was at the limit, and rounding took it past
            tree = readable(self.frame.moved(vector := SLACKENING * vector), self._states)
        if self._leash.allows(tree):
            scored = replace(selection, seeds=selection.seeds[: self._look]).best_of([tree])
            self._contenders.insert(0, Checked(vector, scored))  # on a tie, the later one wins
            self._path.append(self._leash.point(scored, selection.evaluator.steps - self._start))

    def settle(self) -> None:
        """The best contenders play the remaining episodes, and one may become `best`."""
        ranked, self._contenders = sorted(self._contenders, key=_shortfall)[:FINALISTS], []
        finalists = (Checked(vector, self._selection.completed(brief)) for vector, brief in ranked)
        self.best = min([self.best, *finalists], key=_shortfall)

    @property
    def has_gone_astray(self) -> bool:
        """Whether the contenders are two or more, and all surely worse than `best`."""
        leads = [self._lead(each) for each in self._contenders]
        return len(leads) > 1 and all(map(is_hopeless, leads))

    @property
    def progress(self) -> Progress:
        leader = max([self.best, *self._contenders], key=lambda each: self._lead(each).mean())
        return Progress(leader.scored, tuple(self._path))

    def _lead(self, checked: Checked) -> np.ndarray:
        return checked.scored.returns[: self._look] - self.best.scored.returns[: self._look]


def _shortfall(checked: Checked) -> float:
    return -checked.scored.mean
