"""What we know about the standard control tasks: one row each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import gymnasium


@dataclass(frozen=True)
class Task:
    """A standard task.

    Attributes:
        module: Where its class lives, to tell it from another registered under its id.
        solved: The mean return at which it counts as solved, if there is one.
        angles: Pairs of features that are the cosine and sine of one angle.
        shorter: How many of its first features are left if an argument turns the others off.
        closed_form: Whether `compiled.dynamics` has its step function.
    """

    module: str
    horizon: int
    solved: float | None
    features: tuple[str, ...]
    actions: tuple[str, ...]
    angles: tuple[tuple[int, int], ...] = ()
    shorter: int | None = None
    closed_form: bool = False

    def names_for(self, count: int) -> tuple[str, ...] | None:
        """Those of so many features. Arguments may add or drop some, and then we know none."""
        return self.features[:count] if count in (len(self.features), self.shorter) else None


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


def _each(firsts: Iterable[str], *lasts: str) -> tuple[str, ...]:
    return tuple(f"{first}_{last}" for first in firsts for last in lasts)


def _free(joints: Sequence[str]) -> tuple[str, ...]:
    """The same for one that moves in space, whose torso's orientation is a quaternion."""
    pose = ("height", *_each(["torso_orientation"], *"wxyz"), *_each(joints, "angle"))
    spins = (*_each(["torso_spin"], *"xyz"), *_each(joints, "spin"))
    return (*pose, *_each("xyz", "velocity"), *spins)


def _ant() -> Task:
    """The legs are named as in Gymnasium. Its motors begin with the last leg's."""
    legs = ("front_left", "front_right", "back_left", "back_right")
    joints, bodies = _each(legs, "hip", "ankle"), ("torso", *_each(legs, "base", *_LEG[:2]))
    features, motors = (*_free(joints), *_each(bodies, *_CONTACT)), (*joints[-2:], *joints[:-2])
    return Task(f"{_MUJOCO}.ant_v5", 1000, 6000, features, motors, shorter=len(_free(joints)))


def _humanoid(version: int) -> Task:
    """Version 4 also shows the world's body and the root's motors, which are always zero."""
    sides, old = ("right", "left"), version == 4
    limbs = _each(sides, "hip_x", "hip_z", "hip_y", "knee")
    limbs += _each(sides, "shoulder1", "shoulder2", "elbow")
    joints = (*_each(["abdomen"], *"zyx"), *limbs)
    bodies = ["world"] * old + ["torso", "waist", "pelvis", *_each(sides, "thigh", "shin", "foot")]
    bodies += _each(sides, "upper_arm", "lower_arm")
    features = (
        *_free(joints),
        *_each(bodies, *(f"inertia{index}" for index in range(10))),
        *_each(bodies, *_each(["rotation", "velocity"], *"xyz")),
        *_each([*(f"root{index}" for index in range(6 * old)), *joints], "motor"),
        *_each(bodies, *_CONTACT),
    )
    motors = (*_each(["abdomen"], *"yzx"), *limbs)
    return Task(f"{_MUJOCO}.humanoid_v{version}", 1000, None, features, motors)


_CONTACT = _each(["torque", "force"], *"xyz")

TASKS = {
    "CartPole-v1": Task(
        f"{_CLASSIC}.cartpole",
        horizon=500,
        solved=475,
        features=("position", "velocity", "angle", "spin"),
        actions=("push left", "push right"),
        closed_form=True,
    ),
    "Acrobot-v1": Task(
        f"{_CLASSIC}.acrobot",
        horizon=500,
        solved=-100,
        features=("cos_angle1", "sin_angle1", "cos_angle2", "sin_angle2", "spin1", "spin2"),
        actions=("torque -1", "no torque", "torque +1"),
        angles=((0, 1), (2, 3)),
        closed_form=True,
    ),
    "MountainCar-v0": Task(
        f"{_CLASSIC}.mountain_car",
        horizon=200,
        solved=-110,
        features=_CAR,
        actions=("push left", "coast", "push right"),
        closed_form=True,
    ),
    "MountainCarContinuous-v0": Task(
        f"{_CLASSIC}.continuous_mountain_car",
        horizon=999,
        solved=90,
        features=_CAR,
        actions=("force",),
        closed_form=True,
    ),
    "Pendulum-v1": Task(
        f"{_CLASSIC}.pendulum",
        horizon=200,
        solved=-170,
        features=("cos_angle", "sin_angle", "spin"),
        actions=("torque",),
        angles=((0, 1),),
        closed_form=True,
    ),
    "CartPoleSwingUp-v1": Task(
        "protox_ray.envs.tasks.swingup",
        horizon=1000,
        solved=840,
        features=("position", "velocity", "cos_angle", "sin_angle", "spin"),
        actions=("push left", "coast", "push right"),
        angles=((2, 3),),
        closed_form=True,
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
    "Ant-v5": _ant(),
    "Humanoid-v4": _humanoid(4),
    "Humanoid-v5": _humanoid(5),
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
