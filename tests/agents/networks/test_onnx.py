"""ONNX agents, however they were exported."""

import pickle

import numpy as np
import onnx
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from protox_ray import ProtoxError, load_policy
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.agents.graphs import save_linear
from tests.agents.made import policy_of
from tests.envs.worlds import world

RANDOM = np.random.default_rng(0)
STATES = RANDOM.uniform(-3, 3, (50, 4)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(4, 3))
BEST = (STATES @ WEIGHTS).argmax(axis=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.onnx"


@pytest.mark.parametrize("output", ["scores", "best"])
@pytest.mark.parametrize("shape", [["batch", 4], [None, 4], [1, 4], [7, 4], [4]])
def test_any_batch_axis_and_either_kind_of_output_give_the_same_actions(path, shape, output):
    policy = policy_of(save_linear(path, WEIGHTS, shape, outputs=[output]), world())
    np.testing.assert_array_equal(policy.act(STATES), BEST)
    assert hasattr(policy, "scores") == (output == "scores")


def test_statistics_beside_a_network_are_asked_about_and_then_scale_its_inputs(path):
    scaled = VecNormalize(make_vec_env("CartPole-v1"))
    scaled.obs_rms.mean, scaled.obs_rms.var = np.array([2.0, -1, 0, 1]), np.array([9, 0.1, 1, 4])
    scaled.save(statistics := path.with_name("stats.pkl"))
    save_linear(path, WEIGHTS, [None, 4])
    with pytest.raises(ProtoxError, match="--vecnormalize none"):
        load_policy(path, world())
    for choice, seen in ((str(statistics), scaled.normalize_obs(STATES)), (False, STATES)):
        policy = load_policy({"source": path, "vecnormalize": choice}, world())
        np.testing.assert_array_equal(policy.act(STATES), (seen @ WEIGHTS).argmax(axis=1))


def test_scores_count_from_the_start_of_the_action_space(path):
    policy = load_policy(save_linear(path, WEIGHTS, [None, 4]), world(takes="shifted"))
    np.testing.assert_array_equal(policy.act(STATES), BEST - 1)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, None), (np.float32, 1), (np.float32, 255)])
@pytest.mark.parametrize("graph_first", [True, False])
@pytest.mark.parametrize("sees", ["colour", "colour first"])
def test_pictures_reach_the_graph_in_its_own_order_and_range(path, sees, graph_first, dtype, white):
    last = RANDOM.integers(256, size=(5, 36, 40, 3), dtype=np.uint8)
    first = np.moveaxis(last, -1, 1)
    inputs = (first if graph_first else last) / (255 if white == 1 else 1)
    weights = RANDOM.uniform(size=(inputs[0].size, 3))
    save_linear(path, weights, [None, *inputs.shape[1:]], dtype)
    policy = policy_of({"source": path, "pixel_range": white}, world(sees=sees))
    scores = policy.scores(last if sees == "colour" else first)
    np.testing.assert_allclose(scores, inputs.reshape(5, -1) @ weights, rtol=1e-4)


def test_continuous_actions_are_clipped_or_stretched_as_the_setting_says(path):
    save_linear(path, np.eye(4, 2), [None, 4])
    states = np.float32([[0, 0, 0, 0], [-1, 1, 0, 0], [3, -3, 0, 0]])

    def actions(scale):
        policy = load_policy({"source": path, "action_scale": scale}, world(takes="torques"))
        return policy.act(states).tolist()

    assert actions("environment") == [[0, 0], [-1, 1], [2, 0]]
    assert actions("clip") == [[0, 2.5], [-2, 5], [2, 0]]


def test_one_of_several_outputs_is_chosen_by_name(path):
    save_linear(path, WEIGHTS, [None, 4], outputs=["scores", "best"])
    with pytest.raises(ProtoxError, match=r"outputs scores, best.*--agent-arg output=NAME"):
        load_policy(path, world())
    with pytest.raises(ProtoxError, match="Did you mean 'best'"):
        load_policy({"source": path, "output": "bets"}, world())
    policy = load_policy({"source": path, "output": "best"}, world())
    np.testing.assert_array_equal(policy.act(STATES), BEST)


