import numpy as np
import pytest
import torch

from protox_ray.envs.observations.parts import ATARI
from protox_ray.prototypes.encoder.encoder import TYPICAL_DISTANCE, Encoder
from protox_ray.prototypes.encoder.networks import patches, resnet18
from protox_ray.prototypes.encoder.pretraining import SiameseVAE, load_vae, pretrain
from protox_ray.prototypes.layers.fitting import Embedded, fit_layers
from protox_ray.prototypes.settings import EncoderSettings, LayerSettings
from protox_ray.workers import DivergedError
from tests.prototypes import toys

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SMALL = EncoderSettings(dimensions=8, encoder_steps=3)
FEATURES = {"encoder.inputs", "encoder.mean"}


@pytest.fixture(scope="module")
def data():
    return toys.demonstrations()


@pytest.fixture(scope="module")
def reports(data):
    return list(pretrain(data, SMALL, 0, "cpu", None))


def terms_of(vae, data, device="cpu"):
    """On four states, with one quadruplet whose loss is sure to be positive."""
    batch = (
        data.train.labels[:4],
        [[0], [1], [2], [3]],
        np.full((4, 3), [0.6, 0.3, 0.1], np.float32),
    )
    states = data.train.states[np.array([0, 11, 22, 33])]
    return vae.terms(states, *(torch.tensor(part, device=device) for part in batch))


@pytest.mark.parametrize(
    ("term", "moved"),
    [
        ("reconstruction", FEATURES | {"log_variance", "decoder"}),
        ("divergence", FEATURES | {"log_variance"}),
        ("quadruplet", FEATURES),
        ("action", FEATURES | {"log_variance", "action"}),
        ("soft_labels", FEATURES - {"encoder.mean"} | {"scores"}),
    ],
)
def test_every_pretraining_term_moves_what_it_should(data, term, moved):
    vae = SiameseVAE(SMALL.replace(margin_near=1000), ATARI, 3)
    terms_of(vae, data)[term].backward()
    parts = FEATURES | {"log_variance", "decoder", "action", "scores"}
    with_gradient = [n for n, p in vae.named_parameters() if p.grad is not None and p.grad.any()]
    assert {part for part in parts if any(n.startswith(part) for n in with_gradient)} == moved


def test_the_paper_recipe_has_no_action_head_and_no_appearance_part(data):
    vae = SiameseVAE(SMALL.replace(recipe="paper"), ATARI, 3)
    assert set(terms_of(vae, data)) == {"reconstruction", "divergence", "quadruplet"}
    assert vae.encoder.embed(data.train.states[:2]).shape == (2, 8)


def test_going_on_from_a_checkpoint_gives_the_same_encoder(data, reports):
    assert [report.last for report in reports] == [False, False, True]
    assert list(pretrain(data, SMALL, 0, "cpu", reports[0].checkpoint)) == reports[1:]


def test_the_quadruplet_weight_reaches_training(data, reports):
    weighted = next(pretrain(data, SMALL.replace(quadruplet=0.05), 0, "cpu", None))
    assert weighted.metrics["loss/quadruplet"] == reports[0].metrics["loss/quadruplet"]
    assert weighted.checkpoint != reports[0].checkpoint


@pytest.mark.parametrize(("recipe", "weight"), [("paper", 1), ("supervised", 0)])
def test_each_recipe_has_its_own_quadruplet_weight(data, recipe, weight):
    unset, same, other = (
        next(pretrain(data, SMALL.replace(recipe=recipe, quadruplet=given), 0, "cpu", None))
        for given in (None, weight, 1.05 - weight)
    )
    assert unset.checkpoint == same.checkpoint != other.checkpoint


def test_a_frozen_encoder_embeds_a_state_alike_in_any_batch(data, reports):
    encoder, states = (
        load_vae(reports[-1].checkpoint, SMALL, data.train).encoder,
        data.select.states,
    )
    np.testing.assert_allclose(encoder.embed(states[5:6])[0], encoder.embed(states)[5], atol=1e-3)


