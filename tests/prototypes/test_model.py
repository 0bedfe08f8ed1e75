import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from protox_ray import ProtoxError
from protox_ray.envs.observations.parts import ATARI
from protox_ray.prototypes.explain.importance import importance_maps
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.storage import Location
from tests.prototypes import toys


@pytest.fixture(scope="module")
def unseen():
    return toys.played(1, first_seed=500).states[:].pictures[0]


@pytest.fixture
def copied(lanes_run, tmp_path):
    """The two files that are enough to explain."""
    for name in ("model.json", "model.safetensors"):
        shutil.copy(Path(lanes_run.folder, name), tmp_path)
    return tmp_path


def test_similarity_times_weight_adds_up_to_the_evidence(lanes_model, unseen):
    for state, action in zip(unseen, lanes_model.act(unseen), strict=True):
        why = json.loads(json.dumps(lanes_model.explain(ATARI.states(state[None]))))
        parts = [np.multiply(p["similarity"], p["weights"]) for p in why["prototypes"]]
        np.testing.assert_allclose(np.sum(parts, axis=0), why["evidence"], rtol=0, atol=1e-12)
        assert why["action"] == np.argmax(why["evidence"]) == action


def test_the_runner_up_comes_with_the_prototype_that_cost_it_most(lanes_model, unseen):
    why = lanes_model.explain(ATARI.states(unseen[5:6]))
    best, lost = why["action"], why["runner_up"]
    gaps = [
        p["similarity"] * (p["weights"][best] - p["weights"][lost["action"]])
        for p in why["prototypes"]
    ]
    assert lost["action"] == np.argsort(why["evidence"])[-2]
    assert lost["margin"] == pytest.approx(sum(gaps))
    assert lost["prototype"] == np.argmax(gaps)


def test_explanations_use_the_evidence_that_was_trained(lanes_model, unseen):
    trained = lanes_model.layers(torch.tensor(lanes_model.encoder.embed(unseen))).detach()
    np.testing.assert_allclose(lanes_model.scores(unseen), trained, atol=1e-2)


def test_a_prototypes_own_frames_are_wholly_similar_to_it(lanes_model):
    assert np.diag(lanes_model.similarities(lanes_model.states)) == pytest.approx(1, abs=1e-3)


def test_actions_keep_the_values_that_they_have_in_the_data(lanes_model, unseen):
    actions = lanes_model.card.actions.replace(values=(-1, 4, 9))
    model = replace(lanes_model, card=lanes_model.card.replace(actions=actions))
    assert model.act(unseen).tolist() == [(-1, 4, 9)[a] for a in lanes_model.act(unseen)]
    assert model.explain(ATARI.states(unseen[:1]))["action"] == model.act(unseen)[0]


def test_a_model_saves_as_it_was_loaded(lanes_model, copied, unseen):
    loaded = PrototypeModel.load(Location.of(copied) / "model.json")
    assert loaded.files() == {file.name: file.read_bytes() for file in copied.iterdir()}
    np.testing.assert_array_equal(loaded.scores(unseen), lanes_model.scores(unseen))


def test_cut_off_weights_are_refused_by_name(copied):
    file = copied / "model.safetensors"
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(ProtoxError, match=r"model\.safetensors is damaged"):
        PrototypeModel.load(Location.of(copied) / "model.json")


@pytest.mark.parametrize(
    "change",
    [
        lambda card: {"prototypes": card["prototypes"][1:]},
        lambda card: {"actions": {"names": ["a", "b"], "values": [0, 1]}},
    ],
    ids=["prototypes", "actions"],
)
def test_a_card_from_another_model_is_refused(copied, change):
    card = json.loads((copied / "model.json").read_text())
    (copied / "model.json").write_text(json.dumps(card | change(card)))
    with pytest.raises(ProtoxError, match="different models"):
        PrototypeModel.load(Location.of(copied) / "model.json")


@pytest.mark.parametrize(
    "spoil", [lambda s: s[0], lambda s: s / 255, lambda s: np.moveaxis(s, 1, -1)]
)
def test_states_of_another_shape_or_type_are_refused(lanes_model, unseen, spoil):
    with pytest.raises(ProtoxError, match=r"uint8 \(batch, 4, 84, 84\)"):
        lanes_model.act(spoil(unseen))


def test_the_importance_map_marks_the_block(lanes_model):
    for index, frames in enumerate(lanes_model.states.pictures[0]):
        (importance,) = importance_maps(lanes_model, index, lanes_model.states[index])
        assert (frames == 255).any(axis=0).flat[importance.argmax()]
        assert not importance[:30].any()  # nothing ever happens up there
