"""What `--env` takes, and what it refuses."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

import protox_ray
from protox_ray import ProtoxError
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.make import make_env
from protox_ray.envs.observations.spaces import features_of
from protox_ray.envs.spec import EnvSpec
from protox_ray.envs.tasks.standard import TASKS
from tests.envs.worlds import WORLD, World, world

USER_CODE = """
import gymnasium
from gymnasium.spaces import Box, Discrete

class Till(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.low, self.pay * action, False, False, {}

class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, extra):
        super().__init__(env)
        self.extra = extra

    def reward(self, reward):
        return reward + self.extra

def make(pay):
    return gymnasium.wrappers.TimeLimit(Till(pay), 5)

def act(observation):
    return 1

gymnasium.register("shop/Till-v0", Till, max_episode_steps=5)
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """`shop.py`, in the current directory and nowhere that a worker would look."""
    (tmp_path / "shop.py").write_text(USER_CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("shop", None)
    gymnasium.registry.pop("shop/Till-v0", None)


def shop_returns(protox, env, workers):
    outcome = protox(
        *("evaluate", "--env", env, "--env-arg", "pay=3", "--agent", "shop:act", "--json"),
        *("--wrapper", "{name: 'shop:Bonus', args: {extra: 0.5}}"),
        *("--episodes", 20, "--workers", workers),
    )
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["returns"]


@pytest.mark.usefixtures("user_module")
@pytest.mark.parametrize("env", ["shop:shop/Till-v0", "shop:make"])
def test_a_users_environment_gets_its_arguments_and_wrappers(protox, env):
    assert shop_returns(protox, env, 0) == [5 * 3.5] * 20


@pytest.mark.slow
@pytest.mark.usefixtures("cluster", "user_module")
@pytest.mark.parametrize("env", ["shop:shop/Till-v0", "shop:make"])
def test_a_users_environment_wrappers_and_agent_reach_ray_workers(protox, env):
    assert shop_returns(protox, env, 2) == [5 * 3.5] * 20


@pytest.mark.slow
@pytest.mark.usefixtures("cluster")
def test_an_environment_registered_in_a_notebook_reaches_ray_workers(monkeypatch):
    class Local(World):
        pass

    spec = gymnasium.envs.registration.EnvSpec("Local-v0", Local, max_episode_steps=4)
    monkeypatch.setitem(gymnasium.registry, "Local-v0", spec)
    assert protox_ray.evaluate("Local-v0", lambda _: 2, episodes=2, workers=2)["returns"] == [8, 8]


@pytest.mark.usefixtures("user_module")
def test_an_endless_environment_is_cut_at_the_cap_or_at_the_users_limit(protox, monkeypatch):
    monkeypatch.setattr("protox_ray.envs.interface.STEP_CAP", 1000)
    command = "evaluate", "--env", "shop:Till", "--agent", "shop:act", "--episodes", 1
    capped = protox(*command, "--workers", 0)
    assert "1000.0" in capped.out
    assert "after 1,000 steps, and we cut" in capped.out + capped.err
    limited = protox(*command, "--workers", 0, "--env-arg", "max_episode_steps=7")
    assert "Return 7.0" in limited.out
    assert "Warning" not in limited.err


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("LunarLander-v2", "retired. Use its successor, LunarLander-v3"),
        ("Pendulum-v0", "successor, Pendulum-v1"),
        ("Cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("no_such_module:Thing-v0", "Can't import 'no_such_module'"),
        ("pathlib:Path", "gave a .*Path, not a gymnasium.Env"),
        (world(colour="red"), "unexpected keyword argument 'colour'"),
        ({"id": WORLD, "wrappers": ["gymnasium.wrappers:TimeLimt"]}, "Did you mean 'TimeLimit'"),
        ({"id": WORLD, "wrappers": ["gymnasium.wrappers:TimeLimit"]}, "max_episode_steps"),
        (world(sees="dict with text"), "part 'order' is a Text.*FilterObservation"),
        (world(sees="huge"), "5,000 numbers is past the limit of 4,096"),
        (world() | {"feature_names": ["a", "b"]}, "Give 4 different feature names"),
    ],
)
def test_an_environment_that_cannot_be_used_is_refused_with_the_cause(env, message):
    with pytest.raises(ProtoxError, match=message):
        inspect_env(EnvSpec.parse(env))


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [("LunarLander-v3", "Box2D", "box2d"), ("ALE/Pong-v5", "ale_py", "atari")],
)
def test_a_missing_extra_gets_its_install_command(monkeypatch, env, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ProtoxError, match=rf"pip install '\.\[{extra}\]'"):
        inspect_env(EnvSpec(id=env))


