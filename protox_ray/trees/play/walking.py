"""A tree and MuJoCo's own physics, fused in one compiled loop. It plays Gymnasium's episodes."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from protox_ray.agents.policy import Policy
from protox_ray.envs.compiled.batched import source_stamp
from protox_ray.envs.compiled.walkers import (
    Body,
    Rules,
    Walker,
    mj_step,
    observe,
    proven_walker,
    step,
)
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.episodes import Ending, Episode, Trace, play
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.tree import MAX_DEPTH, Tree
from protox_ray.trees.play.control import control
from protox_ray.trees.refine.noisy_tree import EpisodeNoise, NoisyTree, descend_noisily


def play_walker(
    interface: Interface, policy: Policy | None, seeds: Sequence[int], **options: Any
) -> list[Episode]:
    """`play`, but for the info of the last step. Whatever can't be fused is left to `play`."""
    if isinstance(policy, Tree | NoisyTree) and not (
        options.get("labeller") or options.get("reader")
    ):
        traced = options.get("traced", False)
        if walker := proven_walker(interface.spec.id):
            return [_episode(walker, policy, seed, interface.horizon, traced) for seed in seeds]
    return play(interface, policy, seeds, **options)


def _episode(
    walker: Walker, policy: Tree | NoisyTree, seed: int, horizon: int, traced: bool
) -> Episode:
    started, parts = time.monotonic(), len(walker.body.controls)
    if isinstance(policy, NoisyTree):
        tree, split_noise = policy.tree, policy.split_noise
        draws, pushes = EpisodeNoise(tree, seed).draw(horizon)
        pushes *= policy.action_noise
    else:
        tree, split_noise = policy, np.zeros(len(policy))
        draws, pushes = np.zeros((horizon, MAX_DEPTH)), np.zeros((horizon, parts))
    walker.env.reset(seed=seed)
    states, rewards = np.empty((horizon, tree.weights.shape[1])), np.empty(horizon)
    kind = tree.kind
    bounds = kind.bounds if isinstance(kind, LinearLeaves) else np.empty((2, 0))
    arrays = tree.weights, tree.thresholds, tree.children, tree.values, bounds
    total, steps, fell = _fused()(
        mj_step(), walker.body, walker.rules, *arrays, split_noise, draws, pushes, states, rewards
    )
    trace = Trace(states[:steps], rewards=rewards[:steps]) if traced else None
    ending: Ending = "terminated" if fell else "truncated"
    return Episode(seed, total, steps, ending, {}, time.monotonic() - started, trace)


@cache
def _fused() -> Callable[..., tuple[float, int, bool]]:
    stamp = source_stamp(step.py_func, control.py_func, descend_noisily.py_func)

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
        split_noise: np.ndarray,
        draws: np.ndarray,
        pushes: np.ndarray,
        states: np.ndarray,
        rewards: np.ndarray,
    ) -> tuple[float, int, bool]:
        """Fill `states` and `rewards`, and give the return, the steps and whether it fell.

        Only linear leaves have `bounds`, and get each step's `pushes` as a `NoisyTree` tree does.
        """
        action, total, width, _ = np.empty(len(body.controls)), 0.0, states.shape[1], stamp
        for now, state in enumerate(states):
            observe(body, rules, state)
            leaf = descend_noisily(weights, thresholds, children, split_noise, state, draws[now])
            for index in range(len(action)):
                if bounds.size:
                    low, high = bounds[0, index], bounds[1, index]
                    wanted = min(max(control(values, leaf, index, state, width), low), high)
                    action[index] = min(max(wanted + pushes[now, index], low), high)
                else:
                    action[index] = values[leaf, index]
            rewards[now], fell = step(physics, body, rules, action)
            total += rewards[now]
            if fell:
                return total, now + 1, True
        return total, len(states), False

    return walk
