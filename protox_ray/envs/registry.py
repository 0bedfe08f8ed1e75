"""Looking an id up, and saying why it isn't there."""

import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import gymnasium
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from protox_ray.envs.tasks import mujoco as mujoco_tasks
from protox_ray.errors import ProtoxError, require, suggest

OLD_GYM = (
    "is written for the old gym package, and we need Gymnasium. Port it "
    "(https://gymnasium.farama.org/introduction/migration_guide/), or give a function of your "
    "own, as module:name, that wraps it in shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0."
)


def check_registered(env_id: str) -> None:
    """Refuse an id that Gymnasium can't make, with the cause."""
    registered = gymnasium.registry.get(env_id)
    if registered is not None:
        if str(registered.entry_point).startswith("gymnasium.envs.box2d"):
            _require_box2d(env_id)
        mujoco_tasks.check_playable(env_id)
        return
    namespace, name, version = parse_env_id(env_id)
    newest = find_highest_version(namespace, name)
    if newest is not None and version is not None and version < newest:
        successor = get_env_id(namespace, name, newest)
        raise ProtoxError(f"The environment {env_id} is retired. Use its successor, {successor}.")
    if _is_in_old_gym(env_id):
        raise ProtoxError(f"{env_id} {OLD_GYM}")
    raise ProtoxError(f"Unknown environment {env_id!r}. {_hint(env_id)}")


def _require_box2d(env_id: str) -> None:
    if (sys.platform, platform.machine()) == ("linux", "aarch64") and not find_spec("Box2D"):
        raise ProtoxError(
            f"{env_id} needs Box2D, which has no wheel for ARM Linux. With a C++ compiler "
            "installed, build it: pip install swig && pip install 'gymnasium[box2d]'"
        )
    require("Box2D", "box2d", env_id)


def _is_in_old_gym(env_id: str) -> bool:
    """Whether the user's module registered it there. Before 0.24 the ids were in `env_specs`."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", ())
    return env_id in getattr(registry, "env_specs", registry)


def _hint(env_id: str) -> str:
    quoted = re.compile(f"""["']{re.escape(env_id)}["']""".encode())
    for module, file in _files_that_may_register():
        source = file.read_bytes()
        if module not in sys.modules and b"register" in source and quoted.search(source):
            return f"The module {module} seems to register it, so write {module}:{env_id}."
    hint = suggest(env_id, gymnasium.registry, otherwise="Give a Gymnasium id, or module:function.")
    hint += f" If a package or a module of yours registers it, write module:{env_id}."
    if re.fullmatch(r"[\w-]+-v[045]", env_id) and not find_spec("ale_py"):
        hint += " An Atari game needs the 'atari' extra."
    return hint


def _files_that_may_register() -> Iterator[tuple[str, Path]]:
    """Each with the module to import. They are only read: we run no code that wasn't named."""
    here = Path.cwd()
    yield from ((file.parent.name, file) for file in sorted(here.glob("*/__init__.py")))
    yield from ((file.stem, file) for file in sorted(here.glob("*.py")))
    for package in metadata.distributions():
        needs = (need.lower() for need in package.requires or () if "extra ==" not in need)
        if any(need.startswith("gymnasium") for need in needs):
            for file in package.files or ():
                if re.fullmatch(r"(__init__|.*regist.*)\.py", file.name):
                    yield file.parts[0].removesuffix(".py"), Path(file.locate())
