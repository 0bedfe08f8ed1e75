"""An environment that can't be made is refused with the true cause."""

import sys

import pytest

from protox_ray import ProtoxError
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec

OLD_GYM = {
    "gym/__init__.py": "class Env: pass\nclass Box: pass\n",
    "gym/envs/__init__.py": "",
    "gym/envs/registration.py": "registry = {}\n",
}
LEGACY = """
import gym, gym.envs.registration, gymnasium

class Old(gym.Env):
    pass

class HalfPorted(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self):
        return 0

class OldSpaces(gymnasium.Env):
    observation_space = action_space = gym.Box()

gym.envs.registration.registry["Old-v0"] = Old
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes modules into the current directory, and forgets them afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(source)

    yield write
    for name in ("legacy", "gym", "gym.envs", "gym.envs.registration"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", ["Old", "Old-v0", "HalfPorted", "OldSpaces"])
def test_an_environment_for_the_old_gym_is_called_that(write, name):
    write(OLD_GYM | {"legacy.py": LEGACY})
    with pytest.raises(ProtoxError, match="is written for the old gym package"):
        inspect_env(EnvSpec(id=f"legacy:{name}"))


def test_so_is_one_whose_gym_is_not_installed(write):
    write({"legacy.py": LEGACY})
    with pytest.raises(ProtoxError, match="is written for the old gym package"):
        inspect_env(EnvSpec(id="legacy:Old-v0"))


@pytest.mark.parametrize("file", ["mazes.py", "site/mazes/__init__.py"])
def test_an_id_that_only_lacks_its_module_gets_it_and_no_code_is_run(write, tmp_path, file):
    write(
        {
            file: "raise SystemExit\nregister(id='Maze-v1')",
            "site/mazes-1.dist-info/METADATA": "Name: mazes\nRequires-Dist: gymnasium>=1\n",
            "site/mazes-1.dist-info/RECORD": "mazes/__init__.py,,\n",
        }
    )
    sys.path.append(str(tmp_path / "site"))
    with pytest.raises(ProtoxError, match="so write mazes:Maze-v1"):
        inspect_env(EnvSpec(id="Maze-v1"))


def test_on_arm_linux_box2d_gets_the_command_that_builds_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(ProtoxError, match=r"no wheel for ARM Linux.*pip install swig"):
        inspect_env(EnvSpec(id="LunarLander-v3"))
