"""Fitting a tree of a given size: grow it by leaves, optimise all of it, and prune it by terms."""

from dataclasses import dataclass

import numpy as np

from protox_ray.envs.actions import Quantities
from protox_ray.trees.learn.allowed_features import AllowedFeatures
from protox_ray.trees.learn.growth import subsample
from protox_ray.trees.learn.linear.pruning import pruned
from protox_ray.trees.learn.linear.soft import Table, accumulate, descend_by_adam
from protox_ray.trees.learn.linear.splitting import best_split
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.simplify import without_spare_digits
from protox_ray.trees.model.tree import LEAF, Tree, of_means

BATCH, LEAF_RATE, SPLIT_RATE = 256, 0.02, 0.1
# Adam goes through the rows this many times before and after pruning, within these steps.
EPOCHS, STEPS = 10, (300, 1600)
# After each growth, and between the stages of pruning, it takes this share of those steps.
BRIEF, PRUNING_STAGES = 0.4, 3
# Splits come down to their limit on terms through these multiples of it.
SHORTENING = (4, 2, 1)
# The most rows on which a leaf's splits are compared, and on which terms are priced and rounded.
SPLIT_SAMPLE, PRICE_SAMPLE = 1500, 8000
# A leaf is split only if it has this many rows, and this share of the actions' variance as error.
LEAST_ROWS, LEAST_ERROR = 20, 1e-5
# A branch that gets under this share of its split's rows is removed.
IDLE_SHARE = 0.002
# A state is usual if it is no further from the centre than this share of the agent's own.
USUAL_SHARE = 0.95


@dataclass(frozen=True)
class Shape:
    """The most that a tree may have."""

    parameters: int
    leaves: int
    depth: int


