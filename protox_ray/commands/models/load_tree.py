"""`load_tree`: a tree as an object to read, edit, save and measure again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from protox_ray.commands.models.export import tree_of
from protox_ray.envs.actions import Action
from protox_ray.envs.atari.objects import BUILT_IN_VIEWS
from protox_ray.envs.observations.view_functions import given_view
from protox_ray.errors import ProtoxError
from protox_ray.loading.held import GivenModel, HeldModel
from protox_ray.loading.public import load_policy
from protox_ray.manifest import Manifest
from protox_ray.report.tree.outline import outline
from protox_ray.runs.replaced import write_output
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location
from protox_ray.trees.model import editing
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import condition, outcome, rules


@dataclass(frozen=True)
class Node:
    """A split, or a leaf. What only the other kind has is None.

    Attributes:
        number: Its place in `nodes`. The root is 0.
        text: Its rule or its action, in words.
        share: The share of visits that passed through it. None below an edited split.
        weights: By the name of each feature that it reads.
        above: The node that a state goes to where `weights·state > threshold`.
        below: The node that it goes to otherwise.
        action: A leaf's action. In a masked tree, its first choice.
        gains, offsets: What a linear leaf has instead, by the name of each part of the action. A
            part's gains go by the name of each feature that it reads.
    """

    number: int
    text: str
    share: float | None
    weights: dict[str, float] | None = None
    threshold: float | None = None
    above: int | None = None
    below: int | None = None
    action: Action | None = None
    gains: dict[str, dict[str, float]] | None = None
    offsets: dict[str, float] | None = None


class DecisionTree(HeldModel):
    """A tree, which is accepted wherever a model's path is. An edit gives a new one."""

    _model: NamedTree

    @property
    def features(self) -> list[str]:
        """The names of the numbers in a state, in order."""
        return [feature.name for feature in self._model.features]

    @property
    def rules(self) -> list[str]:
        """The tree in words, a line to a branch."""
        return rules(self._model)

    @property
    def nodes(self) -> list[Node]:
        """Level by level from the root. Adding or removing nodes numbers them anew."""
        return [self._node(number) for number in range(len(self._model.tree))]

    def act(self, states: ArrayLike, masks: ArrayLike | None = None) -> np.ndarray:
        """An action for each of a batch of states, within its mask if the tree is masked.

        As in its exports, a rule that reads a NaN doesn't hold.
        """
        return replace(load_policy(self), _finite_only=False).act(states, masks)

    def edit(
        self,
        node: int,
        *,
        weights: Mapping[str, float] | None = None,
        threshold: float | None = None,
        action: Any = None,
    ) -> "DecisionTree":
        """The tree with one node changed.

        Args:
            weights: A split's new weights, by feature. Those left out are 0.
            threshold: A split's new threshold.
            action: Makes the node a leaf with this action, which may be given by its name.
        """
        if (action is None) == (weights is None and threshold is None):
            raise ProtoxError("An edit needs either an action, or else weights or a threshold.")
        if action is not None:
            return DecisionTree(editing.with_action(self._model, self._checked(node), action))
        return DecisionTree(editing.with_rule(self._model, self._checked(node), weights, threshold))

    def add_rule(
        self, node: int, *, weights: Mapping[str, float], threshold: float, action: Any
    ) -> "DecisionTree":
        """The tree with an exception ahead of a node: `action` where `weights·state > threshold`.

        At node 0, it overrides everything else.
        """
        node = self._checked(node)
        return DecisionTree(editing.with_exception(self._model, node, weights, threshold, action))

    def save(self, out: Place) -> str:
        """Write it as a `.json` file, or as `tree.json` in a folder, and give the file's path."""
        place = Location.of(out)
        file = place if place.name.endswith(".json") else place / "tree.json"
        manifest = Manifest.read(file.parent)
        if manifest and file.name in manifest.files:
            raise ProtoxError(f"{file} is a run's result. Save this tree under another name.")
        write_output(file, self._model.dumps(), inputs=[])
        return str(file)

    def measure(self, env: Any, agent: Any, **settings: Any) -> dict[str, Any]:
        """Play it and its agent on test episodes, as `fit_tree` does with the tree that it finds.

        Its nodes then have the shares of visits in that play, and its sheet has those figures.

        Returns:
            The figures that a `result.json` would have: `agent`, `tree` and the rest.
        """
        from protox_ray.commands.models.retest import measure_again

        measured = measure_again(self._model, env, agent, settings)
        self._model = replace(self._model, shares=measured.trees["tree"].shares)
        self._figures = measured.figures
        return measured.figures

    def _node(self, number: int) -> Node:
        named, tree = self._model, self._model.tree
        share = named.share_at(number)
        if tree.is_leaf(number) and tree.kind.reads_state:
            rows = dict(
                zip(named.actions.names, tree.kind.controllers(tree.values[number]), strict=True)
            )
            gains = {part: self._by_feature(row[:-1]) for part, row in rows.items()}
            offsets = {part: float(row[-1]) for part, row in rows.items()}
            return Node(number, outcome(named, number), share, gains=gains, offsets=offsets)
        if tree.is_leaf(number):
            return Node(number, outcome(named, number), share, action=named.action_at(number))
        weights, (below, above) = (
            self._by_feature(tree.weights[number]),
            tree.children[number].tolist(),
        )
        threshold = named.threshold_at(number)
        return Node(number, condition(named, number), share, weights, threshold, above, below)

    def _by_feature(self, row: np.ndarray) -> dict[str, float]:
        return {self.features[column]: float(row[column]) for column in row.nonzero()[0]}

    def _checked(self, node: int) -> int:
        last = len(self._model.tree) - 1
        if not (isinstance(node, Integral) and 0 <= node <= last):
            raise ProtoxError(f"The tree has no node {node!r:.80}: they are numbered 0 to {last}.")
        return int(node)

    def __repr__(self) -> str:
        tree = self._model.tree
        return f"DecisionTree(depth={tree.depth}, leaves={len(tree.leaves)})"

    def __str__(self) -> str:
        return "\n".join(self.rules)

    def _repr_html_(self) -> str:
        return outline(self._model, repr(self))


def load_tree(model: GivenModel, *, view: str | Callable[..., Any] | None = None) -> DecisionTree:
    """From a tree's folder, a run that holds one, or any `tree.json`.

    Args:
        view: For a tree that reads a view of yours, the function or its `module:name`. It is
            needed to play, unless that module is already imported.
    """
    named = tree_of(model)
    if view is None:
        return DecisionTree(named)
    if named.preprocessing.view in (None, *BUILT_IN_VIEWS) or view in [*BUILT_IN_VIEWS]:
        raise ProtoxError("`view` is for a tree that reads a function of yours. Leave it out.")
    return DecisionTree(named.with_view(given_view(view)))
