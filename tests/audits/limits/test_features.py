"""Which features are frozen together, and at what."""

import numpy as np
from gymnasium import spaces

from protox_ray.audits.limits.features import groups_of
from protox_ray.envs.observations.spaces import features_of, plain_features


def sizes(features, traits=None):
    traits = np.zeros((len(features), 2)) if traits is None else traits
    return [len(group) for group in groups_of(features, traits)]


def test_a_few_features_are_frozen_one_by_one_and_a_category_whole():
    space = spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(3)])
    assert sizes(features_of(space)) == [1, 1, 3]


def test_names_that_begin_or_end_alike_are_a_group():
    body = [f"{part}_{axis}" for part in ("speed", "tilt") for axis in "xyz"]
    joints = [side + joint for side in ("left", "right") for joint in ("Hip", "Knee")]
    limbs = [joint + part for part in ("Angle", "Rate") for joint in joints]
    assert sizes(plain_features([*body, *limbs, "charge"])) == [3, 3, 4, 4, 1]


def test_the_parts_of_an_observation_are_groups():
    space = spaces.Dict({"arm": spaces.Box(0, 1, (9,)), "goal": spaces.Box(0, 1, (2, 3))})
    assert sizes(features_of(space)) == [9, 3, 3]


def test_without_names_neighbours_that_move_alike_are_a_group():
    lengths = [3, 5, 2, 4, 2]
    traits = np.repeat([[0, 0], [3, 0], [0, 0], [0, 3], [5, 5]], lengths, axis=0)
    traits = traits + np.random.default_rng(0).normal(0, 0.2, traits.shape)
    assert sizes(features_of(spaces.Box(0, 1, (16,))), traits) == lengths
