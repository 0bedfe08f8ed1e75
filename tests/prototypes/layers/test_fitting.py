"""The layers, on embeddings that are blobs: two for each of three actions, around a circle."""

import numpy as np
import pytest
import torch

from protox_ray.prototypes.demonstrations import Demonstrations
from protox_ray.prototypes.layers.fitting import Embedded, fit_layers, load_layers
from protox_ray.prototypes.layers.medoids import drop_least_useful, medoids, pairwise_distances
from protox_ray.prototypes.ranking import limit_penalty
from protox_ray.prototypes.settings import LayerSettings
from tests.prototypes.toys import plain_steps

BLOB = np.arange(120) % 6
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def blobs():
    centres = 30 * np.column_stack([np.cos(BLOB * np.pi / 3), np.sin(BLOB * np.pi / 3)])
    train, select = np.random.default_rng(0).normal(centres, 2, (2, 120, 2)).astype(np.float32)
    steps = plain_steps(40 * BLOB + np.arange(120) // 6, BLOB % 3)
    return Embedded(Demonstrations(steps, steps), train, select)


def fit(blobs, resume=None, device="cpu", **settings):
    return list(fit_layers(blobs, LayerSettings(per_action=5, **settings), 0, device, resume))


@pytest.fixture(scope="module")
def reports(blobs):
    return fit(blobs, max_prototypes=6)


def test_pruning_keeps_a_prototype_for_each_situation(reports):
    assert sorted(BLOB[load_layers(reports[-1].checkpoint).sources]) == list(range(6))
    assert reports[-1].metrics["fidelity"] == 1
    assert reports[-1].metrics["isometry_error"] <= 0.25


def test_projection_comes_every_25_epochs_and_gives_real_training_states(blobs, reports):
    assert [(r.metrics["steps"], r.last) for r in reports] == [(25, False), (50, False), (75, True)]
    for report in reports:
        layers = load_layers(report.checkpoint)
        real = torch.tensor(blobs.train)[layers.sources] @ layers.isometry.T
        torch.testing.assert_close(layers.prototypes, real)
        assert layers.owners.tolist() == blobs.data.train.labels[layers.sources].tolist()


@pytest.mark.parametrize(("limit", "projections"), [(1, 1), (1, 2), (2, 1), (4, 3)])
def test_no_more_prototypes_remain_than_were_allowed(blobs, limit, projections):
    last = fit(blobs, max_prototypes=limit, projections=projections)[-1]
    assert len(load_layers(last.checkpoint)) == last.metrics["count"] == limit


def test_going_on_from_a_checkpoint_gives_the_same_layers(blobs, reports):
    assert fit(blobs, reports[0].checkpoint, max_prototypes=6) == reports[1:]


def test_the_isometry_penalty_holds_a_near_the_identity(blobs):
    held, free = (fit(blobs, projections=1, isometry=w)[-1].metrics for w in (100, 0))
    assert held["isometry_error"] < free["isometry_error"] / 5


def test_without_the_isometry_layer_a_stays_the_identity(blobs):
    last = fit(blobs, projections=2, isometry_layer=False)[-1]
    assert load_layers(last.checkpoint).isometry.tolist() == [[1, 0], [0, 1]]


def test_medoids_are_the_middles_of_groups():
    points = np.array([[0.0], [1], [2], [10], [11], [12]])
    assert medoids(pairwise_distances(points, points), 2).tolist() == [1, 4]


def test_the_first_prototype_to_go_is_the_one_with_the_best_stand_in():
    # Without each column in turn, the states' distances grow by 2, 1 and 8.
    distances = np.array([[0, 2, 9], [2, 1, 9], [9, 8, 0]])
    assert drop_least_useful(distances, 2).tolist() == [0, 2]


def test_a_candidate_past_a_limit_loses_more_than_fidelity_can_give():
    assert limit_penalty(0.84, baseline=0.8, isometry_error=0.25) == 0
    assert limit_penalty(0.95, baseline=0.8) == pytest.approx(1.1)
    assert limit_penalty(0.8, baseline=0.8, isometry_error=0.45) == pytest.approx(1.2)


@needs_cuda
def test_layers_train_and_resume_on_a_gpu_and_load_without_one(blobs):
    first, *_ = fit(blobs, device="cuda", max_prototypes=6)
    last = fit(blobs, first.checkpoint, device="cuda", max_prototypes=6)[-1]
    assert last.metrics["fidelity"] == 1
    assert load_layers(last.checkpoint).weights.device.type == "cpu"