class SoftTree:
    """A tree that is fitted again as samples are added. It works on standardised `soft` forms."""

    def __init__(
        self,
        first: Samples,
        actions: Quantities,
        allowed: AllowedFeatures,
        shape: Shape,
        rng: np.random.Generator,
    ) -> None:
        self._actions, self._allowed, self._shape, self._rng = actions, allowed, shape, rng
        states = allowed.read(first).states
        self._centre, self._spread = _scales(states)
        self._mean = first.actions.mean(axis=0, dtype=float)
        self._scale = _pooled(first.actions.var(axis=0, dtype=float), *actions.bounds())
        self._table, self._own = self._standardised(first), len(first)
        x, y = (part.astype(float) for part in self._table[:2])
        one_map = np.linalg.solve(x.T @ x + 1e-6 * len(x) * np.eye(x.shape[1]), x.T @ y)
        self._forms = np.ascontiguousarray(one_map.T[None], np.float32)
        self._children = np.full((1, 2), LEAF)

    def fit(self, samples: Samples) -> Tree:
        """The tree for these samples. Terms that an earlier fit removed may come back."""
        self._table = self._without_most_outliers(self._standardised(samples))
        self._remove_idle_branches()
        while (room := self._shape.leaves - self._leaves) and self._grow(room):
            self._train(BRIEF, all_terms=True)
        self._train(all_terms=True)
        self._remove_idle_branches()
        self._shorten_splits()
        wanted = self._shape.parameters - self._are_forms.sum()
        stages = np.geomspace(self._terms.sum() + 1, wanted + 1, PRUNING_STAGES + 1)[1:]
        for stage, terms in enumerate(stages, 1):
            self._prune(round(terms) - 1)
            self._train(1.0 if stage == PRUNING_STAGES else BRIEF)
        return self._finished(samples)

    def settle(self, samples: Samples) -> Tree:
        """The tree for these samples, with the terms that it has."""
        self._table = self._without_most_outliers(self._standardised(samples))
        self._train()
        return self._finished(samples)

    def _finished(self, samples: Samples) -> Tree:
        self._remove_idle_branches()
        states = samples.states[self._rows(PRICE_SAMPLE)].astype(float)
        tree = self._allowed.unpack(self._in_raw_units(), states.shape[1])
        return without_spare_digits(tree, states)

    def _grow(self, room: int) -> bool:
        """Split the leaves that gain most by it, up to half as many as there are."""
        (x, y, low, high), forms = self._table, self._forms
        reached, depths, options = self._skeleton().leaves_of(x), np.zeros(len(forms), int), []
        for node in np.flatnonzero(self._are_splits):
            depths[self._children[node]] = depths[node] + 1
        for leaf in np.flatnonzero(~self._are_splits & (depths < self._shape.depth)):
            rows = np.flatnonzero(reached == leaf)
            drawn = subsample(rows, SPLIT_SAMPLE, self._rng)
            errors = y[drawn] - np.clip(x[drawn] @ forms[leaf].T, low, high)
            if len(rows) >= LEAST_ROWS and np.square(errors).mean() > LEAST_ERROR:
                option = best_split(x[drawn].astype(float), errors.astype(float), forms[leaf])
                options += [(option[0] * len(rows) / len(drawn), leaf, option[1])] if option else []
        options.sort(key=lambda option: -option[0])
        for _, leaf, split in options[: min(room, max(1, self._leaves // 2))]:
            self._children = np.vstack([self._children, np.full((2, 2), LEAF)])
            self._children[leaf] = len(self._forms), len(self._forms) + 1
            self._forms = np.concatenate([self._forms, self._forms[[leaf, leaf]]])
            self._forms[leaf], self._forms[leaf, 0] = 0, split
        return bool(options)

    def _train(self, share: float = 1.0, all_terms: bool = False) -> None:
        steps = int(share * np.clip(EPOCHS * len(self._table.x) / BATCH, *STEPS))
        free = (all_terms | (self._forms != 0)) & self._are_forms[..., None]
        rates = free * np.where(self._are_splits, SPLIT_RATE, LEAF_RATE)[:, None, None]
        batches = self._rng.integers(len(self._table.x), size=(steps, BATCH))
        descend_by_adam(self._forms, rates.astype(np.float32), self._children, self._table, batches)

    def _shorten_splits(self) -> None:
        """A split moves as it loses terms, so the leaves keep all theirs until it has its place."""
        limit = self._allowed.max_terms or self._forms.shape[2]
        for most in (times * limit for times in SHORTENING):
            if (self._terms[self._are_splits] > most).any():
                self._prune(self._terms.sum(), most)
                self._train(BRIEF)

    def _prune(self, terms: int, most_in_split: int | None = None) -> None:
        forms, used, width = self._forms, self._are_forms, self._forms.shape[2]
        curvatures, rows = np.zeros((*forms.shape, width), np.float32), self._rows(PRICE_SAMPLE)
        accumulate(forms, self._children, self._table, rows, np.zeros_like(forms), curvatures)
        splits = self._are_splits[used.nonzero()[0]]
        limits = splits.astype(int), np.where(splits, most_in_split or width, width)
        forms[used] = pruned(forms[used].astype(float), curvatures[used], *limits, terms)

    def _remove_idle_branches(self) -> None:
        tree = self._skeleton()
        visits = tree.visits(self._table.x)
        for node in tree.splits[::-1]:
            rare, usual = sorted(tree.children[node], key=lambda child: visits[child])
            if visits[rare] <= IDLE_SHARE * visits[node]:
                tree.children[node], tree.values[node] = tree.children[usual], tree.values[usual]
        tree = tree.compact()
        self._children, self._forms = tree.children, self._forms[tree.values[:, 0].astype(int)]

    def _skeleton(self) -> Tree:
        """The hard splits, for rows of the table. Each node holds its own number."""
        numbers = np.arange(len(self._forms), dtype=float)
        weights = self._forms[:, 0].astype(float)
        return of_means(weights, np.zeros_like(numbers), self._children.copy(), numbers[:, None])

    def _in_raw_units(self) -> Tree:
        weights = self._forms[..., :-1] / self._spread
        biases, splits = self._forms[..., -1] - weights @ self._centre, self._are_splits
        gains, offsets = weights * self._scale[:, None], biases * self._scale + self._mean
        values = np.dstack([gains, offsets]).reshape(len(splits), -1) * ~splits[:, None]
        planes = weights[:, 0] * splits[:, None], -biases[:, 0] * splits
        return Tree(*planes, self._children, values, LinearLeaves(self._actions, len(self._centre)))

    def _standardised(self, samples: Samples) -> Table:
        x = (self._allowed.read(samples).states - self._centre) / self._spread
        in_scale = (
            (y - self._mean) / self._scale for y in (samples.actions, *self._actions.bounds())
        )
        parts = np.column_stack([x, np.ones(len(x))]), *in_scale
        # The kernels take every number for finite.
        return Table(*(np.ascontiguousarray(part.clip(-1e15, 1e15), np.float32) for part in parts))

    def _without_most_outliers(self, table: Table) -> Table:
        """The further a tree has strayed beyond the usual states, the fewer of its own are kept.

        A robot that is toppling meets states so far out that they would decide every gain.
        """
        distances = np.square(table.x).sum(axis=1)
        chances = np.square(np.quantile(distances[: self._own], USUAL_SHARE) / distances)
        chances[: self._own] = 1
        kept = self._rng.random(len(chances)) < chances
        return table._replace(x=table.x[kept], y=table.y[kept])

    def _rows(self, most: int) -> np.ndarray:
        return subsample(np.arange(len(self._table.x)), most, self._rng)

    @property
    def _are_splits(self) -> np.ndarray:
        return self._children[:, 0] != LEAF

    @property
    def _terms(self) -> np.ndarray:
        """How many each node has."""
        return np.count_nonzero(self._forms[..., :-1], axis=(1, 2))

    @property
    def _leaves(self) -> int:
        return (len(self._forms) + 1) // 2

    @property
    def _are_forms(self) -> np.ndarray:
        """(nodes, quantities): all of a leaf's rows are in use, and the first of a split's."""
        return ~self._are_splits[:, None] | (np.arange(self._forms.shape[1]) == 0)


def _scales(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread. One that never varies has the spread 1."""
    spread = columns.std(axis=0, dtype=float)
    return columns.mean(axis=0, dtype=float), np.where(np.ptp(columns, axis=0) > 0, spread, 1.0)


def _pooled(variances: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The spread of each quantity. Those with the same bounds have one unit, and so share one."""
    alike = (low == low[:, None]) & (high == high[:, None]) & np.isfinite(high - low)
    np.fill_diagonal(alike, True)
    spreads = np.sqrt(alike @ variances / alike.sum(axis=1))
    return np.where(spreads > 1e-12, spreads, 1.0)
