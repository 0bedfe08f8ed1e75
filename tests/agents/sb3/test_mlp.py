"""A stock MLP acts in NumPy alone, as it does in torch."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from protox_ray import ProtoxError
from protox_ray.agents.sb3 import loading as sb3
from protox_ray.agents.sb3.mlp import Mlp
from protox_ray.agents.sb3.weights import read_weights
from tests.agents.made import compare, kwargs, trained
from tests.envs.worlds import WORLD, World, world

SDE = {"use_sde": True}
CASES = [
    ("PPO", "choice", {}),
    ("PPO", "torques", kwargs(net_arch=[])),
    ("PPO", "torques", SDE | kwargs(squash_output=True)),
    *(
        ("A2C", "torques", kwargs(activation_fn=kind))
        for kind in (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.Sigmoid, nn.SiLU)
    ),
    ("TRPO", "choice", {}),
    ("DQN", "choice", {}),
    ("QRDQN", "choice", {}),
    ("SAC", "torques", {}),
    ("SAC", "torques", SDE),
    ("SAC", "torques", SDE | kwargs(clip_mean=0.0)),
    ("TQC", "torques", SDE | kwargs(clip_mean=0.5)),
    ("TD3", "torques", {}),
    ("DDPG", "torques", kwargs(net_arch=[])),
    ("ARS", "choice", {}),
    ("ARS", "torques", {}),
    ("ARS", "torques", kwargs(with_bias=False, squash_output=False)),
    ("ARS", "torques", {"policy": "LinearPolicy"} | kwargs(with_bias=True, squash_output=True)),
]


@pytest.mark.parametrize(("algorithm", "takes", "arguments"), CASES)
def test_numpy_and_torch_agree(tmp_path, monkeypatch, algorithm, takes, arguments):
    model, path = trained(algorithm, World("matrix", takes), **arguments), tmp_path / "agent.zip"
    model.save(path)
    quick, states = compare(model, path, world(sees="matrix", takes=takes))
    monkeypatch.setattr(sb3, "as_mlp", lambda *_: None)
    slow, _ = compare(model, path, world(sees="matrix", takes=takes))
    assert (isinstance(quick.network, Mlp), isinstance(slow.network, Mlp)) == (True, False)
    if takes == "choice":
        np.testing.assert_allclose(quick.scores(states), slow.scores(states), atol=1e-5)


def test_loading_it_and_sending_it_to_a_worker_import_neither_torch_nor_sb3(tmp_path):
    trained("PPO", World()).save(tmp_path / "agent.zip")
    script = f"""
import pickle, sys, protox_ray
policy = protox_ray.load_policy({str(tmp_path)!r}, {WORLD!r})
pickle.loads(pickle.dumps(policy)).act([[0, 0, 0, 0]])
print(sorted(sys.modules.keys() & {{"torch", "stable_baselines3"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def saved(tensors, **how):
    torch.save(tensors, buffer := io.BytesIO(), **how)
    return buffer.getvalue()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.bfloat16])
@pytest.mark.parametrize("as_archive", [True, False])
def test_tensors_are_read_in_any_layout_type_and_format(dtype, as_archive):
    whole = torch.arange(24).reshape(4, 6).to(dtype)
    tensors = {"whole": whole, "turned": whole.T, "part": whole[1:, ::2], "one": whole[2, 3]}
    weights = read_weights(saved(tensors, _use_new_zipfile_serialization=as_archive), "It")
    assert {k: w.tolist() for k, w in weights.items()} == {
        k: t.tolist() for k, t in tensors.items()
    }


def test_anything_but_tensors_is_refused():
    with pytest.raises(ProtoxError, match="It holds more than tensors"):
        read_weights(saved({"weight": torch.ones(2), "note": "hello"}), "It")
