"""Continuous actions, for which the evidence is the action."""

import json
from pathlib import Path

import numpy as np
import pytest

import protox_ray
from protox_ray.envs.actions import Quantities
from protox_ray.loading.models import load_model
from protox_ray.prototypes.encoder.encoder import BESIDE_AMOUNTS
from protox_ray.prototypes.layers.readouts import Bands, Sum
from protox_ray.storage import Location
from tests.prototypes import toys


@pytest.fixture(scope="module")
def steering_file(tmp_path_factory):
    """The action is the block's place across the screen, and in much smaller units its lane."""
    arrays = toys.episodes(12)
    left = arrays["observations"].max(axis=1).argmax(axis=1)
    path = tmp_path_factory.mktemp("steering") / "steps.npz"
    np.savez(path, **arrays | {"actions": np.column_stack([left + 0.5, arrays["actions"] / 4])})
    return path


@pytest.fixture(scope="module")
def steering(steering_file, tmp_path_factory):
    data = {"source": steering_file, "action_names": ["across", "lane"]}
    settings = toys.QUICK | {"encoder_steps": 80, "workers": 0, "device": "cpu"}
    return protox_ray.fit_prototypes(data, out=tmp_path_factory.mktemp("model"), **settings)


def test_the_fidelity_is_the_r2_of_predict_on_the_test_rows(steering, steering_file):
    ranges = json.loads(Path(steering.folder, "split.json").read_text())["test"]
    rows = np.concatenate([np.arange(*pair) for pair in ranges])
    acted = protox_ray.predict(steering.folder, steering_file)[rows]
    wanted = np.load(steering_file)["actions"][rows]
    r2 = 1 - np.square(acted - wanted).sum() / np.square(wanted - wanted.mean(axis=0)).sum()
    assert steering["prototypes"]["fidelity"] == pytest.approx(r2)
    assert r2 > 0.95
    assert steering["prototypes"]["constant_fidelity"] <= 0


def test_similarity_times_weight_adds_up_to_the_action(protox, steering, steering_file):
    why = protox_ray.explain(steering.folder, steering_file, 40)
    terms = [np.multiply(p["similarity"], p["weights"]) for p in why["prototypes"]]
    np.testing.assert_allclose(np.sum(terms, axis=0), why["action"])
    printed = protox("explain", steering.folder, "--data", steering_file, "--step", 40).out
    assert f"across: evidence {why['action'][0]:.3f}" in printed


def test_the_action_has_most_of_the_learnt_spread(steering, steering_file):
    encoder = load_model(Location.of(steering.folder)).encoder
    embeddings = encoder.embed(protox_ray.load_trajectories(steering_file).states())
    action, rest = np.split(embeddings[:, : encoder.learnt_width].var(axis=0), [2])
    assert np.sqrt(rest.sum() / action.sum()) == pytest.approx(BESIDE_AMOUNTS, rel=0.1)
    across = np.load(steering_file)["actions"][:, 0]
    assert np.corrcoef(embeddings[:, 0], across)[0, 1] > 0.95


def test_an_embedding_narrower_than_the_action_is_refused(tmp_path):
    arrays = toys.episodes(3)
    actions = np.random.default_rng(0).random((len(arrays["actions"]), 3))
    np.savez(tmp_path / "steps.npz", **arrays | {"actions": actions})
    with pytest.raises(protox_ray.ProtoxError, match="3 parts, so set dimensions"):
        protox_ray.fit_prototypes(tmp_path / "steps.npz", dimensions=2, workers=0)


def test_the_page_speaks_of_r2_and_not_of_shares(steering):
    page = Path(steering.folder, "report.html").read_text()
    assert "follows the agent&#39;s actions with an R² of" in page
    assert "runner-up" not in page.partition("<script>")[0]


def test_an_action_keeps_to_its_bounds_and_belongs_to_the_nearest_band():
    bands = Bands.of(np.repeat([[-1.0], [0.0], [1.0]], 5, axis=0))
    readout = Sum(Quantities(names=["torque"], low=[-1], high=[1]), bands)
    acted = readout.decide(np.array([[-3.0], [0.4]])).actions
    assert acted.tolist() == [[-1], [0.4]]
    assert [readout.group_names[group] for group in readout.groups(acted)] == [
        "near -1.00",
        "near 0.00",
    ]
