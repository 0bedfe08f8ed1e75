"""What Python users try first either works or is answered with the remedy."""

import gymnasium
import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.toys import QUIZ, slope


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": gymnasium.Env(), "agent": slope}, "has no observation_space"),
        ({"env": lambda: None, "agent": slope}, "gave a NoneType, not a gymnasium.Env"),
        ({"env": QUIZ, "agent": object()}, "object as an agent.*its saved file"),
        ({"data": np.zeros((9, 2))}, "ndarray as demonstrations.*savez"),
        ({"env": QUIZ, "agent": slope, "feature_names": ["x"]}, "goes in the dict of `env`"),
        ({"env": QUIZ, "agent": slope, "trust": True}, "goes in the dict of `agent`"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_told_the_right_one(arguments, message):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.fit_tree(**arguments)


def test_a_loaded_policy_takes_lists():
    states = [[0.9, 0.9, 0], [-0.9, -0.9, 0]]
    assert protox_ray.load_policy(slope, QUIZ).act(states).tolist() == list(map(slope, states))


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ([0, 0, 0], r"shape \(n, 3\), not \(3,\)"),
        ([[0, 0]], r"shape \(n, 3\), not \(1, 2\)"),
        ([[0, 0, 0], [0]], "Can't make one array"),
        ([["a", "b", "c"]], "array of numbers"),
        ([[0, 0, 0], [0, np.nan, 0]], "row 1.*NaN"),
    ],
)
def test_a_loaded_policy_refuses_what_it_would_misread(states, message):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.load_policy(slope, QUIZ).act(states)
