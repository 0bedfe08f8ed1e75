"""A zip's last observation tells which statistics are its own."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from protox_ray import ProtoxError
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.agents.made import Odd, compare, odd, policy_of, trained, vector_of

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


def opened(source, **settings):
    return open_agent(AgentSpec(source=source, **settings), EnvSpec.parse(ENV))


@pytest.mark.parametrize("name", ["vecnormalize.pkl", "agent_vecnormalize.pkl", "stats.pkl"])
def test_statistics_of_an_earlier_run_are_not_applied(tmp_path, name):
    run("PPO", tmp_path / "agent.zip", tmp_path / name, vector_of(takes="torques"))
    model = run("PPO", tmp_path / "agent.zip", env=vector_of(takes="torques"))
    compare(model, tmp_path / "agent.zip", odd(takes="torques"))


def test_an_off_policy_zip_beside_statistics_that_are_not_its_own_is_asked_about(tmp_path):
    """Its two last observations are far apart, so it may have had others, or none."""
    path, env = tmp_path / "agent.zip", odd(takes="torques")
    run("SAC", path, tmp_path / "vecnormalize.pkl")
    model = run("SAC", path, env=vector_of(takes="torques"))
    with pytest.raises(ProtoxError, match=r"another run.*--vecnormalize none"):
        policy_of(path, env)
    compare(model, path, env, vecnormalize=False)
    model._last_original_obs = model._last_obs + np.float32(0.01)  # as in a task with momentum
    model.save(path)
    compare(model, path, env)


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
def test_each_checkpoint_gets_its_own_statistics_by_name_or_by_step(tmp_path, algorithm):
    model = trained(algorithm, VecNormalize(vector_of(**SPACES)))
    model.set_env(VecNormalize(vector_of(**SPACES)))
    model.learn(120, CheckpointCallback(40, tmp_path, "run", save_vecnormalize=True))
    files = {steps: tmp_path / f"run_vecnormalize_{steps}_steps.pkl" for steps in (40, 80, 120)}
    for rename in (False, True):
        if rename:
            files = {n: files[n].rename(tmp_path / f"{99 - n // 40}.pkl") for n in files}
        for steps, own in files.items():
            agent = opened(tmp_path / f"run_{steps}_steps.zip")
            assert (agent.statistics, agent.cautions) == (own, ())
    files[80].unlink()
    with pytest.raises(ProtoxError, match="--vecnormalize FILE"):
        opened(tmp_path / "run_80_steps.zip")
    for path in (files[40], tmp_path / "run_40_steps.zip", tmp_path / "run_120_steps.zip"):
        path.unlink()
    with pytest.raises(ProtoxError, match="--vecnormalize FILE"):  # one of each is no pair
        opened(tmp_path / "run_80_steps.zip")


def test_another_runs_statistics_under_an_on_policy_agent_are_refused(tmp_path):
    path = tmp_path / "vecnormalize.pkl"
    run("PPO", tmp_path / "agent.zip", path, vector_of(takes="torques"))
    model = trained("PPO", scaling := VecNormalize(vector_of(**SPACES)))
    model.save(tmp_path / "agent.zip")
    with pytest.raises(ProtoxError, match=r"another run.*--vecnormalize FILE"):
        opened(tmp_path)
    assert "another run" in opened(tmp_path, vecnormalize=path).cautions[0]
    for scaling.training in (False, True):  # its own, saved after it was evaluated
        scaling.reset()
        scaling.save(path)
        compare(model, tmp_path, ENV)
        assert not opened(tmp_path).cautions


def test_an_agent_that_stacked_after_scaling_knows_its_own(tmp_path, caplog):
    scaling = VecNormalize(vector_of(**SPACES))
    trained("PPO", VecFrameStack(scaling, 2)).save(tmp_path / "agent.zip")
    scaling.save(tmp_path / "env.pkl")
    VecNormalize(vector_of(**SPACES)).save(tmp_path / "vecnormalize.pkl")
    scaler = policy_of({"source": tmp_path, "frame_stack": 2}, ENV).feed.scalers[None]
    np.testing.assert_array_equal(scaler.mean[:4], scaling.obs_rms.mean)
    assert not caplog.text


def test_an_off_policy_zip_parted_from_its_statistics_is_refused(tmp_path):
    run("SAC", tmp_path / "agent.zip", tmp_path / "lost.pkl")
    (tmp_path / "lost.pkl").unlink()
    with pytest.raises(ProtoxError, match=r"trained inside VecNormalize.*--vecnormalize FILE"):
        policy_of(tmp_path, ENV)


@pytest.mark.parametrize("scaled", [True, False])
def test_several_environments_show_a_scaling_that_keeps_within_the_bounds(tmp_path, scaled):
    envs = DummyVecEnv([partial(Odd, takes="torques")] * 3)
    trained("SAC", VecNormalize(envs, clip_obs=3) if scaled else envs).save(tmp_path / "agent.zip")
    with pytest.raises(ProtoxError, match="inside VecNormalize") if scaled else nullcontext():
        policy_of(tmp_path, odd(takes="torques"))


def test_statistics_that_moved_on_are_asked_about_and_then_used_with_a_caution(tmp_path):
    model = run("SAC", tmp_path / "best_model.zip", path := tmp_path / "vecnormalize.pkl")
    model.get_env().obs_rms.update(np.full((100, 4), 90.0))
    model.get_env().save(path)
    with pytest.raises(ProtoxError, match=r"Can't tell whether .*vecnormalize\.pkl"):
        policy_of(tmp_path, ENV)
    compare(model, tmp_path, ENV, vecnormalize=path)
    assert "another run, or of another moment" in opened(tmp_path, vecnormalize=path).cautions[0]
