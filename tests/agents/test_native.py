"""Our flat states go back into the environment's own form."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from protox_ray.agents.native import native_batch
from protox_ray.envs.observations.flattening import rows_of

GEARS = spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]])
FLAGS = spaces.MultiBinary((2, 3))


@pytest.mark.parametrize(
    "space",
    [GEARS, FLAGS, spaces.Dict(gears=GEARS, rest=spaces.Tuple([FLAGS, spaces.Discrete(3)]))],
)
def test_a_batch_is_unflattened_as_gymnasium_does_it(space):
    space.seed(0)
    states = np.array([spaces.flatten(space, space.sample()) for _ in range(20)], float)
    batch = native_batch(space, states)
    for row, state in enumerate(states):
        assert data_equivalence(rows_of(batch, row), spaces.unflatten(space, state))
