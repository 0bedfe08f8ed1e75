"""A zip's last observation tells which statistics are its own."""

import numpy as np
import pytest
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from protox_ray import ProtoxError
from tests.agents.made import compare, odd, policy_of, trained, vector_of

SPACES = {"sees": "percents", "takes": "torques"}
ENV = odd(**SPACES)
EITHER = pytest.mark.parametrize("algorithm", ["PPO", "SAC"])


def run(algorithm, agent, statistics=None, env=None):
    """Train and save, inside VecNormalize if its file is named."""
    env = env or vector_of(**SPACES)
    model = trained(algorithm, VecNormalize(env) if statistics else env)
    model.save(agent)
    if statistics:
        model.get_env().save(statistics)
    return model


@EITHER
@pytest.mark.parametrize("name", ["vecnormalize.pkl", "agent_vecnormalize.pkl", "stats.pkl"])
def test_statistics_of_an_earlier_run_are_not_applied(tmp_path, caplog, algorithm, name):
    run(algorithm, tmp_path / "agent.zip", tmp_path / name, vector_of(takes="torques"))
    model = run(algorithm, tmp_path / "agent.zip", env=vector_of(takes="torques"))
    compare(model, tmp_path / "agent.zip", odd(takes="torques"))
    assert f"{name} isn't used" in caplog.text


@EITHER
@pytest.mark.parametrize("name", ["env_stats.pkl", "env"])
def test_statistics_are_found_under_any_name(tmp_path, caplog, algorithm, name):
    model = run(algorithm, tmp_path / "agent.zip", tmp_path / name)
    (tmp_path / "buffer.pkl").write_bytes(b"not ours to read")
    compare(model, tmp_path / "agent.zip", ENV)
    assert not caplog.text


@EITHER
def test_agents_in_one_folder_each_get_their_own(tmp_path, algorithm):
    other = odd(sees="vector", takes="torques")
    first = run(algorithm, tmp_path / "a.zip", tmp_path / "1.pkl")
    second = run(algorithm, tmp_path / "b.zip", tmp_path / "2.pkl", vector_of(takes="torques"))
    compare(first, tmp_path / "a.zip", ENV)
    compare(second, tmp_path / "b.zip", other)


@EITHER
def test_a_checkpoints_statistics_are_one_step_ahead_and_still_its_own(tmp_path, caplog, algorithm):
    model = trained(algorithm, VecNormalize(vector_of(**SPACES)))
    model.learn(96, CheckpointCallback(48, tmp_path, save_vecnormalize=True))
    policy = policy_of(tmp_path / "rl_model_48_steps.zip", ENV)
    own = VecNormalize.load(tmp_path / "rl_model_vecnormalize_48_steps.pkl", vector_of(**SPACES))
    np.testing.assert_array_equal(policy.feed.scalers[None].mean, own.obs_rms.mean)
    assert not caplog.text


def test_another_runs_statistics_under_an_on_policy_agent_are_warned_of(tmp_path, caplog):
    run("PPO", tmp_path / "agent.zip", tmp_path / "vecnormalize.pkl", vector_of(takes="torques"))
    model = trained("PPO", scaling := VecNormalize(vector_of(**SPACES)))
    model.save(tmp_path / "agent.zip")
    policy_of(tmp_path, ENV)
    assert "statistics of another run" in caplog.text
    caplog.clear()
    for scaling.training in (False, True):  # its own, saved after it was evaluated
        scaling.reset()
        scaling.save(tmp_path / "vecnormalize.pkl")
        compare(model, tmp_path, ENV)
    assert not caplog.text


def test_an_agent_that_stacked_after_scaling_knows_its_own(tmp_path, caplog):
    scaling = VecNormalize(vector_of(**SPACES))
    trained("PPO", VecFrameStack(scaling, 2)).save(tmp_path / "agent.zip")
    scaling.save(tmp_path / "env.pkl")
    VecNormalize(vector_of(**SPACES)).save(tmp_path / "vecnormalize.pkl")
    scaler = policy_of({"source": tmp_path, "frame_stack": 2}, ENV).feed.scalers[None]
    np.testing.assert_array_equal(scaler.mean[:4], scaling.obs_rms.mean)
    assert not caplog.text


def test_an_off_policy_zip_parted_from_its_statistics_is_noticed(tmp_path, caplog):
    run("SAC", tmp_path / "agent.zip", tmp_path / "lost.pkl")
    (tmp_path / "lost.pkl").unlink()
    policy_of(tmp_path, ENV)
    assert "trained inside VecNormalize" in caplog.text


def test_statistics_that_moved_on_are_asked_about_and_then_used_with_a_word(tmp_path, caplog):
    model = run("SAC", tmp_path / "best_model.zip", path := tmp_path / "vecnormalize.pkl")
    model.get_env().obs_rms.update(np.full((100, 4), 90.0))
    model.get_env().save(path)
    with pytest.raises(ProtoxError, match=r"Can't tell whether .*vecnormalize\.pkl"):
        policy_of(tmp_path, ENV)
    compare(model, tmp_path, ENV, vecnormalize=path)
    assert "another run, or of another moment" in caplog.text
