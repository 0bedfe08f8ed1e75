import gymnasium
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import protox_ray
from protox_ray.agents.networks.onnx_normaliser import normaliser_in
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.trained_range import UNFAMILIAR
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from tests.toys import QUICK

MEAN, DEVIATION = np.float32([0.01, 0, 0, 0]), np.float32([0.5, 0.5, 0.05, 0.5])
CONSTANTS = {
    "mean": MEAN,
    "deviation": DEVIATION,
    "variance": DEVIATION**2,
    "inverse": 1 / DEVIATION,
    "weights": np.float32([[0, 0], [0, 0], [0, 1], [0, 1]]),
}
CENTRED = ("Sub", ["x", "mean"], "centred")
NORMALISERS = {
    "divided": [CENTRED, ("Div", ["centred", "deviation"], "scaled")],
    "multiplied": [CENTRED, ("Mul", ["inverse", "centred"], "scaled")],
    "by a root": [CENTRED, ("Sqrt", ["variance"], "root"), ("Div", ["centred", "root"], "scaled")],
}


def graph(first_nodes):
    """It balances a pole."""
    nodes = [*first_nodes, ("MatMul", ["scaled", "weights"], "scores")]
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, size])]
        for name, size in (("x", 4), ("scores", 2))
    ]
    body = helper.make_graph(
        [helper.make_node(operator, inputs, [output]) for operator, inputs, output in nodes],
        "agent",
        *ports,
        [numpy_helper.from_array(values, name) for name, values in CONSTANTS.items()],
    )
    model = helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def in_degrees():
    env = gymnasium.make("CartPole-v1")
    units = np.float32([1, 1, 57.3, 1])
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen * units, None)


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "agent.onnx").write_bytes(graph(NORMALISERS["divided"]))
    return tmp_path / "agent.onnx"


@pytest.mark.parametrize("nodes", NORMALISERS.values(), ids=NORMALISERS)
def test_a_normaliser_is_read_from_an_onnx_graph(nodes):
    assert np.allclose(normaliser_in(graph(nodes), "x", 4), [MEAN, DEVIATION])


@pytest.mark.parametrize(
    "nodes", [[("Identity", ["x"], "scaled")], [("Mul", ["x", "inverse"], "scaled")]]
)
def test_a_graph_that_takes_no_mean_off_has_no_normaliser(nodes):
    assert normaliser_in(graph(nodes), "x", 4) is None


class Normalising(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("_mean", torch.tensor(MEAN)[None])
        self.register_buffer("_std", torch.tensor(DEVIATION)[None])

    def forward(self, x):
        return ((x - self._mean) / self._std)[:, 2:]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_normaliser_is_read_from_torchscript(tmp_path):
    torch.jit.script(Normalising()).save(tmp_path / "agent.pt")
    opened = open_agent(
        AgentSpec(source=tmp_path / "agent.pt", trust=True), EnvSpec(id="CartPole-v1")
    )
    assert np.allclose(opened.policy.trained_on.deviation, DEVIATION)


def test_an_sb3_agent_carries_its_statistics_or_else_its_bounds():
    env = DummyVecEnv([lambda: gymnasium.make("CartPole-v1")])
    scaled = VecNormalize(env)
    scaled.obs_rms.var = DEVIATION**2
    plain, normalised = (
        open_agent(AgentSpec(source=PPO("MlpPolicy", each)), EnvSpec(id="CartPole-v1")).policy
        for each in (env, scaled)
    )
    assert np.allclose(normalised.trained_on.deviation, DEVIATION, atol=1e-4)
    states = np.array([[4.8, 0, 0.4, 0], [20, 1e6, 2, 1e6]])
    assert plain.trained_on.is_far(states).tolist() == [[False] * 4, [True, False, True, False]]


def test_familiar_inputs_get_no_caution(agent):
    assert protox_ray.evaluate("CartPole-v1", agent, episodes=5, workers=0)["cautions"] == []


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("evaluate", {"episodes": 5}),
        ("audit", {"episodes": 5}),
        ("check", {"episodes": 5, "require": "never terminated"}),
        pytest.param("fit_tree", QUICK | {"max_depth": 1}, marks=pytest.mark.slow),
    ],
)
def test_inputs_far_outside_the_training_are_a_caution_that_points_to_diagnose(
    agent, tmp_path, command, settings
):
    out = {} if command == "evaluate" else {"out": tmp_path / "out"}
    env = {"id": f"{__name__}:in_degrees", "feature_names": ["x", "v", "angle", "spin"]}
    result = getattr(protox_ray, command)(env=env, agent=agent, **settings | out | {"workers": 0})
    (caution,) = (text for text in result["cautions"] if text.startswith(UNFAMILIAR))
    assert ": angle. " in caution
    assert "protox diagnose" in caution
