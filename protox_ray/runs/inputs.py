"""The files that a command reads, which its output must never replace."""

import sys
from collections.abc import Iterable
from pathlib import Path

from protox_ray.agents.functions import names_function
from protox_ray.agents.spec import AgentSpec
from protox_ray.errors import ProtoxError
from protox_ray.manifest import Manifest
from protox_ray.storage import Location


def code_file(agent: AgentSpec) -> Path | None:
    """The file that defines a function agent, once that agent has been opened."""
    name = agent.name.rpartition(":")[0] if names_function(agent.name) else agent.name
    if callable(agent.source):
        name = getattr(agent.source, "__module__", None) or ""  # one from `exec` has none
    file = name if name.endswith(".py") else getattr(sys.modules.get(name), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def agent_files(agent: AgentSpec) -> list[Location]:
    """Where an opened agent was read from."""
    if file := code_file(agent):
        return [Location.of(file)]
    if not isinstance(agent.source, str) or agent.source.startswith("hf://"):
        return []
    return [Location.of(agent.source)]


def refuse_replacing(inputs: Iterable[Location], folder: Location) -> None:
    """Refuse an input that is among the results in `folder`, which the command would replace."""
    manifest = Manifest.read(folder)
    results = [folder / name for name in manifest.files] if manifest else []
    for place in inputs:
        if folder.holds(place) and any(map(place.holds, results)):
            raise _replacing(place)


def check_output(file: Location, inputs: Iterable[Location]) -> None:
    """Refuse a file to write that is one of the command's inputs."""
    if file in inputs:
        raise _replacing(file)
    if file.exists() and not file.is_file():
        raise ProtoxError(f"{file} is a folder. Give --out the name of a file.")


def _replacing(place: Location) -> ProtoxError:
    return ProtoxError(
        f"{place} is an input of this command, and its output would replace it. "
        "Choose another --out."
    )
