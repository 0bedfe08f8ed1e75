"""Gymnasium's planar MuJoCo tasks, as compiled code needs them: the physics and the rules."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
from numba import njit

from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec

# The versions of Gymnasium whose rules these are, and the most steps on which that is checked.
KNOWN_VERSIONS, PROOF_STEPS = ("1.0.", "1.1.", "1.2.", "1.3."), 100


class Rules(NamedTuple):
    """What a task adds to its physics.

    Attributes:
        hidden: How many of the first positions aren't observed.
        fastest: Observed velocities are clipped to ± this.
        bonus: The reward for a step that ends upright.
        lowest, highest, steepest: The torso's height and angle within which it is upright.
        wildest: A limit on every other position and velocity.
    """

    effort_cost: float
    hidden: int = 1
    fastest: float = np.inf
    bonus: float = 0.0
    lowest: float = -np.inf
    highest: float = np.inf
    steepest: float = np.inf
    wildest: float = np.inf


RULES = {
    "Hopper-v5": Rules(1e-3, fastest=10.0, bonus=1.0, lowest=0.7, steepest=0.2, wildest=100.0),
    "Walker2d-v5": Rules(1e-3, fastest=10.0, bonus=1.0, lowest=0.8, highest=2.0, steepest=1.0),
    "HalfCheetah-v5": Rules(0.1),
    "Swimmer-v5": Rules(1e-4, hidden=2),
}


class Body(NamedTuple):
    """One environment's simulation: the addresses that `mj_step` takes, and its own arrays."""

    model: int
    data: int
    positions: np.ndarray
    velocities: np.ndarray
    controls: np.ndarray
    substeps: int
    seconds: float


class Walker:
    """A task's environment, which Gymnasium resets and compiled code then steps."""

    def __init__(self, env_id: str) -> None:
        self.env = make_env(EnvSpec(id=env_id))
        self.rules = RULES[env_id]
        model, data, substeps, seconds = map(
            self.env.get_wrapper_attr, ("model", "data", "frame_skip", "dt")
        )
        arrays = data.qpos, data.qvel, data.ctrl
        self.body = Body(model._address, data._address, *arrays, substeps, seconds)


def is_walker(interface: Interface) -> bool:
    """Whether this is exactly one of these tasks, seen as it is."""
    return interface.task is not None and interface.view is None and interface.spec.id in RULES


@cache
def proven_walker(env_id: str) -> Walker | None:
    """This process's copy of the task, if `step` gives exactly what Gymnasium does here."""
    if gymnasium.__version__.startswith(KNOWN_VERSIONS):
        with suppress(AttributeError, OSError, ValueError):  # a build of MuJoCo that differs
            walker = Walker(env_id)
            shape = PROOF_STEPS, len(walker.body.controls)
            if agrees(walker, 0, np.random.default_rng(0).uniform(-1, 1, shape)):
                return walker
    return None


def agrees(walker: Walker, seed: int, actions: np.ndarray) -> bool:
    """Whether `step` and Gymnasium give the same states, rewards and ending, to the last bit."""
    state, _ = walker.env.reset(seed=seed)
    theirs = []
    for action in actions:
        theirs.append(walker.env.step(action.astype(np.float32))[:3])
        if theirs[-1][2]:
            break
    walker.env.reset(seed=seed)
    for action, (seen, *outcome) in zip(actions, theirs, strict=False):
        ours = step(mj_step(), walker.body, walker.rules, action)
        observe(walker.body, walker.rules, state)
        if list(ours) != outcome or not np.array_equal(state, seen):
            return False
    return True


@cache
def mj_step() -> Callable[[int, int], None]:
    """The C function, from the very library that the `mujoco` package has loaded."""
    import mujoco

    folder = Path(mujoco.__file__).parent
    (library,) = (*folder.glob("libmujoco.*"), *folder.glob("mujoco.dll"))
    function = ctypes.CDLL(str(library)).mj_step
    function.argtypes, function.restype = (ctypes.c_size_t, ctypes.c_size_t), None
    return function


@njit(cache=True)
def observe(body: Body, rules: Rules, state: np.ndarray) -> None:
    shown = len(body.positions) - rules.hidden
    for index in range(shown):
        state[index] = body.positions[rules.hidden + index]
    for index, velocity in enumerate(body.velocities):
        state[shown + index] = min(max(velocity, -rules.fastest), rules.fastest)


@njit(cache=True)
def step(
    physics: Callable[[int, int], None], body: Body, rules: Rules, action: np.ndarray
) -> tuple[float, bool]:
    """The reward, and whether the walker fell. It rounds to float32 where Gymnasium does."""
    start, effort = body.positions[0], np.float32(0)
    for index in range(len(action)):
        control = np.float32(action[index])
        body.controls[index] = control
        effort += control * control
    for _ in range(body.substeps):
        physics(body.model, body.data)
    upright = rules.lowest < body.positions[1] < rules.highest
    upright &= abs(body.positions[2]) < rules.steepest
    for position in body.positions[2:]:
        upright &= abs(position) < rules.wildest
    for velocity in body.velocities:
        upright &= abs(velocity) < rules.wildest
    speed = (body.positions[0] - start) / body.seconds
    return speed + upright * rules.bonus - np.float32(rules.effort_cost) * effort, not upright
