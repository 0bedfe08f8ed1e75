"""An environment or a factory, handed over in Python in place of an id."""

import subprocess
import sys
import threading
from functools import partial

import gymnasium
import pytest
from gymnasium.wrappers import TransformReward

import protox_ray
from protox_ray import ProtoxError
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.make import make_env
from protox_ray.envs.spec import EnvSpec
from tests.envs.worlds import World
from tests.toys import balance


def returns(env, workers=0):
    return protox_ray.evaluate(env, lambda _: 2, episodes=12, workers=workers)["returns"]


def altered():
    env = World()
    env._pay = 3
    return env


def pays_the_steps_left():
    inner = World(steps=6)
    return TransformReward(inner, lambda _: 4 * inner._left)


def held():
    env = altered()
    return lambda: env


PAYING_60 = [
    altered(),
    altered,
    held(),
    partial(World, pay=3),
    lambda: World(pay=3),
    pays_the_steps_left(),
    {"id": World, "args": {"pay": 3}},
    {"id": World(pay=6), "args": {"max_episode_steps": 5}},
]


@pytest.mark.parametrize("env", PAYING_60)
def test_an_environment_or_a_factory_plays_as_it_was_given(env):
    assert returns(env) == [60] * 12


@pytest.mark.slow
@pytest.mark.usefixtures("cluster")
def test_they_reach_ray_workers(monkeypatch):
    class Local(World):
        pass

    for env in (Local(pay=3), lambda: Local(pay=3), held(), pays_the_steps_left()):
        assert returns(env, workers=2) == [60] * 12


def test_we_play_copies_and_leave_the_users_object_and_class_alone():
    class Local(World):
        def step(self, action):
            return super().step(action)

    env, step = Local(), Local.step
    for given in env, lambda: env:
        spec = EnvSpec.parse(given)
        assert len({id(e.unwrapped) for e in [env, make_env(spec), make_env(spec)]}) == 3
        returns(given)
    assert Local.step is step
    assert not hasattr(env, "_left")


def test_a_standard_task_keeps_its_names_and_its_changes_but_is_not_simulated():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.force_mag = 0
    interface = inspect_env(EnvSpec.parse(env))
    assert (interface.features[2].name, interface.task) == ("angle", None)
    assert protox_ray.evaluate(env, balance, episodes=3, workers=0)["return_mean"] < 100


def test_different_ones_get_different_folders_and_the_same_one_keeps_its_own():
    def paying(pay):
        return lambda: World(pay=pay)

    envs = [World(pay=1), World(pay=2), paying(1), paying(2), partial(World, pay=1)]
    folders = [protox_ray.record(env, "tests.toys:slope", steps=9, workers=0) for env in envs]
    assert len(set(folders)) == len(envs)
    assert EnvSpec.parse(World(pay=1)).id == EnvSpec.parse(envs[0]).id


def test_a_scripts_own_class_has_the_same_id_in_each_run_until_it_is_edited():
    def id_in_a_script(pay):
        script = (
            "import gymnasium\nfrom protox_ray.envs.live import Live\n"
            f"class Own(gymnasium.Env):\n def step(self, action): return {pay}\n"
            "print(Live.of(Own()))"
        )
        return subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=True
        ).stdout

    assert id_in_a_script(1) == id_in_a_script(1) != id_in_a_script(2)


def test_one_that_is_copied_by_being_made_anew_is_refused_once_it_has_been_changed():
    pytest.importorskip("Box2D")
    env = gymnasium.make("LunarLander-v3", gravity=-5.0)
    env.reset(seed=4)
    assert make_env(EnvSpec.parse(env)).unwrapped.gravity == -5
    env.unwrapped.wind_power = 3.0
    with pytest.raises(ProtoxError, match="copying loses what was changed"):
        EnvSpec.parse(env)


def locked():
    env = World()
    env.lock = threading.Lock()
    return env


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (locked(), "Can't copy the environment World.*makes a new one"),
        ({"id": World(), "args": {"pay": 2}}, "already made, so it can't be given pay"),
        (lambda size: World(), "missing 1 required positional argument"),
        (7, "isn't an environment"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_remedy(env, message):
    with pytest.raises(ProtoxError, match=message):
        returns(env)


def test_a_factory_may_make_what_cannot_be_copied():
    assert returns(locked) == [20] * 12
