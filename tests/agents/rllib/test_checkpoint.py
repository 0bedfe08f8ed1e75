"""RLlib checkpoints act through us as they do on RLlib's own env runners."""

import shutil

import gymnasium
import numpy as np
import pytest

from protox_ray import ProtoxError, check, evaluate, load_policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.agents.made import STATES, assert_same_actions, flat, policy_of, shake
from tests.envs.worlds import SPACES, World, world

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("cluster"),
    pytest.mark.filterwarnings("ignore"),  # RLlib's own deprecations
]

SMALL = {"fcnet_hiddens": [16, 16]}
CNN = {"conv_filters": [[4, 6, 6]], "head_fcnet_hiddens": [8]}


class Watched(World):
    """Notes what RLlib's runner did in each state."""

    steps = []

    def __init__(self, config=None):
        super().__init__(**config)

    def reset(self, **kwargs):
        self._seen, info = super().reset(**kwargs)
        return self._seen, info

    def step(self, action):
        Watched.steps.append((self._seen, action))
        self._seen, *rest = super().step(action)
        return self._seen, *rest


def build(algorithm, sees="vector", takes="choice", connector=None, model=SMALL, **environment):
    from ray.rllib.algorithms import dqn, ppo, sac
    from ray.rllib.connectors import env_to_module

    off_policy = {"num_steps_sampled_before_learning_starts": 16}
    config = {
        "PPO": lambda: ppo.PPOConfig().training(num_epochs=1, minibatch_size=16),
        "DQN": lambda: dqn.DQNConfig().training(**off_policy),
        "SAC": lambda: sac.SACConfig().training(**off_policy),
    }[algorithm]()
    return (
        config.environment(Watched, env_config={"sees": sees, "takes": takes}, **environment)
        .env_runners(
            num_env_runners=0,
            env_to_module_connector=connector and (lambda *_, **__: connector(env_to_module)),
        )
        .training(train_batch_size_per_learner=32)
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=32)
        .rl_module(model_config=model)
        .debugging(seed=0, log_sys_usage=False)
        .build_algo()
    )


def save_and_play(algorithm, folder, learn=True):
    """Save a checkpoint; give the observations and actions of RLlib's evaluation of it."""
    try:
        if learn:
            algorithm.train()
        runner = algorithm.env_runner
        learnt = algorithm.learner_group._learner.module["default_policy"]
        shake(learnt)
        # `sync_weights` would pass over weights that no update has changed.
        runner.module.set_state(learnt.get_state(inference_only=True))
        algorithm.save_to_path(str(folder))
        for connector in runner._env_to_module.connectors:
            connector._update_stats = False  # or the filter goes on learning as it is tested
        Watched.steps.clear()
        runner.sample(num_timesteps=STATES, explore=False, force_reset=True)
        return zip(*Watched.steps[:STATES], strict=True)
    finally:
        algorithm.stop()


CASES = {
    "PPO": ("PPO", "vector", "choice", {}),
    "PPO unsquashed": ("PPO", "vector", "torques", {}),
    "PPO clipped": ("PPO", "vector", "torques", {"normalize_actions": False, "clip_actions": True}),
    "PPO filtered": ("PPO", "vector", "torques", {"connector": lambda c: c.MeanStdFilter()}),
    "PPO Dict": ("PPO", "dict", "choice", {"connector": lambda c: c.FlattenObservations()}),
    "PPO Discrete": ("PPO", "choice", "unit", {"connector": lambda c: c.FlattenObservations()}),
    "PPO MultiDiscrete": (
        "PPO",
        "switches",
        "switches",
        {"connector": lambda c: c.FlattenObservations()},
    ),
    "DQN": ("DQN", "vector", "choice", {}),
    "SAC": ("SAC", "vector", "torques", {}),
    "SAC discrete": ("SAC", "vector", "choice", {}),
}


@pytest.mark.parametrize("case", CASES)
def test_each_algorithm_acts_as_on_its_own_runner(tmp_path, case):
    algorithm, sees, takes, options = CASES[case]
    seen, theirs = save_and_play(build(algorithm, sees, takes, **options), tmp_path)
    policy = policy_of({"source": tmp_path, "trust": True}, world(sees=sees, takes=takes))
    states = flat(SPACES[sees], seen)
    assert_same_actions(policy.act(states), theirs)
    assert_same_actions(policy.act(states), theirs)  # nothing was learnt from the first batch
    if isinstance(SPACES[takes], gymnasium.spaces.Discrete):
        assert_same_actions(policy.scores(states).argmax(axis=1), theirs)


