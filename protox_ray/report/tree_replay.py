"""One of the agent's test episodes, with the way that a tree takes at each step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.envs.actions import FAR_APART, Actions, Choice
from protox_ray.report import timeline
from protox_ray.report.palette import colour_of
from protox_ray.report.tree_diagram import leaf_numbers
from protox_ray.report.wording import shortened
from protox_ray.trees.named import NamedTree
from protox_ray.trees.rules import condition, outcome

LISTED_FEATURES, TRACED_FEATURES, TRACED_ACTIONS = 12, 2, 4
RULE_LENGTH = 300


@dataclass(frozen=True)
class TreeReplay:
    """`data` is what the page's script reads. `key` gives each discrete action's colour."""

    lanes: list[timeline.Lane]
    key: list[tuple[str, str]]
    data: dict[str, Any]


def path_to(named: NamedTree, leaf: int) -> list[tuple[int, bool]]:
    """The splits from the root down to `leaf`, and whether each one's rule holds."""
    path: list[tuple[int, bool]] = []
    while leaf:
        ((leaf, side),) = np.argwhere(named.tree.children == leaf).tolist()
        path.insert(0, (leaf, bool(side)))
    return path


def rule_at(named: NamedTree, node: int) -> str:
    return shortened(condition(named, node), RULE_LENGTH)


def tree_replay(named: NamedTree, episode: dict[str, Any]) -> TreeReplay:
    tree, actions = named.tree, named.actions
    states, agent = np.array(episode["states"], float), np.array(episode["agent"])
    masks = np.array(episode["masks"]) if "masks" in episode else None
    acted, leaves = named.act(states, masks), tree.leaves_of(states).tolist()
    apart = actions.differ(acted, agent)
    lanes, key = _action_lanes(actions, agent, acted, apart)
    ranked = np.argsort(-tree.feature_use(states), kind="stable")
    traced, listed = np.sort(ranked[:TRACED_FEATURES]), np.sort(ranked[:LISTED_FEATURES])
    lanes += [timeline.trace_lane(named.features[i].name, states[:, i]) for i in traced]
    paths, numbers = {leaf: path_to(named, leaf) for leaf in set(leaves)}, leaf_numbers(named)
    splits = {node for path in paths.values() for node, _ in path}
    margins = {node: tree.margins(node, states) for node in splits}
    data = {
        "steps": len(states),
        "disagreements": np.flatnonzero(apart).tolist(),
        "features": [shortened(named.features[i].name, 40) for i in listed],
        "rules": {node: rule_at(named, node) for node in splits},
        "leaves": {
            leaf: {"number": numbers[leaf], "outcome": outcome(named, leaf), "path": path}
            for leaf, path in paths.items()
        },
        "leaf": leaves,
        "agent": [_spelt(actions, action) for action in agent],
        "states": [[float(f"{value:.4g}") for value in state] for state in states[:, listed]],
        "margins": [
            [float(f"{margins[node][step]:.3g}") for node, _ in paths[leaf]]
            for step, leaf in enumerate(leaves)
        ],
    }
    return TreeReplay(lanes, key, data)


def _action_lanes(
    actions: Actions, agent: np.ndarray, acted: np.ndarray, apart: np.ndarray
) -> tuple[list[timeline.Lane], list[tuple[str, str]]]:
    """One choice is drawn as coloured bars, with a key, and an action of parts as their traces."""
    label = (
        "Disagreements"
        if actions.discrete
        else f"Apart by over {FAR_APART:.0%} of the agent's range"
    )
    marks = timeline.disagreement_lane(label, apart)
    if not isinstance(actions, Choice):
        names = enumerate(actions.names[:TRACED_ACTIONS])
        return [*(timeline.trace_lane(n, agent[:, i], acted[:, i]) for i, n in names), marks], []
    players = {"Agent": actions.index(agent), "Tree": actions.index(acted)}
    lanes = [timeline.action_lane(who, chosen, len(actions)) for who, chosen in players.items()]
    key = [(shortened(actions.names[a], 40), colour_of(a)) for a in np.union1d(*players.values())]
    return [*lanes, marks], key


def _spelt(actions: Actions, action: np.ndarray) -> str:
    if isinstance(actions, Choice):
        return shortened(actions.describe(action), RULE_LENGTH)
    parts = zip(actions.names, action, strict=True)
    return ", ".join(f"{shortened(name, 40)} {value:.3g}" for name, value in parts)
