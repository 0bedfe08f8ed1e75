import gymnasium
import pytest
from gymnasium.wrappers import TransformObservation

from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec

pytest.importorskip("highway_env")


def road() -> gymnasium.Env:
    seen = {"type": "Kinematics", "vehicles_count": 2, "features": ["vx", "x"]}
    return gymnasium.make("highway-fast-v0", config={"observation": seen, "vehicles_count": 2})


def reversed_road() -> gymnasium.Env:
    env = road()
    return TransformObservation(env, lambda rows: rows[:, ::-1], env.observation_space)


def names_of(env: object) -> list[str]:
    return [feature.name for feature in inspect_env(EnvSpec.parse(env)).features]


def test_columns_and_actions_have_the_names_that_the_environment_gives_them():
    assert names_of(road) == ["ego.vx", "ego.x", "car1.vx", "car1.x"]
    actions = inspect_env(EnvSpec.parse(road)).actions
    assert actions.names == ("lane left", "idle", "lane right", "faster", "slower")


def test_a_wrapper_may_have_moved_the_columns_so_they_keep_their_numbers():
    assert names_of(reversed_road) == ["x[0][0]", "x[0][1]", "x[1][0]", "x[1][1]"]
