"""A tree that plays any environment one state at a time, without the cost of making batches.

A tree decides in about a microsecond, so gathering states for it costs more than it saves.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.episodes import Episode, finished, play
from protox_ray.rollouts.game import Game
from protox_ray.rollouts.loop import decide, new_games, observe
from protox_ray.trees.model.leaves import ChoiceLeaves, ConstantLeaves
from protox_ray.trees.model.tree import LEAF, Tree, leaf_of

FIXED_ACTIONS = ChoiceLeaves, ConstantLeaves


def play_tree(
    interface: Interface, policy: Policy | None, seeds: Sequence[int], **options: Any
) -> list[Episode]:
    """The same episodes as `play`, to which it leaves views, traces, masks and linear leaves."""
    plain = interface.view is None and not options.get("traced") and options.get("labeller") is None
    if not (plain and isinstance(policy, Tree) and isinstance(policy.kind, FIXED_ACTIONS)):
        return play(interface, policy, seeds, **options)
    actions = policy.kind.act(policy.values, np.empty((len(policy), 0)), None).tolist()
    with new_games(interface, seeds, width=options.get("width", 1)) as groups:
        return [_episode(game, policy, actions) for games in groups for game in games]


def _episode(game: Game, tree: Tree, actions: list[Any]) -> Episode:
    """`actions` has one for each node."""
    started, arrays = time.monotonic(), (tree.weights, tree.thresholds, tree.children)
    while not game.over:
        state = game.observation
        is_vector = isinstance(state, np.ndarray) and state.ndim == 1
        if is_vector and (leaf := leaf_of(*arrays, state.astype(np.float64))) != LEAF:
            game.step(actions[leaf])
        else:  # the general way reads a list, and says what is wrong with anything else
            game.step(decide(tree, *observe([game]), [game]).actions[0])
    return finished(game, (time.monotonic() - started) / game.steps)