def test_calibration_fixes_the_scale_and_the_appearance_parts_share(data):
    encoder, states = Encoder(SMALL, ATARI).eval(), data.select.states
    encoder.observe(states)
    encoder.calibrate(states, appearance=2)
    variance = encoder.embed(states).var(axis=0)
    assert np.sqrt(2 * variance.sum()) == pytest.approx(TYPICAL_DISTANCE, rel=1e-3)
    assert variance[8:].sum() / variance[:8].sum() == pytest.approx(2**2, rel=1e-3)


@pytest.mark.parametrize("log_variance", [30, 300])
def test_a_state_with_a_huge_variance_gives_an_ordinary_gradient(data, log_variance):
    torch.manual_seed(0)
    vae = SiameseVAE(SMALL, ATARI, 3)
    vae.encoder.observe(data.train.states.only(slice(50)))
    torch.nn.init.constant_(vae.log_variance.bias, log_variance)
    sum(terms_of(vae, data).values()).backward()
    assert max(parameter.grad.abs().max() for parameter in vae.parameters()) < 100


def test_training_that_diverges_says_so(data):
    with pytest.raises(DivergedError, match="learning rate"):
        list(pretrain(data, SMALL.replace(learning_rate=1e12), 0, "cpu", None))


@pytest.mark.parametrize("kind", ["u1", "f4"])
@pytest.mark.parametrize(("side", "width"), [(1, 48), (2, 47), (4, 48), (16, 33)])
def test_patches_are_torchs_pixel_unshuffle_with_the_channels_last(kind, side, width):
    pictures = torch.tensor(
        np.random.default_rng(0).integers(256, size=(2, 3, 32, width)).astype(kind)
    )
    whole = torch.nn.functional.pad(pictures, (0, 48 - width))
    assert patches(pictures, side).equal(torch.pixel_unshuffle(whole, side))
    assert patches(pictures, side).is_contiguous(memory_format=torch.channels_last)


def test_resnet18_has_the_published_size():
    network, width, *_ = resnet18(ATARI.cameras[0])
    # The usual 11,689,512, less the classifier of 1,000 classes, with a fourth input channel.
    assert sum(p.numel() for p in network.parameters()) == 11_689_512 - 513_000 + 64 * 7 * 7
    assert network(torch.zeros(2, 64, 21, 21)).shape == (2, width)


@pytest.mark.slow
def test_resnet18_pretrains(data):
    settings = SMALL.replace(encoder="resnet18", encoder_steps=1)
    (report,) = pretrain(data, settings, 0, "cpu", None)
    embedded = load_vae(report.checkpoint, settings, data.train).encoder.embed(
        data.select.states[:20]
    )
    assert len(np.unique(embedded, axis=0)) == 20


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("recipe", ["supervised", "paper"])
def test_both_recipes_learn_which_lane_the_block_is_in(data, recipe, device):
    settings = SMALL.replace(recipe=recipe, encoder_steps=30)
    *_, last = pretrain(data, settings, 0, device, None)
    encoder = load_vae(last.checkpoint, settings, data.train).encoder
    embedded = Embedded(data, encoder.embed(data.train.states), encoder.embed(data.select.states))
    *_, fitted = fit_layers(embedded, LayerSettings(projections=1), 0, device, None)
    assert fitted.metrics["fidelity"] >= 0.95


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize(("has_it", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_only_training_convolves_in_half_precision(data, monkeypatch, device, has_it, dtype):
    monkeypatch.setattr("protox_ray.prototypes.encoder.inputs.has_bfloat16", lambda _: has_it)
    vae, seen = SiameseVAE(SMALL, ATARI, 3).to(device), []
    vae.encoder.cameras[0].network[-1].register_forward_hook(
        lambda _, __, output: seen.append(output.dtype)
    )
    assert {term.dtype for term in terms_of(vae, data, device).values()} == {torch.float32}
    vae.encoder.embed(data.train.states[:2])
    assert seen == [dtype, torch.float32]


@needs_cuda
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_goes_on_on_another_device(data, first, then):
    checkpoint = next(pretrain(data, SMALL, 0, first, None)).checkpoint
    assert [r.metrics["steps"] for r in pretrain(data, SMALL, 0, then, checkpoint)] == [2, 3]
