"""The one loop: memory, labellers, masks and endings."""

import json
import sys

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.agents.policy import ScoringPolicy
from protox_ray.envs.actions import Choice
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import play
from tests.toys import named, stump
from tests.trees.worlds import DOORS, ROAD, Counter, Doorman

CARTPOLE = inspect_env(EnvSpec(id="CartPole-v1"))
LEAN = stump([0, 0, 1, 0], 0, 0, 1)


@pytest.mark.parametrize("drives", [True, False], ids=["driving", "riding"])
def test_each_episode_has_a_memory_of_its_own_though_they_end_at_different_steps(drives):
    counter = Counter()
    episodes = play(
        CARTPOLE, counter if drives else LEAN, range(7), width=4, traced=True, labeller=counter
    )
    assert len({episode.steps for episode in episodes}) > 2
    for episode in episodes:
        assert np.array_equal(episode.trace.labels, np.cumsum(episode.trace.states[:, 0] > 0) % 2)


def test_a_labeller_changes_nothing_of_the_episode():
    alone, ridden = (
        play(CARTPOLE, LEAN, range(3), labeller=labeller) for labeller in (None, Counter())
    )
    assert [e.total for e in alone] == [e.total for e in ridden]


def test_an_action_and_its_scores_take_one_call():
    class Critic(ScoringPolicy):
        actions, calls = Choice.among([0, 1]), 0

        def scores(self, states, masks=None):
            self.calls += 1
            return states[:, :2]

    critic = Critic()
    (episode,) = play(CARTPOLE, critic, [0], traced=True, labeller=critic)
    assert critic.calls == episode.steps
    assert np.array_equal(episode.trace.scores, episode.trace.states[:, :2])


def test_an_episode_keeps_its_seed_and_how_it_ended():
    (fell,) = play(CARTPOLE, LEAN, [3])
    (lasted,) = play(inspect_env(EnvSpec(id=ROAD, args={"danger": 0})), None, [4])
    assert [(e.seed, e.ending) for e in (fell, lasted)] == [(3, "terminated"), (4, "truncated")]


@pytest.mark.parametrize("told", ["method", "info", "observation"])
def test_a_mask_reaches_the_policy_and_binds_random_play(told):
    doors = inspect_env(EnvSpec(id=DOORS, args={"told": told}))
    assert [episode.total for episode in play(doors, Doorman(), range(5))] == [10] * 5
    assert 0 < sum(episode.total for episode in play(doors, None, range(5))) < 50


def test_a_mask_of_the_wrong_size_is_refused(monkeypatch):
    monkeypatch.setattr("tests.trees.worlds.Road.action_masks", lambda _: [1, 0], raising=False)
    with pytest.raises(ProtoxError, match=r"no action mask.*isn't 3 values.*seed 5"):
        play(inspect_env(EnvSpec(id=ROAD)), None, [5])


class Terse(gymnasium.Env):
    """Gives no info, and closes as programs written with pygame do."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (6,)), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        return np.zeros(6, np.float32), None

    def step(self, action):
        return np.zeros(6, np.float32), 3, True, False, None

    def close(self):
        sys.exit()


def test_an_info_of_none_and_an_exit_on_closing_spoil_nothing():
    assert protox_ray.evaluate(Terse, lambda seen: 0, episodes=2, workers=0)["returns"] == [3, 3]


def test_a_masked_tree_doesnt_play_where_there_is_no_mask(tmp_path):
    tree = named(stump([1] * 6, 0, 0, 1), [f"x[{i}]" for i in range(6)], list("abcd"))
    stored = json.loads(tree.dumps()) | {"root": {"action": 1, "ranking": [[1, 0, 2, 3]]}}
    (tmp_path / "tree.json").write_text(json.dumps(stored))
    with pytest.raises(ProtoxError, match=r"has no mask\. Give it a method action_masks"):
        protox_ray.evaluate(Terse, tmp_path / "tree.json", workers=0)


class Guess(gymnasium.Env):
    """Pays for naming a card that nobody sees."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.card = self.np_random.integers(10)
        return 0, {}

    def step(self, action):
        return 0, float(action == self.card), True, False, {}


def test_random_play_knows_nothing_of_an_episodes_start():
    episodes = play(inspect_env(EnvSpec(id=f"{__name__}:Guess")), None, range(200))
    assert 0.04 < np.mean([episode.total for episode in episodes]) < 0.18
