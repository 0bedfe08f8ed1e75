from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.baselines.cloning import clone
from benchmarks.baselines.fidelity import agreement
from protox_ray.prototypes.demonstrations import Demonstrations
from tests.prototypes.toys import plain_steps


def test_a_repeated_state_is_shown_once_and_counted_every_time():
    shown = []

    def act(states):
        shown.extend(states[:, 0, 0, 0])
        return states[:, 0, 0, 0] // 100

    agrees = agreement(SimpleNamespace(act=act), plain_steps([200, 0, 200, 100], [2, 0, 1, 0]))
    assert agrees.tolist() == [True, True, False, False]
    assert sorted(shown) == [0, 100, 200]


def test_a_clone_learns_the_lanes_and_later_rounds_leave_it_alone(lanes):
    rounds, states = clone(lanes, "compact", seed=0), lanes.select.states[:]
    first = next(rounds)
    logits = first.policy.encoder.embed(states)
    second = next(rounds)
    assert second.fidelity == np.mean(second.policy.act(states) == lanes.select.labels) >= 0.95
    np.testing.assert_array_equal(first.policy.encoder.embed(states), logits)


def test_a_state_with_several_labels_is_cloned_with_its_commonest():
    steps = plain_steps([0, 0, 0, 200], [0, 1, 1, 2])
    first = next(clone(Demonstrations(steps, steps), "compact", seed=0))
    assert first.policy.act(steps.states[:]).tolist() == [1, 1, 1, 2]


@pytest.mark.slow
def test_resnet_bc_learns_the_lanes(lanes):
    assert next(clone(lanes, "resnet18", seed=0)).fidelity >= 0.9
