"""Step functions of the closed-form tasks, in the subset of Python that numba compiles.

A state is four floats, unused ones zero, so that it stays in registers. `step(state, action)`
gives the next state, the reward and whether the episode is over; `observe(state, out)` fills the
observation. Each is checked against the real environment in the tests.
"""

from collections.abc import Callable
from math import pi
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from protox_ray.envs.compiled.trigonometry import sincos

_inlined = register_jitable(forceinline=True, error_model="numpy")

State = tuple[float, float, float, float]
Transition = tuple[State, float, bool]


@_inlined
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@_inlined
def _wrap(angle: float) -> float:
    return angle - 2 * pi * np.rint(angle / (2 * pi))


@_inlined
def observe_state(state: State, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = state[index]


@_inlined
def step_cartpole(state: State, action: float) -> Transition:
    position, velocity, angle, spin = state
    pole_mass, total_mass, half_length, dt = 0.1, 1.1, 0.5, 0.02
    s, c = sincos(angle)
    push = ((10.0 if action == 1 else -10.0) + pole_mass * half_length * spin**2 * s) / total_mass
    angular = (9.8 * s - c * push) / (half_length * (4 / 3 - pole_mass * c**2 / total_mass))
    linear = push - pole_mass * half_length * angular * c / total_mass
    position, angle = position + dt * velocity, angle + dt * spin
    fell = abs(position) > 2.4 or abs(angle) > 12 * pi / 180
    return (position, velocity + dt * linear, angle, spin + dt * angular), 1.0, fell


@_inlined
def _drive(state: State, thrust: float) -> State:
    velocity = _clip(state[1] + (thrust - 0.0025 * sincos(3 * state[0])[1]), 0.07)
    position = min(max(state[0] + velocity, -1.2), 0.6)
    return position, 0.0 if position == -1.2 and velocity < 0 else velocity, 0.0, 0.0


@_inlined
def step_mountain_car(state: State, action: float) -> Transition:
    state = _drive(state, 0.001 * (action - 1))
    return state, -1.0, state[0] >= 0.5 and state[1] >= 0


@_inlined
def step_mountain_car_continuous(state: State, action: float) -> Transition:
    state = _drive(state, 0.0015 * _clip(action, 1.0))
    arrived = state[0] >= 0.45 and state[1] >= 0
    return state, (100.0 if arrived else 0.0) - 0.1 * action**2, arrived


@_inlined
def step_pendulum(state: State, action: float) -> Transition:
    angle, spin, torque, dt = state[0], state[1], _clip(action, 2.0), 0.05
    cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
    spin = _clip(spin + dt * (15 * sincos(angle)[0] + 3 * torque), 8.0)
    return (angle + dt * spin, spin, 0.0, 0.0), -cost, False


@_inlined
def observe_pendulum(state: State, out: np.ndarray) -> None:
    (out[1], out[0]), out[2] = sincos(state[0]), state[1]


@_inlined
def _acrobot_rates(state: State, torque: float) -> State:
    """Sutton and Barto's equations with unit masses, lengths and inertias multiplied out."""
    angle1, angle2, spin1, spin2 = state
    (s1, c1), (s2, c2) = sincos(angle1), sincos(angle2)
    inertia, coupling = 3.5 + c2, 1.25 + 0.5 * c2
    gravity2 = 4.9 * (s1 * c2 + c1 * s2)
    load = 14.7 * s1 + gravity2 - s2 * spin2 * (0.5 * spin2 + spin1)
    ratio = coupling / inertia
    rate2 = (torque + ratio * load - 0.5 * spin1**2 * s2 - gravity2) / (1.25 - coupling * ratio)
    return spin1, spin2, -(coupling * rate2 + load) / inertia, rate2


@_inlined
def _moved(state: State, rates: State, dt: float) -> State:
    return (
        state[0] + dt * rates[0],
        state[1] + dt * rates[1],
        state[2] + dt * rates[2],
        state[3] + dt * rates[3],
    )


@_inlined
def step_acrobot(state: State, action: float) -> Transition:
    torque, dt = action - 1, 0.2
    k1 = _acrobot_rates(state, torque)  # one step of fourth-order Runge-Kutta
    k2 = _acrobot_rates(_moved(state, k1, dt / 2), torque)
    k3 = _acrobot_rates(_moved(state, k2, dt / 2), torque)
    k4 = _acrobot_rates(_moved(state, k3, dt), torque)
    end = _moved(state, _moved(_moved(_moved(k1, k2, 2.0), k3, 2.0), k4, 1.0), dt / 6)
    state = _wrap(end[0]), _wrap(end[1]), _clip(end[2], 4 * pi), _clip(end[3], 9 * pi)
    high = -sincos(state[0])[1] - sincos(state[0] + state[1])[1] > 1
    return state, 0.0 if high else -1.0, high


@_inlined
def observe_acrobot(state: State, out: np.ndarray) -> None:
    (out[1], out[0]), (out[3], out[2]) = sincos(state[0]), sincos(state[1])
    out[4], out[5] = state[2], state[3]


@_inlined
def step_swingup(state: State, action: float) -> Transition:
    """Explicit Euler on a cart and pole with friction; the angle is 0 upright."""
    _, velocity, angle, spin = state
    g, pole_mass, total_mass, length, friction, dt = 9.82, 0.5, 1.0, 0.6, 0.1, 0.01
    s, c = sincos(angle)
    force = 10.0 * (action - 1) - friction * velocity
    swing = pole_mass * length * spin**2 * s
    mass = 4 * total_mass - 3 * pole_mass * c**2
    linear = (-2 * swing + 3 * pole_mass * g * s * c + 4 * force) / mass
    angular = (-3 * swing * c + 6 * total_mass * g * s + 6 * force * c) / (length * mass)
    state = _moved(state, (velocity, linear, spin, angular), dt)
    return state, (1 + sincos(state[2])[1]) / 2, abs(state[0]) > 2.4


@_inlined
def observe_swingup(state: State, out: np.ndarray) -> None:
    out[0], out[1], out[4] = state[0], state[1], state[3]
    out[3], out[2] = sincos(state[2])


class Dynamics(NamedTuple):
    """`starts` are the ranges from which a reset draws the state's first values, if uniformly."""

    step: Callable[[State, float], Transition]
    observe: Callable[[State, np.ndarray], None]
    starts: tuple[tuple[float, float], ...] = ()


_VALLEY = ((-0.6, -0.4),)

DYNAMICS = {
    "CartPole-v1": Dynamics(step_cartpole, observe_state, ((-0.05, 0.05),) * 4),
    "Acrobot-v1": Dynamics(step_acrobot, observe_acrobot, ((-0.1, 0.1),) * 4),
    "MountainCar-v0": Dynamics(step_mountain_car, observe_state, _VALLEY),
    "MountainCarContinuous-v0": Dynamics(step_mountain_car_continuous, observe_state, _VALLEY),
    "Pendulum-v1": Dynamics(step_pendulum, observe_pendulum, ((-pi, pi), (-1, 1))),
    "CartPoleSwingUp-v1": Dynamics(step_swingup, observe_swingup),
}