def test_a_stack_of_pictures_is_filled_as_on_its_own_runner(tmp_path):
    from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule

    stacking = FrameStackingEnvToModule(num_frames=3)
    algorithm = build("PPO", "float grey", "unit", lambda _: stacking, CNN)
    seen, theirs = save_and_play(algorithm, tmp_path, learn=False)
    agent = open_agent(
        AgentSpec(source=tmp_path, trust=True),
        EnvSpec.parse(world(sees="float grey", takes="unit")),
    )
    env, states = make_env(agent.interface.spec), []
    env.unwrapped._show = iter(seen).__next__
    for step in range(STATES):
        states.append(env.step(theirs[step - 1])[0] if step % 10 else env.reset()[0])
    assert_same_actions(agent.policy.act(np.array(states)), theirs)


@pytest.mark.parametrize(
    ("algorithm", "takes"),
    [("PPO", "choice"), ("PPO", "torques"), ("PPO", "switches"), ("DQN", "choice")],
)
def test_an_lstm_has_a_memory_for_each_episode(tmp_path, algorithm, takes):
    lstm = SMALL | {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 4}
    seen, theirs = save_and_play(build(algorithm, takes=takes, model=lstm), tmp_path, learn=False)
    policy = policy_of({"source": tmp_path, "trust": True}, world(takes=takes))
    # The runner's episodes of ten steps, side by side. Some are dropped as if they had ended.
    states, rows = np.reshape(seen, (-1, 10, 4)), np.arange(STATES // 10)
    expected = np.reshape(theirs, (len(rows), 10, *policy.actions.shape))
    playing = policy.start(len(rows))
    for step in range(10):
        np.testing.assert_allclose(playing.act(states[rows, step]), expected[rows, step], atol=1e-4)
        playing.keep(going := rows % 10 != step)
        rows = rows[going]
    assert not np.allclose(policy.start(len(states)).act(states[:, 9]), expected[:, 9], atol=0.01)


def with_last_reward(connectors):
    return [connectors.PrevActionsPrevRewards(n_prev_rewards=1), connectors.FlattenObservations()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"connector": with_last_reward}, "PrevActionsPrev"),
        ({"takes": "shifted"}, "starts at -1"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, options, message):
    algorithm = build("PPO", **options)
    algorithm.save_to_path(str(tmp_path))
    algorithm.stop()
    with pytest.raises(ProtoxError, match=message):
        load_policy(
            {"source": tmp_path, "trust": True}, world(takes=options.get("takes", "choice"))
        )


def test_a_checkpoint_that_is_partial_damaged_or_for_another_task_is_refused(tmp_path):
    algorithm = build("PPO")
    algorithm.save_to_path(str(tmp_path))
    algorithm.stop()
    module = tmp_path / "learner_group/learner/rl_module/default_policy"
    with pytest.raises(ProtoxError, match="doesn't fit CartPole-v1"):
        load_policy({"source": tmp_path, "trust": True}, "CartPole-v1")
    with pytest.raises(ProtoxError, match="the module alone lacks its connectors"):
        load_policy({"source": module, "trust": True}, world())
    (module / "module_state.pkl").write_bytes(b"")
    with pytest.raises(ProtoxError, match="isn't a whole RLlib checkpoint"):
        load_policy({"source": tmp_path, "trust": True}, world())
    shutil.rmtree(tmp_path / "env_runner")
    with pytest.raises(ProtoxError, match="isn't the checkpoint of a whole"):
        load_policy({"source": tmp_path, "trust": True}, world())


def test_a_folder_of_checkpoints_is_checked_as_each_is_evaluated(tmp_path):
    folder, env = tmp_path / "run", world(sees="vector", takes="choice")
    save_and_play(build("PPO"), folder / "checkpoint_000000", learn=False)
    shutil.copytree(folder / "checkpoint_000000", folder / "checkpoint_000001")
    settings = {"episodes": 3, "workers": 0}
    played = evaluate(env, {"source": folder / "checkpoint_000000", "trust": True}, **settings)
    agents = {"source": folder, "trust": True}
    ranked = check(env, agents, require="never step > 0", out=tmp_path / "out", **settings)["check"]
    assert [agent["return_mean"] for agent in ranked] == [played["return_mean"]] * 2
    assert [agent["requirements"][0]["violations"] for agent in ranked] == [3, 3]
