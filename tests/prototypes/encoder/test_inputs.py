"""The encoder on cameras of any size, and on numbers."""

import numpy as np
import pytest
import torch

from protox_ray.data.states import StateStore
from protox_ray.envs.observations.parts import Camera, Parts, States
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.prototypes.encoder.appearance import thumbnails
from protox_ray.prototypes.encoder.encoder import Encoder
from protox_ray.prototypes.settings import EncoderSettings


def parts_of(height, width, numbers=()):
    camera = Camera(name="eye", height=height, width=width, colours=3, stack=2)
    return Parts(cameras=(camera,), numbers=plain_features(numbers))


@pytest.mark.parametrize("size", [(16, 16), (17, 130), (64, 96), (97, 45), (224, 224)])
def test_the_network_sees_every_corner_colour_and_frame(size):
    torch.manual_seed(0)
    pictures = np.zeros((7, 6, *size), np.uint8)
    for plane, (row, column) in enumerate([(0, 0), (0, -1), (-1, 0), (-1, -1), (-1, -1), (9, 9)]):
        pictures[plane + 1, plane, row, column] = 255
    plain, *lit = Encoder(EncoderSettings(recipe="paper"), parts_of(*size)).embed(pictures)
    assert (abs(lit - plain).max(axis=1) > 1e-4).all()


@pytest.mark.parametrize("network", ["compact", "resnet18"])
def test_the_map_of_an_odd_picture_and_its_numbers_is_as_wide_as_declared(network):
    settings = EncoderSettings(recipe="authors", encoder=network)
    encoder = Encoder(settings, parts_of(33, 70, ["speed"]))
    states = States((np.zeros((2, 6, 33, 70), np.uint8),), np.ones((2, 1)))
    assert encoder.embed(states).shape == (2, encoder.width)


def test_a_thumbnail_is_the_newest_frames_mean_over_blocks():
    parts = parts_of(130, 125)
    pictures = np.random.default_rng(0).integers(256, size=(2, 6, 130, 125), dtype=np.uint8)
    pooled = torch.nn.functional.avg_pool2d(torch.tensor(pictures[:, 3:]).float(), 3)
    np.testing.assert_allclose(thumbnails(parts.states(pictures), parts), pooled.flatten(1), 1e-5)


def test_numbers_count_alike_in_any_unit_and_may_be_constant_or_infinite():
    parts, embeddings = parts_of(16, 16, ["range", "still"]), []
    for unit in (1, 1e-6):
        numbers = unit * np.array([[1, 5], [2, 5], [np.inf, 5]])
        store = StateStore(parts)
        store.add(States((np.zeros((3, 6, 16, 16), np.uint8),), numbers))
        torch.manual_seed(0)
        encoder, sample = Encoder(EncoderSettings(), parts), store.states()
        encoder.observe(sample)
        embeddings.append(encoder.embed(sample))
    assert np.isfinite(embeddings).all()
    assert len(np.unique(embeddings[0].round(3), axis=0)) == 3
    np.testing.assert_allclose(*embeddings, atol=1e-4)
