"""A tree and MuJoCo's own physics, fused in one compiled loop. It plays Gymnasium's episodes."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from protox_ray.agents.policy import Policy
from protox_ray.envs.batched import source_stamp
from protox_ray.envs.interface import Interface
from protox_ray.envs.walkers import Body, Rules, Walker, mj_step, observe, proven_walker, step
from protox_ray.rollouts.episodes import Episode, Trace, play
from protox_ray.trees.leaves import LinearLeaves
from protox_ray.trees.tree import Tree, control, descend


def play_walker(
    interface: Interface, policy: Policy | None, seeds: Sequence[int], **options: Any
) -> list[Episode]:
    """`play`, but for the info of the last step. Whatever can't be fused is left to `play`."""
    fusable = isinstance(policy, Tree) and options.get("rider") is None
    walker = proven_walker(interface.spec.id) if fusable else None
    if walker is None or not isinstance(policy, Tree):
        return play(interface, policy, seeds, **options)
    traced = options.get("traced", False)
    return [_episode(walker, policy, seed, interface.horizon, traced) for seed in seeds]


def _episode(walker: Walker, tree: Tree, seed: int, horizon: int, traced: bool) -> Episode:
    started, kind = time.monotonic(), tree.kind
    walker.env.reset(seed=seed)
    states = np.empty((horizon, tree.weights.shape[1]))
    bounds = np.array(kind.actions.bounds() if isinstance(kind, LinearLeaves) else [[], []])
    arrays = tree.weights, tree.thresholds, tree.children, tree.values, bounds
    total, steps, fell = _fused()(mj_step(), walker.body, walker.rules, *arrays, states)
    trace, seconds = Trace(states[:steps]) if traced else None, time.monotonic() - started
    return Episode(seed, total, steps, "terminated" if fell else "truncated", {}, seconds, trace)


@cache
def _fused() -> Callable[..., tuple[float, int, bool]]:
    stamp = source_stamp(step.py_func, descend.py_func)

    @njit(cache=True)
    def walk(
        physics: Callable[[int, int], None],
        body: Body,
        rules: Rules,
        weights: np.ndarray,
        thresholds: np.ndarray,
        children: np.ndarray,
        values: np.ndarray,
        bounds: np.ndarray,
        states: np.ndarray,
    ) -> tuple[float, int, bool]:
        """Fill `states`, and give the return, the steps and whether it fell.

        Only linear leaves have `bounds`.
        """
        action, total, width, _ = np.empty(len(body.controls)), 0.0, states.shape[1], stamp
        for now, state in enumerate(states):
            observe(body, rules, state)
            leaf = descend(weights, thresholds, children, state, 0, width)
            for index in range(len(action)):
                if bounds.size:
                    wanted = control(values, leaf, index, state, width)
                    action[index] = min(max(wanted, bounds[0, index]), bounds[1, index])
                else:
                    action[index] = values[leaf, index]
            reward, fell = step(physics, body, rules, action)
            total += reward
            if fell:
                return total, now + 1, True
        return total, len(states), False

    return walk
