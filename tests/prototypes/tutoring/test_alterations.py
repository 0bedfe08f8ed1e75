import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.envs.observations.parts import ATARI, Camera, Parts, States
from protox_ray.envs.observations.spaces import features_of
from protox_ray.prototypes.tutoring.alterations import altered
from tests.prototypes import toys


def test_alterations_hide_what_there_is_to_see_and_leave_the_states_alone():
    stacks = np.array([np.stack([toys.frame_of(33, 36)] * 4)] * 200)
    before, ground = stacks.copy(), np.full((1, 4, 84, 84), toys.GROUND, np.uint8)
    rng = np.random.default_rng(0)
    (changed,) = altered(ATARI.states(stacks), ATARI, ATARI.states(ground), rng).pictures
    np.testing.assert_array_equal(stacks, before)
    assert set(np.unique(changed)) == {toys.GROUND, 255}
    assert np.mean((changed != stacks).any(axis=(1, 2, 3))) > 0.6


@pytest.mark.parametrize("size", [(16, 16), (17, 300), (224, 97)])
def test_every_part_is_altered_and_a_category_stays_one_value(size):
    cameras = [
        Camera(name=name, height=size[0], width=size[1], colours=3, stack=1) for name in "ab"
    ]
    dials = spaces.Dict([("speed", spaces.Box(0, 60, (1,))), ("gear", spaces.Discrete(3))])
    parts, rows = Parts(cameras=cameras, numbers=features_of(dials)), np.arange(60)
    pictures = np.broadcast_to(1 + rows[:, None, None, None], (60, 3, *size))
    numbers = np.column_stack([rows, np.eye(3)[rows % 3]])
    states = States((pictures.astype("u1"), pictures.astype("f4")), numbers)
    black = States(tuple(0 * part[:1] for part in states.pictures), numbers[:1])
    changed = altered(states, parts, black, np.random.default_rng(0))
    assert [(part == 0).any() for part in changed.pictures] == [True, True]
    assert (changed.numbers != numbers).any(axis=0).all()
    assert (changed.numbers[:, 1:].sum(axis=1) == 1).all()
