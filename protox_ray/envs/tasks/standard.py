"""What we know about the standard control tasks: one row each."""

from dataclasses import dataclass

import gymnasium


@dataclass(frozen=True)
class Task:
    """A standard task.

    Attributes:
        module: Where its class lives, to tell it from another registered under its id.
        solved: The mean return at which it counts as solved, if there is one.
        angles: Pairs of features that are the cosine and sine of one angle.
    """

    module: str
    horizon: int
    solved: float | None
    features: tuple[str, ...]
    actions: tuple[str, ...]
    angles: tuple[tuple[int, int], ...] = ()


_CLASSIC = "gymnasium.envs.classic_control"
_CAR = ("position", "velocity")
_LANDER = ("x", "y", "x_velocity", "y_velocity", "angle", "spin", "left_leg", "right_leg")
_MUJOCO = "gymnasium.envs.mujoco"
_LEG = ("thigh", "leg", "foot")
_LEGS = tuple(f"{side}_{part}" for side in ("right", "left") for part in _LEG)
_CHEETAH = tuple(f"{end}_{part}" for end in ("back", "front") for part in ("thigh", "shin", "foot"))


def _upright(module: str, solved: float | None, joints: tuple[str, ...]) -> Task:
    """A MuJoCo walker in a vertical plane: its torso and joints, and then their velocities."""
    parts = ("torso", *joints)
    angles, spins = ([f"{part}_{what}" for part in parts] for what in ("angle", "spin"))
    features = ("height", *angles, "x_velocity", "z_velocity", *spins)
    return Task(f"{_MUJOCO}.{module}", 1000, solved, features, joints)


TASKS = {
    "CartPole-v1": Task(
        f"{_CLASSIC}.cartpole",
        horizon=500,
        solved=475,
        features=("position", "velocity", "angle", "spin"),
        actions=("push left", "push right"),
    ),
    "Acrobot-v1": Task(
        f"{_CLASSIC}.acrobot",
        horizon=500,
        solved=-100,
        features=("cos_angle1", "sin_angle1", "cos_angle2", "sin_angle2", "spin1", "spin2"),
        actions=("torque -1", "no torque", "torque +1"),
        angles=((0, 1), (2, 3)),
    ),
    "MountainCar-v0": Task(
        f"{_CLASSIC}.mountain_car",
        horizon=200,
        solved=-110,
        features=_CAR,
        actions=("push left", "coast", "push right"),
    ),
    "MountainCarContinuous-v0": Task(
        f"{_CLASSIC}.continuous_mountain_car",
        horizon=999,
        solved=90,
        features=_CAR,
        actions=("force",),
    ),
    "Pendulum-v1": Task(
        f"{_CLASSIC}.pendulum",
        horizon=200,
        solved=-170,
        features=("cos_angle", "sin_angle", "spin"),
        actions=("torque",),
        angles=((0, 1),),
    ),
    "CartPoleSwingUp-v1": Task(
        "protox_ray.envs.tasks.swingup",
        horizon=1000,
        solved=840,
        features=("position", "velocity", "cos_angle", "sin_angle", "spin"),
        actions=("push left", "coast", "push right"),
        angles=((2, 3),),
    ),
    "LunarLander-v3": Task(
        "gymnasium.envs.box2d.lunar_lander",
        horizon=1000,
        solved=200,
        features=_LANDER,
        actions=("do nothing", "left engine", "main engine", "right engine"),
    ),
    "LunarLanderContinuous-v3": Task(
        "gymnasium.envs.box2d.lunar_lander",
        horizon=1000,
        solved=200,
        features=_LANDER,
        actions=("main engine", "side engines"),
    ),
    "BipedalWalker-v3": Task(
        "gymnasium.envs.box2d.bipedal_walker",
        horizon=1600,
        solved=300,
        features=(
            *("hull_angle", "hull_spin", "x_velocity", "y_velocity"),
            *("hip1_angle", "hip1_spin", "knee1_angle", "knee1_spin", "foot1_contact"),
            *("hip2_angle", "hip2_spin", "knee2_angle", "knee2_spin", "foot2_contact"),
            *(f"lidar{ray}" for ray in range(10)),
        ),
        actions=("hip1", "knee1", "hip2", "knee2"),
    ),
    "Hopper-v5": _upright("hopper_v5", 3800, _LEG),
    "Walker2d-v5": _upright("walker2d_v5", None, _LEGS),
    "HalfCheetah-v5": _upright("half_cheetah_v5", 4800, _CHEETAH),
    "Swimmer-v5": Task(
        f"{_MUJOCO}.swimmer_v5",
        horizon=1000,
        solved=360,
        features=(
            *("head_angle", "front_angle", "back_angle", "x_velocity", "y_velocity"),
            *("head_spin", "front_spin", "back_spin"),
        ),
        actions=("front", "back"),
    ),
}


def task_of(env_id: str) -> Task | None:
    """The row for an id, provided that the id still means what Gymnasium means by it."""
    task, registered = TASKS.get(env_id), gymnasium.registry.get(env_id)
    if task is None or registered is None:
        return None
    unchanged = (
        str(registered.entry_point).startswith(f"{task.module}:")
        and registered.max_episode_steps == task.horizon
        and registered.kwargs in ({}, {"continuous": True})
        and not registered.additional_wrappers
    )
    return task if unchanged else None
