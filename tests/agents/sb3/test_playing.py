"""SB3 agents with a mask or a memory, and live models, earn here what they earn at home."""

from functools import partial

import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import protox_ray
from protox_ray import ProtoxError
from protox_ray.agents.sb3.loading import is_sb3_model, load_sb3_model
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.rollouts.episodes import play
from tests.agents.made import Guarded, Odd, Uneven, kwargs, odd, policy_of, shake, trained

EPISODES = 12


def returns_at_home(model, env):
    """As the library's documents have it played: one episode at a time, through `predict`."""
    returns = []
    for seed in range(EPISODES):
        env.seed(seed)
        seen, memory, over, total = env.reset(), None, False, 0.0
        while not over:
            masked = env.has_attr("action_masks")
            allowed = {"action_masks": np.array(env.env_method("action_masks"))} if masked else {}
            action, memory = model.predict(seen, memory, deterministic=True, **allowed)
            seen, (reward,), (over,), _ = env.step(action)
            total += reward
        returns.append(total)
    assert len(set(returns)) > 2
    return pytest.approx(returns, abs=1e-3)


def returns_here(source, env):
    return protox_ray.evaluate(env, source, episodes=EPISODES, workers=0)["returns"]


@pytest.mark.parametrize(
    ("sees", "takes"),
    [("vector", "choice"), ("dict", "choice"), ("vector", "switches"), ("vector", "bits")],
)
def test_maskable_ppo_keeps_to_its_mask(tmp_path, sees, takes):
    home = DummyVecEnv([partial(Guarded, sees, takes)])
    model = trained("MaskablePPO", home, "MultiInputPolicy" if sees == "dict" else "MlpPolicy")
    model.save(tmp_path / "agent.zip")
    env = odd(Guarded, sees=sees, takes=takes)
    assert returns_here(tmp_path, env) == returns_at_home(model, home)


def test_maskable_ppos_scores_are_its_log_probabilities_among_what_is_allowed(tmp_path):
    model = trained("MaskablePPO", Guarded())
    model.save(tmp_path / "agent.zip")
    states, masks = np.eye(4, dtype=np.float32)[:3], ~np.eye(3, dtype=bool)
    scores = policy_of(tmp_path, odd(Guarded)).scores(states, masks)
    home = model.policy.get_distribution(model.policy.obs_to_tensor(states)[0], masks)
    np.testing.assert_allclose(np.exp(scores), home.distribution.probs.detach(), atol=1e-6)
    assert (np.isneginf(scores) == ~masks).all()
    with pytest.raises(ProtoxError, match=r"has no mask.*action_masks\(\)"):
        policy_of(tmp_path, odd())


@pytest.mark.parametrize(
    ("sees", "takes", "arguments"),
    [
        ("vector", "choice", {}),
        (
            "vector",
            "torques",
            {"n_lstm_layers": 2, "shared_lstm": True, "enable_critic_lstm": False},
        ),
        ("dict", "switches", {"enable_critic_lstm": False}),
    ],
)
def test_recurrent_ppo_has_a_memory_for_each_episode(tmp_path, sees, takes, arguments):
    home = DummyVecEnv([partial(Uneven, sees, takes)])
    kind = "MultiInputLstmPolicy" if sees == "dict" else "MlpLstmPolicy"
    model = trained("RecurrentPPO", home, kind, **kwargs(lstm_hidden_size=8, **arguments))
    model.save(tmp_path / "agent.zip")
    env = odd(Uneven, sees=sees, takes=takes)
    assert returns_here(tmp_path, env) == returns_at_home(model, home)
    with pytest.raises(ProtoxError, match="has a memory"):
        policy_of(tmp_path, env).act(np.zeros((1, 4)))


def live(model, env):
    return load_sb3_model(model, AgentSpec(source=model), EnvSpec.parse(env))


def test_a_live_model_brings_its_statistics_and_its_stack():
    scaling = VecNormalize(DummyVecEnv([partial(Odd, "percents", "torques")]), norm_reward=False)
    model = trained("PPO", VecFrameStack(scaling, 2))
    scaling.training = False
    agent = live(model, odd(sees="percents", takes="torques"))
    totals = [episode.total for episode in play(agent.interface, agent.policy, range(EPISODES))]
    assert totals == returns_at_home(model, model.get_env())
    assert (is_sb3_model(model), is_sb3_model(model.policy)) == (True, False)


def test_a_live_model_is_copied_and_its_digest_follows_its_weights():
    model, states = trained("PPO", Odd(takes="torques")), np.eye(4)
    first, again = (live(model, odd(takes="torques")) for _ in range(2))
    before = first.policy.act(states)
    shake(model.learn(16).policy)
    assert first.digest == again.digest != live(model, odd(takes="torques")).digest
    np.testing.assert_array_equal(first.policy.act(states), before)
