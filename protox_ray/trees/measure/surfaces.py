"""The data behind Figure 1: the actions of agent and trees over a plane of two features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Trace
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.samplers import labelled

RESOLUTION = 96
SHOWN_STATES = 600


def decision_surfaces(
    agent: Agent, trees: Mapping[str, Tree], met: Samples
) -> dict[str, Any] | None:
    """The action of the agent and of each tree on a grid; one of several parts by its first.

    The axes are the two that the tree leans on most, an angle's cosine and sine counting as one
    axis. Other features are held at their median over `met`. There is no grid where made-up
    states mean nothing: with categories, masks, lists or an agent that can't be asked about them.
    """
    interface, visited = agent.interface, made_finite(met.states)
    if met.masks is not None or agent.policy.remembers or interface.view:
        return None
    assert interface.features is not None
    pairs = interface.task.angles if interface.task else ()
    paired = {column for pair in pairs for column in pair}
    axes: list[tuple[int, ...]] = [(i,) for i in range(visited.shape[1]) if i not in paired]
    axes += pairs
    if len(axes) < 2 or any(feature.equals is not None for feature in interface.features):
        return None
    use = trees["tree"].feature_use(visited)
    axes.sort(key=lambda axis: -use[list(axis)].sum())
    axes[:2] = sorted(axes[:2])
    coordinates = [_coordinate(visited, axis) for axis in axes]
    spans = [(float(c.min()), float(c.max())) for c in coordinates[:2]]
    grids = np.meshgrid(*(np.linspace(*span, RESOLUTION) for span in spans))
    settings = [grid.ravel() for grid in grids] + [np.median(c) for c in coordinates[2:]]
    states = np.empty((RESOLUTION**2, visited.shape[1]), visited.dtype)
    for axis, value in zip(axes, settings, strict=True):
        parts = (value,) if len(axis) == 1 else (np.cos(value), np.sin(value))
        for column, part in zip(axis, parts, strict=True):
            states[:, column] = np.round(part) if interface.features[column].whole else part
    try:
        acted = {
            name: labelled(policy, Trace(states)).actions.reshape(RESOLUTION, RESOLUTION, -1)
            for name, policy in {"agent": agent.policy, **trees}.items()
        }
    except ProtoxError as error:  # a table or a hand-written rule may know real states only
        log.info("%s, so it isn't drawn.", error)
        return None
    names = [interface.features[axis[0]].name for axis in axes]
    names = [n.removeprefix("cos_") if len(a) > 1 else n for n, a in zip(names, axes, strict=True)]
    shown = slice(None, None, max(1, len(visited) // SHOWN_STATES))
    return {
        "axes": names[:2],
        "spans": spans,
        "held": {name: float(value) for name, value in zip(names[2:], settings[2:], strict=True)},
        "visited": np.column_stack(coordinates[:2])[shown].astype(float).round(6).tolist(),
        "actions": {name: grid[..., 0].round(3).tolist() for name, grid in acted.items()},
    }


def _coordinate(states: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
    return (
        states[:, axis[0]] if len(axis) == 1 else np.arctan2(states[:, axis[1]], states[:, axis[0]])
    )
