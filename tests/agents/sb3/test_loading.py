"""Stable-Baselines3 agents act through us as they do through their own library."""

import json
import shutil
import zipfile
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import protox_ray
from protox_ray import ProtoxError, load_policy
from protox_ray.agents.sb3 import file as sb3_file
from protox_ray.agents.sb3.spaces import space_from_summary
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.agents.made import (
    STATES,
    Odd,
    assert_same_actions,
    compare,
    flat,
    kwargs,
    odd,
    policy_of,
    rewrite,
    trained,
    vector_of,
)
from tests.envs.worlds import SPACES, World, rollout, world

SDE = {"use_sde": True}
CNN = {"policy": "CnnPolicy"}
DICT = {"policy": "MultiInputPolicy"}


CASES = {
    "PPO": ("PPO", "vector", "choice", {}),
    "PPO clipped": ("PPO", "vector", "torques", {}),
    "PPO gSDE": ("PPO", "vector", "torques", SDE),
    "PPO squashed": ("PPO", "vector", "torques", SDE | kwargs(squash_output=True)),
    "PPO ELU": ("PPO", "matrix", "choice", kwargs(activation_fn=torch.nn.ELU, net_arch=[9, 7, 5])),
    "PPO linear": ("PPO", "vector", "choice", kwargs(net_arch={"pi": [], "vf": [8]})),
    "PPO Discrete": ("PPO", "choice", "torques", {}),
    "PPO Dict": ("PPO", "dict", "choice", DICT),
    "PPO CNN": ("PPO", "colour", "choice", CNN),
    "PPO two CNNs": ("PPO", "colour first", "unit", CNN | kwargs(share_features_extractor=False)),
    "PPO float CNN": ("PPO", "float colour first", "unit", CNN | kwargs(normalize_images=False)),
    "PPO MLP on pictures": ("PPO", "colour", "unit", {}),
    "A2C": ("A2C", "vector", "choice", {}),
    "A2C gSDE": ("A2C", "vector", "torques", SDE),
    "A2C CNN": ("A2C", "grey", "choice", CNN),
    "DQN": ("DQN", "vector", "choice", kwargs(activation_fn=torch.nn.Tanh)),
    "DQN Dict": ("DQN", "dict", "choice", DICT),
    "DQN CNN": ("DQN", "colour", "choice", CNN),
    "QR-DQN": ("QRDQN", "vector", "choice", kwargs(n_quantiles=7)),
    "QR-DQN CNN": ("QRDQN", "colour", "choice", CNN | kwargs(n_quantiles=7)),
    "SAC": ("SAC", "vector", "torques", {}),
    "SAC gSDE": ("SAC", "vector", "torques", SDE | kwargs(clip_mean=0.5)),
    "SAC CNN": ("SAC", "colour", "torques", CNN),
    "TD3": ("TD3", "vector", "torques", kwargs(net_arch={"pi": [9], "qf": [5, 5]})),
    "TD3 CNN": ("TD3", "colour", "torques", CNN),
    "DDPG": ("DDPG", "vector", "torques", {}),
    "DDPG CNN": ("DDPG", "colour", "torques", CNN),
    "TQC": ("TQC", "vector", "torques", {}),
    "TQC gSDE": ("TQC", "vector", "torques", SDE),
    "TQC CNN": ("TQC", "colour", "torques", CNN),
    "TRPO": ("TRPO", "vector", "choice", {}),
    "TRPO CNN": ("TRPO", "colour", "torques", CNN),
    "ARS": ("ARS", "vector", "torques", {}),
    "ARS linear": ("ARS", "vector", "choice", {"policy": "LinearPolicy"}),
    "PPO MultiDiscrete": ("PPO", "switches", "switches", {}),
    "A2C MultiBinary": ("A2C", "bits", "bits", {}),
    "PPO Dict of choices": ("PPO", "panel", "choice", DICT),
    "PPO bytes of 0 and 1": (
        "PPO",
        "black and white",
        "unit",
        CNN | kwargs(normalize_images=False),
    ),
    "PPO grid": ("PPO", "grid", "unit", {}),
    "DQN GELU": ("DQN", "vector", "choice", kwargs(activation_fn=torch.nn.GELU)),
    "CrossQ": ("CrossQ", "vector", "torques", kwargs(net_arch=[16, 16])),
}


