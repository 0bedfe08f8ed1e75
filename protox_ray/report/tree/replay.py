"""One of the agent's test episodes, with the way that a tree takes at each step."""

from typing import Any

import numpy as np

from protox_ray.envs.actions import Actions, Choice
from protox_ray.report.common import timeline
from protox_ray.report.common.action_table import action_table
from protox_ray.report.common.wording import ROUNDING
from protox_ray.report.tree.diagram import leaf_numbers, path_to
from protox_ray.trees.model.named import NamedTree

TRACED_FEATURES = 2


def tree_replay(named: NamedTree, episode: dict[str, Any]) -> timeline.Replay:
    tree, actions = named.tree, named.actions
    states, agent = np.array(episode["states"], float), np.array(episode["agent"])
    masks = np.array(episode["masks"]) if "masks" in episode else None
    acted, leaves = named.act(states, masks), tree.leaves_of(states).tolist()
    apart = actions.differ(acted, agent)
    lanes, key = _action_lanes(actions, agent, acted)
    lanes.append(timeline.disagreement_lane(apart))
    if tree.kind.reads_state:
        numbers = leaf_numbers(named)
        places = np.array([numbers[leaf] - 1 for leaf in leaves])
        lanes.append(timeline.action_lane("Leaf, by its colour", places, len(numbers)))
    use = tree.feature_use(states)
    use[list(named.categories)] = 0  # a line suits numbers only
    traced = [i for i in np.argsort(-use, kind="stable")[:TRACED_FEATURES] if use[i]]
    lanes += [timeline.trace_lane(named.features[i].name, states[:, i]) for i in sorted(traced)]
    paths = {leaf: [node for node, _ in path_to(named, leaf)] for leaf in set(leaves)}
    margins = {node: _margins(named, node, states) for node in set().union(*paths.values())}
    readings = _readings(named, states)
    data = {
        "steps": len(states),
        "seat": episode.get("seat"),
        "disagreements": np.flatnonzero(apart).tolist(),
        "table": action_table(actions, agent, acted),
        "leaf": leaves,
        "features": list(readings),
        "states": list(zip(*readings.values(), strict=True)),
        "margins": [
            [margins[node][step] for node in paths[leaf]] for step, leaf in enumerate(leaves)
        ],
    }
    return timeline.Replay(lanes, key, data)


def _margins(named: NamedTree, node: int, states: np.ndarray) -> list[float | None]:
    """A question about a category has no margin: the value is among those listed, or isn't."""
    if named.categories.keys() >= set(np.flatnonzero(named.tree.weights[node]).tolist()):
        return [None] * len(states)
    return [*_rounded(named.tree.margins(node, states), 3)]


def _readings(named: NamedTree, states: np.ndarray) -> dict[str, list[float] | list[str]]:
    """Each feature's value at each step. A category is one reading, as the rules name it."""
    readings: dict[str, list[float] | list[str]] = {}
    for column, feature in enumerate(named.features):
        category = named.categories.get(column)
        if category is None or None in category.labels:  # a number, or a flag
            readings[feature.name] = _rounded(states[:, column], 4)
        elif column == next(iter(category.labels)):
            columns, labels = zip(*category.labels.items(), strict=True)
            readings[category.name] = [labels[at] for at in states[:, columns].argmax(axis=1)]
    return readings


def _rounded(values: np.ndarray, digits: int) -> list[float]:
    """What is only rounding beside the largest, such as the cosine of a right angle, is 0."""
    least = ROUNDING * abs(values[np.isfinite(values)]).max(initial=0)
    return [0.0 if abs(value) < least else float(f"{value:.{digits}g}") for value in values]


def _action_lanes(
    actions: Actions, agent: np.ndarray, acted: np.ndarray
) -> tuple[list[timeline.Lane], timeline.Key]:
    """One choice is drawn as coloured bars, with a key, and an action of parts as their traces."""
    if not isinstance(actions, Choice):
        return list(map(timeline.trace_lane, actions.names, agent.T, acted.T)), []
    players = {"Agent": actions.index(agent), "Tree": actions.index(acted)}
    return timeline.choice_lanes(players, actions.names)
