import numpy as np
import pytest
from scipy.optimize import approx_fprime

from protox_ray.audits.diagnosis.faults import Alignment, Fault
from protox_ray.audits.diagnosis.proposals import Freedom, lags, proposals
from protox_ray.audits.diagnosis.responses import Course, Responses, WorldComparison

LEGS = 4
FREE = Freedom(2 + LEGS, np.ones((2 + 2 * LEGS,) * 2, bool), np.ones(2 + 2 * LEGS, bool))
FREE.may_be[: 2 + LEGS, 2 + LEGS :] = FREE.may_be[2 + LEGS :, : 2 + LEGS] = False
# Four legs that are alike, but for how each tilts the body.
TILTS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) * [0.3, 0.1]


def courses(seed, delay=0):
    rng = np.random.default_rng(seed)
    actions, states = rng.normal(size=(30 + delay, 100, LEGS)), [rng.normal(1, 0.2, (100, 6))]
    for step in range(29):
        body, legs = np.split(states[-1], [2], axis=1)
        moved = np.hstack([body * [0.9, 0.7] + legs @ TILTS, 0.6 * legs + actions[step]])
        states.append(moved + rng.normal(0, 0.05, moved.shape))
    return list(map(Course, np.swapaxes(states, 0, 1), actions[delay:].swapaxes(0, 1)))


def test_the_gradient_is_that_of_the_misfit():
    comparison = WorldComparison(
        Responses.of(courses(0)), Responses.of(courses(1)), probed_alike=True
    )
    order, action_order = np.array([1, 0, 2, 5, 4, 3]), np.array([2, 1, 0, 3])

    def aligned(numbers):
        scale = np.exp(numbers[:6]) * [1, -1, 1, 1, 1, 1]
        return Alignment(order, scale, numbers[10:], action_order, np.exp(numbers[6:10]))

    numbers = np.random.default_rng(0).normal(0, 0.3, 16)
    slope = approx_fprime(numbers, lambda each: comparison.misfit(aligned(each)))
    assert np.allclose(
        np.concatenate(comparison.by_feature(aligned(numbers))[1:]), slope, atol=1e-4
    )


def test_like_legs_that_swapped_both_sensors_and_motors_are_told_apart_by_the_body():
    here = [Course(s[:, [0, 1, 3, 2, 4, 5]], a[:, [1, 0, 2, 3]]) for s, a in courses(1)]
    assert proposals(courses(0), here, FREE, probed_alike=True)[0].faults == (
        Fault("order", (2, 3), (3, 2)),
        Fault("action_order", (0, 1), (1, 0)),
    )


@pytest.mark.parametrize("delay", [0, 1, 5])
def test_a_delay_is_measured_whatever_the_order_and_units(delay):
    here = [Course(-50 * states[:, ::-1], actions) for states, actions in courses(1, delay)]
    assert lags(courses(0), here, probed_alike=True) == (0, delay)
