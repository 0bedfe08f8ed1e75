"""A counterfactual in named units, and whether the agent changes its mind there too."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from protox_ray.envs.actions import FAR_APART
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.envs.observations.nearest import with_nearest
from protox_ray.envs.observations.spaces import Feature
from protox_ray.errors import ProtoxError
from protox_ray.trees.explain.counterfactual import FeasibleSet, smallest_change
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import explain_state

# The agent is asked at these multiples of the change, since its border isn't quite the tree's.
MULTIPLES = (1.0, 1.25, 1.5, 2.0, 3.0)

# The agent's actions for a batch of the tree's states: the real one, the changed one, and others.
Ask = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def what_if(
    named: NamedTree,
    met: np.ndarray,
    row: int,
    mask: np.ndarray | None,
    features: Sequence[Feature],
    ask: Ask | None = None,
) -> dict[str, Any] | None:
    """The smallest change to the state `met[row]` that gives another action, if any does.

    Args:
        features: The tree's, with whatever is known of their bounds.
    """
    actual, met = met[row].astype(float), made_finite(met)
    state = _stand_in(named, actual, met[row].astype(float))
    if mask is None and named.mask_columns:
        mask = state[named.mask_columns] != 0
    feasible = FeasibleSet.around(state, features, met, fixed=named.mask_columns)
    changed = smallest_change(named.tree, state, mask, feasible)
    if changed is None:
        return None

    def as_read(states: np.ndarray) -> np.ndarray:
        return np.where(states == state, actual, states)

    there = explain_state(named, as_read(changed), mask)
    asks = ask and (lambda states, masks: ask(as_read(states), masks))
    return {
        "changes": list(_changes(named, actual, as_read(changed))),
        "distance": feasible.distance(changed, state),
        **{key: there[key] for key in ("state", "action", "action_name")},
        "agent": asks and _agents_answer(named, state, changed, mask, feasible, asks),
    }


class NoSuchRowsError(ProtoxError):
    """The features of a list have values that its rows can't be moved to."""


def as_observed(named: NamedTree, states: np.ndarray) -> np.ndarray:
    """The inputs of a real state and of changes to it, with the nearest rows of its lists moved."""
    inputs, real = states[:, : len(named.inputs)].copy(), states[:1]
    for feature, values in zip(named.nearest, states[:, len(named.inputs) :].T, strict=True):
        row, keys = feature.row, feature.row.keys(real)[:, 0]
        if keys.min() == np.inf or (values == values[0]).all():
            continue
        start = row.rows[keys.argmin()]
        if feature.column is not None:
            inputs[:, start + feature.column] += values - values[0]
            continue
        stretch = np.sqrt(values / (values[0] or 1))  # of a squared distance
        for column in row.by:
            inputs[:, start + column] += (stretch - 1) * row.readings(real, column)[keys.argmin()]
    reached = named.tree.leaves_of(with_nearest(inputs, named.nearest))
    if reached[1] != named.tree.leaves_of(states)[1]:
        raise NoSuchRowsError("no object of the list can be moved so as to give it")
    return inputs


def _stand_in(named: NamedTree, state: np.ndarray, finite: np.ndarray) -> np.ndarray:
    """The state with each infinite reading at a finite one, far enough out to share its leaf."""
    tried = np.where(np.isinf(state), finite * np.logspace(0, 9, 10)[:, None], state)
    return tried[np.argmax(named.tree.leaves_of(tried) == named.tree.leaves_of(state[None]))]


def _changes(named: NamedTree, state: np.ndarray, changed: np.ndarray) -> Iterator[dict[str, Any]]:
    """A category changes once, from one value's name to another's."""
    for column in np.flatnonzero(changed != state).tolist():
        category = named.categories.get(column)
        if category is None or None in category.labels:
            name = category.name if category else named.features[column].name
            yield {"feature": name, "from": state[column].item(), "to": changed[column].item()}
        elif changed[column]:
            was = [label for at, label in category.labels.items() if state[at]]
            yield {"feature": category.name, "from": ", ".join(was), "to": category.labels[column]}


def _agents_answer(
    named: NamedTree,
    state: np.ndarray,
    changed: np.ndarray,
    mask: np.ndarray | None,
    feasible: FeasibleSet,
    ask: Ask,
) -> dict[str, Any]:
    """A quantity has changed when it has moved a fair part of the way that the tree's did."""
    further = state + np.outer((0, *MULTIPLES), changed - state)
    further[1:, feasible.whole] = changed[feasible.whole]
    further[1] = changed
    states = np.clip(further, feasible.low, feasible.high)
    masks = None if mask is None else np.tile(mask, (len(states), 1))
    acted, ours, actions = ask(states, masks), named.act(states, masks), named.actions
    moved = actions.gaps(acted[1:], acted[[0] * len(MULTIPLES)])
    changes = moved >= FAR_APART * actions.gaps(ours[1:2], ours[:1])
    return {
        "action_before": acted[0].tolist(),
        "action_before_name": actions.describe(acted[0].tolist()),
        "action": acted[1].tolist(),
        "action_name": actions.describe(acted[1].tolist()),
        "changes": bool(changes[0]),
        "changes_at": MULTIPLES[changes.argmax()] if changes.any() else None,
    }
