"""Other people's agents, from years ago, earn the returns listed with them."""

import io
import shutil
import zipfile

import numpy as np
import pytest
import torch

import protox_ray
from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.mlp import as_mlp

# The mean and deviation over reset seeds from 0, as listed in the shared folder.
ZOO = {
    "ppo/CartPole-v1_1": ("CartPole-v1", 500, 0),
    "dqn/Acrobot-v1_1": ("Acrobot-v1", -76.7, 11.8),
    "dqn/MountainCar-v0_1": ("MountainCar-v0", -101.1, 9.7),
    "ddpg/MountainCarContinuous-v0_1": ("MountainCarContinuous-v0", 93.5, 0),
    "ddpg/Pendulum-v1_1": ("Pendulum-v1", -150.1, 102.7),
    "ppo/LunarLander-v2_1": ("LunarLander-v3", 244.0, 29.1),
    "ppo/MountainCar-v0_1": ("MountainCar-v0", -110.2, 21.1),
    "sac/Pendulum-v1_1": ("Pendulum-v1", -157.0, 85.1),
    "qrdqn/CartPole-v1_1": ("CartPole-v1", 500, 0),
    "ppo/LunarLanderContinuous-v2_1": ("LunarLanderContinuous-v3", 274.0, 29.2),
}
EPISODES = 100


@pytest.mark.slow
@pytest.mark.parametrize("folder", ZOO)
def test_a_zoo_agent_earns_its_listed_return_with_no_warning(shared, caplog, folder):
    env, mean, deviation = ZOO[folder]
    figures = protox_ray.evaluate(env, shared / "agents/sb3" / folder, episodes=EPISODES, workers=0)
    assert figures["return_mean"] == pytest.approx(mean, abs=0.1 + 3 * deviation / EPISODES**0.5)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.slow
@pytest.mark.parametrize(("game", "low", "high"), [("Pong", 20, 21), ("Seaquest", 1780, 1840)])
def test_an_onnx_agent_earns_its_listed_score(shared, game, low, high):
    env = {"id": f"ALE/{game}-v5", "args": {"repeat_action_probability": 0}}
    agent = shared / f"agents/onnx/{game.lower()}.onnx"
    assert low <= protox_ray.evaluate(env, agent, episodes=1, workers=0)["return_mean"] <= high


@pytest.mark.slow
@pytest.mark.parametrize(("level", "steps"), [("1-1", 322), ("8-3", 297)])
def test_a_mario_agent_reaches_the_flag_in_its_listed_steps(shared, tmp_path, level, steps):
    pytest.importorskip("gym_super_mario_bros", reason="the mario extra needs Python 3.13")
    agent = shared / f"agents/onnx/mario-{level}.onnx"
    protox_ray.record(f"SuperMarioBros-{level}-v0", agent, steps=1, out=tmp_path, workers=0)
    recorded = protox_ray.load_trajectories(tmp_path)
    assert np.bincount(recorded.episode).tolist() == [steps] * 3
    assert recorded.actions.names[2] == "right A"


def test_an_old_agent_needs_its_statistics_and_says_so_without_them(shared, protox, tmp_path):
    folder = shared / "agents/sb3/ppo/MountainCar-v0_1"
    bare = shutil.copy(folder / "MountainCar-v0.zip", tmp_path)
    command = "evaluate", "--env", "MountainCar-v0", "--agent", bare, "--episodes", 10
    lost = protox(*command, "--workers", 0)
    assert (lost.status, lost.out) == (2, "")
    assert "Pass --vecnormalize FILE" in lost.err
    found = protox(
        *command, "--workers", 0, "--vecnormalize", folder / "MountainCar-v0/vecnormalize.pkl"
    )
    assert "Warning" not in found.err
    assert float(found.out.split()[1]) > -125


@pytest.mark.parametrize("task", ["Hopper", "Walker2d", "HalfCheetah"])
def test_a_linear_ars_agent_of_the_zoo_is_its_one_matrix(shared, task):
    path = shared / f"agents/sb3/ars/{task}-v3_1/{task}-v3.zip"
    saved = SavedModel.read(path, task, trust=False)
    states = np.eye(saved.observation_space.shape[0])
    actions, _ = as_mlp(saved, saved.action_space)(states, None, None)
    with zipfile.ZipFile(path) as archive:
        matrix = torch.load(io.BytesIO(archive.read("policy.pth")))["action_net.weight"]
    np.testing.assert_allclose(actions, matrix.T.clip(-1, 1))


def test_an_agent_with_statistics_is_recorded_in_raw_units(shared, tmp_path):
    agent = shared / "agents/sb3/ppo/MountainCar-v0_1"
    protox_ray.record("MountainCar-v0", agent, steps=1, out=tmp_path, workers=0)
    speeds = protox_ray.load_trajectories(tmp_path).observation[:, 1]
    assert 0.03 < np.abs(speeds).max() <= 0.07 + 1e-6