@pytest.mark.parametrize("case", CASES)
def test_each_algorithm_acts_as_in_its_own_library(tmp_path, case):
    algorithm, sees, takes, arguments = CASES[case]
    model = trained(algorithm, Odd(sees, takes), **arguments)
    model.save(tmp_path / "agent.zip")
    compare(model, tmp_path / "agent.zip", odd(sees=sees, takes=takes))


@pytest.mark.parametrize(
    ("algorithm", "sees", "scaling", "arguments"),
    [
        ("PPO", "vector", {"clip_obs": 1.0, "epsilon": 0.5}, {}),
        ("SAC", "vector", {}, {}),
        ("PPO", "vector", {"norm_obs": False}, {}),
        ("PPO", "dict", {"norm_obs_keys": ["speed"]}, DICT),
        ("PPO", "colour first", {}, CNN | kwargs(normalize_images=False)),
        ("PPO", "colour", {}, {}),
    ],
)
def test_statistics_beside_the_file_scale_raw_states(tmp_path, algorithm, sees, scaling, arguments):
    env = VecNormalize(vector_of(sees=sees, takes="torques"), **scaling)
    model = trained(algorithm, env, **arguments)
    model.save(tmp_path / "agent.zip")
    env.save(tmp_path / "vec_normalize.pkl")
    compare(model, tmp_path / "agent.zip", world(sees=sees, takes="torques"))


STACKINGS = {
    "numbers": ("vector", lambda env: VecFrameStack(env, 3), {}),
    "scaled, then stacked": ("vector", lambda env: VecFrameStack(VecNormalize(env), 3), {}),
    "stacked, then scaled": ("vector", lambda env: VecNormalize(VecFrameStack(env, 3)), {}),
    "pictures": ("grey", lambda env: VecFrameStack(env, 3), CNN),
    "pictures, channels first": ("colour first", lambda env: VecFrameStack(env, 3), CNN),
    "floats, channels first": ("float colour first", lambda env: VecFrameStack(env, 3), {}),
    "grid": ("grid", lambda env: VecFrameStack(env, 3), {}),
    "grid, channels first": ("grid first", lambda env: VecFrameStack(env, 3), {}),
    "rows, scaled": ("matrix", lambda env: VecFrameStack(VecNormalize(env), 3, "first"), {}),
    "Dict": ("boxes", lambda env: VecFrameStack(env, 3), DICT),
    "Dict, stacked, then scaled": ("boxes", lambda env: VecNormalize(VecFrameStack(env, 3)), DICT),
    "Dict, partly scaled": (
        "boxes",
        lambda env: VecFrameStack(VecNormalize(env, norm_obs_keys=["speed"]), 3),
        DICT,
    ),
}


@pytest.mark.filterwarnings("ignore:Treating image space as channels-last")
@pytest.mark.parametrize("case", STACKINGS)
def test_a_frame_stack_is_filled_and_cleared_as_at_home(tmp_path, caplog, case):
    sees, wrap, arguments = STACKINGS[case]
    home = wrap(vector_of(sees=sees, takes="unit"))
    model = trained("PPO", home, **arguments)
    model.save(tmp_path / "agent.zip")
    if scaling := model.get_vec_normalize_env():
        scaling.training = False
        scaling.save(tmp_path / "vecnormalize.pkl")
    agent = open_agent(
        AgentSpec(source=tmp_path / "agent.zip", frame_stack=3),
        EnvSpec.parse(odd(sees=sees, takes="unit")),
    )
    env, idle = make_env(agent.interface.spec), np.zeros(2, np.float32)
    home.seed(0)
    theirs, ours = [deepcopy(home.reset())], [env.reset(seed=0)[0]]
    for _ in range(STATES - 1):
        theirs.append(deepcopy(home.step(idle[None])[0]))
        state, _, over, _, _ = env.step(idle)
        ours.append(env.reset()[0] if over else state)
    if isinstance(theirs[0], dict):
        batch = {key: np.concatenate([parts[key] for parts in theirs]) for key in theirs[0]}
    else:
        batch = np.concatenate(theirs)
    expected = model.predict(batch, deterministic=True)[0]
    assert_same_actions(agent.policy.act(np.array(ours)), expected)
    assert not caplog.text


def test_a_stack_that_is_missing_or_of_another_kind_is_noticed(tmp_path, caplog):
    env, path = odd(sees="torques"), tmp_path / "agent.zip"
    trained("PPO", VecFrameStack(vector_of(sees="torques"), 3)).save(path)
    with pytest.raises(ProtoxError, match="pass --agent-arg frame_stack=3"):
        load_policy(path, env)
    load_policy({"source": path, "frame_stack": 3}, env)
    assert not caplog.text
    stacked = gymnasium.wrappers.FrameStackObservation(Odd("torques"), 3)
    trained("PPO", gymnasium.wrappers.FlattenObservation(stacked)).save(path)
    with pytest.raises(ProtoxError, match=r"other than VecFrameStack.*--wrapper"):
        load_policy({"source": path, "frame_stack": 3}, env)