@pytest.mark.parametrize(
    ("sees", "names"),
    [
        ("vector", ["x[0]", "x[1]", "x[2]", "x[3]"]),
        ("matrix", ["x[0][0]", "x[0][1]", "x[0][2]", "x[1][0]", "x[1][1]", "x[1][2]"]),
        ("shifted", ["x=-1", "x=0", "x=1"]),
        ("dict", ["speed[0]", "speed[1]", "gear=0", "gear=1", "gear=2"]),
        ("tuple", ["x[0]=5", "x[0]=6", "x[1][0]", "x[1][1]"]),
        ("nested", ["inner.speed[0]", "inner.speed[1]"]),
        ("switches", ["x[0]=0", "x[0]=1", "x[1]=0", "x[1]=1", "x[1]=2"]),
        ("dials", ["x[0][0]=1", "x[0][0]=2", "x[0][1]=0", "x[1][0]=0", "x[1][1]=-1", "x[1][1]=0"]),
        ("bits", ["x[0]", "x[1]", "x[2]"]),
        ("board", [f"x[{row}][{column}]" for row in range(16) for column in range(16)]),
        (
            "masked dict",
            [f"action_mask[{i}]" for i in range(3)]
            + [f"gears[{i}]={value}" for i in range(2) for value in range(2)],
        ),
    ],
)
def test_each_feature_is_named_after_the_part_of_the_observation_that_it_holds(sees, names):
    spec = EnvSpec.parse(world(sees=sees))
    features = inspect_env(spec).features
    assert [feature.name for feature in features] == names
    flat, native = make_env(spec).reset(seed=1)[0], World(sees).reset(seed=1)[0]
    for feature, value in zip(features, flat, strict=True):
        part = native
        for key in feature.path:
            part = part[key]
        assert value == (part if feature.equals is None else part == feature.equals)


def test_a_feature_knows_its_bounds_and_whether_it_is_whole():
    widest = np.finfo(np.float32).max
    space = spaces.Dict(
        speed=spaces.Box(np.float32([-2, -widest]), np.float32([np.inf, 5])),
        stock=spaces.Box(0, np.inf, (), np.int64),
        open=spaces.MultiBinary(1),
        day=spaces.Discrete(1),
    )
    assert [(f.low, f.high, f.whole) for f in features_of(space)] == [
        *((-2, None, None), (None, 5, None)),
        *((0, None, True), (0, 1, True), (None, None, None)),
    ]


@pytest.mark.parametrize("task", TASKS)
def test_a_standard_task_is_known_only_while_nothing_about_it_is_changed(task):
    for library in ("Box2D", "mujoco"):
        if library.lower() in TASKS[task].module:
            pytest.importorskip(library)
    interface = inspect_env(EnvSpec(id=task))
    assert interface.task == TASKS[task]
    assert tuple(feature.name for feature in interface.features) == TASKS[task].features
    assert inspect_env(EnvSpec(id=task, args={"max_episode_steps": 5})).task is None


def test_an_environment_that_passes_its_keywords_on_is_asked_to_render():
    assert inspect_env(EnvSpec(id=f"{__name__}:PassesOn")).has_frames
    assert not inspect_env(EnvSpec(id=WORLD)).has_frames


class PassesOn(CartPoleEnv):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class Faulty(World):
    def __init__(self, fault):
        super().__init__()
        self._fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.np_random_seed == 12 and self._left == 6:
            if self._fault == "raise":
                raise RuntimeError("the cable snapped")
            observation = {"nan": observation * np.nan, "shape": observation[:2]}[self._fault]
        return observation, reward, *rest


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "the cable snapped"), ("nan", "NaN"), ("shape", "the shape (2,)")],
)
def test_a_fault_in_mid_episode_gets_one_message_with_the_seed(protox, fault, message):
    outcome = protox(
        *("evaluate", "--env", f"{__name__}:Faulty", "--env-arg", f"fault='{fault}'"),
        *("--agent", "tests.toys:slope", "--seed", 10, "--workers", 0),
    )
    assert (outcome.status, outcome.err.count("Error: ")) == (2, 1)
    assert message in outcome.err
    assert "seed 12" in outcome.err


@pytest.mark.parametrize(
    ("args", "last"),
    [
        ({"include_cfrc_ext_in_observation": False}, "back_right_ankle_spin"),
        ({"exclude_current_positions_from_observation": False}, "x[106]"),
    ],
)
def test_a_robot_keeps_its_names_only_where_its_arguments_leave_them_true(args, last):
    pytest.importorskip("mujoco")
    assert inspect_env(EnvSpec(id="Ant-v5", args=args)).features[-1].name == last


@pytest.mark.parametrize("task", ["Ant-v5", "Humanoid-v5"])
def test_each_motor_is_named_after_the_joint_that_it_turns(task):
    pytest.importorskip("mujoco")
    known, model = TASKS[task], gymnasium.make(task).unwrapped.model
    shown = model.jnt_qposadr[model.actuator_trnid[:, 0]] - 2  # the state leaves out x and y
    assert [known.features[column] for column in shown] == [f"{n}_angle" for n in known.actions]
