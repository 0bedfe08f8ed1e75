"""The `authors` recipe, the unpooled map, and what each recipe's search covers."""

import numpy as np
import pytest
import torch

import protox_ray
from protox_ray.commands.prototypes import PrototypeSettings
from protox_ray.envs.observations.parts import ATARI
from protox_ray.prototypes.encoder.encoder import Encoder
from protox_ray.prototypes.layers.layers import PrototypeLayers
from protox_ray.prototypes.layers.whitening import Whitening
from protox_ray.prototypes.losses import isometry_error
from protox_ray.prototypes.settings import EncoderSettings
from tests.prototypes import toys


def test_the_authors_embedding_is_resnets_whole_map_and_can_ignore_the_top_rows():
    states = (
        np.random.default_rng(0).integers(256, size=(1, 4, 84, 84), dtype=np.uint8).repeat(3, 0)
    )
    states[1, :, :15], states[2, :, 15] = 0, 0
    settings = EncoderSettings(recipe="authors")
    same, top_changed, _ = Encoder(settings, ATARI).embed(states)
    assert not np.allclose(top_changed, same, rtol=1e-2)
    same, top_changed, next_changed = Encoder(settings.replace(hidden_rows=15), ATARI).embed(states)
    assert same.shape == (512 * 3 * 3,)
    np.testing.assert_allclose(top_changed, same, rtol=1e-4, atol=1e-4)
    assert not np.allclose(next_changed, same, rtol=1e-2)


def test_the_users_settings_win_over_the_authors():
    settings = PrototypeSettings(recipe="authors", per_action=3)
    assert (settings.per_action, settings.clustering, settings.isometry) == (3, 4e-4, 0)


def test_a_penalty_on_the_whole_map_is_refused_with_its_remedy():
    with pytest.raises(protox_ray.ProtoxError, match="Set fewer dimensions"):
        PrototypeSettings.parse({"recipe": "authors", "isometry": 0.5})


@pytest.mark.parametrize(
    ("recipe", "searched", "weight"),
    [
        ("supervised", {"quadruplet", "margin_near", "margin_far"}, 0),
        ("paper", {"margin_near", "margin_far"}, 1),
        ("authors", set(), 1),
    ],
)
def test_only_the_supervised_recipe_may_do_without_the_quadruplet_loss(recipe, searched, weight):
    settings = PrototypeSettings(recipe=recipe)
    assert set(settings.spaces()[0].space) == searched
    assert settings.quadruplet_weight == weight


def test_whitening_changes_no_distance():
    torch.manual_seed(0)
    raw = torch.randn(50, 6) * torch.arange(1, 7)
    whitening = Whitening.of(raw)
    white = whitening.whitened(raw)
    inside = PrototypeLayers.start(
        white, torch.zeros(50, dtype=int), torch.arange(3), 2, torch.randn(4, 6)
    )
    outside = whitening.from_whitened(inside)
    torch.testing.assert_close(
        outside.distances(raw), inside.distances(white), atol=1e-2, rtol=1e-3
    )
    torch.testing.assert_close(whitening.to_whitened(outside).isometry, inside.isometry)
    torch.testing.assert_close(white.T @ white / 50, torch.eye(6), atol=0.2, rtol=0)


def test_a_matrix_that_drops_a_direction_is_no_isometry():
    assert isometry_error(torch.eye(3)[:2]) == 1


@pytest.mark.parametrize(
    "recipe",
    [
        {"recipe": "authors", "encoder": "compact"},
        {"recipe": "paper", "embedding": "map", "dimensions": 16, "encoder_steps": 2},
        pytest.param({"recipe": "authors"}, marks=pytest.mark.slow),
    ],
)
def test_a_model_on_the_map_is_faithful_and_opens_again(lanes_file, tmp_path, recipe):
    settings = {"per_action": 4, "projections": 2, "max_prototypes": 6, "workers": 0}
    figures = protox_ray.fit_prototypes(lanes_file, out=tmp_path, **settings | recipe)["prototypes"]
    assert figures["count"] <= 6
    assert (figures["isometry_error"] >= 1) == (recipe["recipe"] == "authors")
    unseen = toys.played(2, first_seed=500)
    acted = protox_ray.load_policy(tmp_path).act(unseen.states[:].pictures[0])
    assert np.mean(acted == unseen.labels) > 0.85