def test_weights_beside_the_model_travel_with_it(path):
    beside = {"save_as_external_data": True, "location": "agent.onnx.data", "size_threshold": 40}
    save_linear(path, WEIGHTS, [None, 4], **beside)
    packed = pickle.dumps(load_policy(path, world()))
    path.with_name("agent.onnx.data").unlink()
    np.testing.assert_array_equal(pickle.loads(packed).act(STATES), BEST)
    with pytest.raises(ProtoxError, match=r"agent\.onnx\.data"):
        load_policy(path, world())


def test_a_graph_can_ask_for_a_frame_stack_or_for_sb3s_atari_wrappers(path):
    save_linear(path, np.ones((8, 3)), [None, 8])
    stacked = open_agent(AgentSpec(source=path, frame_stack=2), EnvSpec.parse(world()))
    assert len(stacked.interface.features) == 8
    pytest.importorskip("ale_py")
    save_linear(path, np.ones((4 * 84 * 84, 6)), [None, 4, 84, 84], np.uint8)
    agent = open_agent(AgentSpec(source=path, atari="sb3"), EnvSpec(id="ALE/Pong-v5"))
    assert agent.interface.observation_space.shape == (84, 84, 4)


@pytest.mark.parametrize(
    ("weights", "shape", "dtype", "env", "message"),
    [
        ((5, 3), [None, 5], np.float32, world(), r"its input is \[None, 5\]"),
        ((4, 2), [None, 4], np.float32, world(), r"has 2 number\(s\).*3 discrete"),
        ((4, 3), [None, 4], np.int64, world(), "takes whole numbers"),
        ((4, 2), [None, 4], np.float32, world(takes="torques"), "action_scale=unit"),
        ((4320, 3), [None, 3, 36, 40], np.float32, world(sees="colour"), "pixel_range=255"),
        ((4320, 3), [None] * 4, np.uint8, world(sees="colour"), "Only the batch axis"),
    ],
)
def test_what_does_not_fit_or_cannot_be_inferred_is_refused(
    path, weights, shape, dtype, env, message
):
    with pytest.raises(ProtoxError, match=message):
        load_policy(save_linear(path, np.ones(weights), shape, dtype), env)


@pytest.mark.parametrize("kept", [0, 100])
def test_a_truncated_file_is_refused(path, kept):
    path.write_bytes(save_linear(path, WEIGHTS, [None, 4]).read_bytes()[:kept])
    with pytest.raises(ProtoxError, match=r"agent.onnx isn't a whole ONNX model"):
        load_policy(path, world())


@pytest.mark.parametrize("change", ["version", "opset", "operator"])
def test_a_file_that_the_runtime_cannot_run_is_not_called_damaged(path, change):
    model = onnx.load(save_linear(path, WEIGHTS, [None, 4]))
    if change == "version":
        model.ir_version = 99
    elif change == "opset":
        model.opset_import[0].version = 99
    else:
        model.graph.node[2].op_type = "Mine"
    onnx.save(model, path)
    with pytest.raises(ProtoxError, match=r"is ONNX that onnxruntime \S+ can't run"):
        load_policy(path, world())


def test_nan_scores_are_not_taken_for_the_first_action(path):
    with pytest.raises(ProtoxError, match="NaN"):
        load_policy(save_linear(path, WEIGHTS * np.nan, [None, 4]), world())


def test_statistics_that_are_missing_are_refused_rather_than_ignored(path):
    save_linear(path, WEIGHTS, [None, 4])
    with pytest.raises(ProtoxError, match=r"There is no file stats\.pkl"):
        load_policy({"source": path, "vecnormalize": "stats.pkl"}, world())
