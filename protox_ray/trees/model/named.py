"""A tree with its names, which is what `tree.json` holds."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from protox_ray.agents.model import Model
from protox_ray.agents.native import has_mask
from protox_ray.agents.policy import Agent
from protox_ray.data.matching import check_actions
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Action, Actions, Quantities, StoredActions
from protox_ray.envs.atari.objects import BUILT_IN_VIEWS
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.observations.categories import Category, categories_of
from protox_ray.envs.observations.history import without_history
from protox_ray.envs.observations.nearest import NearestFeature, inputs_in, nearest_in
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.observations.view_functions import stored_view
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format
from protox_ray.rollouts.views import extended, viewed
from protox_ray.settings import Settings
from protox_ray.storage import Location
from protox_ray.trees.model.digits import as_written, is_plain
from protox_ray.trees.model.leaves import LinearLeaves, RankedLeaves, leaves_for
from protox_ray.trees.model.tree import LEAF, MAX_DEPTH, Tree
from protox_ray.trees.play.viewing import present_columns, states_from

# Version 2 only adds: actions of several parts, leaves that rank their actions, nodes without a
# share, a view and a history in the preprocessing, and `same_actions`. 3 adds linear leaves.
TREE_FORMAT = Format("protox-tree", 4, upgrades={1: dict, 2: dict, 3: dict})


@dataclass(frozen=True)
class NamedTree(Model):
    """A tree as users meet it.

    Attributes:
        shares: For each node, the share of visits that pass through it. It is NaN below a split
            that a user has edited.
        preprocessing: What was done to the environment's observations before the tree saw them.
        same_actions: Groups of actions that counted as one when it was taught and measured.
        spreads: Each feature's standard deviation where the tree was tested, if that is known.
    """

    tree: Tree
    features: tuple[Feature, ...]
    shares: np.ndarray
    preprocessing: Preprocessing
    same_actions: tuple[tuple[int, ...], ...] = ()
    spreads: tuple[float, ...] = ()

    @property
    def actions(self) -> Actions:
        return self.tree.kind.actions

    @property
    def width(self) -> int:
        return len(self.features)

    @property
    def nearest(self) -> tuple[NearestFeature, ...]:
        return nearest_in(self.features)

    @property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that it has to be given."""
        return inputs_in(self.features)

    @cached_property
    def present_features(self) -> tuple[Feature, ...]:
        """Those of the step itself. With a history, each earlier step's follow."""
        return without_history(self.features, self.preprocessing.history)

    @property
    def masked(self) -> bool:
        """Whether it keeps to a mask. A tree from a task without one ignores any."""
        return isinstance(self.tree.kind, RankedLeaves)

    @cached_property
    def mask_columns(self) -> list[int]:
        """The features that are the mask, where the observation holds it."""
        return self.tree.kind.mask_columns(self.features)

    @cached_property
    def categories(self) -> dict[int, Category]:
        return categories_of(self.features)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        if masks is None and self.masked:
            if not self.mask_columns:
                raise ProtoxError(
                    "This tree chooses among the actions that a mask allows, and was given none. "
                    "Give each state's mask: `action_mask` in demonstrations, or `masks` in `act`. "
                    "A mask of ones allows every action."
                )
            masks = states[:, self.mask_columns] != 0
        return self.tree.act(states, masks)

    def states_in(self, data: Trajectories) -> np.ndarray:
        return states_from(data, self.features, self.preprocessing)

    def as_agent(self, env: EnvSpec, source: str, digest: str) -> Agent:
        original = inspect_env(env.replace(preprocessing=self.preprocessing.unviewed))
        # After the environment, whose module may hold the view too.
        interface = viewed(original, self.view_for(source), self.preprocessing.history)
        if interface.features is None:
            raise ProtoxError(f"{source} doesn't fit {env.id}: a tree needs numbers, not pictures.")
        check_actions(self.actions, interface, source)
        if self.masked and not has_mask(original):
            raise ProtoxError(
                f"{source} chooses among the actions that a mask allows, and {env.id} has no mask. "
                "Give it a method action_masks(), or pass the wrapper that does with --wrapper."
            )
        interface = extended(interface, self.nearest)
        tree = self.tree.on_columns(self.columns_in(interface), len(interface.features or ()))
        return Agent(tree, interface, digest, self.tree.parameters, same_actions=self.same_actions)

    def trusted(self, source: str) -> Self:
        return self.with_view(self.view_for(source, trust=True))

    def view_for(self, source: str, *, trust: bool = False) -> str | None:
        """Its view, ready to be played, or a refusal that calls the tree `source`."""
        view = self.preprocessing.view
        return view and stored_view(view, source, trust=trust)

    def with_view(self, view: str | None) -> Self:
        return replace(self, preprocessing=self.preprocessing.replace(view=view))

    def columns_in(self, interface: Interface) -> list[int]:
        """Where each feature is among those of an environment that has its view and history."""
        view, history = self.preprocessing.view, self.preprocessing.history
        offered = without_history(interface.features or (), history)
        present = present_columns(self.present_features, offered, view, interface.spec.id)
        columns = [lag * len(offered) + column for lag in range(history + 1) for column in present]
        if self.nearest and present != list(range(len(offered))):
            raise ProtoxError(
                f"The tree reads a list of objects, so {interface.spec.id} has to show just the "
                "features that it was made with, in their order."
            )
        return columns + list(range(len(columns), self.width))

    def files(self) -> dict[str, bytes]:
        return {"tree.json": self.dumps()}

    @property
    def used_features(self) -> list[Feature]:
        """Those that some rule or leaf gives a weight."""
        return list(compress(self.features, self.tree.reads))

    def by_size(self, weights: np.ndarray) -> list[int]:
        """A sum's columns, from that whose term varies most. Without `spreads`, weight 1 leads."""
        sizes = abs(weights) * self.spreads if self.spreads else 1.0 * (weights == 1)
        return sorted(np.flatnonzero(weights).tolist(), key=lambda column: -sizes[column])

    def sign_at(self, split: int) -> int:
        """That of its largest term. At −1 it is written negated, with `<`: the very same test."""
        weights = self.tree.weights[split]
        return -1 if weights.any() and weights[self.by_size(weights)[0]] < 0 else 1

    def action_at(self, leaf: int) -> Action:
        return self.tree.kind.action(self.tree.values[leaf])

    def threshold_at(self, split: int) -> float:
        """As it is shown. That of an edited rule is stored a little higher: see `past_float32`."""
        threshold = float(self.tree.thresholds[split])
        return as_written(threshold) if is_plain(self.tree.weights[split]) else threshold

    def share_at(self, node: int) -> float | None:
        return None if np.isnan(self.shares[node]) else float(self.shares[node])

    def dumps(self, root: dict[str, Any] | None = None) -> bytes:
        """`tree.json`, with its own nodes or with those of another `root`."""
        return TREE_FORMAT.dumps(
            {
                "features": [f.model_dump(mode="json", exclude_none=True) for f in self.features],
                "actions": self.actions.model_dump(mode="json", exclude_none=True),
                "preprocessing": self.preprocessing.model_dump(mode="json", exclude_defaults=True),
                **({"same_actions": self.same_actions} if self.same_actions else {}),
                **({"spreads": self.spreads} if self.spreads else {}),
                "root": root or self.stored(0),
            }
        )

    def stored(self, node: int) -> dict[str, Any]:
        """A node with all that is under it, as `tree.json` has them."""
        visits = self.share_at(node)
        share = {} if visits is None else {"share": round(visits, 6)}
        if self.tree.is_leaf(node):
            return share | self.tree.kind.to_json(self.tree.values[node])
        below, above = self.tree.children[node]
        return share | {
            "weights": (self.tree.weights[node] + 0.0).tolist(),  # adding zero turns −0.0 to 0.0
            "threshold": float(self.tree.thresholds[node] + 0.0),
            "above": self.stored(above),
            "below": self.stored(below),
        }

    @classmethod
    def load(cls, file: Location) -> Self:
        return cls.loads(file.read(), str(file))

    @classmethod
    def loads(cls, text: bytes, source: str) -> Self:
        stored = _StoredTree.parse(TREE_FORMAT.loads(text, source), source)
        nodes, children = [stored.root], []
        for node in nodes:  # grows as it goes: breadth first
            children.append([len(nodes), len(nodes) + 1] if node.above else [LEAF, LEAF])
            nodes += [node.below, node.above] if node.below and node.above else []
        kind = leaves_for(stored.actions, masked=any(node.ranking for node in nodes))
        if any(node.gains is not None for node in nodes):
            if not isinstance(stored.actions, Quantities):
                raise ProtoxError(f"{source} has linear leaves, which need continuous actions.")
            kind = LinearLeaves(stored.actions, len(stored.features))
        weights = np.zeros((len(nodes), len(stored.features)))
        values = np.zeros((len(nodes), kind.width))
        for index, node in enumerate(nodes):
            with failing_as(f"{source}: node {index} doesn't fit the features and actions"):
                if node.weights is None:
                    values[index] = kind.from_json(
                        node.model_dump(exclude={"share"}, exclude_none=True)
                    )
                else:
                    weights[index] = np.reshape(node.weights, len(stored.features))
        thresholds = np.array([node.threshold or 0.0 for node in nodes])
        tree = Tree(weights, thresholds, np.array(children), values, kind)
        if tree.depth > MAX_DEPTH:
            raise ProtoxError(f"{source} is deeper than the limit of {MAX_DEPTH}.")
        shares = np.array([node.share for node in nodes], float)  # None becomes NaN
        rest = stored.preprocessing, stored.same_actions, stored.spreads
        return cls(tree, stored.features, shares, *rest)