def test_an_agent_on_minigrid_sees_its_grid_as_at_home(tmp_path):
    wrappers = pytest.importorskip("minigrid.wrappers")
    home = wrappers.ImgObsWrapper(gymnasium.make("MiniGrid-Empty-Random-5x5-v0"))
    model = trained("PPO", home)
    model.save(tmp_path / "agent.zip")
    home.action_space.seed(0)
    seen = np.array(rollout(home, lambda _: home.action_space.sample(), 100))
    env = {"id": f"minigrid:{home.spec.id}", "wrappers": ["minigrid.wrappers:ImgObsWrapper"]}
    theirs = model.policy.get_distribution(model.policy.obs_to_tensor(seen)[0]).distribution.logits
    ours = policy_of(tmp_path / "agent.zip", env).scores(seen.reshape(100, -1))
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_a_dicts_parts_are_joined_in_the_order_of_training(tmp_path, monkeypatch):
    model = trained("PPO", World("dict", "unit"), **DICT)
    model.save(tmp_path / "agent.zip")
    reordered = gymnasium.spaces.Dict(list(SPACES["dict"].items())[::-1])
    monkeypatch.setitem(SPACES, "dict", reordered)
    compare(model, tmp_path / "agent.zip", world(sees="dict", takes="unit"))


@pytest.mark.parametrize("sees", ["tuple", "shifted dict", "shifted", "matrix"])
def test_an_agent_that_learnt_on_flattened_observations_needs_no_wrapper(tmp_path, sees):
    home = gymnasium.wrappers.FlattenObservation(World(sees, "unit"))
    model = trained("PPO", home)
    model.save(tmp_path / "agent.zip")
    states = np.array(rollout(home, lambda _: home.action_space.sample(), STATES))
    policy = load_policy(tmp_path / "agent.zip", world(sees=sees, takes="unit"))
    assert_same_actions(policy.act(states), model.predict(states, deterministic=True)[0])


def test_layers_shared_by_actor_and_critic_before_version_1_8_are_kept(tmp_path):
    model = trained("PPO", World(), **kwargs(net_arch={"pi": [9, 7, 5], "vf": [9, 4]}))
    model.save(tmp_path / "agent.zip")

    def as_in_1_x(weights):
        for part in ("weight", "bias"):
            layers = [weights.pop(f"mlp_extractor.policy_net.{i}.{part}") for i in (0, 2, 4)]
            names = "shared_net.0", "policy_net.0", "policy_net.2"
            weights |= {f"mlp_extractor.{n}.{part}": w for n, w in zip(names, layers, strict=True)}

    old = {"net_arch": [9, {"pi": [7, 5], "vf": [4]}], "sde_net_arch": None}
    rewrite(tmp_path / "agent.zip", lambda data: data.update(policy_kwargs=old), as_in_1_x)
    compare(model, tmp_path / "agent.zip", world())


def test_a_cnn_from_before_the_actor_had_its_own_extractor_loads(tmp_path):
    model = trained("PPO", World("colour"), **CNN)
    model.save(tmp_path / "agent.zip")

    def as_in_1_x(weights):
        for key in [key for key in weights if key.startswith(("pi_", "vf_"))]:
            del weights[key]

    rewrite(tmp_path / "agent.zip", weights=as_in_1_x)
    compare(model, tmp_path / "agent.zip", world(sees="colour"))


@pytest.mark.parametrize("algorithm", ["SAC", "TD3"])
def test_a_default_network_that_has_since_changed_is_read_from_the_weights(tmp_path, algorithm):
    model = trained(algorithm, World("colour", "unit"), **CNN | kwargs(net_arch=[]))
    model.save(tmp_path / "agent.zip")
    rewrite(tmp_path / "agent.zip", lambda data: data["policy_kwargs"].pop("net_arch"))
    compare(model, tmp_path / "agent.zip", world(sees="colour", takes="unit"))


@pytest.mark.parametrize(("sees", "arguments"), [("vector", {}), ("dict", DICT)])
def test_an_old_squash_output_without_gsde_only_stretches(tmp_path, sees, arguments):
    model = trained("PPO", World(sees, "torques"), **arguments)
    model.save(tmp_path / "agent.zip")
    rewrite(tmp_path / "agent.zip", lambda data: data.update(kwargs(squash_output=True)))
    model.policy._squash_output = True
    compare(model, tmp_path / "agent.zip", world(sees=sees, takes="torques"))


