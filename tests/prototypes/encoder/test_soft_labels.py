"""Learning from the agent's scores, from recording to training."""

from dataclasses import replace

import numpy as np
import pytest

import protox_ray
from benchmarks.baselines.cloning import clone
from protox_ray import ProtoxError
from protox_ray.loading.models import load_model
from protox_ray.prototypes.demonstrations import Demonstrations
from protox_ray.prototypes.encoder.pretraining import pretrain
from protox_ray.prototypes.encoder.soft_labels import soft_labels
from protox_ray.prototypes.settings import EncoderSettings
from protox_ray.storage import Location
from tests.agents.graphs import save_linear
from tests.prototypes import toys

# Each action's score is the brightness of its lane.
LANE_WEIGHTS = np.eye(3)[np.tile(np.arange(84) // 28, 84)]
BRIEF = toys.QUICK | {"encoder_steps": 2, "projections": 1, "workers": 0}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    agent = save_linear(folder / "agent.onnx", LANE_WEIGHTS, [None, 84, 84], np.uint8)
    return protox_ray.record(toys.LANES, agent, out=folder / "steps", steps=1, workers=0)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_scores_on_any_scale_put_the_best_action_halfway_from_chance_to_certainty(scale):
    targets = soft_labels(scale * np.array([[7.0, 6.0], [-2.0, -1.0]]))
    np.testing.assert_allclose(targets, [[0.75, 0.25], [0.25, 0.75]], atol=0.03)


def test_a_close_choice_is_softer_than_a_clear_one_and_a_masked_action_gets_nothing():
    tie, close, clear = soft_labels(np.array([[0, 0, 0], [1, 0, -np.inf], [9, 0, 0]]))
    np.testing.assert_allclose(tie, 1 / 3)
    assert 0.5 < close[0] < clear[0]
    assert close[2] == 0


def test_a_recording_holds_the_scores_of_the_state_in_its_row(recording):
    data = protox_ray.load_trajectories(recording)
    np.testing.assert_array_equal(data.scores, data.pixels[:][:, -1].reshape(90, -1) @ LANE_WEIGHTS)
    np.testing.assert_array_equal(data.scores.argmax(axis=1), data.action)


@pytest.mark.parametrize("row", [[0, np.nan, 0], [np.inf, 0, 0], [-np.inf] * 3])
def test_scores_with_no_best_action_are_refused(recording, row):
    data = protox_ray.load_trajectories(recording)
    data.scores[4] = row
    with pytest.raises(ProtoxError, match="best score in row 4"):
        replace(data)


def test_recorded_scores_reach_the_encoder_with_their_weight(recording, tmp_path):
    def weights(**settings):
        out = tmp_path / str(settings)
        protox_ray.fit_prototypes(recording, out=out, **BRIEF | settings)
        return load_model(Location.of(out)).encoder.mean.weight

    assert not weights().equal(weights(soft_labels=0))


def test_a_weight_of_zero_trains_as_if_there_were_no_scores():
    plain, settings = toys.demonstrations(), EncoderSettings(encoder_steps=1, soft_labels=0)
    scored = replace(plain, train=replace(plain.train, scores=np.eye(3)[plain.train.labels]))
    (without,), (ignoring,) = (pretrain(data, settings, 0, "cpu", None) for data in (plain, scored))
    assert ignoring.metrics.pop("loss/soft_labels") > 0
    assert ignoring.metrics == without.metrics


def test_a_soft_clone_learns_the_runner_up_too():
    scores = np.array([[2.0, 1.9, -9], [2.0, -9, 1.9]])
    steps = replace(toys.plain_steps([0, 200], [0, 0]), scores=scores)
    first = next(clone(Demonstrations(steps, steps), "compact", seed=0, soft=True))
    assert first.policy.encoder.embed(steps.states[:])[:, 1:].argmax(axis=1).tolist() == [0, 1]


def test_a_model_that_knows_only_some_actions_is_recorded_without_scores(tmp_path):
    arrays, model = toys.episodes(3), tmp_path / "model"
    np.savez(tmp_path / "two.npz", **arrays | {"actions": arrays["actions"] % 2})
    protox_ray.fit_prototypes(tmp_path / "two.npz", out=model, **BRIEF)
    steps = protox_ray.record(toys.LANES, model, out=tmp_path / "steps", steps=1, workers=0)
    assert protox_ray.load_trajectories(steps).scores is None
