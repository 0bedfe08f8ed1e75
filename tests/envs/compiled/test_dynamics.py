"""The compiled step functions against the environments that they stand in for."""

from functools import cache
from math import cos, pi, sin

import gymnasium
import numba
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.compiled.trigonometry import sincos
from protox_ray.envs.tasks.standard import TASKS
from protox_ray.envs.tasks.swingup import CartPoleSwingUp


def within(limit):
    return between(-limit, limit)


def between(low, high):
    """Hypothesis's own floats find the edges, and the grid fills the space between them."""
    return st.floats(low, high) | st.integers(0, 9973).map(lambda i: low + (high - low) * i / 9973)


CAR = st.tuples(between(-1.2, 0.6), within(0.07))
THREE = st.integers(0, 2)
# States and actions. Continuous actions go past their bounds, which the environments clip.
CASES = {
    "CartPole-v1": (st.tuples(within(2.5), within(4), within(0.25), within(4)), st.integers(0, 1)),
    "Acrobot-v1": (st.tuples(within(pi), within(pi), within(4 * pi), within(9 * pi)), THREE),
    "MountainCar-v0": (CAR, THREE),
    "MountainCarContinuous-v0": (CAR, within(2)),
    "Pendulum-v1": (st.tuples(within(90), within(8)), within(3)),
    "CartPoleSwingUp-v1": (st.tuples(within(2.5), within(8), within(90), within(25)), THREE),
}


@cache
def compiled(task):
    step, observe, _ = DYNAMICS[task]

    @numba.njit
    def advance(state, action, out):
        state, reward, over = step(state, action)
        observe(state, out)
        return state, reward, over

    return advance


def padded(state):
    return (*map(float, state), 0.0, 0.0)[:4]


def test_every_step_function_has_its_cases():
    assert CASES.keys() == DYNAMICS.keys()


@pytest.mark.parametrize("task", CASES)
@settings(max_examples=200)
@given(data=st.data())
def test_a_compiled_step_is_the_real_environments(task, data):
    state, action = (data.draw(strategy) for strategy in CASES[task])
    env = gymnasium.make(task).unwrapped
    env.reset(seed=0)
    env.state = np.array(state)
    discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    observation, reward, over, _, _ = env.step(action if discrete else np.array([action]))
    ours = np.empty(len(observation))
    _, our_reward, our_over = compiled(task)(padded(state), float(action), ours)
    np.testing.assert_allclose(ours, observation, rtol=2e-7, atol=1e-8)  # float32's rounding
    assert our_reward == pytest.approx(reward, abs=1e-9)
    assert our_over == over


@pytest.mark.parametrize(
    ("task", "controller"),
    [
        ("CartPole-v1", lambda seen: 1),
        ("Acrobot-v1", lambda seen: 2 * int(seen[5] > 0)),
        ("MountainCar-v0", lambda seen: 2 * int(seen[1] >= 0)),
        ("MountainCarContinuous-v0", lambda seen: np.array([1.0 if seen[1] >= 0 else -1.0])),
        ("CartPoleSwingUp-v1", lambda seen: 2),
    ],
)
def test_a_compiled_episode_ends_when_the_real_one_does_and_earns_the_same(task, controller):
    env = gymnasium.make(task)
    observation, _ = env.reset(seed=0)
    state, over, truncated = padded(env.unwrapped.state), False, False
    while not (over or truncated):
        action = controller(observation)
        observation, reward, over, truncated, _ = env.step(action)
        state, *outcome = compiled(task)(state, float(np.sum(action)), np.empty(len(observation)))
        assert outcome == [pytest.approx(reward), over]
    assert over


@numba.njit
def compiled_sincos(angle):
    return sincos(angle)


@settings(max_examples=500)
@given(within(7) | within(1e5) | st.integers(-4000, 4000).map(lambda n: n * pi / 4))
def test_the_compiled_sine_and_cosine_are_numpys(angle):
    expected = np.sin(angle), np.cos(angle)
    np.testing.assert_allclose(compiled_sincos(angle), expected, rtol=0, atol=1e-15)


@settings(max_examples=200)
@given(*CASES["CartPoleSwingUp-v1"])
def test_the_swing_up_follows_the_equations_of_the_papers_variant(state, action):
    x, speed, angle, spin = state
    g, m, total, length, b, dt = 9.82, 0.5, 1, 0.6, 0.1, 0.01
    s, c, push = sin(angle), cos(angle), (-10, 0, 10)[action]
    linear = (-2 * m * length * spin**2 * s + 3 * m * g * s * c + 4 * push - 4 * b * speed) / (
        4 * total - 3 * m * c**2
    )
    angular = (
        -3 * m * length * spin**2 * s * c + 6 * total * g * s + 6 * (push - b * speed) * c
    ) / (4 * length * total - 3 * m * length * c**2)
    x, angle = x + dt * speed, angle + dt * spin
    expected = x, speed + dt * linear, cos(angle), sin(angle), spin + dt * angular

    env = CartPoleSwingUp()
    env.state = state
    observation, reward, over, truncated, _ = env.step(action)
    np.testing.assert_allclose(observation, expected, rtol=2e-7, atol=1e-12)
    assert (reward, over, truncated) == (pytest.approx((1 + cos(angle)) / 2), abs(x) > 2.4, False)


def test_the_swing_up_starts_hanging_with_a_deviation_of_a_fifth():
    env = CartPoleSwingUp()
    env.reset(seed=0)
    starts = np.array([env.reset() and env.state for _ in range(3000)])
    np.testing.assert_allclose(starts.mean(axis=0), (0, 0, pi, 0), atol=0.015)
    np.testing.assert_allclose(starts.std(axis=0), 0.2, atol=0.01)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_swing_up_is_a_proper_gymnasium_environment_of_1000_steps():
    env = gymnasium.make("CartPoleSwingUp-v1", render_mode="rgb_array")
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps == 1000


def test_the_tasks_that_are_marked_as_closed_form_are_those_with_dynamics():
    assert {name for name, task in TASKS.items() if task.closed_form} == set(DYNAMICS)