@pytest.mark.parametrize("sees", ["vector", "choice"])
def test_a_linear_ars_agent_loads_under_the_old_name_of_its_weights(tmp_path, sees):
    model = trained("ARS", World(sees, "torques"), "LinearPolicy")
    model.save(tmp_path / "agent.zip")

    def as_in_1_x(weights):
        weights["action_net.weight"] = weights.pop("action_net.0.weight")

    rewrite(tmp_path / "agent.zip", weights=as_in_1_x)
    compare(model, tmp_path / "agent.zip", world(sees=sees, takes="torques"))


def test_a_policy_class_with_its_own_way_to_choose_is_asked_for_its_action(tmp_path):
    class Contrary(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return 2 - super()._predict(observation, deterministic)

    model = trained("PPO", World(), Contrary)
    model.save(tmp_path / "agent.zip")
    states = np.array(rollout(World(), lambda _: 0, STATES))
    policy = load_policy({"source": tmp_path / "agent.zip", "trust": True}, world())
    assert_same_actions(policy.act(states), model.predict(states, deterministic=True)[0])


def test_a_stock_extractor_with_arguments_needs_no_trust(tmp_path):
    extractor = kwargs(
        features_extractor_class=NatureCNN, features_extractor_kwargs={"features_dim": 20}
    )
    model = trained("PPO", World("colour"), **CNN | extractor)
    model.save(tmp_path / "agent.zip")
    compare(model, tmp_path / "agent.zip", world(sees="colour"))


def test_a_custom_extractor_needs_trust_and_the_message_says_so(tmp_path):
    class Cubes(torch.nn.Module):
        features_dim = 4

        def __init__(self, space):
            super().__init__()

        def forward(self, observations):
            return observations**3

    model = trained("PPO", World(), **kwargs(features_extractor_class=Cubes))
    model.save(tmp_path / "agent.zip")
    with pytest.raises(ProtoxError, match=r"custom feature extractor.*--trust"):
        load_policy(tmp_path / "agent.zip", world())
    compare(model, tmp_path / "agent.zip", world(), trust=True)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "agent.zip"
    trained("PPO", World(takes="torques")).save(path)
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path / "agent.zip")


def test_a_file_is_found_by_the_names_that_sb3_itself_takes(original, path, tmp_path):
    def played(source):
        return protox_ray.evaluate(world(takes="torques"), source, episodes=1, workers=0)

    assert played(tmp_path / "agent") == played(tmp_path) == played(original)
    assert played(path.rename(tmp_path / "agent_v1.0")) == played(original)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (world(sees="torques", takes="torques"), r"observations are Box\(\(4,\)\)"),
        (world(takes="choice"), "its actions are Box"),
        (world(takes="unit"), r"its actions are Box\(\[-2"),
    ],
)
def test_an_agent_for_other_spaces_is_refused(path, env, message):
    with pytest.raises(ProtoxError, match=message):
        load_policy(path, env)


def test_an_agent_that_learnt_from_floats_is_not_given_bytes(tmp_path):
    model = trained("PPO", World("float colour first"), **CNN | kwargs(normalize_images=False))
    model.save(tmp_path / "agent.zip")
    with pytest.raises(ProtoxError, match="pictures of float32, and the environment shows uint8"):
        load_policy(tmp_path / "agent.zip", world(sees="colour first"))


def test_an_agent_that_learnt_from_bytes_of_0_and_1_is_not_given_255(tmp_path, monkeypatch):
    trained("PPO", Odd("black and white")).save(tmp_path / "agent.zip")
    monkeypatch.setitem(SPACES, "colour first", gymnasium.spaces.Box(0, 255, (3, 40, 40), np.uint8))
    with pytest.raises(ProtoxError, match=r"ranges are 0\.\.1 and 0\.\.255"):
        load_policy(tmp_path / "agent.zip", world(sees="colour first"))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gymnasium.wrappers.RescaleObservation(env, np.float32(0), np.float32(1)),
        gymnasium.wrappers.NormalizeObservation,
    ],
)
def test_an_agent_that_misses_a_wrapper_plays_only_on_the_users_word(tmp_path, wrap):
    path, env = tmp_path / "agent.zip", odd(sees="percents")
    trained("PPO", wrap(Odd("percents"))).save(path)
    with pytest.raises(ProtoxError, match=r"in another range.*--wrapper.*allow_mismatch=true"):
        load_policy(path, env)
    agent = open_agent(AgentSpec(source=path, allow_mismatch=True), EnvSpec.parse(env))
    assert "in another range" in agent.cautions[0]


