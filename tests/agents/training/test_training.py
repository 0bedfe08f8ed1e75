"""`protox train`."""

import json
from copy import deepcopy

import pytest
from stable_baselines3 import PPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import protox_ray
from protox_ray import ProtoxError
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.training import presets
from protox_ray.agents.training.sb3 import build_model
from protox_ray.agents.training.settings import TrainSettings
from protox_ray.commands import train as training
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks.standard import TASKS
from protox_ray.loading.agents import open_agent
from protox_ray.rollouts.episodes import play
from protox_ray.seeds import DataSplit, episode_seeds
from tests.agents.made import Guarded, odd
from tests.envs.worlds import WORLD, world

BRISK = {"n_steps": 16, "batch_size": 64, "n_epochs": 4, "learning_rate": 0.003, "gamma": 0}
OFF_POLICY = {"learning_starts": 10, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}


@pytest.fixture(autouse=True)
def _few_episodes(monkeypatch):
    monkeypatch.setattr(training, "EPISODES", (2, 4))
    monkeypatch.setattr(training, "PIXEL_EPISODES", (1, 1))


def curve(folder):
    events = EventAccumulator(str(folder / "tensorboard/agent")).Reload()
    return [event.value for event in events.Scalars("rollout/ep_rew_mean")]


@pytest.mark.parametrize("sees", ["vector", "shifted", "shifted dict", "tuple"])
def test_ppo_learns_the_best_action_on_any_space(tmp_path, sees):
    env = world(sees=sees, takes="shifted", pay=-1)  # the action -1 earns 1 a step
    result = protox_ray.train(
        env, out=tmp_path, steps=1024, checkpoints=2, hyperparameters=BRISK, workers=0
    )
    assert result["agent"]["return_mean"] == 10
    assert curve(tmp_path)[-1] > curve(tmp_path)[0]


@pytest.mark.parametrize(("takes", "best"), [("shifted switches", 3), ("bits", 3), ("dials", 2)])
def test_ppo_learns_the_best_of_several_choices(tmp_path, takes, best):
    settings = {"steps": 1024, "checkpoints": 1, "hyperparameters": BRISK, "workers": 0}
    result = protox_ray.train(odd(sees="panel", takes=takes), out=tmp_path, **settings)
    assert result["agent"]["return_mean"] == 10 * best


@pytest.mark.parametrize(
    "env", [odd(Guarded), odd(Guarded, takes="switches"), world(sees="masked dict")]
)
def test_ppo_learns_within_a_mask(tmp_path, env):
    pytest.importorskip("sb3_contrib")
    result = protox_ray.train(env, out=tmp_path, steps=128, hyperparameters=BRISK, workers=0)
    assert open_agent(AgentSpec(source=tmp_path), EnvSpec.parse(env)).policy.network.masked
    assert "ignores" not in str(result["cautions"])


def test_an_algorithm_that_ignores_the_mask_says_so(tmp_path):
    result = protox_ray.train(
        world(sees="masked dict"), out=tmp_path, algo="a2c", steps=40, workers=0
    )
    assert "action mask, which this training ignores" in str(result["cautions"])


def test_pictures_that_do_not_run_to_255_are_learnt_from_as_they_are():
    interface = inspect_env(EnvSpec.parse(odd(sees="black and white")))
    assert not build_model(interface, TrainSettings(), 0, "cpu").policy.normalize_images


def test_a_trained_agent_loads_with_its_statistics_and_earns_what_was_reported(protox, tmp_path):
    out = tmp_path / "mine.zip"
    command = [
        *("train", "--env", WORLD, "--env-arg", "takes=unit", "--steps", 512, "--workers", 0),
        *("--out", out, "--set", f"hyperparameters={json.dumps(BRISK)}"),
    ]
    assert protox(*command).status == 0
    folder = tmp_path / "mine"
    assert len(list(folder.glob("checkpoints/*.zip"))) == 4  # one for each update
    reported = json.loads((folder / "result.json").read_text())["agent"]["return_mean"]
    for source in (out, folder):
        agent = open_agent(AgentSpec(source=source), EnvSpec.parse(world(takes="unit")))
        assert agent.statistics == folder / "vecnormalize.pkl"
        episodes = play(agent.interface, agent.policy, episode_seeds(0, DataSplit.TEST, 4))
        assert sum(episode.total for episode in episodes) / 4 == pytest.approx(reported)
    assert PPO.load(out).num_timesteps > 0

    written = out.read_bytes()
    assert "Training the agent" not in protox(*command).err
    assert out.read_bytes() == written


def test_the_checkpoint_that_plays_best_is_kept_and_not_the_last(tmp_path, monkeypatch):
    def best_at_384(source, env):
        action = 2 if source.endswith("384_steps.zip") else 1
        return open_agent(AgentSpec(source=lambda _: action), env)

    monkeypatch.setattr(training, "open_trained", best_at_384)
    result = protox_ray.train(world(), out=tmp_path, steps=512, hyperparameters=BRISK, workers=0)
    assert (result["checkpoint"], result["agent"]["return_mean"]) == ("384_steps.zip", 20)
    assert (tmp_path / "agent.zip").read_bytes() == (
        tmp_path / "checkpoints/384_steps.zip"
    ).read_bytes()


