"""Trees on the objects of an Atari game."""

from dataclasses import replace

import numpy as np
import pytest

import protox_ray as px
from protox_ray.agents.policy import Policy
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.report.tree.view_cautions import view_cautions
from protox_ray.rollouts.episodes import batches_for, play
from protox_ray.rollouts.loop import roll_out
from protox_ray.rollouts.views import viewed
from protox_ray.trees.export import to_python
from protox_ray.trees.measure.records import (
    tree_result,
)
from protox_ray.trees.model.leaves import leaves_for
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.search.teacher import Teacher
from tests.toys import stump

pytest.importorskip("ale_py")

PONG = EnvSpec(id="ALE/Pong-v5", args={"max_episode_steps": 400})


class Watcher(Policy):
    def act(self, states, masks=None):
        assert states.shape[1:] == (4, 84, 84)
        return np.zeros(len(states), int)


def follower(history):
    """Moves the paddle towards where the ball is, less some of each speed that it can read."""
    interface = viewed(inspect_env(PONG), "objects", history)
    weights = {"ball_below_paddle": 1, "paddle_dy": -0.5, "ball_dy[t-1]": 0.5}
    tree = stump([weights.get(feature.name, 0) for feature in interface.features], 8, 2, 3)
    return interface, replace(tree, kind=leaves_for(interface.actions))


def test_a_game_goes_the_same_way_with_and_without_its_pictures():
    interface, tree = follower(0)
    watcher = Teacher(Watcher(), interface.actions, looks_past_view=True)
    (blind,), (watched,) = (
        play(interface, tree, [3], traced=True, labeller=r) for r in (None, watcher)
    )
    assert np.array_equal(blind.trace.states, watched.trace.states)
    assert (blind.total, blind.steps) == (watched.total, watched.steps)
    assert np.array_equal(np.diff(blind.trace.states[:, 2]), blind.trace.states[1:, 7])
    assert np.ptp(blind.trace.states[:, 2]) > 50


def test_a_start_that_was_kept_leads_to_the_same_game_as_a_new_one():
    interface, tree = follower(0)
    first, other, again = play(interface, tree, [11, 12, 11], traced=True)
    assert np.array_equal(first.trace.states, again.trace.states)
    assert not np.array_equal(first.trace.states, other.trace.states)
    assert first.info == again.info


def test_policy_py_reads_the_ram_as_the_tree_does_and_no_picture_is_drawn():
    interface, tree = follower(1)
    scope = {}
    exec(
        to_python(NamedTree(tree, interface.features, np.ones(3), interface.spec.preprocessing)),
        scope,
    )
    with batches_for(interface, [5], [tree]) as batches:
        batch = next(batches)
        assert batch.observation(0).shape == (128,)
        wanted = scope["act"](batch.observation(0))
        for step in roll_out(batch, tree):
            assert step.actions[0] == wanted
            wanted = scope["act"](batch.observation(0))


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Pong", "Seaquest"])
def test_a_pixel_agent_gets_a_tree_and_a_warning(game, tmp_path):
    env = {"id": f"ALE/{game}-v5", "args": PONG.args}
    few = {"samples": 200, "rounds": 1, "candidates": 1, "select_episodes": 2, "test_episodes": 2}
    result = px.fit_tree(
        env,
        lambda frames: int(frames[-1].sum() % 6),
        **few | {"view": "objects", "depth": 2, "attempts": 1, "out": tmp_path, "workers": 0},
    )
    assert "Imitation from objects is poor" in next(view_cautions(tree_result(result)))
    taken = {row["action"] for row in result["tree"]["by_action"] if row["share"]}
    assert len(taken) == (3 if game == "Pong" else 6)
    assert px.evaluate(env, tmp_path, episodes=1, workers=0)["episodes"] == 1
