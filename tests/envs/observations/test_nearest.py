"""The features of a list of objects, against cases worked by hand, and what is no list."""

import numpy as np
import pytest
from gymnasium import spaces

from protox_ray.envs.observations.lists import lists_in, tables_in
from protox_ray.envs.observations.names import named_by_key
from protox_ray.envs.observations.nearest import NearestFeature, RowChoice, with_nearest
from protox_ray.envs.observations.spaces import features_of

CARS = RowChoice(rows=(3, 6, 9), width=3, absent=[(0, 0)], origins=[(1, 1)], by=[1])
AHEAD = CARS.replace(tests=[(1, 0, None)])


def value(row, column, others):
    feature = NearestFeature(name="f", path=("f",), row=row, column=column, otherwise=99)
    return with_nearest(np.array([[1, 10, 0, *np.ravel(others)]]), [feature])[0, -1]


@pytest.mark.parametrize(
    ("row", "column", "others", "expected"),
    [
        (AHEAD, 1, [[1, 30, 5], [1, 9, 6], [1, 14, 7]], 4),
        (AHEAD, 2, [[1, 30, 5], [0, 11, 6], [1, 14, 7]], 7),  # one is absent
        (AHEAD, 2, [[1, 10, 5], [1, 9, 6], [0, 14, 7]], 99),  # none passes
        (AHEAD, 2, [[1, 14, 8], [1, 14, 7], [1, 14, 9]], 7),  # a tie
        (AHEAD, 2, [[1, np.nan, 1], [1, np.inf, 2], [1, 50, 3]], 3),
        (CARS, 1, [[1, 30, 5], [1, 9, 6], [1, 14, 7]], -1),
        (CARS.replace(by=[1, 2]), None, [[1, 13, 4], [1, 9, 6], [1, 14, 7]], 25),
        (CARS.replace(order="most"), 2, [[1, 30, 5], [1, -90, 6], [1, 14, 7]], 5),
    ],
)
def test_a_feature_is_of_the_nearest_row_that_passes_in_any_order(row, column, others, expected):
    assert {value(row, column, np.roll(others, n, axis=0)) for n in range(3)} == {expected}


def readings_of(values, names=None, insist=False):
    features = features_of(spaces.Dict(cars=spaces.Box(-99, 99, values.shape[1:])))
    features = named_by_key(features, {"cars": names})
    states = values.reshape(len(values), -1).astype(float)
    return list(lists_in(features, states, range(len(features)), insist))


def no_lists():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(303, 2))
    yield np.stack([frames[lag : lag + 300] for lag in range(4)], axis=1)
    yield rng.integers(3, size=(300, 5, 5))
    yield rng.random((300, 6, 6)) < 0.1
    yield rng.normal(size=(300, 6, 6)).cumsum(axis=2) + 3 * rng.normal(size=(300, 1, 1))


@pytest.mark.parametrize("values", [*no_lists()], ids=["stack", "board", "occupancy", "heights"])
def test_a_grid_or_a_stack_of_frames_is_no_list_unless_the_user_insists(values):
    assert not readings_of(values)
    assert readings_of(values, insist=True)


def test_only_a_2d_part_is_a_table():
    def box(*shape):
        return spaces.Box(0, 1, shape)

    space = spaces.Dict(a=box(2, 3, 2), b=spaces.Tuple([box(3), box(2, 2)]), c=box(1, 4), d=box(4))
    assert [table.tolist() for table in tables_in(features_of(space))] == [[[15, 16], [17, 18]]]


def test_the_own_row_the_padding_and_the_lanes_are_found_and_named():
    rng = np.random.default_rng(0)
    cars = np.stack([np.ones((500, 6)), *rng.uniform(-50, 50, (2, 500, 6))], axis=2)
    cars[..., 2] = 3.5 * (rng.integers(3, size=(500, 6)) - rng.integers(3, size=(500, 1)))
    cars[:, 2, 1] += 1000
    cars[rng.random(500) < 0.5, 5] = 0
    found = readings_of(cars, {"columns": ["present", "x", "y"]})[0]
    assert (found.frame.rows, found.frame.absent) == ((0, 3, 9, 12, 15), ((0, 0),))
    row = found.frame.replace(by=[1], tests=[(1, 0, None), (2, -1.75, 1.75)])
    assert [f.name for f in found.features(row)] == ["gap to the nearest car ahead in my lane"]