@pytest.mark.parametrize(
    ("algo", "takes"),
    [("a2c", "choice"), ("dqn", "shifted"), ("td3", "torques"), ("ddpg", "unit"), ("sac", "unit")],
)
def test_each_algorithm_trains_and_the_same_seed_gives_the_same_agent(tmp_path, algo, takes):
    def returns(name):
        settings = {"algo": algo, "steps": 40, "checkpoints": 1, "workers": 0}
        settings["hyperparameters"] = {} if algo == "a2c" else OFF_POLICY
        return protox_ray.train(world(takes=takes), out=tmp_path / name, **settings)["agent"]

    assert returns("first") == returns("second")


def test_every_standard_task_has_a_preset_for_the_default_algorithm():
    walkers = {task for task, known in TASKS.items() if "mujoco" in known.module}
    brought = {"LunarLanderContinuous-v3", "BipedalWalker-v3", *walkers}
    assert {task for algo, task in presets.SB3_PRESETS if algo == "ppo"} >= TASKS.keys() - brought


@pytest.mark.parametrize(("algo", "task"), presets.SB3_PRESETS)
def test_a_preset_builds_and_is_left_unchanged(algo, task):
    if "Lander" in task:
        pytest.importorskip("Box2D")
    before = deepcopy(presets.SB3_PRESETS)
    settings = TrainSettings(algo=algo, hyperparameters={"gamma": 0.5})
    assert build_model(inspect_env(EnvSpec(id=task)), settings, 0, "cpu").gamma == 0.5
    assert before == presets.SB3_PRESETS


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulum-v1", {"algo": "dqn"}, "dqn can't learn the 1 continuous"),
        (world(takes="bits"), {"algo": "dqn"}, "dqn can't learn the actions of 3"),
        ("CartPole-v1", {"algo": "td3"}, "td3 can't learn the 2 discrete"),
        ("CartPole-v1", {"hyperparameters": {"gama": 1}}, "gama"),
        ("CartPole-v1", {"library": "rllib", "algo": "dqn"}, "RLlib training is for ppo"),
        ("CartPole-v1", {"library": "rllib"}, "can't train with --workers 0"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(
    tmp_path, env, settings, message
):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.train(env, out=tmp_path / "out", workers=0, **settings)
    assert not list(tmp_path.iterdir())


def test_a_users_own_zip_is_never_overwritten(tmp_path):
    (tmp_path / "mine.zip").write_bytes(b"years of work")
    with pytest.raises(ProtoxError, match="protox didn't write it"):
        protox_ray.train("CartPole-v1", out=tmp_path / "mine.zip", workers=0)
    assert (tmp_path / "mine.zip").read_bytes() == b"years of work"


@pytest.mark.slow
def test_the_atari_preset_trains_an_agent_that_loads(tmp_path):
    pytest.importorskip("ale_py")
    env = {"id": "ALE/Pong-v5", "args": {"max_episode_steps": 400}}
    brief = {"n_steps": 32, "n_epochs": 1}
    protox_ray.train(env, out=tmp_path, steps=256, hyperparameters=brief, workers=0)
    assert PPO.load(tmp_path / "agent.zip").observation_space.shape == (4, 84, 84)
    assert -3 <= protox_ray.evaluate(env, tmp_path, episodes=1, workers=0)["return_mean"] <= 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # RLlib's own deprecations
@pytest.mark.usefixtures("cluster")
def test_rllib_learns_on_the_clusters_env_runners(tmp_path):
    from ray.rllib.connectors.env_to_module import EnvToModulePipeline

    env = world(sees="shifted dict", takes="shifted", pay=-1)
    brisk = {"train_batch_size_per_learner": 320, "minibatch_size": 64, "lr": 0.01, "gamma": 0}
    result = protox_ray.train(
        env, out=tmp_path, library="rllib", steps=1280, checkpoints=2, hyperparameters=brisk
    )
    assert result["agent"]["return_mean"] == 10
    assert curve(tmp_path)[-1] > 3 > curve(tmp_path)[0]
    agent = {"source": tmp_path, "trust": True}
    assert protox_ray.evaluate(env, agent, episodes=2, workers=0)["returns"] == [10, 10]

    # The filter that the remote runner learnt must be the one in the checkpoint.
    saved = tmp_path / "agent/env_runner/env_to_module_connector"
    (statistics,) = EnvToModulePipeline.from_checkpoint(saved).connectors[0]._filters.values()
    assert statistics.running_stats.n >= 1280
    assert statistics.running_stats.std[:2] == pytest.approx([3**0.5] * 2, rel=0.2)  # U(-3, 3)
