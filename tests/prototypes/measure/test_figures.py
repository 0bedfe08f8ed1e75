from types import SimpleNamespace

import numpy as np
import pytest
import torch

from protox_ray.data.states import StoredStates
from protox_ray.envs.actions import Choice
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.prototypes.layers.layers import PrototypeLayers
from protox_ray.prototypes.layers.readouts import Vote
from protox_ray.prototypes.measure import figures
from protox_ray.prototypes.measure.resemblance import Resemblance
from tests.prototypes.toys import plain_steps


def measured(layers, similar, train, test):
    actions = Choice.among(range(train.action_count))
    weights = layers.weights.detach().numpy()
    model = SimpleNamespace(layers=layers, weights=weights, actions=actions, readout=Vote(actions))
    return figures.measure(model, similar, train, test, (train.labels, test.labels)).measured()


def test_a_flip_point_never_crosses_an_episode():
    steps = plain_steps(range(6), [0, 1, 1, 2, 2, 0], group=[0, 0, 0, 1, 1, 1])
    assert np.flatnonzero(steps.flips()).tolist() == [1, 5]


def test_the_lookup_table_takes_a_states_commonest_action_and_else_the_commonest_of_all():
    train = plain_steps([10, 10, 10, 20, 30, 40], [0, 1, 1, 2, 2, 2])
    test = plain_steps([10, 11, (20, 10, 10, 10), 20], [0] * 4)
    rows, novel = figures.look_up(train, test)
    assert train.labels[rows].tolist() == [1, 2, 2, 2]
    assert novel.tolist() == [False, True, True, False]


def test_the_neighbour_is_found_on_the_last_two_frames():
    train = plain_steps([(0, 0, 50, 50), (200, 200, 13, 14), 0], [0] * 3)
    rows, distance = figures.nearest_states(train.states, plain_steps([(0, 0, 10, 10)], [0]).states)
    assert rows.tolist() == [1]
    assert distance == pytest.approx([42 * 5], rel=1e-3)  # √(3² + 4²) in each of 42² pixels


def test_the_neighbour_is_the_same_whatever_the_block_size(monkeypatch):
    monkeypatch.setattr(figures, "BLOCK", 2)
    known, asked = np.arange(250, -1, -10), np.arange(3, 250, 20)
    rows, _ = figures.nearest_states(*(plain_steps(g, 0 * g).states for g in (known, asked)))
    assert known[rows].tolist() == (asked - 3).tolist()


def test_a_number_helps_find_the_neighbour_whatever_its_unit():
    def beside(greys, numbers):
        states = plain_steps(greys, [0] * len(greys)).states
        parts = states.parts.replace(numbers=plain_features(["height", "still"]))
        return StoredStates.of(parts, states.cameras, np.c_[numbers, np.ones(len(greys))])

    for unit in (1e-3, 1e3):
        train = beside([0, 0, 200, 200], unit * np.array([1, 2, 1, 2]))
        rows, _ = figures.nearest_states(train, beside([10, 190], unit * np.array([1.9, 1.2])))
        assert rows.tolist() == [1, 2]


def test_resemblance_is_the_distance_to_the_prototype_over_that_to_a_state_of_the_same_action():
    # Each action has one training state, so chance is (20 + 10) / 2 grey levels away.
    resemblance = Resemblance(plain_steps([0, 100, 23], [0, 1, 2]), plain_steps([20, 90], [0, 1]))
    assert resemblance.of(np.array([0, 1])) == 1
    assert resemblance.of(np.array([2, 1])) == pytest.approx((3 + 10) / (20 + 10))
    assert resemblance.of_medoids(3) == 1  # the first state may not take 23, of another action


def test_the_figures_of_a_small_case_are_as_counted():
    train = plain_steps([0, 100, 110], [0, 1, 1])
    test = plain_steps([0, 100, 10, 90, 70, 20], [0, 1, 1, 1, 0, 0], group=[0, 0, 0, 1, 1, 1])
    layers = PrototypeLayers.start(torch.eye(3), torch.tensor(train.labels), torch.arange(2), 3)
    found = measured(layers, np.eye(2)[[0, 1, 1, 0, 1, 0]], train, test)
    expected = {
        "count": 2,
        "fidelity": 4 / 6,  # wrong at rows 3 and 4
        "flip_points": 2,  # rows 1 and 4
        "fidelity_flip": 1 / 2,
        "novel_share": 4 / 6,  # rows 2 to 5
        "fidelity_novel": 2 / 4,
        "lookup_fidelity": 4 / 6,  # it guesses 1, and is wrong at rows 4 and 5
        "neighbour_fidelity": 4 / 6,  # wrong at rows 2 and 4
        "neighbour_fidelity_flip": 1 / 2,
        "neighbour_fidelity_novel": 2 / 4,
        "constant_fidelity": 3 / 6,
        "isometry_error": 0,
        "test_episodes": 2,
        "fidelity_ci95": 12.706 / 3,  # t₁ times the standard error of the episodes' 1 and 1/3
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    assert [row["fidelity"] for row in found["by_action"]] == [2 / 3, 2 / 3, None]
    # By distance the rows go 0 and 1, 2 and 3, then 5, then 4.
    assert [row["fidelity"] for row in found["by_distance"]] == [1, 0.5, 1, 0]


def test_the_neighbour_is_judged_on_the_states_that_it_was_asked_about(monkeypatch):
    monkeypatch.setattr(figures, "NEIGHBOUR_SAMPLE", 8)
    train = plain_steps([0, 100], [0, 1], action_count=2)
    test = plain_steps([10, 90] * 20, [0, 1] * 20, action_count=2)
    layers = PrototypeLayers.start(torch.eye(2), torch.tensor(train.labels), torch.arange(2), 2)
    found = measured(layers, np.eye(2)[test.labels], train, test)
    assert [found[f"neighbour_fidelity{among}"] for among in ("", "_flip", "_novel")] == [1, 1, 1]
    assert [row["neighbour_fidelity"] for row in found["by_distance"]] == [1, 1, 1, 1]


def test_a_model_of_one_action_never_beats_the_constant_whichever_training_had_most_of():
    train = plain_steps([0, 10, 100], [0, 0, 1])
    test = plain_steps([20, 30, 40, 50], [0, 1, 1, 1])
    layers = PrototypeLayers.start(
        torch.eye(3), torch.tensor(train.labels), torch.tensor([0, 2]), 3
    )
    found = measured(layers, np.eye(2)[[1, 1, 1, 1]], train, test)
    assert found["fidelity"] == found["constant_fidelity"] == 3 / 4
    assert found["lookup_fidelity"] == 1 / 4
