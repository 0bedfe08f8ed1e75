"""A tree in the fused MuJoCo loop plays the very episodes that it plays in Gymnasium."""

from dataclasses import replace

import numpy as np
import pytest

from protox_ray.envs.compiled.walkers import RULES
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import play
from protox_ray.trees.model.leaves import LinearLeaves, leaves_for
from protox_ray.trees.play import walking
from protox_ray.trees.refine.noisy_tree import NoisyTree
from tests.toys import random_tree

pytest.importorskip("mujoco")


def policy_for(interface, kind):
    rng, width, actions = np.random.default_rng(0), len(interface.features), interface.actions
    leaves = leaves_for(actions) if kind == "constant" else LinearLeaves(actions, width)
    tree = replace(random_tree(rng, 2, width, outputs=leaves.width), kind=leaves)
    tree.values[:] = np.clip(tree.values / 3, -1, 1)
    noise = np.full(len(tree), 0.3), np.full(len(actions), 0.2)
    return NoisyTree(tree, *noise) if kind == "noisy" else tree


@pytest.mark.parametrize(
    ("task", "kind"),
    [*((task, "linear") for task in RULES), ("Hopper-v5", "constant"), ("Hopper-v5", "noisy")],
)
def test_the_fused_loop_plays_gymnasiums_episodes_to_the_last_bit(task, kind, monkeypatch):
    interface = inspect_env(EnvSpec(id=task))
    policy = policy_for(interface, kind)
    real = play(interface, policy, [4, 5], width=2, traced=True)
    monkeypatch.setattr(walking, "play", None)  # so that it can't fall back
    fused = walking.play_walker(interface, policy, [4, 5], traced=True)
    for ours, theirs in zip(fused, real, strict=True):
        assert ours[:4] == theirs[:4]
        np.testing.assert_array_equal(ours.trace.states, theirs.trace.states)
        np.testing.assert_array_equal(ours.trace.rewards, theirs.trace.rewards)


def test_without_a_proof_gymnasium_plays(monkeypatch):
    monkeypatch.setattr(walking, "proven_walker", lambda _: None)
    interface = inspect_env(EnvSpec(id="Hopper-v5"))
    (episode,) = walking.play_walker(interface, policy_for(interface, "linear"), [4])
    assert "x_position" in episode.info
