"""How closely a tree's actions follow the agent's, and the tree's size."""

import numpy as np

from protox_ray.intervals import ratio_ci95, share_ci95
from protox_ray.trees.tree import Tree


def fidelity(actions: np.ndarray, agent_actions: np.ndarray) -> float:
    """The share of discrete actions that agree, or R² over a continuous action's dimensions."""
    if agent_actions.ndim == 1:
        return float(np.mean(actions == agent_actions))
    residual, total = (part.sum() for part in _squares(actions, agent_actions))
    return float(1 - residual / total) if total > 0 else float(np.allclose(actions, agent_actions))


def fidelity_ci95(
    actions: np.ndarray, agent_actions: np.ndarray, episodes: np.ndarray
) -> float | None:
    if agent_actions.ndim == 1:
        return share_ci95(actions == agent_actions, episodes)
    residual, total = _squares(actions, agent_actions)
    return ratio_ci95(residual, total, episodes) if total.any() else None


def _squares(actions: np.ndarray, agent_actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's squared error, and that of the agent's mean action."""
    mean = agent_actions.mean(axis=0, dtype=float)
    return np.square(actions - agent_actions).sum(1), np.square(mean - agent_actions).sum(1)


def constant_fidelity(agent_actions: np.ndarray) -> float:
    """The fidelity of the best constant action: what a tree has to beat to say anything."""
    if agent_actions.ndim > 1:
        return 0.0
    return float(np.unique(agent_actions, return_counts=True)[1].max() / len(agent_actions))


def size_of(tree: Tree) -> dict[str, int]:
    return {"depth": tree.depth, "leaves": len(tree.leaves), "parameters": tree.parameters}
