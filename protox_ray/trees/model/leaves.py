"""The kinds of leaf: a choice, a ranking of choices, a constant, or a linear controller.

A tree keeps each leaf as a row of numbers. Its kind says what they mean: how a leaf acts, is
fitted, evolved, rounded, put into words and stored. A new kind is one class here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from protox_ray.envs.actions import Action, Actions, Choice, DiscreteActions, Quantities
from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.spaces import Feature
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.digits import (
    SLACK,
    number,
    roughest,
    roughest_weights,
    roundings,
    with_offset,
)
from protox_ray.trees.play.control import control_all


@dataclass(frozen=True)
class Leaves(ABC):
    """`values` are always rows of leaves, (leaves, width), and `row` is one of them.

    Attributes:
        reads_state: Whether a leaf's action depends on the state, so that no one action is its own.
    """

    actions: Actions
    reads_state: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return int(np.prod(self.actions.shape))

    @abstractmethod
    def act(self, values: np.ndarray, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """The action of each row's leaf in that row's state."""

    @abstractmethod
    def fit(self, means: np.ndarray, reached: np.ndarray, samples: Samples) -> np.ndarray:
        """A row for each node, from its mean targets and the leaf that each sample reached."""

    def parameters(self, values: np.ndarray) -> int:
        return values.size

    def controllers(self, values: np.ndarray) -> np.ndarray:
        """Gains and then an offset, (..., quantities, features + 1). A fixed action has none."""
        return np.empty((*values.shape[:-1], 0, 1))

    def notes(self) -> list[str]:
        """What holds at every leaf, and so isn't said at each."""
        return []

    def on_columns(
        self, values: np.ndarray, columns: Sequence[int], width: int
    ) -> tuple["Leaves", np.ndarray]:
        """The same leaves, for states of `width` features that have theirs in `columns`."""
        return self, values

    def mask_columns(self, features: Sequence[Feature]) -> list[int]:
        """The features that are its mask, where it keeps to one and the observation holds it."""
        return []

    def genes(self, values: np.ndarray) -> np.ndarray:
        """What refinement may change, as a vector whose entries share a scale."""
        return np.empty(0)

    def from_genes(self, genes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The leaves that `genes` stand for, in a search that began with `values`."""
        return values

    def rounded(
        self, values: np.ndarray, tolerance: float, states: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        """With as few digits as `tolerance` allows. Each of the `states` has `reached` a row."""
        return values

    def action(self, row: np.ndarray) -> Action:
        """The action that stands for a leaf where there is no state to ask it about."""
        return self.act(row[None], np.empty((1, 0)), None)[0].tolist()

    @abstractmethod
    def words(self, row: np.ndarray, added: Callable[..., str] = str) -> list[str]:
        """A phrase for each part of the action. `added` writes out a sum, given its gains."""

    def to_json(self, row: np.ndarray) -> dict[str, Any]:
        return {"action": self.action(row)}

    def from_json(self, stored: dict[str, Any]) -> np.ndarray:
        """The row of a stored leaf. One that doesn't fit the actions raises ValueError."""
        action = np.array(stored["action"], float)
        if stored.keys() != {"action"} or action.shape != self.actions.shape:
            raise ValueError("it should hold one action")
        return action.ravel()


@dataclass(frozen=True)
class ChoiceLeaves(Leaves):
    """The cheapest choice in each part of the action. Without costs, that is the commonest."""

    actions: DiscreteActions

    def act(self, values: np.ndarray, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        return values.astype(np.int64).reshape(len(values), *self.actions.shape)

    def fit(self, means: np.ndarray, reached: np.ndarray, samples: Samples) -> np.ndarray:
        if samples.costs is not None:
            sums = (np.bincount(reached, column, len(means)) for column in samples.costs.T)
            means = -np.column_stack(list(sums))
        best = [part.best(shares) for part, shares in self.actions.by_part(means)]
        return np.column_stack(best).astype(float)

    def words(self, row: np.ndarray, added: Callable[..., str] = str) -> list[str]:
        return _labelled(self.actions, [[value] for value in row])

    def from_json(self, stored: dict[str, Any]) -> np.ndarray:
        row = super().from_json(stored)
        if any(v not in part.values for part, v in zip(self.actions.parts, row, strict=True)):
            raise ValueError(f"{stored['action']} isn't among the actions")
        return row


@dataclass(frozen=True)
class RankedLeaves(Leaves):
    """For a task with masks: each part's values in order of preference. The first allowed wins.

    A leaf that keeps a rule may never take some values. Its first is repeated in their places.
    """

    actions: DiscreteActions

    @property
    def width(self) -> int:
        return self.actions.mask_size

    def rankings(self, row: np.ndarray) -> list[list[int]]:
        return [list(dict.fromkeys(map(int, order))) for _, order in self.actions.by_part(row)]

    def row_of(self, rankings: Sequence[Sequence[int]]) -> np.ndarray:
        pairs = zip(rankings, self.actions.parts, strict=True)
        return np.concatenate([[*r, *[r[0]] * (len(part) - len(r))] for r, part in pairs]) * 1.0

    def never(self, row: np.ndarray) -> list[list[int]]:
        """For each part, the values that the leaf doesn't take under any mask."""
        pairs = zip(self.rankings(row), self.actions.parts, strict=True)
        return [sorted(set(part.values).difference(order)) for order, part in pairs]

    def mask_columns(self, features: Sequence[Feature]) -> list[int]:
        columns = [i for i, f in enumerate(features) if f.path and f.path[0] in MASK_KEYS]
        return columns if len(columns) == self.width else []

    def act(self, values: np.ndarray, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        masks = np.ones(values.shape, bool) if masks is None else masks
        rows, chosen = np.arange(len(values)), []
        for (part, orders), (_, flags) in zip(
            *map(self.actions.by_part, (values, masks)), strict=True
        ):
            allowed = np.take_along_axis(flags, part.index(orders), axis=1)
            chosen.append(orders[rows, allowed.argmax(axis=1)])
        return np.column_stack(chosen).astype(np.int64).reshape(len(values), *self.actions.shape)

    def fit(self, means: np.ndarray, reached: np.ndarray, samples: Samples) -> np.ndarray:
        assert samples.masks is not None
        by_part, taken = self.actions.by_part, self.actions.targets(samples.actions)
        costs = 1.0 - taken if samples.costs is None else samples.costs
        values = np.tile(np.concatenate([p.values for p in self.actions.parts]), (len(means), 1))
        for leaf in np.unique(reached):
            here = reached == leaf
            tables = (by_part(table[here]) for table in (taken, samples.masks, costs))
            values[leaf] = np.concatenate(
                [
                    np.array(part.values)[_preference(took, could, cost)]
                    for (part, took), (_, could), (_, cost) in zip(*tables, strict=True)
                ]
            )
        return values.astype(float)

    def parameters(self, values: np.ndarray) -> int:
        return sum(len(_spelt_out(order)) for row in values for order in self.rankings(row))

    def words(self, row: np.ndarray, added: Callable[..., str] = str) -> list[str]:
        phrases = _labelled(self.actions, [_spelt_out(order) for order in self.rankings(row)])
        return [
            f"{phrase} (never {' or '.join(map(part.describe, never))})" if never else phrase
            for phrase, part, never in zip(
                phrases, self.actions.parts, self.never(row), strict=True
            )
        ]

    def notes(self) -> list[str]:
        return [
            "If the mask allows none of a leaf's choices, the lowest-numbered allowed one is taken."
        ]

    def to_json(self, row: np.ndarray) -> dict[str, Any]:
        never = self.never(row)
        whole = [order + rest for order, rest in zip(self.rankings(row), never, strict=True)]
        return super().to_json(row) | {"ranking": whole} | ({"never": never} if any(never) else {})

    def from_json(self, stored: dict[str, Any]) -> np.ndarray:
        """`action` comes first whatever the ranking says, so that it is enough to edit that."""
        firsts = ChoiceLeaves(self.actions).from_json({"action": stored["action"]})
        values = [list(part.values) for part in self.actions.parts]
        orders = stored.get("ranking", values)
        if [sorted(order) for order in orders] != values:
            raise ValueError("its ranking should list each action once")
        rankings = []
        nevers = stored.get("never", [()] * len(values))
        for order, first, never in zip(orders, firsts, nevers, strict=True):
            if first in never or not set(never) <= set(order):
                raise ValueError("`never` should list some of its other actions")
            rankings.append([first, *(v for v in order if v != first and v not in never)])
        return self.row_of(rankings)


def _preference(taken: np.ndarray, allowed: np.ndarray, costs: np.ndarray) -> list[int]:
    """Positions of choices, best first, from tables (states, choices).

    The next is always the one that costs least on average when it is allowed, in the states where
    none of the earlier ones is. Those that no state is left to place keep their order.
    """
    order: list[int] = []
    while (counts := (taken & allowed).sum(axis=0)).any():
        chances = allowed.sum(axis=0)
        mean = np.where(chances, (costs * allowed).sum(axis=0) / np.maximum(chances, 1), np.inf)
        order.append(int(np.lexsort((counts, -mean))[-1]))
        rest = ~allowed[:, order[-1]]
        taken, allowed, costs = taken[rest], allowed[rest], costs[rest]
    return order + [position for position in range(taken.shape[1]) if position not in order]


def _spelt_out(order: list[int]) -> list[int]:
    """A ranking without its tail, in which the remaining values come by their numbers."""
    return next(order[:n] for n in range(1, len(order) + 1) if order[n:] == sorted(order[n:]))


def _labelled(actions: DiscreteActions, rankings: list[list[Any]]) -> list[str]:
    phrases = [
        " else ".join(part.describe(int(value)) for value in ranking)
        for part, ranking in zip(actions.parts, rankings, strict=True)
    ]
    if isinstance(actions, Choice):
        return phrases
    return [f"{name} {phrase}" for name, phrase in zip(actions.names, phrases, strict=True)]


@dataclass(frozen=True)
class ConstantLeaves(Leaves):
    """The mean of each quantity."""

    actions: Quantities

    def act(self, values: np.ndarray, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        return values

    def fit(self, means: np.ndarray, reached: np.ndarray, samples: Samples) -> np.ndarray:
        return means

    def genes(self, values: np.ndarray) -> np.ndarray:
        return (values / ranges(values, 0.5)).ravel()

    def from_genes(self, genes: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.clip(genes.reshape(values.shape) * ranges(values, 0.5), *self.actions.bounds())

    def rounded(
        self, values: np.ndarray, tolerance: float, states: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        slack, rough = ranges(values) * max(tolerance, 1e-4), values.copy()
        low, high = self.actions.bounds()
        for (leaf, output), value in np.ndenumerate(values):
            least, most = value - slack[output], value + slack[output]
            least, most = max(least, low[output]), min(most, high[output])
            rough[leaf, output] = next((v for v in roundings(value) if least <= v <= most), value)
        return rough

    def words(self, row: np.ndarray, added: Callable[..., str] = str) -> list[str]:
        return [f"{name} {number(v)}" for name, v in zip(self.actions.names, row, strict=True)]


@dataclass(frozen=True)
class LinearLeaves(Leaves):
    """For each quantity, a gain on each of the `features` and then an offset. It is clipped.

    `learn/linear/` fits these together with the splits above them.
    """

    actions: Quantities
    features: int
    reads_state = True

    @property
    def width(self) -> int:
        return len(self.actions) * (self.features + 1)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest action, (2, quantities)."""
        return np.array(self.actions.bounds())

    def controllers(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], len(self.actions), self.features + 1)

    def act(self, values: np.ndarray, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        if (states.shape, values.shape[1]) != ((len(values), self.features), self.width):
            raise ValueError(f"expected ({len(values)}, {self.features}), not {states.shape}")
        return control_all(values, np.ascontiguousarray(states, np.float64), self.bounds)

    def fit(self, means: np.ndarray, reached: np.ndarray, samples: Samples) -> np.ndarray:
        """Controllers without gains."""
        offsets = ConstantLeaves(self.actions).fit(means, reached, samples)[..., None]
        return np.pad(offsets, [(0, 0), (0, 0), (self.features, 0)]).reshape(len(means), -1)

    def parameters(self, values: np.ndarray) -> int:
        return int(np.count_nonzero(values))

    def notes(self) -> list[str]:
        spans: dict[str, list[str]] = {}
        for name, low, high in zip(self.actions.names, *self.bounds, strict=True):
            if np.isfinite([low, high]).any():
                spans.setdefault(f"{low:.7g} to {high:.7g}", []).append(name)
        return [f"Clipped to the range {span}: {', '.join(on)}." for span, on in spans.items()]

    def on_columns(
        self, values: np.ndarray, columns: Sequence[int], width: int
    ) -> tuple["Leaves", np.ndarray]:
        moved = np.zeros((len(values), len(self.actions), width + 1))
        moved[..., [*columns, width]] = self.controllers(values)
        return replace(self, features=width), moved.reshape(len(values), -1)

    def rounded(
        self, values: np.ndarray, tolerance: float, states: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        """An offset makes up for what its gains lose, amid the states of its leaf."""
        rough, spreads = self.controllers(values.copy()), states.std(axis=0)
        some = slice(None, None, len(states) // 2000 + 1)  # enough to tell the actions' spread
        slacks = SLACK * self.act(values[reached[some]], states[some], None).std(axis=0)
        for leaf, controller in enumerate(rough):
            centre = (states[reached == leaf] if leaf in reached else states).mean(axis=0)
            for row, slack in zip(controller, np.maximum(slacks, 1e-9), strict=True):
                exact, row[:-1] = row[:-1].copy(), roughest_weights(row[:-1], spreads, slack)
                if row[-1]:  # one that is zero stays so, or the tree would grow
                    row[-1] = roughest(row[-1] + (exact - row[:-1]) @ centre, slack)
        return rough.reshape(values.shape)

    def action(self, row: np.ndarray) -> Action:
        """That in the state of all zeros."""
        return self.act(row[None], np.zeros((1, self.features)), None)[0].tolist()

    def words(self, row: np.ndarray, added: Callable[..., str] = str) -> list[str]:
        sums = (with_offset(added(each[:-1]), each[-1]) for each in self.controllers(row))
        return [f"{name} = {text}" for name, text in zip(self.actions.names, sums, strict=True)]

    def to_json(self, row: np.ndarray) -> dict[str, Any]:
        controller = self.controllers(row) + 0.0  # turns −0.0 to 0.0
        return {"gains": controller[:, :-1].tolist(), "offsets": controller[:, -1].tolist()}

    def from_json(self, stored: dict[str, Any]) -> np.ndarray:
        """A leaf with an `action` is a controller without gains."""
        shape = len(self.actions), self.features
        if "action" in stored:
            return np.column_stack([np.zeros(shape), super().from_json(stored)]).ravel()
        gains, offsets = np.array(stored["gains"], float), np.array(stored["offsets"], float)
        if "ranking" in stored or gains.shape != shape or offsets.shape != shape[:1]:
            raise ValueError(f"it should hold {shape[0]} offsets, each with {shape[1]} gains")
        return np.column_stack([gains, offsets]).ravel()


def ranges(values: np.ndarray, share: float = 1.0) -> np.ndarray:
    """A share of each quantity's range over the leaves, or 1 where it has none."""
    spread = np.ptp(values, axis=0) * share
    return np.where(spread > 0, spread, 1.0)


def leaves_for(actions: Actions, masked: bool = False) -> Leaves:
    if isinstance(actions, Quantities):
        return ConstantLeaves(actions)
    assert isinstance(actions, DiscreteActions)
    return RankedLeaves(actions) if masked else ChoiceLeaves(actions)
