"""A tree that explores: noise is added to its thresholds and its actions at every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numba import njit

from protox_ray.agents.policy import Policy
from protox_ray.envs.actions import DiscreteActions
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.tree import LEAF, Tree


class Draws(NamedTuple):
    """Unscaled noise, with a row for each step.

    Attributes:
        splits: (steps, depth), logistic: one for each split on the step's path.
        actions: (steps, quantities or choices), normal.
    """

    splits: np.ndarray
    actions: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Draws"]) -> "Draws":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class EpisodeNoise:
    """One episode's noise. Its seed decides it, however many steps are drawn at a time."""

    def __init__(self, tree: Tree, seed: int) -> None:
        self._splits, self._actions = (generator(seed, Purpose.NOISE, key) for key in (1, 2))
        actions, self._depth = tree.kind.actions, tree.depth
        self._width = actions.mask_size if isinstance(actions, DiscreteActions) else len(actions)

    def draw(self, steps: int) -> Draws:
        splits = self._splits.logistic(size=(steps, self._depth))
        return Draws(splits, self._actions.standard_normal((steps, self._width)))


@dataclass(frozen=True, eq=False)
class NoisyTree(Policy):
    """It acts only once it has been started from its episodes' seeds.

    Attributes:
        split_noise: (nodes,), the scale of each threshold's noise.
        action_noise: (quantities,). It is added to the clipped action, which is clipped again.
            Or (choices,): it is added to a score of 1 for the leaf's choice and 0 for the others,
            and the highest wins. A choice without noise isn't explored.
        guarded: Puts the guards of required rules on a leaf that holds such a choice.
    """

    tree: Tree
    split_noise: np.ndarray
    action_noise: np.ndarray
    guarded: Callable[[Tree], Tree] | None = None
    _noises: list[EpisodeNoise] = field(default_factory=list)
    _guards: dict[bytes, Tree] = field(default_factory=dict)

    @property
    def remembers(self) -> bool:
        return True

    def start_from(self, seeds: Sequence[int]) -> "NoisyTree":
        return replace(self, _noises=[EpisodeNoise(self.tree, seed) for seed in seeds])

    def start_team(self, seed: int) -> "NoisyTree":
        """The seats share one stream of noise, which is drawn again from the game's seed."""
        return self.start_from([seed])

    def keep(self, going: np.ndarray) -> None:
        self._noises[:] = compress(self._noises, going)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        actions = self.chosen(states, masks, Draws.joined([n.draw(1) for n in self._noises]))
        for row, action in enumerate(actions) if self.guarded else ():
            if self.guarded and (key := action.tobytes()) not in self._guards:
                self._guards[key] = self.guarded(leaf_holding(action, self.tree))
            mask = None if masks is None else masks[[row]]
            (actions[row],) = self._guards[key].act(states[[row]], mask)
        return actions

    def chosen(self, states: np.ndarray, masks: np.ndarray | None, draws: Draws) -> np.ndarray:
        """The actions under these draws, before any guard."""
        kind, pushes = self.tree.kind, self.action_noise * draws.actions
        actions = kind.act(self.tree.values[self.leaves_of(states, draws)], states, masks)
        if isinstance(kind, LinearLeaves):
            return (actions + pushes).clip(*kind.bounds)
        assert isinstance(kind.actions, DiscreteActions)
        own = kind.actions.targets(actions)
        explored = (self.action_noise > 0) & (True if masks is None else masks)
        scores = kind.actions.by_part(np.where(own | explored, own + pushes, -np.inf))
        return np.column_stack([part.best(each) for part, each in scores]).reshape(actions.shape)

    def leaves_of(self, states: np.ndarray, draws: Draws) -> np.ndarray:
        tree, states = self.tree, np.ascontiguousarray(states, np.float64)
        splits = tree.weights, tree.thresholds, tree.children, self.split_noise
        return _descend_all_noisily(*splits, states, draws.splits)


def leaf_holding(action: np.ndarray | int, like: Tree) -> Tree:
    """A tree without a split, for the same states and actions as another."""
    values = like.kind.from_json({"action": action})[None]
    return replace(like.compact(like.leaves[0]), values=values)


@njit(cache=True, inline="always")
def descend_noisily(
    weights: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    noise: np.ndarray,
    state: np.ndarray,
    draws: np.ndarray,
) -> int:
    """`descend`, with each threshold on the way moved by its `noise` times the next draw."""
    node, level = 0, 0
    while children[node, 0] != LEAF:
        total = 0.0
        for feature in range(len(state)):
            weight = weights[node, feature]
            total += weight * state[feature] if weight else 0.0
        above = total > thresholds[node] + noise[node] * draws[level]
        node, level = children[node, int(above)], level + 1
    return node


@njit(cache=True)
def _descend_all_noisily(
    weights: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    noise: np.ndarray,
    states: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    leaves = np.empty(len(states), np.int64)
    for row in range(len(states)):
        leaves[row] = descend_noisily(weights, thresholds, children, noise, states[row], draws[row])
    return leaves
