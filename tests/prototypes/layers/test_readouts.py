"""Actions of several discrete parts."""

import numpy as np
import pytest

from protox_ray.envs.actions import Choices
from protox_ray.prototypes.layers.readouts import COMMONEST, bands_for, readout_of

ACTIONS = Choices(names=("turn", "fire"), options=((-1, 0, 1), (0, 1)))
VOTES = readout_of(ACTIONS, bands_for(ACTIONS, np.array([[-1, 0], [1, 1], [1, 1]])))


def test_each_part_has_its_own_vote_so_an_action_may_be_a_new_combination():
    assert VOTES.names == ["turn -1", "turn 0", "turn 1", "fire 0", "fire 1"]
    assert VOTES.decide(np.array([[9.0, 0, 8, 1, 2]])).actions.tolist() == [[-1, 1]]


def test_the_runner_up_differs_in_the_part_that_was_closest():
    lost = VOTES.runner_up(np.ones(1), np.array([[9, 0, 8, 1, 1.25]]))
    assert (lost["action"], lost["action_name"]) == ([-1, 0], "turn -1, fire 0")
    assert (lost["contenders"], lost["margin"]) == ([4, 3], pytest.approx(0.25))


def test_countless_combinations_are_grouped_around_the_commonest():
    buttons = Choices.among([(0, 1)] * 12)
    taken = np.vstack([np.random.default_rng(0).integers(2, size=(300, 12)), np.ones((9, 12), int)])
    votes = readout_of(buttons, bands_for(buttons, taken))
    assert len(votes.group_names) == COMMONEST
    (group,) = votes.groups(np.array([[0] + [1] * 11]))
    assert votes.bands.centres[group] == (1,) * 12
