"""Improving a linear tree directly on return, by augmented random search (Mania et al., 2018).

Its cost doesn't grow with the number of parameters, as that of CMA-ES does. Terms that were pruned
stay zero, so the tree never grows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.progress import bar
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.judge import Scored
from protox_ray.trees.leash import Leash, Progress
from protox_ray.trees.leaves import LinearLeaves
from protox_ray.trees.linear.rounding import readable
from protox_ray.trees.scouting import own_states
from protox_ray.trees.selection import Selection
from protox_ray.trees.tree import Tree

# Each generation plays this many directions both ways, and steps along the best.
DIRECTIONS, KEPT = 8, 4
# Candidates play several episodes each where the steps would last more generations than this.
GENERATIONS, MOST_EPISODES, MOST_GENERATIONS = 120, 32, 600
# The noise, in spreads, grows while returns vary by less than this share of the agent's lead over
# random play, and otherwise shrinks.
FIRST_NOISE, NOISE_RANGE, NOISE_CHANGE, VARIATION = 0.03, (0.02, 0.1), 1.05, 0.04
# A step as a share of the noise: at first, and when the steps run out.
RATES = (0.8, 0.2)
# The centre plays this share of the selection episodes this many times. The best few play them all.
LOOK, LEAST_LOOK, CHECKS, FINALISTS = 0.16, 8, 8, 2
# Of refinement's steps, those for the generations. The rest are for the checks.
SHARE_OF_STEPS = 0.85
TRAINING_EPISODES_START = 2_000_000


def search_randomly(
    origin: Scored, selection: Selection, leash: Leash, steps: int
) -> Iterator[Progress]:
    """Yield after each check, with the best tree so far."""
    judge, reference, start = selection.judge, selection.reference, selection.judge.steps
    states = np.vstack([own_states(origin.tree, selection), leash.samples.states[::10]])
    frame = Frame.of(origin.tree, states.astype(float))
    look = max(LEAST_LOOK, round(LOOK * len(selection.seeds)))
    brief = replace(selection, seeds=selection.seeds[:look])
    checked = [Scored(origin.tree, origin.returns[:look])]
    path = [leash.point(checked[0], 0)]
    yield Progress(origin, tuple(path))
    length = np.mean([episode.steps for episode in reference.test])
    episodes = int(np.clip(steps / (GENERATIONS * 2 * DIRECTIONS * length), 1, MOST_EPISODES))
    lead = abs(reference.final_returns.mean() - reference.random_return)
    rng = generator(selection.seed, Purpose.REFINEMENT)
    centre, noise, spent, done = np.zeros(frame.size), FIRST_NOISE, 0, 0.0
    with bar("Refining", 1) as advance:
        for generation in range(MOST_GENERATIONS):
            first, before = TRAINING_EPISODES_START + generation * episodes, judge.steps
            seeds = episode_seeds(selection.seed, Split.TRAIN, episodes, first)
            directions = rng.standard_normal((DIRECTIONS, frame.size))
            moves = (sign * noise * direction for direction in directions for sign in (1, -1))
            returns = judge.returns([frame.moved(centre + move) for move in moves], seeds)
            pairs = returns.mean(axis=1).reshape(DIRECTIONS, 2)
            step = noise * np.interp(done, (0, 1), RATES) * ascent(pairs, directions)
            centre = leash.pulled_in(centre + step, frame.moved, np.zeros(frame.size))
            change = NOISE_CHANGE if pairs.std() < VARIATION * lead else 1 / NOISE_CHANGE
            noise, spent = np.clip(noise * change, *NOISE_RANGE), spent + judge.steps - before
            was, done = (
                done,
                max(spent / (SHARE_OF_STEPS * steps), (generation + 1) / MOST_GENERATIONS),
            )
            advance(done - was)
            if int(CHECKS * done) > int(CHECKS * was):
                tree = readable(frame.moved(centre), frame.states)
                if leash.allows(tree):
                    checked.append(brief.best_of([tree]))
                    path.append(leash.point(checked[-1], judge.steps - start))
                    yield Progress(max(checked, key=lambda scored: scored.mean), tuple(path))
            if done >= 1:
                break
        ranked = sorted(checked[:0:-1], key=lambda scored: -scored.mean)
        finalists = [origin, *map(selection.completed, ranked[:FINALISTS])]
    yield Progress(max(finalists, key=lambda scored: scored.mean), tuple(path))


def ascent(pairs: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """ARS V2-t's step, `Σ (r₊ − r₋)·δ / (b·σ_R)` over the `b` directions that earned most.

    Args:
        pairs: The returns (directions, 2) along and against each of the `directions`.
    """
    best = np.argsort(-pairs.max(axis=1), kind="stable")[:KEPT]
    return (pairs[best, 0] - pairs[best, 1]) @ directions[best] / (KEPT * pairs[best].std() or 1)


@dataclass(frozen=True)
class Frame:
    """Changes to a tree's numbers as one vector whose entries share a scale.

    A change of 1 moves its sum by about one spread. A weight turns about the middle of the states
    that reach its node, so that it doesn't also shift the sum.

    Attributes:
        units: (nodes, quantities, features + 1), the raw change for each entry that may change.
            A split is its node's first row, with minus its threshold last.
        pivots: (nodes, features).
    """

    tree: Tree
    states: np.ndarray
    units: np.ndarray
    pivots: np.ndarray

    @classmethod
    def of(cls, tree: Tree, states: np.ndarray) -> "Frame":
        assert isinstance(tree.kind, LinearLeaves)
        numbers, splits, reached = (
            tree.kind.controllers(tree.values).copy(),
            tree.splits,
            tree.leaves_of(states),
        )
        numbers[splits] = 0
        numbers[splits, 0] = np.column_stack([tree.weights, tree.thresholds])[splits]
        numbers[splits, 0, -1] = 1  # a threshold counts as a parameter even where it is zero
        scales = np.tile(tree.act(states).std(axis=0), (len(tree), 1))
        scales[splits, 0] = (states @ tree.weights[splits].T).std(axis=0)
        spread = np.append(np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), np.inf), 1)
        sums = np.zeros((len(tree), states.shape[1]))
        np.add.at(sums, reached, states)
        for node in splits[::-1]:
            sums[node] = sums[tree.children[node]].sum(axis=0)
        pivots = (sums + states.mean(axis=0)) / (tree.visits(states) + 1)[:, None]
        return cls(tree, states, (numbers != 0) * scales[..., None] / spread, pivots)

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.units))

    def moved(self, vector: np.ndarray) -> Tree:
        tree, changes, splits = self.tree.copy(), self.units.copy(), self.tree.splits
        changes[self.units != 0] *= vector
        shifts = (changes[..., :-1] * self.pivots[:, None]).sum(axis=2)
        changes[..., -1] -= shifts * (self.units[..., -1] != 0)
        tree.weights[splits] += changes[splits, 0, :-1]
        tree.thresholds[splits] -= changes[splits, 0, -1]
        tree.values[tree.leaves] += changes[tree.leaves].reshape(len(tree.leaves), -1)
        return tree
