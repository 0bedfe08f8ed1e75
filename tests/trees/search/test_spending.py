"""A search uses the steps that it is given, and without a limit it ends soon."""

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray.trees.learn.constant import ByDepth


class Ripples(gymnasium.Env):
    """Pays for `ripples`: a coarse part that one split finds, and a fine part that none does."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        reward = float(action == ripples(self.state))
        return self.look(), reward, False, False, {}

    def look(self):
        self.state = self.np_random.random(2, np.float32)
        return self.state


def ripples(state):
    return int(state[1] * 1e5) % 2 if state[1] < 0.2 else int(0.3 < state[0] < 0.7)


def fitted(out, **settings):
    env = {"id": f"{__name__}:Ripples", "args": {"max_episode_steps": 10}}
    return protox_ray.fit_tree(env, ripples, out=out, workers=0, pictures=False, **settings)


def test_a_tight_limit_is_spent_and_what_trees_played_is_learnt_from(tmp_path, monkeypatch):
    taught, fit = [], ByDepth.fit

    def counting(self, samples, *rest):
        taught.append(len(samples))
        return fit(self, samples, *rest)

    monkeypatch.setattr(ByDepth, "fit", counting)
    result = fitted(tmp_path, max_env_steps=6000, max_leaves=4)
    assert 0.93 * 6000 < result["search"]["env_steps"] <= 6000
    assert result["search"]["stopped"] is None
    assert taught == sorted(taught)
    assert taught[-1] > 2 * taught[0]
    assert result["tree"]["leaves"] <= 4
    assert result["tree"]["fidelity"] > 0.85


@pytest.mark.slow
def test_a_search_ends_once_deeper_trees_earn_no_more(tmp_path):
    result = fitted(tmp_path, samples=3000, select_episodes=20, test_episodes=200)
    assert result["tree"]["verdict"] == "falls short"
    assert 5 <= len(result["search"]["by_depth"]) <= 6  # all that can be learnt is by depth 3
