"""Maps and shares of a state, on policies whose reasons are known."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.actions import Choice, Choices, Quantities
from protox_ray.envs.observations.parts import Camera, Parts, States
from protox_ray.envs.observations.spaces import features_of
from protox_ray.prototypes.explain.attribution import Attribution
from protox_ray.prototypes.explain.maps import patches
from protox_ray.prototypes.explain.montage import Montage
from protox_ray.prototypes.measure.blanking import blanking_test

FRONT = Camera(name="front", height=64, width=96, colours=3, stack=1)
REAR = Camera(name="rear", height=30, width=20, colours=1, stack=2)
DIALS = spaces.Dict([("speed", spaces.Box(0, 30, (1,))), ("gear", spaces.Discrete(3))])
PARTS = Parts(cameras=(FRONT, REAR), numbers=features_of(DIALS))


def state(first=0, second=0, speed=0, gear=0):
    """The front camera has a red pixel at (20, 32), and the rear one a grey pixel at (25, 8)."""
    front, rear = (np.zeros((1, *camera.shape), np.uint8) for camera in PARTS.cameras)
    front[0, 0, 20, 32], rear[0, :, 25, 8] = first, second
    front[..., 40:, 60:] = 255  # bright, and beside the point
    return States((front, rear), np.array([[speed, *np.eye(3)[gear]]]))


def pixels(states):
    front, rear = states.pictures
    return np.column_stack([front[:, 0, 20, 32], rear[:, -1, 25, 8]]).astype(float)


class Asked(Policy):
    def __init__(self, act, scores=lambda _: None):
        self._act, self._scores = act, scores

    def act(self, states, masks=None):
        return self._act(states)

    def decide(self, states, masks=None):
        return Decision(self._act(states), self._scores(states))


BRIGHTER = Asked(lambda states: pixels(states).argmax(axis=1), pixels)
DARK = replace(state(), pictures=tuple(0 * picture for picture in state().pictures))
DONORS = States.joined([state(0, 30, 5, 0), state(90, 30, 5, 1), state(90, 30, 25, 2)])
ATTRIBUTION = Attribution(PARTS, Choice.among(range(3)), DARK, DONORS)


@pytest.mark.parametrize("size", [(84, 84), (64, 96), (97, 211), (3, 500), (1, 1)])
def test_patches_cover_a_picture_of_any_size(size):
    covered = np.zeros(size, bool)
    for patch in patches(size):
        covered[patch] = True
    assert covered.all()
    assert len(patches(size)) < 220


def test_a_map_puts_the_fall_in_the_actions_lead_on_the_very_pixel():
    front, rear = ATTRIBUTION.maps(BRIGHTER, state(90, 30))
    assert (front[20, 32], rear[25, 8]) == pytest.approx((90, -30))
    assert np.count_nonzero(front) == np.count_nonzero(rear) == 1


def test_several_cameras_are_explained_by_name_each_at_its_own_size():
    why = ATTRIBUTION.explain(BRIGHTER, state(30, 90))
    sizes = {name: np.shape(found) for name, found in why["importance"].items()}
    assert sizes == {"front": (64, 96), "rear": (30, 20)}
    assert why["looks_at"] == {"x": 8, "y": 25, "camera": "rear"}
    assert np.min(why["importance"]["front"]) == 0


def test_without_scores_a_map_shows_where_the_action_changes():
    front, rear = ATTRIBUTION.maps(Asked(BRIGHTER.act), state(90, 30))
    assert (front[20, 32], rear[25, 8]) == pytest.approx((1, 0))


def test_a_thing_that_is_larger_than_a_patch_is_still_found():
    sees_any = Asked(lambda states: states.pictures[0][:, 0, 3:18, 3:18].any(axis=(1, 2)))
    shown = state()
    shown.pictures[0][0, 0, 3:18, 3:18] = 90
    front, _ = ATTRIBUTION.maps(sees_any, shown)
    assert (front[3:18, 3:18] > 0).sum() == np.count_nonzero(front) == 15 * 15


def test_a_brighter_neighbour_in_the_same_patches_doesnt_take_the_peak():
    shown = state(90, 30)
    shown.pictures[0][0, 0, 23, 35] = 130
    assert ATTRIBUTION.explain(BRIGHTER, shown)["looks_at"] == {"x": 32, "y": 20, "camera": "front"}


def test_for_quantities_a_map_shows_how_far_the_action_moves():
    attribution = replace(ATTRIBUTION, actions=Quantities.unbounded(2))
    front, rear = attribution.maps(Asked(pixels), state(90, 30))
    assert (front[20, 32], rear[25, 8]) == pytest.approx((45, 15))


def test_each_of_several_choices_has_its_lead_on_the_map():
    def scores(states):
        return np.insert(pixels(states), [0, 1], 10, axis=1)

    attribution = replace(ATTRIBUTION, actions=Choices.among([(0, 1), (0, 1)]))
    front, rear = attribution.maps(Asked(lambda s: pixels(s) > 10, scores), state(90, 30))
    assert (front[20, 32], rear[25, 8]) == pytest.approx((90, 30))


def test_a_state_that_is_all_background_has_nothing_to_look_at():
    assert ATTRIBUTION.explain(BRIGHTER, DARK)["looks_at"] is None
    assert Montage(PARTS).cells(ATTRIBUTION.maps(BRIGHTER, DARK)) == []


def test_a_number_counts_only_in_the_states_where_the_action_depends_on_it():
    def drive(states):
        assert (states.numbers[:, 1:].sum(axis=1) == 1).all()  # it is always in one gear
        return (pixels(states)[:, 0] > 0) * (1 + (states.numbers[:, 0] > 20))

    on_red, off = (ATTRIBUTION.explain(Asked(drive), state(red, 30, 28)) for red in (90, 0))
    assert on_red["camera_importance"] == {"front": 0.3333, "rear": 0}
    assert on_red["feature_importance"] == {"speed": 0.6667, "gear": 0}
    assert off["feature_importance"] == {"speed": 0, "gear": 0}
    assert ATTRIBUTION.values(state(speed=28, gear=2)) == [None, None, 28, "2"]


def test_marks_fall_on_the_pixel_in_its_own_cameras_tile():
    montage, shown = Montage(PARTS), state(30, 90)
    picture, maps = montage.picture(shown), ATTRIBUTION.maps(BRIGHTER, shown)
    grey = (picture.min(axis=2) > 45) & (picture.max(axis=2) < 100)
    middle = (np.mean(montage.cells(maps), axis=0) + 0.5) / montage.layout()["grid"]
    assert middle[::-1] * grey.shape == pytest.approx(np.argwhere(grey).mean(axis=0), abs=2.5)
    outlined = montage.outlined(picture, maps)
    assert (outlined[grey] == picture[grey]).all()
    assert (outlined != picture).any()


def test_the_deletion_score_tells_the_agents_reasons_from_what_is_merely_bright():
    states = [state(first, 30) for first in range(80, 90)]
    dazzled = Asked(BRIGHTER.act, lambda s: pixels(s) * [-1, 0] + s.pictures[0][:, 0, 50, [70, 0]])
    found = blanking_test(ATTRIBUTION, dazzled, BRIGHTER, states, np.arange(10))
    assert (found["states"], found["agent"], found["model"], found["busiest"]) == (10, 1, 0, 0)
    assert found["random"] < 0.3
