"""The agents in a folder of checkpoints."""

import re
from pathlib import Path
from zipfile import is_zipfile

from protox_ray.agents.sb3.zoo import is_sb3_file
from protox_ray.agents.spec import AgentSpec
from protox_ray.loading.agents import RLLIB_MARK, is_torchscript
from protox_ray.loading.models import is_model
from protox_ray.manifest import MARKER
from protox_ray.storage import Location


def checkpoints_in(agent: AgentSpec) -> list[AgentSpec]:
    """Each agent in the folder that this names, by the numbers in their names, or else itself."""
    if not isinstance(agent.source, str) or "://" in agent.source:
        return [agent]
    folder = Path(agent.source).expanduser()
    if not folder.is_dir() or _is_one_agent(folder):
        return [agent]
    found = [path for path in folder.iterdir() if not path.name.startswith(".") and _is_agent(path)]
    return [agent.replace(source=str(path)) for path in sorted(found, key=_by_numbers)] or [agent]


def _is_one_agent(folder: Path) -> bool:
    marked = any((folder / name).exists() for name in (MARKER, RLLIB_MARK))
    return marked or is_model(Location.of(folder))


def _is_agent(path: Path) -> bool:
    if path.is_dir():
        return _is_one_agent(path)
    # A checkpoint that was cut short is taken too, so that it is refused and not passed over.
    if path.suffix == ".zip":
        return is_sb3_file(path) or not is_zipfile(path)
    return path.suffix == ".onnx" or (
        path.suffix in (".pt", ".pth", ".jit") and is_torchscript(path)
    )


def _by_numbers(path: Path) -> list[int | str]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.name))]