@pytest.mark.parametrize("algorithm", ["DQN", "SAC"])
def test_an_agent_that_learnt_with_her_acts_as_at_home(tmp_path, algorithm):
    args = {"n_bits": 4, "continuous": algorithm == "SAC", "max_steps": 4}
    home = BitFlippingEnv(**args)
    scaling = VecNormalize(DummyVecEnv([lambda: home]), norm_obs=False)
    model = trained(algorithm, scaling, "MultiInputPolicy", replay_buffer_class=HerReplayBuffer)
    model.save(tmp_path / "agent.zip")
    scaling.save(tmp_path / "vecnormalize.pkl")
    seen = [home.reset(seed=seed)[0] for seed in range(50)]
    env = {"id": f"{BitFlippingEnv.__module__}:BitFlippingEnv", "args": args}
    actions = load_policy(tmp_path, env).act(flat(home.observation_space, seen))
    expected = [model.predict(each, deterministic=True)[0] for each in seen]
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_a_dicts_keys_may_hold_quotes():
    space = gymnasium.spaces.Dict(dict.fromkeys(("it's", 'a "b"', "'\"\\"), SPACES["choice"]))
    assert space_from_summary({"spaces": str(space.spaces)}) == space


def test_an_sbx_file_is_called_by_its_name(tmp_path, monkeypatch):
    model = trained("PPO", vector_of())
    monkeypatch.setattr(type(model), "_get_torch_save_params", lambda _: ([], []))
    model.save(tmp_path / "agent.zip")
    with pytest.raises(ProtoxError, match=r"comes from SBX.*a function of your own"):
        load_policy(tmp_path / "agent.zip", odd())


def test_an_agent_whose_library_ignored_the_start_of_its_actions_is_refused(tmp_path):
    from stable_baselines3 import PPO

    PPO("MlpPolicy", World(takes="shifted")).save(tmp_path / "agent.zip")
    with pytest.raises(ProtoxError, match="Discrete space that starts at -1"):
        load_policy(tmp_path / "agent.zip", world(takes="shifted"))


def from_tensorflow(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps({}))
        archive.writestr("parameters", b"")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "isn't a whole"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "isn't a whole"),
        (lambda path: rewrite(path, lambda data: data.clear()), "isn't a whole"),
        (lambda path: rewrite(path, weights=lambda w: w["log_std"].fill_(np.nan)), "NaN"),
        (lambda path: rewrite(path, weights=lambda w: w.pop("action_net.bias")), "action_net.bias"),
        (lambda path: rewrite(path, weights=lambda w: w.update(gain=torch.ones(1))), "its gain"),
        (from_tensorflow, "TensorFlow"),
    ],
)
def test_a_damaged_file_is_refused_by_name(path, damage, message):
    damage(path)
    with pytest.raises(ProtoxError, match=f"agent.zip.*{message}"):
        load_policy(path, world(takes="torques"))


def test_a_zip_that_was_unpacked_and_packed_again_loads(original, tmp_path):
    shutil.unpack_archive(original, tmp_path / "agent")
    again = shutil.make_archive(tmp_path / "again", "zip", tmp_path, "agent")
    first, second = (policy_of(path, world(takes="torques")) for path in (original, again))
    np.testing.assert_array_equal(first.act(np.eye(4)), second.act(np.eye(4)))


def test_an_intact_zip_of_something_else_is_not_called_damaged(path, tmp_path):
    with zipfile.ZipFile(tmp_path / "results.zip", "w") as archive:
        archive.write(path, "run/agent.zip")
    with pytest.raises(ProtoxError, match=r"is a zip, but not.*holds run/agent.zip.*unpack"):
        load_policy(tmp_path / "results.zip", world(takes="torques"))


def test_a_file_that_inflates_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(sb3_file, "MAX_INFLATED_BYTES", 1000)
    with pytest.raises(ProtoxError, match="inflates past the limit"):
        load_policy(path, world(takes="torques"))


def test_a_setting_for_another_kind_of_agent_is_refused_and_not_ignored(path):
    with pytest.raises(ProtoxError, match="pixel_range doesn't apply"):
        load_policy({"source": path, "pixel_range": 1}, world(takes="torques"))
