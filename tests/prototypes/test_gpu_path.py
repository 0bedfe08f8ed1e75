"""Training with `device="cuda"`, on a stand-in, so that it is tested where there is no GPU."""

import numpy as np
import pytest
import torch

import protox_ray
from protox_ray.agents.policy import Decision, Policy
from protox_ray.data.splits import split_for_learning
from protox_ray.distributed.backend import Backend, Compute
from protox_ray.envs.observations.parts import ATARI
from protox_ray.progress import ignore
from protox_ray.prototypes.encoder import encoder, inputs
from protox_ray.prototypes.encoder.embeddings import Embedder
from protox_ray.prototypes.explain import illustrations
from protox_ray.prototypes.layers import fitting
from protox_ray.prototypes.settings import EncoderSettings, ModelSettings
from protox_ray.prototypes.training import train_model
from protox_ray.prototypes.tutoring.fresh import Answered
from protox_ray.prototypes.tutoring.training import Tutoring
from tests.prototypes import toys
from tests.prototypes.fake_gpu import FakeGpu, on_gpu


@pytest.fixture(autouse=True)
def _brief_and_in_float32(monkeypatch):
    monkeypatch.setattr(inputs, "has_bfloat16", lambda _: False)
    monkeypatch.setattr(fitting, "EPOCHS_PER_PROJECTION", 2)
    monkeypatch.setattr(illustrations, "REPLAY_STEPS", 2)
    monkeypatch.setattr(illustrations, "TESTED_STATES", 2)


class Lanes(Policy):
    def __init__(self, continuous):
        self.continuous = continuous

    def decide(self, states, masks=None):
        scores = toys.lane_scores(states)
        lanes = scores.argmax(axis=1)
        return (
            Decision(lanes[:, None] / np.float32(2)) if self.continuous else Decision(lanes, scores)
        )

    def act(self, states, masks=None):
        return self.decide(states).actions


def train_on(device, data, settings, agent):
    """Every stage. Each search is stopped after its first report, and goes on from that."""

    def search(name, train, reports):
        first = next(train({}, device, None))
        return {}, [first, *train({}, device, first.checkpoint)][-1].checkpoint

    embed = Embedder(Backend(Compute()).embed, device)
    trained = train_model(data, split_for_learning(data), settings, 0, search, embed)
    answers = Answered.by(agent, data.states())
    tutoring = Tutoring(trained.model, 10, 0)
    for steps in (range(5), range(5, 10)):
        tutoring.train([answers], [1], agent, steps, device, ignore)
    trained = trained.with_model(tutoring.model, trained.also_seen, embed)
    return trained.model, illustrations.assess(trained, agent, device)


WIDE = {"embedding": "map", "dimensions": 1100, "isometry": 0, "encoder_steps": 0}


@pytest.mark.parametrize(
    ("continuous", "changes"),
    [
        (False, {"hidden_rows": 4}),
        pytest.param(True, {}, marks=pytest.mark.slow),
        pytest.param(False, WIDE, marks=pytest.mark.slow),
    ],
)
def test_the_gpus_path_gives_the_cpus_model(tmp_path, continuous, changes):
    arrays, agent = toys.episodes(4), Lanes(continuous)
    np.savez(
        tmp_path / "steps.npz",
        **arrays | {"actions": agent.act(arrays["observations"][:, None].repeat(4, axis=1))},
    )
    data = protox_ray.load_trajectories(tmp_path / "steps.npz")
    settings = ModelSettings(**toys.QUICK | {"encoder_steps": 2} | changes)
    with FakeGpu() as gpu:
        model, assessment = train_on("cuda", data, settings, agent)
    assert gpu.calls > 1000
    assert not any(map(on_gpu, [*model.encoder.parameters(), *model.layers.parameters()]))
    expected, on_the_cpu = train_on("cpu", data, settings, agent)
    assert model.files() == expected.files()
    assert assessment == on_the_cpu


def test_the_stand_in_refuses_what_cuda_does():
    with FakeGpu():
        there, here = torch.ones(2, device="cuda"), torch.ones(2)
        with pytest.raises(RuntimeError, match="two devices"):
            there[:] * 2 + here
        with pytest.raises(RuntimeError, match="two devices"):
            here[there.long()]
        with pytest.raises(TypeError, match="can't become an array"):
            there.numpy()
        assert (there[here.long()].cpu() + here).tolist() == [2, 2]


def test_embedding_on_a_gpu_keeps_the_users_cudnn_flags(monkeypatch):
    cudnn, seen = torch.backends.cudnn, []
    monkeypatch.setattr(cudnn, "deterministic", True)
    with FakeGpu():
        network = encoder.Encoder(EncoderSettings(), ATARI).on("cuda")
        network.register_forward_hook(
            lambda *_: seen.append((cudnn.deterministic, cudnn.allow_tf32))
        )
        network.embed(np.zeros((1, 4, 84, 84), np.uint8))
    assert (seen, cudnn.allow_tf32) == ([(True, False)], True)