class _StoredNode(Settings):
    share: float | None = Field(None, ge=0, le=1)
    action: int | float | tuple[float, ...] | None = None
    ranking: tuple[tuple[int, ...], ...] | None = None
    never: tuple[tuple[int, ...], ...] | None = None
    gains: tuple[tuple[float, ...], ...] | None = None
    offsets: tuple[float, ...] | None = None
    weights: tuple[float, ...] | None = None
    threshold: float | None = None
    above: "_StoredNode | None" = None
    below: "_StoredNode | None" = None

    @model_validator(mode="after")
    def _leaf_or_split(self) -> Self:
        present = {
            part is not None for part in (self.weights, self.threshold, self.above, self.below)
        }
        if (self.gains is None) != (self.offsets is None) or None not in (self.gains, self.action):
            raise ValueError("a linear leaf has gains and offsets, and no action")
        if present != {self.action is None and self.gains is None}:
            raise ValueError("a node has an action, or else weights, threshold, above and below")
        return self


class _StoredTree(Settings):
    features: tuple[Feature | NearestFeature, ...]
    actions: StoredActions
    preprocessing: Preprocessing
    same_actions: tuple[tuple[int, ...], ...] = ()
    spreads: tuple[float, ...] = ()
    root: _StoredNode

    @model_validator(mode="after")
    def _features_of_its_view(self) -> Self:
        if len(self.spreads) not in (0, len(self.features)):
            raise ValueError("It should have a spread for each feature, or none")
        view, history = self.preprocessing.view, self.preprocessing.history
        inputs, nearest = inputs_in(self.features), nearest_in(self.features)
        if self.features != inputs + nearest or any(max(f.sources) >= len(inputs) for f in nearest):
            raise ValueError("The features of a list come last, and are made from those before")
        if len(inputs) % (history + 1):
            raise ValueError(f"Its features aren't those of {history + 1} steps")
        names = {feature.name for feature in without_history(self.features, history)}
        if built_in := BUILT_IN_VIEWS.get(view):
            built_in.readings(names)
        return self
