"""Maps of a state, on policies whose reasons are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from protox_ray.agents.policy import Policy, ScoringPolicy
from protox_ray.envs.actions import Choice, Quantities
from protox_ray.prototypes.explain import maps
from protox_ray.prototypes.explain.evidence import reasoning
from protox_ray.prototypes.measure.blanking import blanking_test
from protox_ray.prototypes.tutoring.alterations import altered
from tests.prototypes import toys

DARK = np.zeros((84, 84), np.uint8)
TWO = Choice.among(range(2))


class Scales(ScoringPolicy):
    """Action 0 scores the pixel at row 20, column 32, and action 1 that at row 62, column 8."""

    actions = TWO

    def scores(self, states, masks=None):
        return states[:, -1, [20, 62], [32, 8]].astype(float)


class Acting(Policy):
    def __init__(self, act):
        self._act = act

    def act(self, states, masks=None):
        return self._act(states)


def lit(first, second):
    state = np.zeros((4, 84, 84), np.uint8)
    state[:, [20, 62], [32, 8]] = first, second
    state[:, 70:, 60:] = 255  # bright, and beside the point
    return state


def test_a_map_is_the_fall_in_the_chosen_actions_lead():
    found = maps.state_map(Scales(), TWO, lit(90, 30), DARK)
    assert (found[20, 32], found[62, 8], found[80, 80]) == (90, -30, 0)
    assert found[20, 38] == 45  # two of the four patches over it cover the pixel too
    assert maps.as_explained(found)["looks_at"] == {"x": 33, "y": 21}
    assert np.min(maps.as_explained(found)["importance"]) == 0


def test_without_scores_a_map_shows_where_the_action_changes():
    assert maps.state_map(Acting(Scales().act), TWO, lit(90, 30), DARK)[
        [20, 62], [32, 8]
    ].tolist() == [1, 0]


def test_for_quantities_a_map_shows_how_far_the_action_moves():
    found = maps.state_map(Acting(Scales().scores), Quantities.unbounded(2), lit(90, 30), DARK)
    assert found[[20, 62], [32, 8]].tolist() == [45, 15]


def test_a_state_that_is_all_background_has_nothing_to_look_at():
    found = maps.state_map(Scales(), TWO, np.zeros((4, 84, 84), np.uint8), DARK)
    assert maps.as_explained(found)["looks_at"] is None
    assert maps.marked_cells(found) == []


def test_a_twentieth_of_the_pixels_is_marked_however_many_tie():
    assert maps.strongest(np.zeros((84, 84))).sum() == 353


def test_blanking_tells_a_map_of_the_agents_reasons_from_one_of_bright_things():
    frames = np.array([lit(first, 30)[0] for first in range(80, 120)])
    test = toys.LabelledSteps(
        toys.PixelStates.build(frames[:, None], np.arange(40)), np.zeros(40, int), np.arange(40), 2
    )
    card = SimpleNamespace(encoder=SimpleNamespace(encoder="compact"))
    bright = np.zeros((84, 84))
    bright[60:, 60:] = 1
    model = SimpleNamespace(card=card, background=DARK, actions=TWO, state_map=lambda _: bright)
    found = blanking_test(model, Scales(), test)
    assert (found["states"], found["agent"], found["model"]) == (40, 1, 0)
    assert found["random"] < 0.3


def test_alterations_hide_what_there_is_to_see_and_leave_the_states_alone():
    states = np.array([np.stack([toys.frame_of(33, 36)] * 4)] * 200)
    before, ground = states.copy(), np.full((84, 84), toys.GROUND, np.uint8)
    changed = altered(states, ground, np.random.default_rng(0))
    np.testing.assert_array_equal(states, before)
    assert set(np.unique(changed)) == {toys.GROUND, 255}
    assert (changed != states).any(axis=(1, 2, 3)).mean() > 0.7  # boxes at random would hit 1 in 6


def test_the_prototype_that_decides_is_spelt_out_however_unlike_the_state_it_is():
    similarities = np.array([0.9, 0.8, 0.7, 0.2, 0.1])
    weights = np.array([[0, 1.0], [0, 0.5], [0, 0.5], [0.1, 0], [20, 0]])
    sums = reasoning(similarities, weights, discrete=True)
    assert [term["index"] for term in sums["deciding"]] == [4, 3, 0]
    assert sums["others"] == [2, 1]
    assert sums["total"] == pytest.approx([2.02, 1.65])


@pytest.mark.parametrize("seed", range(20))
def test_the_prototypes_spelt_out_always_favour_the_chosen_action(seed):
    rng = np.random.default_rng(seed)
    sums = reasoning(rng.random(12), rng.normal(size=(12, 4)), discrete=True)
    shown = np.sum([term["evidence"] for term in sums["deciding"]], axis=0)
    assert shown[0] > shown[1]
    assert shown + sums["rest"] == pytest.approx(sums["total"], abs=1e-4)
